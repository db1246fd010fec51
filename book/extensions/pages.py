"""A Sphinx extension for what depends on who builds the book: their repository, and their run.

CAPSULE_RUN names the folder of a `make reproduce`, whose chapters then take the place of ours.
"""

import json
import os
import re
import shutil
import subprocess
from html import escape
from pathlib import Path
from typing import Any

import nbformat

REMOTE = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^/]*@)?|[\w.-]+@)(github\.com|gitlab\.com|bitbucket\.org)"
    r"(?::\d+/|[:/])((?:[\w.-]+/)+[\w.-]+?)(?:\.git)?/?"
)
BANNER = """<div class="admonition {kind} whose-run">
<p class="admonition-title">{title}</p><p>{text}</p></div>"""


def repository(checkout: Path) -> str:
    """The web address of the checkout's `origin` on a public host, without credentials."""
    if not shutil.which("git"):
        return ""
    command = ["git", "--git-dir", str(checkout / ".git"), "remote", "get-url", "origin"]
    url = subprocess.run(command, capture_output=True, text=True).stdout
    remote = REMOTE.fullmatch(url.strip())
    return f"https://{remote[1]}/{remote[2]}" if remote else ""


def banner(page: str, plan: dict[str, Any]) -> str:
    """Whose run a page shows."""
    name = page.removeprefix("notebooks/")
    if name not in plan or plan[name]["parameters"]["mode"] == "stored":
        text = "Your run left this page as it was. Any figures on it ship with the book."
        if page == "book/intro":
            text = "The results below ship with the book. Those of your run are on the scoreboard."
        return BANNER.format(kind="note", title="Our run, as shipped", text=text)
    given, data = plan[name]["parameters"], plan[name]["data"]
    weights = "Models trained at budget {budget}" if given["mode"] == "train" else "Shipped weights"
    text = f"{weights}, with seed {{seed}}, on {{device}}. ".format(**given)
    text += f"Data: {data}." if data else "Each claim says whether its figures are yours or ours."
    if given["budget"] == "smoke":
        text += " A smoke run shows that the code works. Its figures mean nothing."
    return BANNER.format(kind="important", title="Your run", text=escape(text))


def setup(sphinx: Any) -> dict[str, bool]:
    sphinx.connect("config-inited", _link_repository)
    if run := os.environ.get("CAPSULE_RUN"):
        _show_run(sphinx, Path(run) / "chapters")
    return {"parallel_read_safe": True}


def _link_repository(sphinx: Any, config: Any) -> None:
    if url := repository(Path(sphinx.srcdir)):
        config.html_theme_options |= {"repository_url": url, "use_repository_button": True}


def _show_run(sphinx: Any, chapters: Path) -> None:
    plan = json.loads((chapters / "plan.json").read_bytes())

    def configure(sphinx: Any, config: Any) -> None:
        config.nb_execution_mode = "off"
        config.html_copy_source = False  # the notebooks to download would be ours
        config.html_theme_options["use_download_button"] = False

    def read(sphinx: Any, page: str, source: list[str]) -> None:
        if (name := page.removeprefix("notebooks/")) in plan:
            notebook = nbformat.read(chapters / f"{name}.ipynb", as_version=4)
            for cell in notebook.cells:
                if "injected-parameters" in cell.metadata.get("tags", []):
                    cell.metadata.tags.append("remove-cell")  # it holds the reader's paths
            source[0] = nbformat.writes(notebook)

    def label(sphinx: Any, page: str, template: str, context: Any, doctree: Any) -> None:
        if doctree is not None:
            context["body"] = banner(page, plan) + context["body"]

    sphinx.connect("config-inited", configure)
    sphinx.connect("source-read", read)
    sphinx.connect("html-page-context", label)
