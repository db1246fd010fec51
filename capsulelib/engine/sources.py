"""Where the C sources are."""

from pathlib import Path

from capsulelib.errors import CapsuleError


def firmware_dir() -> Path:
    """The firmware/ folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    for folder in (package / "firmware", package.parent / "firmware"):
        if (folder / "core" / "nca.h").is_file():
            return folder
    raise CapsuleError(f"The firmware's sources are missing from {package}. Reinstall capsulelib.")


def chip_sources() -> list[Path]:
    """The engine with its portable and PIE kernels. Include from core/ and kernels/."""
    root = firmware_dir()
    kernels = [root / "kernels" / name for name in ("portable.c", "pie.c", "pie_cell.S")]
    return [*sorted((root / "core").glob("*.c")), *kernels]
