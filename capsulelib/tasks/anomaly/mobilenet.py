"""The MobileNet's recipes."""

from capsulelib.experiment.results import Result
from capsulelib.experiment.runner import Recipe

RECIPES: dict[str, Recipe] = {}


def summary(result: Result) -> str:
    return result.table.describe().to_string()
