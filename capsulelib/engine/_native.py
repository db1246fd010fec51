"""Python imports this only where `_native.c` was not compiled for it, as in a fresh clone."""

import shlex
import sys
from pathlib import Path

from capsulelib.errors import CapsuleError

_INSTALL = [sys.executable, "-m", "pip", "install", "--editable", str(Path(__file__).parents[2])]

raise CapsuleError(
    f"The C engine is not compiled for this Python. To compile it, run: {shlex.join(_INSTALL)}"
)
