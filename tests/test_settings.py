import pytest
from tqdm import tqdm

from capsulelib.book import chapter
from capsulelib.data.files import ASSETS
from capsulelib.errors import CapsuleError
from capsulelib.experiment.settings import MODES


@pytest.mark.parametrize(
    "bad",
    [
        {"mode": "trian"},
        {"budget": "gpu"},
        {"seed": 1.5},
        {"device": "abacus"},
        {"data_dir": "no such folder"},
        {"out_dir": ASSETS / "weights"},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(CapsuleError, match=f"^{next(iter(bad))} "):
        chapter.start(**bad)


def test_runs_go_below_the_working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert chapter.start("train").out_dir == tmp_path.resolve() / "runs"


def test_only_long_modes_show_progress(capsys):
    for mode in MODES:
        chapter.start(mode)
        list(tqdm(range(2), "working"))
        assert ("working" in capsys.readouterr().err) == (mode != "stored")
