"""The camera's and the display's arithmetic, compiled for this computer."""

import ctypes

import numpy as np
import pytest

from capsulelib.device import toolchain
from capsulelib.engine import firmware_dir


@pytest.fixture(scope="module")
def pixels(tmp_path_factory):
    source = firmware_dir() / "boards" / "esp-idf" / "main" / "pixels.c"
    library = tmp_path_factory.mktemp("pixels") / "pixels.so"
    toolchain.call([toolchain.HOST_COMPILER, "-shared", "-fPIC", source, "-o", library])
    return ctypes.CDLL(library)


@pytest.mark.parametrize("size", [2, 64, 256])
def test_the_cameras_colours_keep_their_corners(pixels, size):
    picture = np.array([[0xF800, 0x07E0], [0x001F, 0xFFFF]]).repeat(120, 0).repeat(120, 1)
    rgb = np.zeros((size, size, 3), np.uint8)
    pixels.pixels_shrink(picture.astype(">u2").tobytes(), 240, rgb.ctypes, size)
    corners = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]])
    assert np.array_equal(rgb, corners.repeat(size // 2, 0).repeat(size // 2, 1))


def test_only_positive_cells_are_tinted(pixels):
    rgb = np.full((2, 2, 3), (255, 0, 0), np.uint8)
    logits, screen = np.array([[0, 1], [-1, -127]], np.int8), np.zeros((240, 240), ">u2")
    for y, row in enumerate(screen):
        pixels.pixels_overlay(rgb.ctypes, logits.ctypes, 2, y, row.ctypes, 240)
    expected = np.full((240, 240), 0xF800)
    expected[:120, 120:] = 15 << 11 | 31 << 5
    assert np.array_equal(screen, expected)
