"""How good the tracking of a recording was."""

from collections.abc import Iterable
from typing import NamedTuple

from polyact.data.records import Problem

POOR = 0.5  # the share of points missing beyond which the tracking is called poor
NOTABLE = 0.01  # the share of points repaired that is worth a word


class Tally(NamedTuple):
    """What the cleaning stage did. All but the last two count points."""

    expected: int = 0
    """Every joint of everybody in view, of at least one person in each frame, and of each named individual."""
    present: int = 0
    """After cleaning."""
    removed: int = 0
    filled: int = 0
    swaps: int = 0
    joined: int = 0

    @classmethod
    def total(cls, tallies: Iterable[Tally]) -> Tally:
        return cls(*map(sum, zip(*tallies, strict=True)))

    def to_dict(self) -> dict[str, float]:
        """`missing` counts whatever was not a usable position in the file, and `repaired` those of it that are now."""
        whole = max(self.expected, 1)
        return {
            "missing": min((self.expected - self.present + self.filled) / whole, 1.0),
            "repaired": self.filled / whole,
            "removed_points": self.removed,
            "swaps": self.swaps,
            "joined": self.joined,
        }

    def problems(self) -> list[Problem]:
        shares, found = self.to_dict(), []
        if shares["missing"] > POOR:
            message = (
                f"{shares['missing']:.0%} of the points are missing or unusable. Check the pose tool's output; if its "
                "confidences are low yet sound, keep more of them with --set cleaning.confidence=0.1."
            )
            found.append(Problem("warning", "poor-tracking", message))
        if self.removed > NOTABLE * self.expected:
            message = (
                f"{self.removed:,} points are missing-value markers, guesses, outliers or false detections. Cleaning "
                "removes them and fills the short gaps; the paper recipe does not."
            )
            found.append(Problem("warning", "dirty-tracking", message))
        return found

    def __str__(self) -> str:
        shares = self.to_dict()
        return (
            f"Tracking: {shares['missing']:.1%} of points missing, {shares['repaired']:.1%} repaired; "
            f"{self.removed:,} wrong points removed, {self.swaps:,} swaps undone, {self.joined:,} tracks joined"
        )
