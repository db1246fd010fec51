"""Measurements of the product. They are installed as `capsulelib.benchmarks`."""

import platform
from pathlib import Path


def processor() -> str:
    """The name of this processor, for a benchmark's record."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    if "cpu family" not in fields:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
