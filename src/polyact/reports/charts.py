"""The numbers and geometry behind a report's charts. The templates only draw them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from polyact.data.names import distinct
from polyact.grouping import grouped
from polyact.inference.evaluation.clip_metrics import Evaluation
from polyact.inference.evaluation.uncertainty import independent, interval, members

CURVE_POINTS = 300
MAP_POINTS = 600
MAP_ITERATIONS = 400
SHADES = 10
PLOT_WIDTH, PLOT_HEIGHT = 270, 120
CURVE_TITLES = {"loss": "Training loss", "held_out_accuracy": "Held-out accuracy", "rate": "Learning rate"}


class Bar(NamedTuple):
    name: str
    right: int
    total: int
    low: float
    high: float

    @property
    def accuracy(self) -> float:
        return self.right / self.total


class Curve(NamedTuple):
    title: str
    last: str
    points: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


class Cell(NamedTuple):
    true: int
    predicted: int
    clips: int
    share: float
    """Of the true class's clips."""


class Dot(NamedTuple):
    x: float
    y: float
    true: int
    predicted: int


def breakdowns(evaluation: Evaluation) -> dict[str, list[Bar]]:
    """Accuracy by class, camera, subject and stream, wherever there is more than one. The worst come first."""
    right = evaluation.right

    def bar(name: str, hits: np.ndarray, rows: Sequence[int]) -> Bar:
        _, groups = independent([evaluation.clips[row] for row in rows])
        low, high = interval(hits, members(groups))
        return Bar(name, int(hits.sum()), len(rows), low, high)

    charts = {}
    for title, field in [("class", "label"), ("camera", "camera"), ("subject", "subject")]:
        values = [getattr(clip, field) for clip in evaluation.clips]
        rows = grouped(range(len(values)), values.__getitem__)
        charts[title] = [bar(name, right[rows[name]], rows[name]) for name in distinct(rows)]
    streams_right = evaluation.labels == evaluation.stream_logits.argmax(2).T
    charts["stream"] = [
        bar(name, hits, range(len(hits))) for name, hits in zip(evaluation.streams, streams_right, strict=True)
    ]
    return {title: sorted(bars, key=lambda bar: bar.accuracy) for title, bars in charts.items() if len(bars) > 1}


def curves(history: Sequence[Mapping[str, float]]) -> list[Curve]:
    """A chart for each figure that the loop logged."""
    logged = dict.fromkeys(key for row in history for key in row if key not in ("step", "seconds"))
    charts = []
    for key in dict.fromkeys([*CURVE_TITLES, *logged]):
        pairs = np.array([(row["step"], row[key]) for row in history if math.isfinite(row.get(key, math.nan))])
        if len(pairs):
            style = ".0%" if key.endswith("accuracy") else ".3g"
            title = CURVE_TITLES.get(key, f"Loss term: {key.replace('_', ' ')}")
            charts.append(_curve(title, pairs, history[-1]["step"], style))
    return charts


def confusion(evaluation: Evaluation) -> list[Cell]:
    """The cells that are not empty."""
    counts = evaluation.confusion
    cells = np.argwhere(counts).tolist()
    return [Cell(true, said, int(counts[true, said]), counts[true, said] / counts[true].sum()) for true, said in cells]


def shaded(cells: Iterable[Cell]) -> list[tuple[bool, float, str]]:
    """One SVG path for all cells that look alike: whether they are right, their opacity and their outline."""
    # The root keeps a confusion of a few percent visible beside a diagonal of ninety.
    alike = grouped(cells, lambda cell: (cell.true == cell.predicted, math.ceil(SHADES * cell.share**0.5)))
    return [
        (right, shade / SHADES, "".join(f"M{cell.predicted} {cell.true}h1v1h-1z" for cell in group))
        for (right, shade), group in alike.items()
    ]


def feature_map(evaluation: Evaluation) -> list[Dot]:
    """A t-SNE of the features of a sample that keeps the classes' proportions."""
    count = len(evaluation.labels)
    by_class = np.lexsort((np.random.default_rng(0).random(count), evaluation.labels))
    rows = by_class[np.linspace(0, count - 1, min(count, MAP_POINTS)).round().astype(int)]
    points, predicted = _embedded(evaluation.features[rows]), evaluation.probabilities[rows].argmax(1)
    return list(map(Dot, *points.T.tolist(), evaluation.labels[rows].tolist(), predicted.tolist(), strict=True))


def _embedded(features: np.ndarray) -> np.ndarray:
    """Points (N, 2) that fill the unit square."""
    features = np.nan_to_num(features.astype(np.float64), posinf=0, neginf=0)
    features = np.pad(features - features[0], [(0, 0), (0, 1)])  # scikit-learn needs at least two columns
    if not features.any():  # one clip, or a model that cannot tell any apart
        return np.full((len(features), 2), 0.5)
    from sklearn.manifold import TSNE

    perplexity = float(np.clip((len(features) - 1) / 3, 1, 30))
    search = TSNE(perplexity=perplexity, max_iter=MAP_ITERATIONS, random_state=0)
    points = search.fit_transform(features / np.abs(features).max())
    return 0.5 + (points - (points.min(0) + points.max(0)) / 2) / np.ptp(points, axis=0).clip(min=1e-12)


def _curve(title: str, pairs: np.ndarray, steps: float, style: str) -> Curve:
    last = f"{pairs[-1, 1]:{style}}"
    x, y = np.array([part.mean(0) for part in np.array_split(pairs, min(len(pairs), CURVE_POINTS))]).T
    low, high = min(y.min(), 0), 1 if style.endswith("%") else max(y.max(), 0)
    span = high - low or 1
    points = np.stack([PLOT_WIDTH * x / steps, PLOT_HEIGHT * (1 - (y - low) / span)], 1).round(1)
    return Curve(
        title,
        last,
        list(map(tuple, points.tolist())),
        [(round(PLOT_WIDTH * tick / steps, 1), f"{tick:,.0f}") for tick in _ticks(0, steps) if tick % 1 == 0],
        [(round(PLOT_HEIGHT * (1 - (tick - low) / span), 1), f"{tick:{style}}") for tick in _ticks(low, low + span)],
    )


def _ticks(low: float, high: float) -> list[float]:
    """At most six round numbers between the two."""
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) < 5.5)
    return [step * i for i in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
