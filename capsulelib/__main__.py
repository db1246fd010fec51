"""`python -m capsulelib`, which is the `capsule` command."""

import sys

from capsulelib.commands.cli import main

if __name__ == "__main__":
    sys.exit(main())
