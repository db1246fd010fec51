"""What every chapter does first, and the glue between its cells and its prose."""

import io
import os
from pathlib import Path

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure
from tqdm import tqdm

from capsulelib.book.listing import source
from capsulelib.data.files import ASSETS
from capsulelib.experiment import settings
from capsulelib.experiment.settings import BUDGETS, MODES, Settings, check_device

__all__ = [
    "ASSETS",
    "BUDGETS",
    "MODES",
    "Settings",
    "check_device",
    "glue",
    "show_photos",
    "source",
    "start",
]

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


def start(
    mode: str = "stored",
    data_dir: str | Path | None = None,
    budget: str = "cpu",
    device: str = "cpu",
    seed: int = 0,
    out_dir: str | Path | None = None,
) -> Settings:
    """Check the parameters and set the book's style. `out_dir` is not created."""
    checked = settings.check(mode, data_dir, budget, device, seed, out_dir)
    matplotlib.style.use(STYLE)
    for limit in ("max_columns", "max_colwidth"):  # what a table leaves out, nbval cannot check
        pd.set_option(f"display.{limit}", None)
    _show_progress(mode != "stored")
    return checked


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


def _show_progress(show: bool) -> None:
    """A stored output holds no progress bar; a long run shows one."""
    # tqdm reads TQDM_DISABLE once, on import, into these defaults.
    defaults = vars(tqdm)["__init__"].keywords
    defaults["disable"] = not show or bool(os.environ.get("TQDM_DISABLE"))
