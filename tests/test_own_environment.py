"""A reader with a Python of their own: a clone with no engine, and a kernel called python3."""

import re
import shlex
import shutil
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_core import paths

ROOT = Path(__file__).resolve().parents[1]


def test_a_clone_with_no_engine_says_what_to_run(tmp_path):
    clone = tmp_path.resolve() / "my clone"
    unbuilt = shutil.ignore_patterns("*.so", "*.pyd", "assets", "__pycache__")
    shutil.copytree(ROOT / "capsulelib", clone / "capsulelib", ignore=unbuilt)
    command = [sys.executable, "-c", "import capsulelib.engine"]
    said = subprocess.run(command, cwd=clone, capture_output=True, text=True).stderr
    advice = said.splitlines()[-1].partition("To compile it, run: ")[2]
    assert shlex.split(advice) == [sys.executable, "-m", "pip", "install", "--editable", str(clone)]
    assert "circular" not in said


def test_the_manuals_papermill_commands_start_the_environments_kernel(tmp_path, monkeypatch):
    for owner in ("user", "environment"):
        (tmp_path / owner / "kernels/python3").mkdir(parents=True)
        (tmp_path / owner / "kernels/python3/kernel.json").write_text(f'{{"argv": ["{owner}"]}}')
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "user"))
    monkeypatch.setattr(paths, "ENV_JUPYTER_PATH", [str(tmp_path / "environment")])
    monkeypatch.setattr(sys, "base_prefix", sys.prefix)  # as in conda's, which is no venv
    for name in ("JUPYTER_PATH", "JUPYTER_PREFER_ENV_PATH", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)

    def kernel():
        return KernelSpecManager().get_kernel_spec("python3").argv[0]

    assert kernel() == "user"
    manual = "\n".join(page.read_text("utf-8") for page in ROOT.glob("book/**/*.md"))
    commands = re.findall(r"^\S*(?: \S*)?papermill notebooks/.*", manual, re.M)
    assert commands
    for command in commands:
        settings = list(takewhile(lambda word: "=" in word, command.split()))
        with monkeypatch.context() as shell:
            for setting in settings:
                shell.setenv(*setting.split("="))
            assert kernel() == "environment", command
        assert command.split()[len(settings)] == ".venv/bin/papermill"
