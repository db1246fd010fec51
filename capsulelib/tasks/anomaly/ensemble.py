"""The three networks' outputs, joined by a random forest or an SVM."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED

import numpy as np
from scipy.special import expit
from scipy.stats import loguniform, randint
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import RandomizedSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import nn

from capsulelib.data.files import checked, write_whole
from capsulelib.errors import reading
from capsulelib.models import networks, records
from capsulelib.tasks.anomaly.base_models import Autoencoder, Classifier

BASE_MODELS = ("classifier", "autoencoder", "semi")
META_MODELS = ("forest", "svm")
VERSION = 1
TRUSTED = ["sklearn.tree._tree.Tree"]  # beyond what skops trusts by itself


def search(name: str, outputs: np.ndarray, anomaly: np.ndarray, tries: int, seed: int) -> Any:
    """The forest or SVM with the best balanced accuracy in a random search."""
    if name == "forest":
        meta_model = RandomForestClassifier(50, class_weight="balanced", random_state=seed)
        space = {"max_depth": randint(2, 10), "min_samples_leaf": randint(1, 40)}
    else:
        meta_model = make_pipeline(StandardScaler(), SVC(class_weight="balanced"))
        space = {"svc__C": loguniform(0.01, 100), "svc__gamma": loguniform(0.001, 3)}
    folds = StratifiedKFold(min(3, anomaly.sum(), (~anomaly).sum()), shuffle=True, random_state=0)
    found = RandomizedSearchCV(
        meta_model, space, n_iter=tries, scoring="balanced_accuracy", cv=folds, random_state=seed
    )
    return found.fit(outputs, anomaly).best_estimator_


def decide(meta_model: Any, outputs: np.ndarray) -> np.ndarray:
    """A score from 0 to 1. Above a half, the meta-model calls the frame an anomaly."""
    if hasattr(meta_model, "decision_function"):
        return expit(meta_model.decision_function(outputs))
    return meta_model.predict_proba(outputs)[:, 1]


def outputs(base_models: list[Any], frames: np.ndarray, device: str = "cpu") -> np.ndarray:
    """uint8 (n, 224, 224, 3) → (n, base_models)."""
    return np.stack([model.predict(frames, device) for model in base_models], 1)


@dataclass(frozen=True)
class Ensemble:
    base_models: list[nn.Module]
    meta_models: dict[str, Any]
    record: dict[str, Any]

    def __call__(self, frames: np.ndarray, device: str = "cpu") -> np.ndarray:
        """The forest's score: the paper's best on Kvasir-Capsule."""
        return decide(self.meta_models["forest"], outputs(self.base_models, frames, device))

    def save(self, folder: Path) -> None:
        """The meta-models. The base models' files are in `folder` already."""
        from skops.io import dumps

        content = {"format_version": VERSION, "record": json.dumps(self.record), **self.meta_models}
        write_whole(files(folder)[-1], dumps(content, compression=ZIP_DEFLATED))


def files(folder: Path) -> list[Path]:
    return [folder / f"{name}.safetensors" for name in BASE_MODELS] + [folder / "judges.skops"]


def load(folder: Path) -> Ensemble:
    import skops.io

    *paths, path = files(folder)
    base_models = [networks.load(each, Classifier, Autoencoder)[0] for each in paths]
    with reading(f"a forest and an SVM from {path}"):
        content = checked(skops.io.load(path, trusted=TRUSTED), VERSION)
        meta_models = {name: content[name] for name in META_MODELS}
        for name, model in meta_models.items():
            if not np.isfinite(decide(model, np.zeros((1, len(paths))))).all():
                raise ValueError(f"its {name} gives no finite score")
        return Ensemble(base_models, meta_models, records.migrated(json.loads(content["record"])))
