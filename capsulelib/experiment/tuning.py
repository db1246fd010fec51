"""Fine-tuning: a model starts from trained weights, and learns more slowly."""

from pathlib import Path
from typing import Any

from capsulelib.errors import CapsuleError
from capsulelib.models import networks

SHIPPED = "shipped"
RATE = 0.3  # of the recipe's learning rate


def find(given: Path, file: str, kinds: tuple[str, ...]) -> Path | None:
    """Where the model of `file` starts, by a user's file or folder. None, if that is another's.

    `kinds` are the files of all the models that the recipe tunes.
    """
    if given.is_dir():
        if not (given / file).is_file():
            raise CapsuleError(f"--from {given} holds no {file}.")
        return given / file
    if not given.is_file():
        raise CapsuleError(f"--from is '{SHIPPED}', a file or a folder, and there is no {given}.")
    if given.suffix.lower() in (".nca", ".onnx"):
        raise CapsuleError(f"{given} is only for running. --from takes its .safetensors file.")
    if len(kinds) > 1 and given.name not in kinds:
        raise CapsuleError(f"Here --from is a folder, or a file named {' or '.join(kinds)}.")
    return given if len(kinds) == 1 or given.name == file else None


def load_into(model: Any, path: Path) -> None:
    start = networks.load(path, type(model))[0]
    shapes = [{k: v.shape for k, v in each.state_dict().items()} for each in (start, model)]
    if shapes[0] != shapes[1] or getattr(start, "config", None) != getattr(model, "config", None):
        raise CapsuleError(f"{path} holds a model of another design than the one to be trained.")
    model.load_state_dict(start.state_dict())
