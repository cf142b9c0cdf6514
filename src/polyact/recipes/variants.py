"""The rows of an ablation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    recipe: str | None = None
    protocol: str | None = None
    streams: tuple[str, ...] = ()
    """Score only these of the run's streams."""


class Ablation(NamedTuple):
    variants: Sequence[Variant]
    pair: tuple[str, str]
    """The baseline, and the variant whose gains over it are given class by class."""

    @classmethod
    def of(cls, rows: Mapping[str, Mapping[str, Any]]) -> Ablation:
        """From each row's settings. The last row is compared with the first."""
        names = list(rows)
        return cls([Variant(name, settings) for name, settings in rows.items()], (names[0], names[-1]))
