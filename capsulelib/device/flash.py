"""Write an image to the chip, with esptool."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from esptool import cmds
from esptool.loader import ESPLoader
from esptool.util import FatalError

from capsulelib.device import toolchain
from capsulelib.device.ports import ACCESS, DOWNLOAD_MODE, find_again, serial_number
from capsulelib.errors import CapsuleError


def flash(parts: Mapping[int, bytes], port: str) -> str:
    """Write each part at its offset, verify it, and reset the chip. Returns its port afterwards."""
    number = serial_number(port)
    with _bootloader(port) as rom:
        chip = cmds.run_stub(rom)
        cmds.attach_flash(chip)
        cmds.write_flash(chip, sorted(parts.items()))
        cmds.verify_flash(chip, sorted(parts.items()))  # write_flash skips its check on some chips
        # A program can force download mode, by a bit in the RTC's registers that outlasts a reset.
        # esptool clears it in its hard reset, but not in that by the watchdog.
        chip.write_reg(chip.RTC_CNTL_OPTION1_REG, 0, chip.RTC_CNTL_FORCE_DOWNLOAD_BOOT_MASK)
        # Over native USB, RTS resets the core but does not read the BOOT pin again, so a board put
        # into download mode by hand would stay there. The watchdog resets the whole chip.
        cmds.reset_chip(chip, "watchdog-reset")
    return find_again(number) if number else port


def load_ram(parts: Mapping[int, bytes], port: str) -> str:
    """Run a bare-metal image and leave the flash alone. The ROM checks each block's checksum."""
    with _bootloader(port) as rom:
        cmds.load_ram(rom, parts[0])  # with no stub, which would lie where the image goes
    return port


@contextmanager
def _bootloader(port: str) -> Iterator[ESPLoader]:
    toolchain.require_esptool()
    try:
        rom = cmds.detect_chip(port)
    except (FatalError, OSError, ValueError) as error:
        raise CapsuleError(
            f"No bootloader answers on {port}: {error}\n{ACCESS} Or {DOWNLOAD_MODE}."
        ) from error
    with rom:
        if rom.CHIP_NAME != "ESP32-S3":
            raise CapsuleError(
                f"{port} is an {rom.CHIP_NAME}, not an ESP32-S3. Nothing was written."
            )
        try:
            yield rom
        except (FatalError, OSError, StopIteration) as error:  # the last: a reader that has died
            raise CapsuleError(
                f"Writing to {port} failed: {error}\nTo try again, {DOWNLOAD_MODE}."
            ) from error
