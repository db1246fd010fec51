"""Turn off the messages of esptool, whose logger writes past sys.stdout in a notebook."""

from collections.abc import Iterator
from contextlib import contextmanager

from esptool.logger import log


@contextmanager
def quiet_esptool() -> Iterator[None]:
    log.set_verbosity("silent")
    try:
        yield
    finally:
        log.set_verbosity("auto")
