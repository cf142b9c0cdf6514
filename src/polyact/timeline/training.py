"""What training a timeline model takes, for poses and video alike: its recordings, its pieces and its loss."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyact.contracts import Losses
from polyact.data.cache.store import open_store
from polyact.data.footage import Footage
from polyact.data.loading import Corpus
from polyact.data.timing.ground_truth import GroundTruth, ground_truth
from polyact.distributed import rank, ranks
from polyact.errors import PolyactError
from polyact.timeline.model import Classifier, TimelineSpec
from polyact.timeline.pieces import Piece, PieceSampler, StateTrack
from polyact.timeline.settings import LossSettings, PieceSettings
from polyact.timeline.states import UNKNOWN, Segments, find_states, state_seconds
from polyact.timeline.temporal import StateHead

BLOCKS = 6
REACH = 0.85  # of a typical bout, to either side
LEAST_REACH = 8  # moments
SWITCH_COST = 0.7  # nats a moment, for as long as the briefest plausible bout lasts
BRIEFEST = 5  # moments; shorter bouts, and the ends of those that a piece cuts, weigh no more than this one
LARGEST_CHANGE = 4.0  # in log-probability; a true edge costs no more than this


@dataclass(frozen=True)
class Recordings:
    """The whole recordings behind some clips of a corpus, with their labels."""

    classes: Sequence[str]
    truths: Sequence[GroundTruth]
    takes: Sequence[Sequence[Footage]]
    segments: Sequence[Segments]

    @classmethod
    def of(cls, corpus: Corpus, clips: Sequence[int], *, training: bool = True) -> Recordings:
        dataset = corpus.dataset
        trained = {clip.label for clip in dataset.clips if clip.split == "train" or not training}
        classes = [name for name in dataset.classes if name in trained]
        truths = ground_truth(dataset, [dataset.clips[i] for i in clips], training=training)
        store = open_store([camera for truth in truths for camera in truth.cameras], corpus.store.reading)
        rows, kept = iter(range(len(store.fingerprints))), []
        for truth in truths:
            # Only a recording with no action can fail here, for the others have been read for their clips.
            if take := [
                store.footage(row) for _, row in zip(truth.cameras, rows, strict=False) if row not in store.failures
            ]:
                periods = truth.periods(min(view.times[0] for view in take), max(view.times[-1] for view in take))
                kept += [(truth, take, Segments.of(truth.bouts, periods, classes))] * bool(periods)
        if not kept:
            raise PolyactError(f"No annotated time of {dataset.path} is left to train on. Check its intervals.")
        return cls(classes, *zip(*kept, strict=True))

    def bout_seconds(self, share: float) -> float:
        """The length that this share of a typical class's bouts stay under."""
        lengths: dict[str, list[float]] = {}
        for truth, take in zip(self.truths, self.takes, strict=True):
            for bout in truth.bouts:
                lengths.setdefault(bout.label, []).append(min(bout.end, take[0].times[-1]) - bout.start)
        return max(float(np.median([np.quantile(each, share) for each in lengths.values()])), 0.1)

    def spec(self, rate: float, dilations: Sequence[int], most_reach: int) -> dict[str, Any]:
        """The fields of a `TimelineSpec`. `most_reach` bounds the moments seen to either side."""
        states = find_states(self.segments, [truth.bouts for truth in self.truths], self.classes)
        if len(states) < 2:
            raise PolyactError(
                f"All the annotated time is '{self.classes[0]}', so there is nothing to tell it from. Label a second "
                "behaviour, or state the period that was watched with a row whose label is (annotated)."
            )
        reach = np.clip(REACH * self.bout_seconds(0.5) * rate, LEAST_REACH, most_reach)
        return {
            "outputs": len(self.classes),
            "states": states,
            "rate": rate,
            "dilations": dilations or np.geomspace(1, max(0.48 * reach - 1.5, 1), BLOCKS).round().astype(int).tolist(),
            "switch_cost": switch_cost(self.bout_seconds(0.1), self.bout_seconds(0.5), rate),
            "individuals": any(truth.individual for truth in self.truths),
        }

    def shares(self, spec: TimelineSpec) -> list[float]:
        """Each state's share of the annotated time."""
        seconds = state_seconds(self.segments)
        return [seconds[state] / seconds.total() for state in spec.states]


def switch_cost(brief: float, typical: float, rate: float) -> float:
    """From the first decile and the median of bouts' lengths. The briefest are as far below the decile again."""
    return SWITCH_COST * brief * brief / max(typical, 1e-9) * rate


class Pieces:
    """The pieces of each step, as a pure function of the seed and the step."""

    def __init__(
        self,
        recordings: Recordings,
        spec: TimelineSpec,
        settings: PieceSettings,
        moments: int,
        batch_size: int,
        seed: int,
    ) -> None:
        self.moments = moments
        tracks = [
            StateTrack(segments, spec.states, truth.withheld)
            for segments, truth in zip(recordings.segments, recordings.truths, strict=True)
        ]
        self._sampler = PieceSampler(tracks, spec.rate, self.moments, settings)
        self.samples = math.ceil(self._sampler.seconds.sum() * spec.rate / self.moments)
        self._share, self._seed = batch_size // ranks(), seed

    def at(self, step: int) -> tuple[list[Piece], np.random.Generator]:
        rng = np.random.default_rng([self._seed, step, rank(), 1])
        return [self._sampler.draw(rng) for _ in range(self._share)], rng


class MomentLoss(nn.Module):
    """Cross-entropy on every annotated moment, and a penalty on flicker (Farha and Gall, 2019)."""

    weights: Tensor

    def __init__(self, head: StateHead, shares: Sequence[float], settings: LossSettings) -> None:
        super().__init__()
        self.settings = settings
        # A mirrored left hook is no example of a left hook, so mirrored pieces teach through a classifier of their own.
        self.mirror_head = deepcopy(head)
        self.register_buffer("weights", (torch.tensor(shares) + 1e-3) ** -settings.balance, persistent=False)

    def classifier(self, head: StateHead, mirrored: Tensor) -> Classifier:
        """The head for features (B, ..., D), of which the `mirrored` (B,) take the other."""

        def classify(features: Tensor) -> Tensor:
            return torch.where(
                mirrored.view(-1, *[1] * (features.ndim - 1)), self.mirror_head(features), head(features)
            )

        return classify

    def forward(self, logits: Tensor, present: Tensor, states: Tensor) -> Losses:
        logits, states = logits.float(), states.masked_fill(~present, UNKNOWN)
        log_probabilities, known = logits.log_softmax(2), states != UNKNOWN
        weights = _run_lengths(states).clamp(min=BRIEFEST) ** -self.settings.brevity
        entropies = F.cross_entropy(
            logits.transpose(1, 2),
            states,
            self.weights,
            ignore_index=UNKNOWN,
            reduction="none",
            label_smoothing=self.settings.label_smoothing,
        )
        entropy = (weights * entropies).sum() / (weights * self.weights[states] * known).sum().clamp(min=1e-6)
        change = (log_probabilities[:, 1:] - log_probabilities[:, :-1].detach()).square().clamp(max=LARGEST_CHANGE**2)
        flicker = (change.mean(2) * (known[:, 1:] & known[:, :-1])).sum() / known.sum().clamp(min=1)
        return {"loss": entropy + self.settings.steadiness * flicker, "cross_entropy": entropy, "flicker": flicker}


def _run_lengths(states: Tensor) -> Tensor:
    """For each moment (B, T), how many moments on end have its state."""
    runs = F.pad(states.diff() != 0, (1, 0)).cumsum(1)
    ones = torch.ones_like(runs, dtype=torch.float32)
    return torch.zeros_like(ones).scatter_add(1, runs, ones).gather(1, runs)
