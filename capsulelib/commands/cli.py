"""The `capsule` command."""

import argparse
from collections.abc import Sequence

from capsulelib.commands import analyse, bench, data, evaluate, export, firmware, train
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


class _Version(argparse.Action):
    """argparse's own action needs the version at every start, and to look it up takes a while."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"capsule {version('capsulelib')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="capsule",
        description="Small neural networks for capsule endoscopy. "
        "Research software, not a medical device.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (analyse, data, train, evaluate, firmware, export, bench):
        module.register(subparsers)
    arguments = parser.parse_args(argv)
    try:
        return arguments.run(arguments)
    except (CapsuleError, OSError, ModuleNotFoundError) as error:
        note(_missing_extra(error.__cause__ or error) or str(error))
        return 2
    except KeyboardInterrupt:
        return 130


def _missing_extra(error: BaseException) -> str:
    module = str(error.name).partition(".")[0] if isinstance(error, ImportError) else ""
    extras = [extra for extra, modules in EXTRAS.items() if module in modules.split()]
    return f"This needs {module}: pip install 'capsulelib[{extras[0]}]'" if extras else ""
