"""The `capsule` command. Each module in `capsulelib.commands` adds its own subcommand."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from capsulelib import commands
from capsulelib.errors import CapsuleError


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
        print(f"capsule: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
