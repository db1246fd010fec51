"""What every chapter does first, and the glue between its cells and its prose."""

import io
import os
from dataclasses import dataclass
from pathlib import Path

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure
from tqdm import tqdm

from capsulelib.data import paths
from capsulelib.errors import CapsuleError

MODES = ("stored", "evaluate", "train")
BUDGETS = ("smoke", "cpu", "paper")
ASSETS = Path(__file__).resolve().parent / "assets"
STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "figure.dpi": 100,
    "figure.figsize": (7, 3.5),
    "font.size": 9,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Settings:
    """A chapter's common parameters, checked, with absolute paths."""

    mode: str
    data_dir: Path
    budget: str
    device: str
    seed: int
    out_dir: Path


def start(
    mode: str = "stored",
    data_dir: str | Path | None = None,
    budget: str = "cpu",
    device: str = "cpu",
    seed: int = 0,
    out_dir: str | Path | None = None,
) -> Settings:
    """Check the parameters and set the book's style. `out_dir` is not created."""
    for name, value, allowed in (("mode", mode, MODES), ("budget", budget, BUDGETS)):
        if value not in allowed:
            raise CapsuleError(f"{name} is one of {', '.join(allowed)}, not {value!r}.")
    if not str(seed).isdecimal():
        raise CapsuleError(f"seed is a whole number from 0 up, not {seed!r}.")
    # papermill turns a folder named 2024 into a number.
    data = paths.data_dir(str(data_dir or ""))
    out = Path(str(out_dir or "runs")).expanduser().resolve()
    if data_dir and not data.is_dir():
        raise CapsuleError(f"data_dir {data} is not a folder.")
    if out.is_relative_to(ASSETS):
        raise CapsuleError(f"out_dir {out} is inside the shipped assets. Choose another folder.")
    check_device(device)
    matplotlib.style.use(STYLE)
    for limit in ("max_columns", "max_colwidth"):  # what a table leaves out, nbval cannot check
        pd.set_option(f"display.{limit}", None)
    _show_progress(mode != "stored")
    return Settings(mode, data, budget, device, int(seed), out)


def glue(name: str, value: object, spec: str = "") -> None:
    """Let prose show `value`, formatted by `spec`, as {glue:text}`name`."""
    import myst_nb

    myst_nb.glue(name, format(value, spec), display=False)


def show_photos(figure: Figure) -> None:
    """Show a figure of frames as a JPEG, which takes a tenth of a PNG's room in a notebook."""
    import matplotlib.pyplot as plt
    from IPython.display import Image, display

    buffer = io.BytesIO()
    figure.savefig(buffer, format="jpeg", bbox_inches="tight", pil_kwargs={"quality": 88})
    plt.close(figure)
    display(Image(buffer.getvalue(), format="jpeg"))


def check_device(device: str) -> None:
    if device == "cpu":
        return
    import torch

    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:  # a CPU build asserts on CUDA
        raise CapsuleError(f"device {device!r} cannot be used: {error}") from error


def _show_progress(show: bool) -> None:
    """A stored output holds no progress bar; a long run shows one."""
    # tqdm reads TQDM_DISABLE once, on import, into these defaults.
    defaults = vars(tqdm)["__init__"].keywords
    defaults["disable"] = not show or bool(os.environ.get("TQDM_DISABLE"))
