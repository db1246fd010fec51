"""From instructions to time. No emulator gives cycles, so this is an assumption."""

MHZ = 240
CYCLES_PER_INSTRUCTION = 1.5
ASSUMPTION = f"{CYCLES_PER_INSTRUCTION} cycles an instruction at {MHZ} MHz; not run on a board"


def seconds(instructions: float) -> float:
    return instructions * CYCLES_PER_INSTRUCTION / (MHZ * 1e6)
