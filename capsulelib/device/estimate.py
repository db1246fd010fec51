"""Estimate time from instructions. No emulator gives cycles, so their number is assumed."""

MHZ = 240
CYCLES_PER_INSTRUCTION = 1.5
ASSUMPTION = f"{CYCLES_PER_INSTRUCTION} cycles an instruction at {MHZ} MHz; not run on a board"


def seconds(instructions: float) -> float:
    return instructions * CYCLES_PER_INSTRUCTION / (MHZ * 1e6)
