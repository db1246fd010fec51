import pandas as pd
import pytest
from PIL import Image

from capsulelib.data import galar, kvasir, protocols, seeai
from capsulelib.data.files import ASSETS
from capsulelib.errors import CapsuleError
from capsulelib.experiment import results


def test_galar_by_the_papers_protocol(galar_folder, tmp_path):
    table = protocols.load("galar", "classes", galar_folder.parent, tmp_path).frames
    one = table.query("source == 'patient 3'")
    assert one["label"].tolist() == ["normal", "blood", "polyp", "normal"]
    assert one["anomaly"].tolist() == [False, True, True, False]
    assert one["frame"].tolist() == [f"3/frame_000{n}.PNG" for n in (105, 110, 120, 125)]
    parts = (
        table.groupby(table["source"].str.removeprefix("patient ").astype(int))["part"]
        .first()
        .to_dict()
    )
    assert parts == {1: "training", 3: "training", 5: "validation", 60: "validation", 61: "test"}


def test_galars_labels_as_a_spreadsheet_saves_them(galar_folder):
    clean, path = galar.read(galar_folder), galar_folder / "Labels" / "1.csv"
    text = "Patient 1\n\n" + path.read_text().upper().replace(",", ";") + ";;;\n"
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert galar.read(galar_folder).equals(clean)
    path.write_text(text.replace(";105", ";x"))
    with pytest.raises(CapsuleError, match=r"1\.csv, line 5: 'x'"):
        galar.read(galar_folder)


def test_a_frame_that_was_not_unpacked_is_left_out(galar_folder):
    before = len(galar.read(galar_folder))
    for path in (galar_folder / "1").iterdir():
        path.unlink()
    assert len(galar.read(galar_folder)) == before - 4


def test_galar_needs_only_the_columns_of_the_protocol(galar_folder):
    clean, path = galar.read(galar_folder), galar_folder / "Labels" / "1.csv"
    table = pd.read_csv(path).rename(columns={"IBD": "CED"})
    table.loc[3, ["foreign body", "CED"]] = 0, 1  # still neither normal nor an anomaly
    table[[*galar.NEEDED, "CED"]].to_csv(path, index=False)
    assert galar.read(galar_folder).equals(clean)
    table.drop(columns="ulcer").to_csv(path, index=False)
    with pytest.raises(CapsuleError, match="ulcer"):
        galar.read(galar_folder)


def test_kvasir_is_weighted_up_to_the_papers_test_set(real_data, tmp_path):
    dataset = protocols.load("kvasir-capsule", "classes", real_data, tmp_path)
    test = dataset.test
    assert test.query("anomaly")["weight"].sum() == pytest.approx(1807, rel=0.01)
    assert test.query("not anomaly")["weight"].mean() == pytest.approx(5, rel=0.01)
    assert "erythema" not in set(test["label"])
    learned = dataset.part("training", "validation")
    assert set(learned["frame"]).isdisjoint(kvasir.depth_benchmark()["frame"])
    assert "7ad22d50ebaf4596" in set(test.query("not unseen")["source"])


def test_the_stored_run_on_see_ai_has_the_books_one_split(real_data):
    stored = results.frames(ASSETS / "anomaly/see-ai/ensemble/scores")
    parts = seeai.read(real_data / "see-ai").set_index("frame")["part"]
    assert parts[stored["frame"]].tolist() == stored["part"].tolist()


def test_a_users_folder(tmp_path):
    for name in ("Ulcer", "Normal"):
        with pytest.raises(CapsuleError, match="no file or folder|normal"):
            protocols.load(str(tmp_path / "mine"), "classes", tmp_path, tmp_path)
        for patient in range(5):
            (folder := tmp_path / "mine" / name / f"p{patient}").mkdir(parents=True)
            Image.new("RGB", (8, 8)).save(folder / "a.png")
    table = protocols.load(str(tmp_path / "mine"), "classes", tmp_path, tmp_path).frames
    assert table.groupby("label")["anomaly"].all().to_dict() == {"normal": False, "ulcer": True}
    assert (table.groupby("source")["part"].nunique() == 1).all()
