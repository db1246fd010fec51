"""Every name of an earlier release, and what it is called now. Programs may use either."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
V = TypeVar("V")

# Below `capsulelib`. A package takes its modules along, and the rows apply from top to bottom.
MODULES = {
    "anomaly": "tasks.anomaly",
    "augment": "experiment.augment",
    "bench": "engine.bench",
    "bleeding": "tasks.bleeding",
    "cache": "experiment.cache",
    "chapter": "book.chapter",
    "cli": "commands.cli",
    "cluster": "pipeline.cluster",
    "depth": "tasks.depth",
    "device.policy": "engine.policy",
    "device.residents": "device.shipped",
    "files": "data.files",
    "journal": "pipeline.folder",
    "learner": "experiment.learner",
    "live": "book.live",
    "nca": "models.nca",
    "networks": "models.networks",
    "notebooks": "book.notebooks",
    "outputs": "pipeline.folder",
    "pretrained": "models.pretrained",
    "ranks": "experiment.ranks",
    "results": "experiment.results",
    "training": "experiment.training",
    "models.nca.learning": "experiment.automata",
    "tasks.anomaly.members": "tasks.anomaly.base_models",
    "tasks.anomaly.screen": "tasks.anomaly.triage",
    "tasks.anomaly.spotter": "tasks.anomaly.patch_classifier",
    "tasks.bleeding.loss": "models.losses",
    "tasks.bleeding.borrowing": "tasks.bleeding.auxiliary",
}
# Attributes of modules. A module that has one of these sets `__getattr__ = attributes(__name__)`.
ATTRIBUTES = {
    "CAPSULE": "MULTISCALE",
    "DEFAULT": "PATCH_CLASSIFIER",
    "JUDGES": "META_MODELS",
    "MEMBERS": "BASE_MODELS",
    "PAPER": "ENCAPSULATE",
    "Resident": "BoardModel",
    "SCREEN": "TRIAGE",
    "Spotter": "PatchClassifier",
    "area": "auroc",
    "best_cut": "best_threshold",
    "dice_bce": "tversky_bce",
    "lean": "shift_logits",
    "mean_area": "mean_auroc",
}
# Models, results, and keys of records. Files keep the earlier word, so their format is unchanged.
WORDS = {
    "borrowed_frames": "auxiliary_frames",
    "capsule": "multiscale",
    "capsule-int8": "multiscale-int8",
    "cut": "logit_threshold",
    "cuts": "thresholds",
    "draft_area": "draft_auroc",
    "paper": "encapsulate",
    "paper-int8": "encapsulate-int8",
    "rehearse": "distil",
    "screen": "triage",
    "shared": "pretraining",
    "spotter": "patch-classifier",
}
# Returned under both names.
METRICS = {"area": "auroc", "area_low": "auroc_low", "area_high": "auroc_high"}


def current(word: str) -> str:
    """Today's word for one of WORDS. Any other is returned as it is."""
    return WORDS.get(word, word)


def stored(word: str) -> str:
    """The word that files and their names use. The inverse of `current`."""
    return next((old for old, new in WORDS.items() if new == word), word)


class Keyed(Mapping[str, V]):
    """A mapping that answers to either word for a key. It lists its keys as files store them."""

    def __init__(self, items: Mapping[str, V]) -> None:
        self._items = {stored(key): value for key, value in items.items()}

    def __getitem__(self, key: str) -> V:
        return self._items[stored(key)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


def keywords(function: Callable[P, V]) -> Callable[P, V]:
    """Let a function take its keyword arguments under their earlier WORDS too."""

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> V:
        return function(*arguments, **{current(key): value for key, value in named.items()})

    return call


def attributes(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which answers to ATTRIBUTES."""

    def find(name: str) -> Any:
        if ATTRIBUTES.get(name) not in vars(sys.modules[module]):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(sys.modules[module], ATTRIBUTES[name])

    return find


def _moved(module: str) -> str:
    for old, new in MODULES.items():
        if f"{module}.".startswith(f"capsulelib.{old}."):
            module = module.replace(f"capsulelib.{old}", f"capsulelib.{new}", 1)
    return module


class Finder(MetaPathFinder, Loader):
    """Imports an earlier path as the very module that has replaced it."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if _moved(name) != name else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_moved(module.__name__))

    def get_code(self, name: str) -> CodeType:
        """For `python -m`."""
        call = f"run_module({_moved(name)!r}, run_name='__main__', alter_sys=True)"
        return compile(f"from runpy import run_module; {call}", name, "exec")
