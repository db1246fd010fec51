"""Which serial port the board is on."""

from serial.tools import list_ports

from capsulelib.errors import CapsuleError

USB_SERIAL_JTAG = (0x303A, 0x1001)  # the vendor and product that the chip's own USB reports
DOWNLOAD_MODE = "hold BOOT, press and release RESET, then release BOOT"
ACCESS = "Close any serial monitor. On Linux, join the group dialout and log in again."


def find_port() -> str:
    """The one board on native USB. No port is opened to find out: that resets what is on it."""
    ports = sorted(list_ports.comports())
    boards = [port.device for port in ports if (port.vid, port.pid) == USB_SERIAL_JTAG]
    if len(boards) == 1:
        return boards[0]
    if boards:
        raise CapsuleError(f"There are several boards: {', '.join(boards)}. Name one with --port.")
    others = ", ".join(port.device for port in ports if port.vid is not None) or "none"
    raise CapsuleError(
        f"No ESP32-S3 is on USB (other USB serial ports: {others}). Use a data cable in the "
        f"socket marked USB, not UART; {DOWNLOAD_MODE}. Or name the port with --port."
    )
