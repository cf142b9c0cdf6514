"""What decides a run's result, and when a command asks for a run that exists."""

import json
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any, Self

from polyact.data.records import Dataset
from polyact.families import FAMILIES, Family, family_for
from polyact.recipes.base import Recipe
from polyact.recipes.overrides import flattened
from polyact.settings import Settings

FORMAT = 2


class Command(Settings):
    """A recipe as it was asked for, and as it came out."""

    family: str
    recipe: str
    changed: tuple[str, ...]
    """The settings that the command named. The others came from the recipe of the day."""
    settings: dict[str, Any]

    @classmethod
    def resolve(cls, family: Family, recipe: str, dataset: Dataset, changes: Mapping[str, Any]) -> Self:
        settings = family.recipe(recipe, dataset, changes).model_dump(mode="json")
        return cls(family=family.name, recipe=recipe, changed=tuple(sorted(changes)), settings=settings)

    def build(self) -> Recipe:
        """Settings that were added since it was stored take their defaults, which change nothing."""
        return type(FAMILIES[self.family].recipes(self.recipe, None)).model_validate(self.settings)

    def flat(self) -> dict[str, Any]:
        return dict(flattened(self.build().model_dump(mode="json")))

    def conflicts(self, other: Command) -> list[str]:
        """Where two commands ask for different things. A setting that neither names may differ between releases."""
        if (self.family, self.recipe) != (other.family, other.recipe):
            return _differing(vars(self), vars(other), ["recipe", "family"])
        return _differing(self.flat(), other.flat(), sorted({*self.changed, *other.changed}))


class RunConfig(Command):
    """Two commands are the same run if these agree."""

    format: int = FORMAT
    data: str
    """A digest of the data, of the kind that its format has."""
    protocol: str
    layout: str | None
    init: str | None
    """A digest of the model that is fine-tuned."""
    seed: int

    @classmethod
    def parse(cls, content: bytes) -> Self:
        fields = json.loads(content)
        config = cls.model_validate(_from_format_1(fields) if fields["format"] == 1 else fields)
        if config.format > FORMAT:
            raise ValueError("a later release wrote it")
        config.build()
        return config

    def differences(self, other: RunConfig) -> list[str]:
        inputs = _differing(vars(self), vars(other), ["protocol", "layout", "init", "seed"])
        return ["the data differs"] * (self.data != other.data) + inputs + self.conflicts(other)


def choose_command(
    recipe: str, dataset: Dataset, changes: Mapping[str, Any], stored: Command | None, family: Family | None = None
) -> Command:
    """The stored command if this is the same one, so that a run outlasts changes to its recipe; else today's."""
    if stored and (stored.family == family.name if family else FAMILIES[stored.family].kind == dataset.kind):
        as_before = Command.resolve(FAMILIES[stored.family], recipe, dataset, changes)
        if not stored.conflicts(as_before):
            return Command(**{name: getattr(stored, name) for name in Command.model_fields})
    return Command.resolve(family or family_for(dataset, recipe, changes), recipe, dataset, changes)


def _differing(old: Mapping[str, Any], new: Mapping[str, Any], keys: Iterable[str]) -> list[str]:
    return [f"{key} is {old[key]}, not {new[key]}" for key in keys if old[key] != new[key]]


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not note what a command named. That is whatever differs from the nearest recipe of its time."""
    family = "tbcnet" if fields["layout"] is None else "stream-gcn"
    recipes = json.loads(files("polyact.training").joinpath("format_1_recipes.json").read_bytes())
    settings = dict(flattened(fields["settings"]))
    candidates = (dict(flattened(recipe)) for recipe in recipes[family][fields["recipe"]])
    changed = min(([key for key in settings if settings[key] != recipe.get(key)] for recipe in candidates), key=len)
    return fields | {"family": family, "changed": changed}
