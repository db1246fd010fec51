"""Every layout of a user's data set becomes the one table."""

import json

import numpy as np
import pytest
from PIL import Image

from capsulelib.data import datasets
from capsulelib.errors import CapsuleError


def touch(root, *names, level=255, size=8):
    """Grey pictures with a square of this level."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.pad(np.full((2, size - 4), level, np.uint8), 2)).save(root / name)
    return root


def listed(table, *columns):
    return table[list(columns)].to_numpy().tolist()


@pytest.mark.parametrize(
    "image, mask, source",
    [
        ("images/{}.JPG", "Masks/{}.png", "all"),
        ("{}.jpg", "{}_mask.png", "all"),
        ("007/images/{}.jpg", "007/ground truth/{}_gt.png", "007"),
        ("Images/007/{}.jpg", "Annotations/007/{}.png", "007"),
    ],
)
def test_images_with_masks_serve_every_need(image, mask, source, tmp_path):
    touch(tmp_path, *(frames := list(map(image.format, "abc"))), mask.format("a"))
    touch(tmp_path, mask.format("b"), level=0)
    table = datasets.read(tmp_path, "masks")
    assert list(table["mask"]) == [tmp_path / mask.format("a"), None, None]
    assert list(table["bleeding"]) == [True, False, False]
    assert list(datasets.read(tmp_path, "classes")["label"]) == ["lesion", "normal", "normal"]
    for need in ("masks", "classes", "frames", None):
        assert listed(datasets.read(tmp_path, need), "frame", "source") == [
            [frame, source] for frame in frames
        ]
    touch(tmp_path, mask.format("a"), size=9)
    with pytest.raises(CapsuleError, match=r"has the shape \(6, 9\)"):
        datasets.read(tmp_path)


def test_a_mask_in_a_class_folder_is_no_frame(tmp_path):
    frames = ["normal/p1/seg_1.png", "ulcer/p1/a.png", "ulcer/p2/images/b.png"]
    touch(tmp_path, *frames, "ulcer/p1/a_mask.png", "ulcer/p2/masks/b.png")
    for need in ("classes", "frames"):
        table = datasets.read(tmp_path, need)
        assert list(table["frame"]) == frames and list(table["source"]) == ["p1", "p1", "p2"]


def test_frames_alone_are_refused_with_the_way_out(tmp_path):
    touch(tmp_path, "a/1.png", "b/1.png")
    for need in ("masks", "classes", None):
        with pytest.raises(CapsuleError, match="give a CSV file with frame, mask or label"):
            datasets.read(tmp_path, need)


def test_groups_stay_text_and_a_fault_names_its_line(tmp_path):
    touch(tmp_path, "images/a.png", "images/b.png", "images/c.1.png", "masks/a.png")
    groups = tmp_path / "Groups.csv"
    groups.write_text(
        'A study\nSource; "Frame"; (kg, g, mg)\n007;A.png\u200b\nNA;images\\b.png;\n;\n1e3;c.1\n'
    )
    assert list(datasets.read(tmp_path)["source"]) == ["007", "NA", "1e3"]
    for text, cause in [
        ("a,1\nb,1\nc.2,1", "no row for images/c.1.png. Line 4, c.2, fits no frame"),
        ("a,1\n\na,2\n", "line 2 and line 4 both mean images/a.png"),
        ("a,1\nb,\n", "line 3: 'source' is empty"),
        ("a,1\nb,Smith, J\n", "line 3: it has more cells"),
        ('a,1\nb,"2\n', "Cannot read"),
    ]:
        groups.write_text("frame,source\n" + text)
        with pytest.raises(CapsuleError, match=cause):
            datasets.read(tmp_path)


@pytest.mark.parametrize("name", ["groups.xlsx", "Groups.csv.txt", "images/groups.csv"])
def test_groups_that_are_not_read_stop_the_run(name, tmp_path):
    (touch(tmp_path, "images/a.png", "masks/a.png") / name).write_text("frame,source\na,1")
    for need in ("masks", "frames"):
        with pytest.raises(CapsuleError, match=f"{name} is not read. Save it as .*groups.csv"):
            datasets.read(tmp_path, need)


def test_nnunet_is_read_as_it_declares_itself(tmp_path):
    def declare(**labels):
        content = {"labels": {"background": 0, **labels}, "file_ending": ".png"}
        (tmp_path / "dataset.json").write_text(json.dumps(content))

    touch(tmp_path, *(f"imagesTr/case_{n}_0000.png" for n in (1, 2, 3)), "imagesTs/t_0000.png")
    for n in (1, 2, 3):
        touch(tmp_path, f"labelsTr/case_{n}.png", level=n)
    declare(bubble=1, blood=2, ignore=3)
    table = datasets.read(tmp_path, label="blood")
    assert list(table["bleeding"]) == [False, True, False] and "part" not in table
    assert datasets.truth(list(table.itertuples())[2])[1].sum() == 8
    with pytest.raises(CapsuleError, match="are bubble, blood. Say which"):
        datasets.read(tmp_path)
    declare(any=[1, 2, 3])
    touch(tmp_path, "labelsTs/t.png", level=0)
    assert listed(datasets.read(tmp_path), "part", "bleeding")[2:] == [
        ["training", True],
        ["test", False],
    ]
    declare(blood=1)
    with pytest.raises(CapsuleError, match="have 2, 3, which dataset.json lacks"):
        datasets.read(tmp_path)
    with pytest.raises(CapsuleError, match="case_1_0001.png is not channel 0000"):
        datasets.read(touch(tmp_path, "imagesTr/case_1_0001.png"))


def test_mvtec_is_read_as_it_declares_itself(tmp_path):
    frames = ["test/blood/0.png", "test/good/0.png", "test/ulcer/0.png", "train/good/0.png"]
    touch(tmp_path, *frames, "ground_truth/blood/0_mask.png", "ground_truth/ulcer/0_mask.png")
    for need in ("masks", "classes"):
        table = datasets.read(tmp_path, need)
        assert list(table["frame"]) == frames and set(table["source"]) == {"all"}
        assert list(table["anomaly"]) == [True, False, True, False]
        assert list(table["part"]) == ["test", "test", "test", "training"]
    assert datasets.read(tmp_path)["mask"][2] == tmp_path / "ground_truth/ulcer/0_mask.png"
    with pytest.raises(CapsuleError, match="test/ulcer/1.png .* of the class ulcer, with no mask"):
        datasets.read(touch(tmp_path, "test/ulcer/1.png"))


def test_the_explicit_table_takes_any_layout(tmp_path):
    touch(tmp_path, "masks/x.png", "y.png", "roi/7.png")  # the first is a frame, whatever its name
    (path := tmp_path / "set.csv").write_text(
        "Frame;Mask;Source;Part\nmasks\\x.png;roi/7.png;007;Train\n./y.png;;NA;val\n"
    )
    assert listed(datasets.read(path), "frame", "source", "part", "bleeding") == [
        ["masks/x.png", "007", "training", True],
        ["y.png", "NA", "test", False],
    ]
    path.write_text(f"frame,label\n{tmp_path}/y.png,0\nroi/7.png,1")
    table = datasets.read(path, normal="0")
    assert listed(table, "frame", "anomaly") == [["y.png", False], ["roi/7.png", True]]
    assert datasets.name(path) == "set" and "part" not in table


@pytest.mark.parametrize(
    "text, cause",
    [
        ("frame,mask\na.png,m.png\nc.png,", "line 3: 'c.png' is no file"),
        ("frame,mask\na.png,n.png", "line 2: 'n.png' is no file"),
        ("frame,mask\na.png,m.png\n./a.png,", "line 3: './a.png' is listed twice"),
        ("frame,mask\na.png,m.png\nm.png,", "line 3: 'm.png' is a mask too"),
        ("frame,label\na.png,normal\nb.png,", "line 3: 'label' is empty"),
        ("frame,label\na.png,0\nb.png,1", "those of --normal.*classes are: 0, 1"),
        ("frame,mask,label\na.png,m.png,ulcer\nb.png,,ulcer", "b.png .* with no mask"),
        ("frame,mask,part\na.png,m.png,train\nb.png,,tset", "line 3: 'tset' is not training"),
        ("frame,masks\na.png,m.png", "these are not read: masks"),
        ("frame,source\na.png,p1", "has no masks or classes"),
    ],
)
def test_a_faulty_table(text, cause, tmp_path):
    (path := touch(tmp_path, "a.png", "b.png", "m.png") / "set.csv").write_text(text)
    with pytest.raises(CapsuleError, match=cause):
        datasets.read(path)
