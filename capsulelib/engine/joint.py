"""A joint model holds three maps in one state. The commands of all three tasks take it."""

from capsulelib.data.files import ASSETS

LANES = {"bleeding": 0, "triage": 1, "depth": 2}  # as in firmware/core/nca.h
SHIPPED = ASSETS / "joint" / "joint.safetensors"
