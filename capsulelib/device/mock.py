"""A stand-in for the chip's bootloader, on loopback. It stores what it is sent and runs nothing."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from esp32_mock_bootloader import server


class Mock(NamedTuple):
    port: str
    flash: bytearray


@contextmanager
def mock_bootloader(chip: str = "esp32s3") -> Iterator[Mock]:
    """Serve one connection, and give its port and the contents of the mock's flash."""
    memory, stop = server.FlashImage(), threading.Event()

    def serve() -> None:
        while not stop.is_set():
            try:
                client = server.BootloaderConnection(sock=listener.accept()[0])
            except TimeoutError:
                continue
            server.handle_client(client, stop, chip, exit_on_disconnect=True, flash=memory)
            return

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(0.05)
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield Mock(f"socket://127.0.0.1:{listener.getsockname()[1]}", memory.data)
        finally:
            stop.set()
            thread.join()
