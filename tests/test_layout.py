"""The folders of capsulelib import one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "capsulelib"


def folder(parts):
    return ".".join(parts[: 2 if parts[0] == "tasks" else 1]).removesuffix(".py")


def imports():
    found = {}
    for path in PACKAGE.glob("*/**/*.py"):
        own = folder(path.relative_to(PACKAGE).parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("capsulelib"):
                names = (f"{node.module}.{each.name}".split(".")[1:] for each in node.names)
                found.setdefault(own, set()).update({*map(folder, names)} - {own})
    return found


def test_no_folders_import_each_other():
    assert "data" in list(TopologicalSorter(imports()).static_order())  # raises on a cycle


def test_a_task_imports_no_device_and_only_the_joint_one_imports_others():
    tasks = {name: used for name, used in imports().items() if name.startswith("tasks.")}
    assert len(tasks) >= 3
    for name, used in tasks.items():
        assert not used & {*(tasks if name != "tasks.joint" else ()), "device"}, name
