"""What every chapter does first, and the glue between its cells and its prose."""

import io
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import matplotlib.style
import pandas as pd
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure
from tqdm import tqdm

from capsulelib.book.listing import source
from capsulelib.data.files import ASSETS
from capsulelib.experiment import overlap, settings
from capsulelib.experiment.runner import Runner
from capsulelib.experiment.settings import BUDGETS, MODES, Settings, check_device

__all__ = [
    "ASSETS",
    "BUDGETS",
    "MODES",
    "Settings",
    "announce",
    "check_device",
    "findings",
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


def announce(study: Runner, stored: str = "", models: Iterable[str] = ()) -> None:
    """Say whose results the tables are, unless they are the book's own and nothing else was asked.

    It warns if shipped `models`, by default any, trained on a reader's frames. `stored` is as in
    `Runner.data`.
    """
    if study.mode != "stored":
        data = study.data(stored)
        weights = "the shipped weights" if study.mode == "evaluate" else "models trained now"
        print(f"This run scores {weights} on {data.name}.")
        print("What the book concludes from its stored results is left out.")
        if study.dataset not in ("auto", *overlap.TRAINING_SETS):  # those keep their own splits
            runs = [study.run(name, stored) for name in models or study.RECIPES]
            files = {run.name: run.shipped(run.recipe.files[0]) for run in runs if run.recipe.files}
            folders = {name: path.parent for name, path in files.items() if path}
            scored = data.frames.query("part not in ('auxiliary', 'training', 'validation')")
            if warning := overlap.warning(folders, scored, study.settings.data_dir):
                print(warning)
    elif study.dataset != "auto":
        print(f"The tables are the book's stored results, and are not of {study.dataset}.")
        print("To score that, pass -p mode evaluate or -p mode train.")


def findings(settings: Settings) -> Callable[[str], None]:
    """A function that shows a paragraph of MyST about the stored results.

    In another mode it shows nothing: the tables are then other ones, perhaps of a reader's data.
    """

    def finding(text: str) -> None:
        if settings.mode == "stored":
            display(Markdown(text.strip()))

    return finding


def glue(name: str, value: object, spec: str = "") -> None:
    """Let prose show `value`, formatted by `spec`, as {glue:text}`name`."""
    import myst_nb

    myst_nb.glue(name, format(value, spec), display=False)


def show_photos(figure: Figure) -> None:
    """Show a figure of frames as a JPEG, which takes a tenth of a PNG's room in a notebook."""
    import matplotlib.pyplot as plt

    buffer = io.BytesIO()
    figure.savefig(buffer, format="jpeg", bbox_inches="tight", pil_kwargs={"quality": 88})
    plt.close(figure)
    display(Image(buffer.getvalue(), format="jpeg"))


def _show_progress(show: bool) -> None:
    """A stored output holds no progress bar; a long run shows one."""
    # tqdm reads TQDM_DISABLE once, on import, into these defaults.
    defaults = vars(tqdm)["__init__"].keywords
    defaults["disable"] = not show or bool(os.environ.get("TQDM_DISABLE"))
