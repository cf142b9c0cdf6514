import csv
import json
from dataclasses import replace

import numpy as np
import pytest

import polyact
from polyact.data.records import Source
from polyact.inference.scoring import probabilities, score
from tests.data.video_files import write_video
from tests.inference.recordings import STORY, assert_finds, assert_same, events_of, pictures, poses, save


@pytest.fixture(params=["gap_model", "clip_model"])
def model(request):
    return request.getfixturevalue(request.param)


def test_idle_a_idle_b_gives_two_timed_events(model, tmp_path):
    keypoints = poses(STORY, seed=99)
    timeline = model.detect(save(tmp_path / "day.npz", keypoints, fps=20))
    assert_finds(timeline, events_of(STORY))
    assert (timeline.start, timeline.end) == pytest.approx((0, 16))
    assert_same(model.detect(keypoints, fps=20), timeline)


@pytest.mark.parametrize(
    "script",
    [
        [(None, 20)],
        [("wave", 2)],
        [("bow", 3), ("wave", 3)],
        [(None, 3), ("bow", 25), (None, 3)],
        [("bow", 2), (None, 3), ("bow", 2)],
    ],
    ids=["idle", "one clip", "back to back", "far longer than in training", "twice"],
)
def test_events_follow_the_recording(model, script):
    assert_finds(model.detect(poses(script, 30), fps=30), events_of(script))


def test_only_gaps_teach_no_action_and_clips_never_get_it(gap_model, clip_model, sessions):
    assert (gap_model.card.background, clip_model.card.background) == (True, False)
    scores = gap_model.predict(poses([(None, 2)])).scores
    assert (list(scores), sum(scores.values())) == (["bow", "wave"], pytest.approx(1))
    evaluation = gap_model.evaluate(sessions)
    assert (len(evaluation.clips), evaluation.clip_accuracy) == (6, 1)


def test_time_with_nobody_is_no_action(model):
    keypoints = poses([("wave", 12)])
    keypoints[:40] = keypoints[100:160] = np.nan
    keypoints[220:] = 0
    expected = events_of([(None, 2), ("wave", 3), (None, 3), ("wave", 3)])
    assert_finds(model.detect(keypoints, fps=20), expected, slack=0.3)
    assert not model.detect(np.full_like(keypoints, np.nan), fps=20)


def test_uneven_times_far_from_zero_and_a_jump_of_years(clip_model, tmp_path):
    keypoints = poses(STORY, 60)
    kept = np.sort(np.random.default_rng(0).choice(len(keypoints), 300, replace=False))
    times = np.concatenate([kept / 60 + 1.7e9, kept / 60 + 1.8e9])
    timeline = clip_model.detect(save(tmp_path / "a.npz", np.concatenate([keypoints[kept]] * 2), times=times))
    assert_finds(timeline, events_of(STORY, 1.7e9) + events_of(STORY, 1.8e9))


@pytest.mark.parametrize("order", ["kept", "left to right", "shuffled"])
def test_two_people_who_cross_keep_their_tracks_and_labels(model, order):
    scripts = [[(None, 1), ("bow", 8), (None, 1)], [(None, 2), ("wave", 6), (None, 2)]]
    people = np.stack([poses(script, seed=seed) for seed, script in enumerate(scripts)], 1)
    walk = np.interp(np.arange(200), [0, 80, 120, 200], [-0.3, -0.3, 0.3, 0.3]).astype(np.float32)
    people[..., 0] += np.stack([walk, -walk], 1)[..., None]
    swapped = {"kept": walk > 9, "left to right": walk > 0, "shuffled": np.arange(200) % 3 == 1}[order]
    people[swapped] = people[swapped, ::-1]
    timeline = model.detect(people, fps=20, per_person=True)
    assert_finds(timeline, events_of(scripts[0]) + events_of(scripts[1]))
    assert [event["person"] for event in timeline.to_list()] == [0, 1]


def test_a_window_scores_as_the_clip_of_its_interval_does(gap_model, video_model, tmp_path, monkeypatch):
    monkeypatch.setattr("polyact.video.framing.reading.WINDOW_DENSITY", 100)  # no picture is left out
    keypoints, frames = poses(STORY), pictures(STORY)
    keypoints[90:95] = np.nan
    files = [save(tmp_path / "a.npz", keypoints, fps=20), write_video(tmp_path / "a.mkv", frames, "ffv1", 25)]
    for model, file, given, fps in zip((gap_model, video_model), files, (keypoints, frames), (20, 25), strict=True):
        stream = model.stream()
        stream.push(given, np.arange(len(given)) / fps)
        windows = stream.windows
        clips = [[model.model.reading.read(Source(file), start=w.start, end=w.end)] for w in windows]
        expected = probabilities(score(model.model, clips).logits[:, :2], model.card.temperature)
        assert len(windows) > 8
        np.testing.assert_allclose([list(window.scores.values()) for window in windows], expected, atol=1e-5)


def test_a_recording_of_one_clip_scores_as_that_clip(clip_model):
    clip = poses([("bow", 2)], seed=5)
    stream = clip_model.stream(every=60)
    stream.push(clip, np.arange(40) / 20)
    stream.close()
    [window] = [window for window in stream.windows if (window.start, window.end) == pytest.approx((0, 2))]
    assert window.scores == pytest.approx(clip_model.predict(clip).scores, abs=1e-6)


def test_cameras_align_by_time_in_any_order_and_one_may_be_missing(video_model, tmp_path):
    left = write_video(tmp_path / "left.mkv", pictures(STORY, 25), "ffv1", 25)
    right = write_video(tmp_path / "right.mkv", pictures(STORY, 30)[90:], "ffv1", 30)  # switched on 3 s later
    both = video_model.detect({"left": left, "right": right}, offsets={"right": 3})
    assert_finds(both, events_of(STORY))
    assert_same(video_model.detect({"right": right, "left": left}, offsets=[3, 0]), both)
    assert_same(video_model.detect([right, left], offsets=[3, 0]), video_model.detect([left, right], offsets=[0, 3]))
    assert_finds(video_model.detect({"right": right}, offsets=3), events_of(STORY))
    assert_same(video_model.detect(pictures(STORY, 25), fps=25), video_model.detect(left))


def test_a_camera_covers_for_one_that_has_stopped(clip_model):
    early, late = poses(STORY, 25)[:200], poses(STORY, 30)[210:]
    assert_finds(clip_model.detect([early, late], fps=[25, 30], offsets=[0, 7]), events_of(STORY))


def test_clips_with_no_rate_are_measured_in_frames(clip_model):
    timing = clip_model.card.timing.model_copy(update={"timed": False})  # as if its 2 s were 60 frames
    card = clip_model.card.model_copy(update={"timing": timing})
    untimed = polyact.Recognizer(replace(clip_model.trained, card=card))
    slow = [(label, 10 * seconds) for label, seconds in STORY]
    assert_finds(untimed.detect(poses(STORY, 30), fps=3), events_of(slow), slack=6)
    with pytest.raises(polyact.PolyactError, match="Give fps"):
        untimed.stream()


def test_a_higher_threshold_drops_events(clip_model):
    assert not clip_model.detect(poses(STORY), fps=20, threshold=1)


def test_the_command_prints_json_and_writes_every_format(gap_model, command, tmp_path):
    np.save(tmp_path / "day.npy", poses(STORY))
    arguments = ["detect", *gap_model.files, tmp_path / "day.npy"]
    assert "day.npy states no frame rate" in command(*arguments, status=1).err
    outputs = ["--csv", tmp_path / "a.csv", "--vtt", tmp_path / "a.vtt", "--picture", tmp_path / "a.png"]
    events = json.loads(command(*arguments, "--fps", 20, "--offset", -1, "--json", *outputs).out)
    assert [list(event) for event in events] == [["start", "end", "label", "score"]] * 2
    assert_finds([polyact.Event(**event) for event in events], events_of(STORY, -1))
    with (tmp_path / "a.csv").open(newline="") as file:
        assert list(csv.DictReader(file)) == [{key: str(value) for key, value in event.items()} for event in events]
    assert (tmp_path / "a.vtt").read_text().count(" --> ") == 2
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "Person 0: wave" in command(*arguments, "--fps", 20, "--per-person").out


def test_no_output_replaces_an_input(gap_model, command, tmp_path):
    file = save(tmp_path / "day.npz", poses(STORY), fps=20)
    before, timeline = file.read_bytes(), gap_model.detect(file)
    for target in (tmp_path / "x" / ".." / "day.npz", *gap_model.files):
        (tmp_path / "x").mkdir(exist_ok=True)
        assert "is an input" in command("detect", *gap_model.files, file, "--csv", target, status=1).err
        with pytest.raises(polyact.PolyactError, match="is an input"):
            timeline.to_vtt(target)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("recording", "options", "message"),
    [
        ("gone.npz", {}, "gone.npz: there is no such file"),
        ("a.mp4", {}, "holds video data"),
        ([], {}, "at least one recording"),
        (poses(STORY), {}, "states no frame rate"),
        (poses(STORY), {"fps": 0}, "fps is 0"),
        (poses(STORY), {"fps": 0.03}, "times are in seconds"),
        (poses(STORY)[:0], {"fps": 20}, "shape"),
        (poses(STORY)[:, :12], {"fps": 20}, "12 joints.*17"),
        (poses([(None, 5)])[..., :2], {"fps": 20}, "in 2D.*in 3D"),
        (poses(STORY), {"fps": 20, "threshold": 80}, "from 0 to 1"),
        (poses(STORY), {"fps": 20, "offsets": np.nan}, "offset"),
        ([poses(STORY)] * 2, {"fps": 20, "offsets": [1]}, "one offset for each of the 2"),
        ([poses(STORY)] * 2, {"fps": 20, "per_person": True, "views": True}, "from one camera"),
        ({"a": poses(STORY)}, {"fps": 20, "offsets": {"b": 1}}, "no recording has that camera"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(clip_model, recording, options, message):
    with pytest.raises(polyact.PolyactError, match=message):
        clip_model.detect(recording, **options)
