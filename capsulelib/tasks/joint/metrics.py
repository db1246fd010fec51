"""Figures from the joint automaton's per-frame tables."""

import pandas as pd

from capsulelib.tasks.anomaly import metrics as detection
from capsulelib.tasks.bleeding.metrics import ALARM_AREA


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """By set: its bleeding frames against its normal ones; and the AUROC for any lesion."""
    rows = table[table["label"].str.contains("blood") | table["dice"].notna() | ~table["anomaly"]]
    rule = rows.assign(score=rows["rule_area"] - ALARM_AREA, dice=rows["rule_dice"])
    found = {}
    for name, each in {"joint": rows, "colour rule": rule}.items():
        dice = each.groupby(["set", "source"])["dice"].mean().groupby("set").mean()
        found[name] = detection.summarise(each).drop(columns="auroc").assign(dice=dice)
    lesions = detection.summarise(table.assign(score=table["triage"]))
    found["joint"]["anomaly_auroc"] = lesions["auroc"]
    return pd.concat(found).swaplevel().sort_index()


def sending(table: pd.DataFrame) -> pd.DataFrame:
    """The default firmware, beside frames at even intervals that send no fewer normal ones."""
    normal = table["lesion"] == 0

    def outcome(sent: pd.Series) -> dict[str, float]:
        kept = sent[~normal].groupby(table["lesion"]).any()
        return {"lesions": len(kept), "kept": kept.mean(), "normal_sent": sent[normal].mean()}

    ours = outcome(table["sent"])
    n = int(1 / max(ours["normal_sent"], 0.01))
    phases = pd.DataFrame([outcome(table["number"] % n == phase) for phase in range(n)])
    return pd.DataFrame({"the default firmware": ours, f"one frame in {n}": phases.mean()}).T
