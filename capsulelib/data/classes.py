"""The kinds of lesion that the public sets share, and that the detector names."""

CLASSES = (
    *("blood", "angiectasia", "erosion", "erythema"),
    *("ulcer", "polyp", "lymphangiectasia", "foreign_body"),
)
