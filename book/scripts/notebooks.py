"""Rewrite chapters' .ipynb from their .py: `make notebooks`."""

import os
import sys
import tempfile
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient


def refresh(source: Path) -> None:
    """Execute `source` with no data, so that no real frame is committed, and save its pair."""
    notebook = jupytext.read(source)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"  # random ids would change every line of history
    with tempfile.TemporaryDirectory() as empty:
        client = NotebookClient(
            notebook, kernel_name="python3", record_timing=False, coalesce_streams=True
        )
        client.execute(cwd=empty, env=os.environ | {"CAPSULE_DATA": empty})
    notebook.metadata.pop("widgets", None)
    notebook.metadata.setdefault(
        "kernelspec", {"name": "python3", "display_name": "Python 3", "language": "python"}
    )
    nbformat.write(notebook, source.with_suffix(".ipynb"))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(f"Executing {argument}", flush=True)
        refresh(Path(argument))
