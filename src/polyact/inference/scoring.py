"""Running a model over takes: the one path behind evaluation, prediction and timelines."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch

from polyact import terminal
from polyact.contracts import ActionModel
from polyact.data.footage import Take
from polyact.data.loading import Corpus
from polyact.devices import current, full_precision, to_device
from polyact.distributed import collect, rank, ranks

GPU_BATCH_FACTOR = 4


class Scores(NamedTuple):
    """A model's `Output` as arrays, with a row for each take."""

    logits: np.ndarray
    stream_logits: np.ndarray
    features: np.ndarray

    def rows(self, rows: Sequence[int] | np.ndarray) -> Scores:
        return Scores(*(field[rows] for field in self))


@contextmanager
def predicting(model: ActionModel) -> Iterator[None]:
    device = next(model.parameters()).device
    with torch.no_grad(), current(device), full_precision(device):
        yield


def score(model: ActionModel, takes: Iterable[Take]) -> Scores:
    """Score takes in full precision, reading them a batch at a time. The model must be in evaluation mode."""
    device = next(model.parameters()).device
    size = model.takes_per_batch * (1 if device.type == "cpu" else GPU_BATCH_FACTOR)
    parts = []
    with predicting(model):
        for batch in batched(takes, size, strict=False):
            units = batch if model.fuses_cameras else [[view] for take in batch for view in take]
            scores = Scores(*(field.cpu().numpy() for field in model(to_device(model.collate(units), device))))
            if len(units) > len(batch):
                scores = _averaged(scores, np.split(np.arange(len(units)), np.cumsum(list(map(len, batch)))[:-1]))
            parts.append(scores)
    return _joined(parts)


def score_corpus(model: ActionModel, corpus: Corpus, clips: Sequence[int]) -> tuple[Scores, list[list[int]], Scores]:
    """Scores of each clip alone; the takes, as places in `clips`; and scores of each take with its cameras fused."""
    place = {clip: row for row, clip in enumerate(clips)}
    takes = [[place[clip] for clip in take] for take in corpus.takes(clips)]
    shared = [row for row, take in enumerate(takes) if len(take) > 1 and model.fuses_cameras]
    groups = [[clip] for clip in clips] + [[clips[view] for view in takes[row]] for row in shared]
    scores = _score_shared_out(model, corpus, groups)
    fused = _averaged(scores, takes)
    for field, values in zip(fused, scores, strict=True):
        field[shared] = values[len(clips) :]
    return scores.rows(np.arange(len(clips))), takes, fused


def probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    weights = np.exp((logits.astype(np.float64) - logits.max(-1, keepdims=True)) / temperature)
    return weights / weights.sum(-1, keepdims=True)


def _score_shared_out(model: ActionModel, corpus: Corpus, groups: Sequence[Sequence[int]]) -> Scores:
    """Each rank scores a contiguous share, so none is padded and none counted twice."""
    mine = groups[len(groups) * rank() // ranks() : len(groups) * (rank() + 1) // ranks()]
    with terminal.progress("Scoring", len(mine)) as advance:

        def takes() -> Iterable[Take]:
            for group in mine:
                yield [corpus.footage(clip) for clip in group]
                advance()

        part = score(model, takes()) if mine else None
    return _joined([part for part in collect(part) if part is not None])


def _averaged(scores: Scores, groups: Sequence[Sequence[int] | np.ndarray]) -> Scores:
    return Scores(*(np.stack([field[group].mean(0) for group in groups]) for field in scores))


def _joined(parts: Sequence[Scores]) -> Scores:
    return Scores(*map(np.concatenate, zip(*parts, strict=True)))
