"""Turn off the messages of esptool, whose logger writes past sys.stdout in a notebook."""

from collections.abc import Iterator
from contextlib import contextmanager

from capsulelib.device import toolchain


@contextmanager
def quiet_esptool() -> Iterator[None]:
    toolchain.require_esptool()
    from esptool.logger import log  # version 4 may lack it

    log.set_verbosity("silent")
    try:
        yield
    finally:
        log.set_verbosity("auto")
