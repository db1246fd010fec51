"""Estimate time from instructions. No emulator gives cycles, so their number is assumed."""

MHZ = 240  # of an image built with ESP-IDF
BARE_METAL_MHZ = 40
CYCLES_PER_INSTRUCTION = 1.5
ASSUMPTION = (
    f"{CYCLES_PER_INSTRUCTION} cycles an instruction, and an ESP-IDF image at {MHZ} MHz "
    f"(bare metal runs at {BARE_METAL_MHZ}); not run on a board"
)


def seconds(instructions: float, mhz: int = MHZ) -> float:
    return instructions * CYCLES_PER_INSTRUCTION / (mhz * 1e6)
