"""How the display is wired to the board."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyBboxPatch

LEFT_PADS = ("D0", "D1", "D2", "D3", "D4", "D5", "D6")
RIGHT_PADS = ("5V", "GND", "3V3", "D10", "D9", "D8", "D7")
PITCH = 2.54  # mm, as every length here
POWER = {"GND": "GND", "VCC": "3V3", "BLK": "3V3"}
HEADER = ("GND", "VCC", "BLK", "SDA", "SCL", "DC", "CS", "RES")


def wiring(signals: Mapping[str, str], screen: np.ndarray) -> Figure:
    """A XIAO ESP32-S3 from above. `signals` maps the display's pins to the board's pads."""
    figure, axes = plt.subplots(figsize=(7, 3.4))

    def box(x: float, y: float, width: float, height: float, **style: object) -> None:
        axes.add_patch(FancyBboxPatch((x, y), width, height, "round,pad=0.3", **style))  # type: ignore[arg-type]

    box(0, 0, 17.8, 21, color="#263238")
    box(4.5, 16.5, 8.8, 6, color="#b0bec5")
    box(5.4, 5.5, 7, 7, color="#546e7a")
    axes.text(8.9, 19.5, "USB-C", ha="center", va="center")
    axes.text(8.9, 9, "ESP32\nS3", ha="center", va="center", color="white")
    axes.text(8.9, 25, "XIAO ESP32-S3, from above", ha="center")
    pads = {}
    for names, x, inward in ((LEFT_PADS, 0.8, 1), (RIGHT_PADS, 17, -1)):
        for row, name in enumerate(names):
            pads[name] = x, 18.1 - row * PITCH
            axes.add_patch(Circle(pads[name], 0.6, color="goldenrod", zorder=3))
            side = "left" if inward > 0 else "right"
            axes.text(x + inward, pads[name][1], name, c="white", size=7, ha=side, va="center")

    box(36, -8, 35, 30, color="#1a4f8b")
    axes.imshow(screen, extent=(44, 70, -6, 20), zorder=2, interpolation="nearest")
    axes.text(53.5, 25, "ST7789 display, 240 × 240, SPI", ha="center")
    colours = {"GND": "black", "VCC": "tab:red", "BLK": "tab:red"}
    spare = iter(["tab:green", "tab:orange", "tab:purple", "tab:cyan", "tab:brown"])
    below = 0
    for row, pin in enumerate(HEADER):
        (x, y), end = pads[{**POWER, **signals}[pin]], 19 - 3.5 * row
        if x > 1:
            turn = 21 + 3 * row if end > y else 34 - 3 * row
            path = [(x, y), (turn, y), (turn, end), (37, end)]
        else:  # around the board's foot, each wire outside the last
            below += 1
            out, turn = -1.6 * below, 21 + 2 * below
            path = [(x, y), (out, y), (out, out - 1), (turn, out - 1), (turn, end), (37, end)]
        axes.plot(*zip(*path, strict=True), color=colours.get(pin) or next(spare), lw=1.6)
        axes.add_patch(Circle((37, end), 0.6, color="goldenrod", zorder=3))
        axes.text(38.2, end, pin, color="white", size=7, va="center")
    axes.set(xlim=(-7, 73), ylim=(-10, 28), aspect="equal")
    axes.set_axis_off()
    return figure
