"""The shipped models that go onto the chip, in the order in which an image holds them."""

from capsulelib import aliases
from capsulelib.tasks.anomaly import shipped as anomaly
from capsulelib.tasks.bleeding import shipped as bleeding
from capsulelib.tasks.depth import shipped as depth

PATHS = aliases.Keyed(
    {"bleeding": bleeding.DEFAULT, "depth": depth.DEFAULT, "triage": anomaly.TRIAGE}
)
NAMED = aliases.Keyed({**PATHS, **bleeding.SEGMENTERS})  # all that `--weights` takes by name
