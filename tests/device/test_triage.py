"""The firmware decides which frames to send as Python does."""

import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from capsulelib import engine
from capsulelib.data import change, phantom, view
from capsulelib.device import counts
from capsulelib.device import shipped as on_chip
from capsulelib.device.board import BoardModel, Resident, connect
from capsulelib.device.generate import generate
from capsulelib.device.virtual import build_virtual, virtual_board
from capsulelib.engine import policy
from capsulelib.engine.policy import Policy
from capsulelib.errors import CapsuleError
from capsulelib.experiment import results


def test_the_board_and_the_replay_agree(xtensa, models, tmp_path):
    rng, three = np.random.default_rng(0), [models[1], *models]
    frames = (rng.random((60, 1, 1, 3)) * rng.integers(256, size=(60, 16, 16, 3))).astype(np.uint8)
    frames = frames.repeat(rng.choice([1, 1, 1, 7], len(frames)), axis=0)  # stalls, with noise
    frames ^= rng.integers(8, size=frames.shape, dtype=np.uint8)
    scores, layouts = policy.scores(three[-1][1], frames), [*map(change.layout, frames)]
    rule = Policy(int(np.sort(scores)[-30]), before=3, after=2, heartbeat=4, same=3)
    expected = list(policy.decide(scores, rule, layouts))
    for same in (0, 2, 4):  # so the board's difference is exact
        assert list(policy.decide(scores, replace(rule, same=same), layouts)) != expected
    assert {decision.reason for decision in expected} == set(policy.REASONS)
    assert len({decision.backlog for decision in expected}) > 2
    program = build_virtual(generate(tmp_path, three, policy=rule))
    with virtual_board(program) as port, connect(port) as board:
        board.write(frames[scores.argmax()])
        board.triage()  # an earlier recording, which ends in an alarm
        for number, (frame, wanted) in enumerate(zip(frames, expected, strict=True)):
            board.write(frame)
            maps = b"".join(cells(model, frame) for _, model in three[1::-1])
            checksum = 0 if wanted.reason == "dropped" else zlib.crc32(maps)
            assert board.triage(first=number == 0) == (wanted, checksum)


def test_a_joint_model_stops_early_and_goes_on_for_a_frame_that_is_sent(xtensa, models, tmp_path):
    rng, model = np.random.default_rng(0), replace(models[0][1], task="joint")
    frames = (rng.random((30, 1, 1, 3)) * rng.integers(256, size=(30, 16, 16, 3))).astype(np.uint8)
    some = (replace(model, healthy_below=step * model.logit_scale) for step in range(128))
    model = next(m for m in some if (engine.run(m, frames, stop=m.stop).steps == 2).mean() > 0.4)
    stopped, scores = (
        engine.run(model, frames, stop=model.stop).steps == 2,
        policy.scores(model, frames),
    )
    rule = Policy(int(np.sort(scores)[-5]), heartbeat=3, same=0)
    expected = list(policy.decide(scores, rule))
    sent = [decision.reason != "dropped" for decision in expected]
    assert len(set(zip(stopped, sent, strict=True))) == 4
    project = generate(tmp_path, [("mine", model)], policy=rule)
    assert (project / "main/models.c").read_text().count("uint8_t blob_") == 1
    with virtual_board(build_virtual(project)) as port, connect(port) as board:
        assert [each.name for each in board.models] == ["mine", "mine (depth)", "mine (triage)"]
        for number, (frame, wanted) in enumerate(zip(frames, expected, strict=True)):
            board.write(frame)
            maps = b"".join(cells(model.as_task(task), frame) for task in ("depth", "bleeding"))
            assert board.triage(first=number == 0) == (wanted, sent[number] * zlib.crc32(maps))
        for index, task in enumerate(("bleeding", "depth", "triage")):
            assert (
                board.run(index).logits == engine.run(model.as_task(task), [frame]).logits
            ).all()


def test_a_view_is_sent_again_only_as_its_first_alarm_or_as_a_heartbeat():
    places, scores = "aaaaaaaaabcdddd", "000099999009909"
    layouts = [np.full(48, ord(place)) for place in places]
    rule = Policy(5, before=3, heartbeat=3)
    found = policy.sent(map(int, scores), rule, layouts)
    assert "".join(".#"[int(x)] for x in found) == "..#.#..#.###..#"


def cells(model, frame):
    logits = engine.run(model, [frame]).logits
    return np.rint(logits * (65536 / model.logit_scale)).astype(np.int8).tobytes()


def test_the_default_image_gives_all_three_maps_and_triages_a_folder(
    xtensa, capsule, tmp_path, capsys
):
    (tmp_path / "in").mkdir()
    images = [phantom.render(3, 0, 96, kind).image for kind in ("healthy", "blood")]
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / "in" / f"{number}.png")
    assert (
        capsule("firmware", "generate", "--out", tmp_path / "p", "--before", 4, "--same", 20) == 0
    )
    options = "--out", tmp_path / "out", "--emulate", tmp_path / "p", "--triage"
    assert capsule("firmware", "send", tmp_path / "in", *options) == 0
    assert capsys.readouterr().out.count("the vector kernels agree") == 3
    triage = on_chip.NAMED["joint"]
    small = [view.shrink(image) for image in images]
    scores, layouts = policy.scores(engine.load(triage), small), [*map(change.layout, small)]
    rule = Policy(Policy.of(triage).threshold, before=4, same=20)
    rows = pd.read_csv(tmp_path / "out" / "frames.csv").iloc[:, 1:4].itertuples(index=False)
    assert list(rows) == list(policy.decide(scores, rule, layouts))


def test_a_board_with_no_triage_model_says_so(program, frame):
    with virtual_board(program) as port, connect(port) as board:
        board.write(frame)
        with pytest.raises(CapsuleError, match="no triage model"):
            board.triage()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--weights bleeding --before 3", "needs a triage model"),
        ("--triage depth", "not a triage model"),
        ("--screen depth", "not a triage model"),
        ("--after -1", "no negative count"),
    ],
)
def test_a_policy_that_cannot_be_is_refused(capsule, tmp_path, capsys, options, message):
    assert capsule("firmware", "generate", "--out", tmp_path, *options.split()) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_the_first_releases_words_still_work():
    path = on_chip.PATHS["screen"]
    assert path == on_chip.PATHS["triage"] and Policy.of(screen=path) == Policy.of(triage=path)
    assert Resident is BoardModel
    for read in (results.load(counts.STORED), results.shipped("device/counts")):
        assert set(counts.totals(read.table).index) & set(read.table["configuration"]) > {"depth"}
