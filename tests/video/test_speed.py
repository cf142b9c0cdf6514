"""Fast is told from slow, and one motion gives one answer at any frame rate."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import polyact
from polyact.data.footage import Footage
from polyact.inference.prediction import IncompleteError
from polyact.video.layers.duration import DurationEmbedding
from polyact.video.pictures import frame_indices, resize
from polyact.video.settings import AugmentSettings
from tests.video.tiny import feed_of, noise_takes, tiny_model, unsettle

SECONDS = {"drop-fast": 1.2, "drop-slow": 4.0}
SMALL = {"input.size": 24, "input.frames": 8, "network.width": 8, "train.steps": 100, "train.precision": "fp32"}


def drop(seconds, fps, seed):
    """A white square that falls the same distance, whatever time that takes."""
    rng = np.random.default_rng(seed)
    frames = np.full((round(seconds * fps), 32, 32, 3), rng.integers(20, 90, 3), np.uint8)
    left, top = rng.integers(8, 17), rng.integers(4)
    for frame, fallen in zip(frames, np.linspace(top, top + 20, len(frames)).astype(int), strict=True):
        frame[fallen : fallen + 8, left : left + 8] = 230
    return frames


def film(path, frames, fps):
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", fps, width=32, height=32)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def recognizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drops")
    for number in range(20):
        label = list(SECONDS)[number % 2]
        split = "train" if number < 16 else "test"
        film(folder / "data" / split / label / f"{number}.mp4", drop(SECONDS[label], 20, number), 20)
    run = polyact.train(folder / "data", out=folder / "run", recipe="quick", settings=SMALL, device="cpu")
    return polyact.load(run, device="cpu")


@pytest.mark.parametrize("label", SECONDS)
def test_a_drop_keeps_its_speed_at_any_frame_rate(recognizer, label, tmp_path):
    predictions = [recognizer.predict(drop(SECONDS[label], fps, 50), fps=fps) for fps in (10, 30, 120)]
    predictions.append(recognizer.predict(film(tmp_path / "60.mp4", drop(SECONDS[label], 60, 50), 60)))
    assert [prediction.label for prediction in predictions] == [label] * 4
    assert min(prediction.score for prediction in predictions) > 0.8


def test_the_same_pictures_are_fast_or_slow_by_their_rate_even_beyond_the_training_range(recognizer):
    frames = drop(1.2, 30, 51)
    labels = [recognizer.predict(frames, fps=fps).label for fps in (300, 30, 9, 1)]
    assert labels == ["drop-fast", "drop-fast", "drop-slow", "drop-slow"]


def test_videos_read_side_by_side_keep_their_order_and_the_caller_s_threads(recognizer, tmp_path):
    files = [tmp_path / f"{number}.mp4" for number in range(20)]
    for number, file in enumerate(files):
        film(file, drop((3, 0.5)[number % 2], 20, number), 20)
    alone, threads = [recognizer.predict(file).scores for file in files], torch.get_num_threads()
    files[0].write_bytes(b"no video")
    with pytest.raises(IncompleteError) as raised:
        recognizer.predict(files)
    assert [each.scores for each in raised.value.predictions] == [pytest.approx(each, abs=1e-5) for each in alone[1:]]
    assert list(raised.value.failures) == [0]
    assert torch.get_num_threads() == threads


def test_an_array_with_no_rate_is_judged_by_its_pictures_and_not_by_their_number(recognizer):
    frames = drop(0.5, 30, 52)
    assert recognizer.predict(frames).scores == recognizer.predict(frames.repeat(8, 0)).scores


def test_the_onnx_file_frames_as_predict_does_with_a_duration_or_without(recognizer, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(recognizer.export(tmp_path / "drops.onnx").path)
    *_, count, side, _, _ = json.loads(session.get_modelmeta().custom_metadata_map["contract"])["frames"]["shape"]
    frames = resize(drop(1, 64, 53)[::4], side, side)  # as many as are stored, so both sample the same ones
    inputs = {"frames": np.stack([frames[None, frame_indices(16, count)]] * 3), "mask": np.ones((3, 1), bool)}

    def expected(*rates):
        return [[recognizer.predict(frames, fps=fps).scores[label] for label in SECONDS] for fps in rates]

    [timed] = session.run(["scores"], inputs | {"duration": np.float32([1, 3, 0])})
    np.testing.assert_allclose(timed, expected(15, 5, None), atol=0.02)
    np.testing.assert_allclose(session.run(["scores"], inputs)[0], expected(None, None, None), atol=0.02)


def test_durations_are_interpolated_held_to_the_training_range_or_ignored():
    embedding, features = unsettle(DurationEmbedding(4, 1, 4)), torch.zeros(8, 1, 1, 1, 4)
    added = embedding(features, torch.tensor([0, torch.nan, 0.1, 1, 2**0.25, 2**0.5, 4, torch.inf])).flatten(1)
    assert not added[:2].any()
    assert_close(added[[2, 7]], added[[3, 6]])
    assert_close(added[4], (added[3] + added[5]) / 2)
    assert not torch.allclose(added[3], added[6])


def test_a_training_clips_duration_follows_its_trim():
    """Picture i has the value i and is shown at i / 10 s."""
    frames = np.broadcast_to(np.arange(41, dtype=np.uint8)[:, None, None, None], (41, 28, 28, 3))
    takes = [[Footage(frames=frames, times=5 + np.arange(41) / 10)]] * 64
    batch = feed_of(takes, [0] * 64, tiny_model(cameras=(), views=1), AugmentSettings(trim=0.3), 64).batch(0)
    first, last = batch.frames[:, [0, -1], 0, 0, 0].float().T
    inside = (first > 0) & (last < 40)
    assert inside.sum() > 10
    assert_close(batch.seconds[inside], (last - first)[inside] / 10)


def test_a_takes_cameras_share_one_tempo_and_untimed_takes_have_none():
    takes = noise_takes(["abc"] * 2)
    takes[1] = [replace(footage, timed=False) for footage in takes[1]]
    batch = feed_of(takes, [0, 1], tiny_model(), AugmentSettings(tempo=0.2, untimed=0.3), 200).batch(0)
    seconds = batch.seconds[batch.views]
    assert (seconds == seconds[:, :1]).all()
    assert not seconds[batch.labels == 1].any()
    tempo = seconds[batch.labels == 0, 0] / 0.5
    assert 0.15 < (tempo == 0).float().mean() < 0.45
    assert 0.15 < tempo[tempo > 0].log().abs().max() <= 0.2
    wrong = feed_of(takes[:1], [0], tiny_model(), AugmentSettings(mistimed=0.25), 200).batch(0).seconds / 0.5
    assert 0.15 < (wrong != 1).float().mean() < 0.35
    assert 1.5 < wrong.log2().abs().max() <= 2
