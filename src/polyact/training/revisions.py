"""How the recipes differ from those of earlier releases, so that the runs which those began are found and continued."""

from collections.abc import Mapping
from typing import Any

from polyact.data.records import Dataset
from polyact.training.family import Recipe
from polyact.training.recipes import make_recipe

# Settings that 0.1.0 lacked. Each is off at zero.
_ADDED = (("train", "average"), ("augment", "limbs"), ("augment", "drop_frames"))
_EARLIER: dict[tuple[str, str], dict[str, Any]] = {
    ("skeleton", "standard"): {
        "train.optimizer": "sgd",
        "train.rate": 0.1,
        "train.weight_decay": 5e-4,
        "train.average": 0,
        "train.holdout_until": 0.8,
        "augment.limbs": 0,
        "augment.drop_joints": 0.1,
        "augment.drop_frames": 0,
    }
}


def earlier_recipe(name: str, dataset: Dataset, changes: Mapping[str, Any]) -> Recipe:
    """What `make_recipe` gave in 0.1.0."""
    return make_recipe(name, dataset, {**_EARLIER.get((dataset.kind, name), {}), **changes})


def settings_in_use(recipe: Recipe) -> dict[str, Any]:
    """The settings without the later ones that are off, so that a name made from them outlasts an upgrade."""
    settings = recipe.model_dump(mode="json")
    for section, key in _ADDED:
        if settings[section].get(key) == 0:
            del settings[section][key]
    return settings
