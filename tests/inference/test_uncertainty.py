from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from polyact.data.records import Clip, Source
from polyact.inference.evaluation.clip_metrics import Evaluation
from polyact.inference.evaluation.uncertainty import interval, lead_interval


def evaluation(labels, predicted, **fields):
    """Each field has a value for each clip."""
    rows = [{name: values[row] for name, values in fields.items()} for row in range(len(labels))]
    clips = [
        Clip(source=Source(Path(row.pop("file", str(n)))), label="abcd"[label], take=str(n), **row)
        for n, (label, row) in enumerate(zip(labels, rows, strict=True))
    ]
    scores = np.eye(4)[predicted]
    return Evaluation(
        classes=tuple("abcd"),
        protocol="",
        clips=clips,
        labels=np.asarray(labels),
        probabilities=scores,
        takes=[[n] for n in range(len(clips))],
        take_probabilities=scores,
        streams=(),
        stream_logits=scores[:, None][:, :0],
        features=scores,
        skipped=[],
        seen_in_training=[],
    ).to_dict()


def test_class_scores_equal_scikit_learns():
    rng = np.random.default_rng(0)
    labels, predicted = rng.integers(0, 3, 60), rng.integers(1, 4, 60)
    scores = evaluation(labels, predicted)
    expected = np.transpose(precision_recall_fscore_support(labels, predicted, average=None, zero_division=0))
    np.testing.assert_allclose([list(each.values()) for each in scores["class_scores"].values()], expected)
    assert scores["macro_f1"] == pytest.approx(expected[:, 2].mean())


@pytest.mark.parametrize("unit", ["subjects", "recordings"])
@pytest.mark.parametrize("wrong", [0, 1])
def test_more_bouts_of_the_same_few_do_not_narrow_the_interval_much(unit, wrong):
    def width(bouts):
        rows = np.arange(4 * bouts)
        groups = [str(row % 4) for row in rows]
        fields = {"subject": groups} if unit == "subjects" else {"file": groups, "start": rows, "end": rows + 1}
        scores = evaluation(0 * rows, wrong * (rows % 8 == 0), **fields)
        assert (scores["interval_unit"], scores["interval_groups"]) == (unit, 4)
        assert scores["take_interval"] == scores["clip_interval"]
        return np.ptp(scores["clip_interval"])

    assert width(1000) > 0.75 * width(100) > 0.05


@pytest.mark.parametrize("subjects", [3, 8])
def test_the_intervals_cover_the_truth_when_subjects_differ(subjects):
    rng, groups = np.random.default_rng(0), np.arange(subjects * 50).reshape(subjects, 50)
    trials = [(rng.random(groups.shape) < rng.beta(6, 2, (subjects, 1))).ravel() for _ in range(600)]

    def covered(intervals, truth):
        return np.mean([low <= truth <= high for low, high in intervals])

    assert covered((interval(right) for right in trials), 0.75) < 0.7
    assert covered((interval(right, groups) for right in trials), 0.75) > 0.93
    assert covered((lead_interval(a, b, groups) for a, b in zip(trials[::2], trials[1::2], strict=True)), 0) > 0.92
