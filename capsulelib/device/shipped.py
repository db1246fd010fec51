"""The shipped models that go onto the chip. PATHS has the separate ones, in an image's order."""

from capsulelib import aliases
from capsulelib.engine import joint
from capsulelib.tasks.anomaly import shipped as anomaly
from capsulelib.tasks.bleeding import shipped as bleeding
from capsulelib.tasks.depth import shipped as depth

PATHS = aliases.Keyed(
    {"bleeding": bleeding.DEFAULT, "depth": depth.DEFAULT, "triage": anomaly.TRIAGE}
)
# All that `--weights` takes by name. The default image holds "joint" alone.
NAMED = aliases.Keyed({**PATHS, **bleeding.SEGMENTERS, "joint": joint.SHIPPED})
