"""Writes <tool>.png: the class "blood" of each label file here, as the tool's own library draws it.

Those libraries do not fit into one environment with ours, so their masks are kept. These came from
pycocotools 2.0.11, datumaro 1.13.12 (for CVAT), labelme 7.9.1, ultralytics 8.4.190.
cvat.xml has quarter pixels, which floats hold exactly. CVAT's fork of datumaro keeps points in
float64, as we do, and the one on PyPI in float32, so that a tie such as 27.30 can round apart.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

HERE, SIZE = Path(__file__).parent, (60, 80)


def coco(folder):
    from pycocotools.coco import COCO

    labels = COCO(HERE / "coco.json")
    blood = labels.loadAnns(labels.getAnnIds(catIds=labels.getCatIds(["blood"])))
    return np.any([labels.annToMask(each) for each in blood], axis=0)


def cvat(folder):
    import datumaro

    shutil.copy(HERE / "cvat.xml", folder / "default.xml")
    labels = datumaro.Dataset.import_from(str(folder / "default.xml"), "cvat")
    for step in ("polygons_to_masks", "boxes_to_masks"):
        labels = labels.transform(step)
    masks = [each for each in next(iter(labels)).annotations if isinstance(each, datumaro.Mask)]
    for mask in masks:
        mask.label += 1  # 0 is the background
    return datumaro.CompiledMask.from_instance_masks(masks).class_mask == 1


def labelme(folder):
    from labelme._utils import img_b64_to_arr, shapes_to_label

    shapes = json.loads((HERE / "labelme.json").read_text())["shapes"]
    shapes = [s | {"mask": img_b64_to_arr(s["mask"]) > 0} if "mask" in s else s for s in shapes]
    values = {"blood": 1, "bubble": 2}
    return shapes_to_label(img_shape=SIZE, shapes=shapes, label_name_to_value=values)[0] == 1


def yolo(folder):
    from ultralytics.data.utils import polygon2mask, verify_image_label

    files = str(folder / "images/a.png"), str(HERE / "yolo.txt")
    _, rows, _, polygons, *_ = verify_image_label((*files, "", False, 2, 0, 0, False))
    blood = [
        each * np.float32(SIZE[::-1])
        for each, row in zip(polygons, rows, strict=True)
        if not row[0]
    ]
    return np.any([polygon2mask(SIZE, [each.ravel()]) for each in blood], axis=0)


for tool in sys.argv[1:]:
    with tempfile.TemporaryDirectory() as name:
        Path(name, "images").mkdir()
        Image.new("RGB", SIZE[::-1]).save(Path(name, "images/a.png"))
        Image.fromarray(globals()[tool](Path(name))).save(HERE / f"{tool}.png")
