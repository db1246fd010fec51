"""Files of several pages, deep and turned files, and DICOM."""

import io
import os
import struct
import zlib

import av
import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageOps
from pydicom import encaps, uid

from capsulelib.data.frames import Recording, iter_frames
from capsulelib.data.images import image_shape, read_image

GREYS = [40 + 40 * n for n in range(5)]
PAGES = np.stack([np.full((16, 32, 3), grey, np.uint8) for grey in GREYS])
RGB = np.random.default_rng(0).integers(256, size=(6, 10, 3), dtype=np.uint8)


def greys(path):
    return [frame.error or int(frame.image[0, 0, 0]) for frame in iter_frames(path)]


def animated(path, **options):
    first, *others = map(Image.fromarray, PAGES)
    first.save(path, save_all=True, append_images=others, **options)
    return path


def dicom(path, pixels=PAGES, colours="RGB", bits=8, encoded=None, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = uid.VideoEndoscopicImageStorage, "1.2.3"
    data.set_pixel_data(pixels, colours, bits)
    data.update(tags)
    if encoded == uid.RLELossless:
        data.compress(encoded)
    elif encoded:
        data.file_meta.TransferSyntaxUID, parts = encoded
        if parts:
            data.PixelData = encaps.encapsulate(parts, has_bot=False)
    data.save_as(path, enforce_file_format=True)
    return path


def jpeg(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=100)
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png", "a.webp"])
def test_every_page_is_a_frame(name, tmp_path, capsys):
    path = animated(tmp_path / name, duration=200, lossless=True)
    frames = list(iter_frames(path))
    assert greys(path) == GREYS and Recording.of(path).count() == 5
    assert [frame.name for frame in frames] == [f"{n:06d}.png" for n in range(5)]
    assert frames[3].seconds == (None if name == "a.tif" else pytest.approx(0.6))
    assert [frame.name for frame in iter_frames(tmp_path, lambda n: n == 4)] == [
        f"{name}/000004.png"
    ]
    assert read_image(path)[0, 0, 0] == 40 and "first of the 5 pages" in capsys.readouterr().err


def test_a_deep_stack_has_one_white_and_no_thumbnail(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for page in PAGES:
            file.write(np.rint(page * (4095 / 255)).astype(np.uint16), compression="lzw")
        file.write(PAGES[0, ::4, ::4], subfiletype=1)
    assert greys(tmp_path / "a.tif") == GREYS


@pytest.mark.parametrize("write", [animated, dicom])
def test_a_cut_stack_gives_what_it_has_and_says_so(write, tmp_path):
    path = write(tmp_path / ("a.tif" if write is animated else "a.dcm"))
    path.write_bytes(path.read_bytes()[: int(0.7 * path.stat().st_size)])
    found = greys(path)
    assert found[:3] == GREYS[:3] and path.name in found[-1]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    "kind", ["RGB", "L", "lzw", "deep", "deep lzw", "deep png", "deep rgb png"]
)
def test_orientations(kind, orientation, tmp_path):
    path, image = tmp_path / "a", Image.fromarray(RGB).convert("L" if kind == "L" else "RGB")
    image.getexif()[274] = orientation
    pixels = np.array(image) * (np.uint16(257) if "deep" in kind else 1)
    if kind == "deep png":
        Image.fromarray(pixels[..., 0]).save(path, "PNG", exif=image.getexif())
    elif kind == "deep rgb png":
        exif = np.frombuffer(image.getexif().tobytes()[6:], np.uint8)
        _, content = cv2.imencodeWithMetadata(".png", pixels[..., ::-1], [0], [exif])
        path.write_bytes(content)
    else:
        tag, packed = (274, "H", 1, orientation), "lzw" if "lzw" in kind else None
        tifffile.imwrite(path, pixels, compression=packed, extratags=[tag])
    expected = np.array(ImageOps.exif_transpose(image).convert("RGB"))
    assert np.array_equal(read_image(path)[..., 0], expected[..., 0])
    assert image_shape(path) == expected.shape[:2]


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("white, kind", [(255, "u1"), (4095, "u2"), (65535, "u2"), (1, "f4")])
def test_tiff_layouts(white, kind, order, planar, tmp_path):
    pixels = (RGB * (white / 255) + (kind != "f4") / 2).astype(kind)
    options = {"planarconfig": "separate"} if planar else {}
    pixels = np.moveaxis(pixels, 2, 0) if planar else pixels
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", byteorder=order, **options)
    assert np.array_equal(read_image(tmp_path / "a.tif"), RGB)


def test_deep_colour_types(tmp_path):
    deep, path = RGB * np.uint16(257), tmp_path / "a"
    grey, alpha = deep[..., 0], (RGB[..., 1] > 128) * np.uint16(65535)
    shown = RGB[..., [0] * 3] * (alpha > 0)[..., None]
    tifffile.imwrite(path, grey, compression="lzw")  # as OpenCV saves it
    assert np.array_equal(read_image(path), RGB[..., [0] * 3])
    tifffile.imwrite(path, np.dstack([grey, alpha]), photometric="minisblack", extrasamples=[2])
    assert np.array_equal(read_image(path), shown)
    twelve = np.rint(RGB * (4095 / 255)).astype(np.uint16)
    path.write_bytes(imagecodecs.png_encode(np.dstack([twelve[..., 0], alpha])))
    assert np.array_equal(read_image(path), shown)
    Image.fromarray(np.where(alpha, twelve[..., 0], 65535)).save(path, "PNG", transparency=65535)
    assert np.array_equal(read_image(path), shown)
    path.write_bytes(b"P6 10 6 65535\n" + twelve.astype(">u2").tobytes())
    assert np.array_equal(read_image(path), RGB)


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("colours, shape", [("miniswhite", (6, 10)), ("separated", (6, 10, 4))])
def test_other_deep_colour_types_are_refused(colours, shape, compression, tmp_path):
    pixels, path = np.ones(shape, np.uint16), tmp_path / "a.tif"
    tifffile.imwrite(path, pixels, photometric=colours, compression=compression)
    assert "save it as grey or RGB" in greys(path)[0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"encoded": uid.RLELossless},
        {"encoded": (uid.DeflatedExplicitVRLittleEndian, None)},
        {"encoded": (uid.ImplicitVRLittleEndian, None)},
        {"encoded": (uid.JPEGBaseline8Bit, list(map(jpeg, PAGES))), "colours": "YBR_FULL"},
        {"pixels": 255 - PAGES[..., 0], "colours": "MONOCHROME1"},
        {"pixels": np.rint(PAGES * (4095 / 255)).astype(np.uint16), "bits": 12},
    ],
    ids="plain rle deflated implicit jpeg inverted deep".split(),
)
def test_dicom_frames_and_times(options, tmp_path):
    path = dicom(tmp_path / "IM0001", FrameTime=500, **options)
    assert greys(path) == GREYS and Recording.of(path).count() == 5
    assert [frame.seconds for frame in iter_frames(path)] == [0, 0.5, 1, 1.5, 2]


def test_dicom_with_a_varying_rate_and_a_damaged_frame(tmp_path):
    parts = [jpeg(page)[: 30 if n == 1 else None] for n, page in enumerate(PAGES)]
    tags = {"FrameTimeVector": [0, 500, 250, 250, 1000], "colours": "YBR_FULL"}
    path = dicom(tmp_path / "a.dcm", encoded=(uid.JPEGBaseline8Bit, parts), **tags)
    assert [frame.seconds for frame in iter_frames(path)] == [0, 0.5, 0.75, 1, 2]
    assert greys(path)[2:] == GREYS[2:] and "Cannot read" in greys(path)[1]


def test_dicom_with_a_tiff_preamble(tmp_path):
    path = dicom(tmp_path / "a.dcm")
    path.write_bytes(b"II*\0\x08\0\0\0" + path.read_bytes()[8:])
    assert greys(path) == GREYS


@pytest.mark.parametrize("damage", [b"", bytes(300), b"\xff\xd9"], ids=["gap", "zeros", "end"])
def test_a_corrupt_jpeg_is_an_unread_frame(damage, tmp_path):
    whole = jpeg(noise := np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))
    corrupt = whole[:2000] + damage + whole[4000:]
    Image.open(io.BytesIO(corrupt)).load()  # Pillow does not tell
    (tmp_path / "a.jpg").write_bytes(corrupt)
    encoded = uid.JPEGBaseline8Bit, [corrupt]
    dicom(tmp_path / "b.dcm", noise, "YBR_FULL", encoded=encoded)
    assert ["Corrupt" in error for error in greys(tmp_path)] == [True, True]


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"subsampling": 0}, {"restart_marker_rows": 1}]
)
def test_an_ordinary_jpeg_is_read_as_pillow_reads_it(mode, options, tmp_path):
    Image.fromarray(np.tile(RGB, (7, 7, 1))).convert(mode).save(
        path := tmp_path / "a.jpg", **options
    )
    path.write_bytes(path.read_bytes()[:-2] + bytes(40) + b"\xff\xd9 and a camera's notes")
    assert np.array_equal(read_image(path), Image.open(path).convert("RGB"))


def test_a_transparent_level_of_two_bit_grey_is_black(tmp_path):
    def chunk(content):
        return (len(content) - 4).to_bytes(4) + content + zlib.crc32(content).to_bytes(4)

    header = b"IHDR" + struct.pack(">II5B", 4, 1, 2, 0, 0, 0, 0)
    parts = header, b"tRNS\0\3", b"IDAT" + zlib.compress(bytes([0, 0b00011011])), b"IEND"
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))
    assert read_image(tmp_path / "a.png")[0, :, 0].tolist() == [0, 85, 170, 0]


def test_dicom_that_wraps_a_video(tmp_path):
    with av.open(buffer := io.BytesIO(), "w", "mp4") as video:
        stream = video.add_stream("h264", rate=2, width=32, height=16)
        for page in [*PAGES, None]:
            video.mux(stream.encode(None if page is None else av.VideoFrame.from_ndarray(page)))
    path = dicom(tmp_path / "a.dcm", encoded=(uid.MPEG4HP41, [buffer.getvalue()]))
    assert greys(path) == pytest.approx(GREYS, abs=3) == greys(tmp_path)


def test_a_dicom_series_is_in_the_order_of_its_instances(tmp_path):
    for n, page in enumerate(PAGES):
        dicom(tmp_path / f"1.2.{3 * n % 5}", page, InstanceNumber=n + 1)
    assert greys(tmp_path) == GREYS


def test_dicom_files_whose_names_end_in_numbers_get_a_mask_each(capsule, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("1.2.3", "1.2.4"):
        dicom(tmp_path / "in" / name, RGB)
    assert capsule("segment", tmp_path / "in", "--out", tmp_path / "out") == 0
    assert sorted(os.listdir(tmp_path / "out/masks")) == ["1.2.3.png", "1.2.4.png"]


def test_a_name_that_is_not_utf8(capsule, tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(RGB).save(tmp_path / "in" / os.fsdecode(b"caf\xe9.png"))
    assert capsule("segment", tmp_path / "in", "--out", tmp_path / "out") == 0
    assert r"caf\xe9.png" in (tmp_path / "out/frames.csv").read_text()
    assert os.listdir(tmp_path / "out/masks") == [r"caf\xe9.png"]
