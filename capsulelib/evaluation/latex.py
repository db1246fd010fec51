"""The table as LaTeX, for the package booktabs."""

import pandas as pd

from capsulelib.evaluation import summary

HEADINGS = {
    "dice": "Dice by frame",
    "iou": "IoU by frame",
    "dice_by_source": "Dice by source",
    "iou_by_source": "IoU by source",
    "false_alarms_by_source": "False alarms",
    "auroc": "AUROC",
    "balanced": "Balanced accuracy",
    "recall": "Recall",
    "accuracy": "Accuracy",
    "f1": "F1",
    "mcc": "MCC",
    "precision": "Precision",
    "difference": "Difference",
}
WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
ESCAPES = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {"|": r"\textbar{}"}
ESCAPES |= {sign: rf"\text{word}{{}}" for sign, word in WORDS.items()}


def table(rows: pd.DataFrame, data: str) -> str:
    shown, best = [name for name in HEADINGS if name in rows], summary.best(rows)
    lines = []
    for name, row in rows.astype(float).iterrows():
        # The braces keep a name that starts with [ or * from the line break before it.
        title = (r"\textbf" if name == best else "") + f"{{{escape(name)}}}"
        title += r"$^\dagger$" if row["trained_on"] > 0 else ""
        row = row.mask(row.index.str.startswith("difference") & (name == best))
        lines.append([title, *(_cell(row, column) for column in shown)])
    frames, sources = rows[["frames", "sources"]].iloc[0]
    caption = f"{escape(data)}: {frames:,} frames of {sources:,} source{'s' * int(sources > 1)}."
    if sources > 1:
        caption += r" In brackets are 95\% intervals from resampling sources."
    caption += f" The difference is in {HEADINGS[summary.headline(rows)]}, from the bold row."
    if (rows["trained_on"] > 0).any():
        caption += r" $^\dagger$Trained on some of these frames."
    titles = ["Model", *(HEADINGS[column] for column in shown)]
    heading, *body = (" & ".join(cells) + r" \\" for cells in [titles, *lines])
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs, graphicx}",
            r"\begin{table}",
            rf"\caption{{{caption}}}",
            r"\resizebox{\linewidth}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * len(shown)}}}",
            *(r"\toprule", heading, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    )


def escape(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(ESCAPES))


def _cell(row: pd.Series, name: str) -> str:
    value, low, high = (row.get(name + end) for end in summary.ENDS)
    if pd.isna(value):
        return "--"
    return f"${value:.3f}$" + ("" if pd.isna(low) else f" (${low:.2f}$, ${high:.2f}$)")
