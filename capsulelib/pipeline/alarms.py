"""How much of a recording alarms. A model that is out of its depth alarms nearly everywhere."""

IMPLAUSIBLE = 0.5  # a share of the frames
FEWEST = 20  # frames: a shorter input may well be all lesion


def is_implausible(marked: int, frames: int) -> bool:
    return frames >= FEWEST and marked > IMPLAUSIBLE * frames


def remarks(alarms: int, frames: int, in_events: int | None = None) -> list[str]:
    """The shares of the `frames` that were read, after a warning if one is implausibly high."""
    shares = f"Frames that alarm: {alarms:,} ({alarms / max(1, frames):.1%})."
    if in_events is not None:
        shares += f" Frames in events: {in_events:,} ({in_events / max(1, frames):.1%})."
    counts = {"alarm": alarms, "lie in events": in_events or 0}
    how = next((how for how in counts if is_implausible(counts[how], frames)), None)
    if not how:
        return [shares]
    warning = (
        f"Warning: {counts[how] / frames:.0%} of the frames {how}, which is implausibly many. "
        "Unless that many do show a lesion, the models are out of their depth with this camera, "
        "and these results mean little. Fit the thresholds to its healthy frames with "
        "`capsule calibrate`."
    )
    return [warning, shares]
