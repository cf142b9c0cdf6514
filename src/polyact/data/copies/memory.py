"""What a model keeps of its training footage, so that no score counts that footage again. It holds no names."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from polyact.data.copies.catalogue import SHARED, Catalogue, Search
from polyact.data.copies.marks import WINDOW
from polyact.data.copies.originals import survey
from polyact.data.copies.traces import Traces
from polyact.data.loading import Corpus
from polyact.data.names import folded
from polyact.grouping import grouped

HASHES, ANCHORS = 2**15, 2**13  # about 0.75 MB; past that a clip keeps only its fewest marks
LARGE = 5000  # clips; such a benchmark has a fixed split, and is not worth reading a second time
NOBODY = 0  # the digest of a subject or individual that is not named


@dataclass(frozen=True)
class Memory:
    spans: np.ndarray
    """(N, 4) int64: the digests of each clip's recording and individual, its first frame, and one past its last."""
    catalogue: Catalogue
    """Of the same clips."""
    subjects: np.ndarray
    """The digests of their subjects' ids."""

    @classmethod
    def of(cls, corpus: Corpus, clips: Sequence[int]) -> Memory:
        records, traces = [corpus.dataset.clips[i] for i in clips], _traces(corpus, clips)
        catalogue = survey(records, traces)[0] if traces else Catalogue.blank(len(clips))
        subjects = sorted(map(_digest, {clip.subject for clip in records}))
        return cls(_spans(corpus, clips), catalogue.thinned(HASHES, ANCHORS), np.array(subjects, np.int64))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Memory:
        return cls(arrays["spans"], Catalogue(*(arrays[name] for name in Catalogue._fields)), arrays["subjects"])

    def arrays(self) -> dict[str, np.ndarray]:
        return {"spans": self.spans, "subjects": self.subjects, **self.catalogue._asdict()}

    def __or__(self, other: Memory) -> Memory:
        return Memory(
            np.concatenate([self.spans, other.spans]),
            Catalogue.joined([self.catalogue, other.catalogue]),
            np.union1d(self.subjects, other.subjects),
        )

    def knows(self, subject: str | None) -> bool:
        """Whether a training clip had this subject's id, or for None, no id."""
        return _digest(subject) in self.subjects

    def recognise(self, corpus: Corpus, clips: Sequence[int]) -> set[int]:
        """Those of the clips that are largely training footage."""
        spans = dict(zip(clips, _spans(corpus, clips), strict=True))
        rows = grouped(range(len(self.spans)), self.spans[:, 0].tolist().__getitem__)
        trained = {recording: self.spans[found] for recording, found in rows.items()}
        found = {i for i, span in spans.items() if span[0] in trained and _overlaps(span, trained[span[0]])}
        others, search = [i for i in clips if i not in found], Search(self.catalogue)
        alike, short = set(), set()
        for i, trace in zip(others, _traces(corpus, others) or (), strict=False):
            # Within the very same recording, the spans have told exactly.
            if trace and any(self.spans[owner, 0] != spans[i][0] for owner in search.copies(trace)):
                alike.add(i)
            elif trace and len(trace.values) < 2 * WINDOW:
                short.add(i)
        # Bouts that are too short to compare go with the rest of their recording.
        for members in grouped(others, lambda i: corpus.dataset.clips[i].source).values():
            if 2 * len(alike.intersection(members)) > len(set(members) - short):
                found |= short.intersection(members)
        return found | alike


def _traces(corpus: Corpus, clips: Sequence[int]) -> Traces | None:
    dataset = corpus.dataset
    if not clips or (dataset.benchmark and (dataset.kind == "video" or len(dataset.clips) > LARGE)):
        return None
    return Traces([dataset.clips[i] for i in clips], dataset.kind)


def _spans(corpus: Corpus, clips: Iterable[int]) -> np.ndarray:
    places = ((corpus.store.place(corpus.rows[i]), corpus.dataset.clips[i].individual) for i in clips)
    rows = [(recording, _digest(individual), start, stop) for (recording, start, stop), individual in places]
    return np.array(rows, np.int64).reshape(-1, 4)


def _overlaps(span: np.ndarray, trained: np.ndarray) -> bool:
    """Whether much of a span lies in the training spans of its recording, or much of one of those in it."""
    _, individual, start, stop = span
    _, individuals, starts, stops = trained.T
    shared = np.minimum(stop, stops) - np.maximum(start, starts)
    near = (shared > 0) & ((individuals == individual) | (individuals == NOBODY) | (individual == NOBODY))
    covered = np.zeros(stop - start, bool)
    for first, last in trained[near, 2:] - start:
        covered[max(first, 0) : last] = True
    return bool(covered.mean() >= SHARED or (shared >= SHARED * (stops - starts))[near].any())


def _digest(name: str | None) -> int:
    if name is None:
        return NOBODY
    return int.from_bytes(hashlib.sha256(folded(name).encode(errors="replace")).digest()[:8], signed=True)
