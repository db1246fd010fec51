"""The three networks' outputs, joined by a random forest or an SVM."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from capsulelib.data.files import write_whole
from capsulelib.errors import CapsuleError
from capsulelib.models import networks
from capsulelib.tasks.anomaly.base_models import Autoencoder, Classifier

MEMBERS = ("classifier", "autoencoder", "semi")
JUDGES = ("forest", "svm")
VERSION = 1
MOST = 4000  # frames for a search: an SVM's time grows with their square
TRUSTED = ["sklearn.tree._tree.Tree"]  # beyond what skops trusts by itself


def search(name: str, outputs: np.ndarray, anomaly: np.ndarray, tries: int, seed: int) -> Any:
    """The judge with the best balanced accuracy of a random search, fitted to (frames, MEMBERS)."""
    from scipy.stats import loguniform, randint
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import RandomizedSearchCV, StratifiedKFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    if name == "forest":
        judge = RandomForestClassifier(50, class_weight="balanced", random_state=seed)
        space = {"max_depth": randint(2, 10), "min_samples_leaf": randint(1, 40)}
    else:
        judge = make_pipeline(StandardScaler(), SVC(class_weight="balanced"))
        space = {"svc__C": loguniform(0.01, 100), "svc__gamma": loguniform(0.001, 3)}
    folds = StratifiedKFold(min(3, anomaly.sum(), (~anomaly).sum()), shuffle=True, random_state=0)
    found = RandomizedSearchCV(
        judge, space, n_iter=tries, scoring="balanced_accuracy", cv=folds, random_state=seed
    )
    return found.fit(outputs, anomaly).best_estimator_


def decide(judge: Any, outputs: np.ndarray) -> np.ndarray:
    """A score from 0 to 1. Above a half, the judge calls the frame an anomaly."""
    if hasattr(judge, "decision_function"):
        return expit(judge.decision_function(outputs))
    return judge.predict_proba(outputs)[:, 1]


@torch.no_grad()
def outputs(members: list[nn.Module], frames: np.ndarray, device: str = "cpu") -> np.ndarray:
    """uint8 (n, 224, 224, 3) → (n, members)."""
    chunks = torch.from_numpy(frames).to(device).split(4)
    columns = [torch.cat([model.to(device)(chunk) for chunk in chunks]) for model in members]
    return torch.stack(columns, 1).cpu().numpy()


@dataclass(frozen=True)
class Ensemble:
    members: list[nn.Module]
    judges: dict[str, Any]
    record: dict[str, Any]

    def __call__(self, frames: np.ndarray, device: str = "cpu") -> np.ndarray:
        """The forest's score: the paper's best on Kvasir-Capsule."""
        return decide(self.judges["forest"], outputs(self.members, frames, device))


def files(folder: Path) -> list[Path]:
    return [folder / f"{name}.safetensors" for name in MEMBERS] + [folder / "judges.skops"]


def save_judges(folder: Path, judges: dict[str, Any], record: dict[str, Any]) -> None:
    from zipfile import ZIP_DEFLATED

    from skops.io import dumps

    content = {"format_version": VERSION, "record": json.dumps(record), **judges}
    write_whole(files(folder)[-1], dumps(content, compression=ZIP_DEFLATED))


def load(folder: Path) -> Ensemble:
    from zipfile import BadZipFile

    import skops.io

    *paths, path = files(folder)
    members = [networks.load(member, Classifier, Autoencoder)[0] for member in paths]
    try:
        content = skops.io.load(path, trusted=TRUSTED)
        if content["format_version"] > VERSION:
            raise CapsuleError(f"{path} has a newer format than {VERSION}: update capsulelib")
        return Ensemble(members, {n: content[n] for n in JUDGES}, json.loads(content["record"]))
    except (OSError, BadZipFile, KeyError, TypeError, ValueError) as error:
        raise CapsuleError(f"cannot read a forest and an SVM from {path}: {error}") from error
