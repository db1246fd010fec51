"""The joint automaton beside the separate ones, all on the int8 engine."""

from itertools import chain

import numpy as np
import pandas as pd

from capsulelib import engine
from capsulelib.data import change
from capsulelib.data.paths import find_images, has_files
from capsulelib.data.splits import thin
from capsulelib.engine import policy
from capsulelib.engine.policy import Policy
from capsulelib.errors import CapsuleError
from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Run
from capsulelib.models import networks
from capsulelib.models.nca import weights
from capsulelib.models.pretrained import Dino
from capsulelib.tasks.anomaly import sending
from capsulelib.tasks.anomaly.shipped import TRIAGE
from capsulelib.tasks.bleeding.shipped import DISTILLED
from capsulelib.tasks.depth import recipes, scoring, shipped, teachers
from capsulelib.tasks.joint import recipe
from capsulelib.tasks.transfer import frames
from capsulelib.tasks.transfer.scoring import KEPT, mask_table

SEPARATE = {"bleeding": DISTILLED, "depth": shipped.DEFAULT, "triage": TRIAGE}
PER_SOURCE = 8  # real frames on which depth is compared with the teacher's


def _both(run: Run, task: str) -> tuple[dict[str, engine.Model], dict[str, str]]:
    """The two models of a task, and a record that names the separate one."""
    paths = {"joint": run.of("joint").weights(recipe.FILE), "separate": SEPARATE[task]}
    models = {name: engine.load(path, task) for name, path in paths.items()}
    return models, {"separate": models["separate"].fingerprint}


def triage(run: Run) -> Result:
    """Each frame's score less the model's threshold. The joint one stops early, as on the chip."""
    (models, facts), test = _both(run, "triage"), run.data.part("test")
    test = recipe.numbered(test[test["set"] != "wcebleedgen"])  # it is only for masks
    pixels, table = frames.pixels(test, recipe.CONFIG.size), test[[*KEPT, "number"]]
    table["joint"] = policy.scores(models["joint"], pixels)
    table["separate"] = policy.scores(models["separate"], pixels) - Policy.of(TRIAGE).threshold
    record = weights.load(run.weights(recipe.FILE)).record
    return Result(table, record | facts | {"bytes": len(models["joint"].blob)})


def masks(run: Run) -> Result:
    models, facts = _both(run, "bleeding")
    tables = (mask_table(run, engine.predictor(m)).assign(model=k) for k, m in models.items())
    return Result(pd.concat(tables, ignore_index=True), facts)


def depth(run: Run) -> Result:
    (models, facts), s, test = _both(run, "depth"), run.settings, run.data.part("test")
    head = networks.load(shipped.FOLDER / recipes.HEAD, teachers.DepthHead)[0]
    teacher = teachers.PhantomTeacher(Dino(s.budget != "smoke", s.device), head)
    cases = chain(
        scoring.phantom_cases(range(recipes.TEST_SCENES[s.budget])),
        scoring.simcol3d_cases(s.data_dir),
        scoring.teacher_cases(thin(test[test["set"] != "wcebleedgen"], PER_SOURCE), teacher),
    )
    found = {k: scoring.at_frame_size(engine.predictor(m), m.size) for k, m in models.items()}
    table = scoring.score(scoring.BASELINES | found, cases)
    return Result(table.assign(float_correlation=np.nan), facts)


def recordings(run: Run) -> Result:
    """Whether each model's policy sends each frame, and the steps that the joint one takes."""
    (models, facts), root = _both(run, "triage"), run.settings.data_dir / "recordings"
    if not has_files(root):
        raise CapsuleError(f"There are no recordings in {root}.")
    paths = find_images(root)
    rows = pd.DataFrame({"image": paths, "frame": [path.stem for path in paths]})
    rows["source"] = [path.parent.name for path in paths]
    rows = recipe.numbered(rows).sort_values(["source", "number"], ignore_index=True)
    pixels, joint = frames.pixels(rows, recipe.CONFIG.size), models["joint"]
    rows["steps"] = engine.run(joint, pixels, stop=joint.stop).steps
    clips = (rows["source"] != rows["source"].shift()) | (rows["number"].diff() > sending.GAP)
    for name, rule in (("joint", Policy(0)), ("separate", Policy.of(TRIAGE))):
        rows[name] = np.concatenate(
            [
                policy.sent(policy.scores(models[name], clip), rule, [*map(change.layout, clip)])
                for clip in np.split(pixels, np.flatnonzero(clips)[1:])
            ]
        )
    return Result(rows.drop(columns="image"), facts)
