"""What `pip install` gives: a whole product outside the checkout, and a light one."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from functools import partial
from importlib.metadata import packages_distributions
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

from capsulelib.commands import cli
from capsulelib.data import phantom

ROOT = Path(__file__).resolve().parents[1]


def run(*command, cwd, status=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done


@pytest.fixture
def frames(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for category in ("blood", "healthy"):
        Image.fromarray(phantom.render(4, 0, 96, category).image).save(folder / f"{category}.png")
    return folder


def test_the_default_install_runs_the_commands_on_frames(frames, tmp_path, monkeypatch):
    """From the files that git knows, by way of an sdist, into an empty environment."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source, home = tmp_path / "source", tmp_path / "environment"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", cwd=source)
    venv.create(home, symlinks=True)  # a copied Python loses its RPATH
    pip = sys.executable, "-m", "pip", "--python", home / "bin/python"
    run(*pip, "install", "--no-compile", *source.glob("dist/*.tar.gz"), cwd=tmp_path)
    shutil.rmtree(source)
    (packages,) = home.glob("lib/*/site-packages")
    assert not {"torch", "matplotlib", "scipy", "dask"} & {path.name for path in packages.iterdir()}

    capsule = partial(run, home / "bin/capsule", cwd=tmp_path)
    for command in ("segment", "depth", "score", "review", "track"):
        capsule(command, frames, "--out", command)
        assert len(pd.read_csv(tmp_path / command / "frames.csv")) == 2
    assert "data:image/jpeg" in (tmp_path / "review/report.html").read_text()
    healthy = tmp_path / "healthy"
    healthy.mkdir()
    for seed in range(4):
        Image.fromarray(phantom.render(seed, 0, 96, "healthy").image).save(healthy / f"{seed}.png")
    capsule("calibrate", healthy, "--false-alarms", 0.5, "--out", "camera.json")
    assert "anomaly" in (tmp_path / "camera.json").read_text()
    capsule("firmware", "generate", "--out", "project")
    assert list(tmp_path.glob("project/**/*.S"))
    for extra, arguments in {
        "train": ["train", "multiscale", "--dataset", "phantom"],
        "board": ["firmware", "flash", "project", "--mock"],
        "cluster": ["score", frames, "--out", "far", "--scheduler", "inproc://unused"],
    }.items():
        assert f"pip install 'capsulelib[{extra}]'" in capsule(*arguments, status=2).stderr


def test_every_import_is_declared_and_a_missing_one_names_its_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = {None: project["dependencies"], **project["optional-dependencies"]}
    extras = {module: extra for extra, modules in cli.EXTRAS.items() for module in modules.split()}
    imported = set()
    for path in ROOT.glob("capsulelib/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
                imported |= {name.partition(".")[0] for name in names}
    provided = packages_distributions()
    for module in imported - sys.stdlib_module_names - {"capsulelib"}:
        declared = {canonicalize_name(Requirement(r).name) for r in groups[extras.get(module)]}
        assert declared & set(map(canonicalize_name, [module, *provided.get(module, [])])), module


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
