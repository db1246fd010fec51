"""The book builds with warnings as errors, and its pages are really there."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from itertools import product
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from bs4 import BeautifulSoup
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
FAULTS = """() => {
  const root = document.documentElement, faults = [];
  if (root.scrollWidth > root.clientWidth) faults.push("the page scrolls sideways");
  for (const cell of document.querySelectorAll("article :is(th, td)"))
    if (cell.scrollWidth > cell.clientWidth + 1) faults.push(`${cell.innerText} leaves its cell`);
  for (const { alt } of document.querySelectorAll("article img"))
    if (alt.split(" ").length < 3) faults.push(`an image has the alt text "${alt}"`);
  return faults;
}"""


def test_jupyter_book_1_is_pinned_and_installed():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    conda = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    for listed in (extras["book"], conda):
        (pin,) = [Requirement(line) for line in listed if str(line).startswith("jupyter-book")]
        assert "2.0.0" not in pin.specifier
        assert version("jupyter-book") in pin.specifier


@pytest.mark.parametrize("frames", ["phantom", "real"])
def test_make_book_writes_every_page(frames, request, tmp_path):
    book = tmp_path / "copy"
    skipped = shutil.ignore_patterns(".*", "_build", "build", "runs", "__pycache__")
    shutil.copytree(ROOT, book, ignore=skipped)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MAKEFLAGS": ""}
    if frames == "real":
        environment["CAPSULE_DATA"] = str(request.getfixturevalue("real_data"))
    else:  # nbval shows that the committed outputs are those of a run with no data
        config = yaml.safe_load((book / "_config.yml").read_text())
        config["execute"]["execute_notebooks"] = "off"
        (book / "_config.yml").write_text(yaml.safe_dump(config))
    notebooks = {path: path.read_bytes() for path in book.glob("notebooks/*.ipynb")}

    command = ["make", "book", f"PYTHON={sys.executable}"]
    result = subprocess.run(command, cwd=book, env=environment, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    assert all(path.read_bytes() == before for path, before in notebooks.items())
    html = book / "_build" / "html"
    assert "book/intro.html" in (html / "index.html").read_text()
    for source in [*notebooks, *book.glob("book/**/*.md")]:
        page = html / source.relative_to(book).with_suffix(".html")
        article = BeautifulSoup(page.read_text(encoding="utf-8"), "html.parser").article
        assert article.h1, page
        assert not re.search(r"\{(glue|cite)[:\w]*\}", article.get_text()), page
        assert source.suffix == ".md" or article.select(".cell_output"), page
        # The cloud viewer's picture gets its `src` from a script.
        for image in article.select("img:not([src^='data:'], .clouds img)"):
            assert (page.parent / unquote(image["src"])).is_file(), (page, image["src"])
    data = BeautifulSoup((html / "notebooks/01_data.html").read_bytes(), "html.parser")
    shown = "".join(output.get_text() for output in data.select(".cell_output"))
    assert ("Real frames: Kvasir-Capsule" in shown) == (frames == "real")
    check_pages(request.getfixturevalue("browser_page"), html)


def check_pages(page, html):
    """Offline, on a phone and on a desktop, light and dark."""
    errors = []
    page.on("console", lambda said: said.type == "error" and errors.append(said.text))
    for path in sorted([*html.glob("book/**/*.html"), *html.glob("notebooks/*.html")]):
        page.goto(path.as_uri())
        for width, theme in product((1280, 390), ("light", "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            page.evaluate("theme => document.documentElement.dataset.theme = theme", theme)
            assert not page.evaluate(FAULTS) + errors, (path.name, width, theme)

    page.goto((html / "notebooks/03_segmenter.html").as_uri())
    assert page.locator("math mfrac").first.is_visible()
    page.goto((html / "book/live.html").as_uri())
    live = page.frame_locator("#live")
    live.get_by_role("status").filter(has_text="Done").wait_for()
    height = live.locator("html").evaluate("root => root.offsetHeight")
    page.wait_for_function(f"document.getElementById('live').offsetHeight == {height + 2}")
