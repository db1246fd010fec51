"""The `capsule` command. Each module in `capsulelib.commands` adds its own subcommand."""

import argparse
import importlib
import pkgutil
from collections.abc import Sequence

from capsulelib import commands
from capsulelib.errors import CapsuleError, note

# The modules that each extra in pyproject.toml brings.
EXTRAS = {
    "train": "huggingface_hub matplotlib onnx pooch pycocotools scipy segmentation_models_pytorch "
    "sklearn skops timm torch torchmetrics torchvision yaml",
    "board": "esp32_mock_bootloader esptool serial",
    "cluster": "distributed",
    "book": "IPython docutils jupytext latex2mathml myst_nb nbclient nbformat open3d",
    "nnunet": "nnunetv2",
    "teachers": "transformers",
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="capsule",
        description="Small neural networks for capsule endoscopy. "
        "Research software, not a medical device.",
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in pkgutil.iter_modules(commands.__path__):
        if module.name != "cli":
            importlib.import_module(f"{commands.__name__}.{module.name}").register(subparsers)
    arguments = parser.parse_args(argv)
    try:
        return arguments.run(arguments)
    except (CapsuleError, OSError) as error:
        note(str(error))
        return 2
    except ModuleNotFoundError as error:
        missing = str(error.name).partition(".")[0]
        if not (extra := next((e for e in EXTRAS if missing in EXTRAS[e].split()), None)):
            raise
        note(f"This needs {missing}: pip install 'capsulelib[{extra}]'")
        return 2
    except KeyboardInterrupt:
        return 130
