"""A wheel, and a git URL, give a whole product outside the checkout."""

import re
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from capsulelib.data import phantom

ROOT = Path(__file__).resolve().parents[1]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


@pytest.fixture
def frames(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for category in ("blood", "healthy"):
        Image.fromarray(phantom.render(4, 0, 96, category).image).save(folder / f"{category}.png")
    return folder


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_every_command(route, frames, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    skipped = shutil.ignore_patterns(".*", "_build", "build", "runs", "*.egg-info", "*.so", "*.pyc")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=skipped)
    if route == "wheel":  # by way of an sdist, which must hold the C sources
        run(
            sys.executable,
            "-m",
            "build",
            "--no-isolation",
            "--outdir",
            "dist",
            source,
            cwd=tmp_path,
        )
        (package,) = tmp_path.glob("dist/*.whl")
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
            run("git", *step, cwd=source)
        package = f"git+{source.as_uri()}"
    # The dependencies are borrowed, to spare gigabytes. A plain path brings no editable install.
    venv.create(home := tmp_path / "environment", symlinks=True)  # a copied Python loses its RPATH
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    options = ["--no-deps", "--no-build-isolation", "--ignore-installed"]
    run(home / "bin/python", "-m", "pip", "install", *options, package, cwd=tmp_path)
    shutil.rmtree(source)

    where = run(
        home / "bin/python", "-c", "import capsulelib as c; print(c.__file__)", cwd=tmp_path
    )
    assert Path(where.stdout.strip()).is_relative_to(packages)
    for command in ("segment", "depth", "score", "review"):
        run(home / "bin/capsule", command, frames, "--out", command, cwd=tmp_path)
        assert len(pd.read_csv(tmp_path / command / "frames.csv")) == 2
    run(home / "bin/capsule", "firmware", "generate", "--out", "project", cwd=tmp_path)
    assert "data:image/jpeg" in (tmp_path / "review/report.html").read_text()
    assert (tmp_path / "project/main/kernels/pie_cell.S").is_file()


@pytest.mark.parametrize(
    "arguments, unwanted",
    [
        (["--help"], {"numpy", "pandas", "torch"}),
        (["segment", "frames", "--out", "out"], {"torch"}),
        (["depth", "frames", "--out", "out", "--ply"], {"torch", "open3d"}),
    ],
)
def test_quick_commands_import_nothing_slow(arguments, unwanted, frames):
    done = run(
        sys.executable, "-X", "importtime", "-m", "capsulelib", *arguments, cwd=frames.parent
    )
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "argparse" in imported and not imported & unwanted


def test_the_api_pages_examples_run(frames, monkeypatch):
    monkeypatch.chdir(frames.parent)
    page = (ROOT / "book/reference/api.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), found := {})
    assert found["mask"].any() and (found["frames"], found["errors"]) == (2, 0)
    assert Path("out/review/report.html").is_file()
