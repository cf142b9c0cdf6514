"""A timeline model at work: on files, on folders, live, and in ONNX."""

import csv
import json
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import polyact
from polyact.data.listing.discovery import open_dataset
from polyact.families import family_for
from tests.data.video_files import write_video
from tests.inference.recordings import (
    LABELS,
    STORY,
    assert_finds,
    assert_same,
    events_of,
    pictures,
    poses,
    save,
    write_rows,
)
from tests.reports.pages import Page


@pytest.fixture(scope="module")
def model(run):
    return polyact.load(run, device="cpu")


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize(
    ("recipe", "changes", "family"),
    [
        ("quick", {"train.steps": 5}, "stream-gcn-timeline"),
        ("standard", {}, "stream-gcn-timeline"),
        ("paper", {}, "stream-gcn"),
        ("quick", {"input.streams": ["joint"]}, "stream-gcn"),
        ("quick", {"train.gaps": False}, "stream-gcn"),
    ],
)
def test_intervals_get_a_timeline_model_unless_the_command_is_about_clips(session_data, recipe, changes, family):
    assert family_for(open_dataset(session_data), recipe, changes).name == family


def test_frames_and_events_are_scored_and_shown_first(run, session_data, command):
    assert run.scores["frames"]["macro_f1"] > 0.85
    assert run.scores["events"]["overlaps"]["0.5"]["f1"] == run.scores["clip_accuracy"] == 1
    printed = command("evaluate", run.path, session_data).out
    assert printed.startswith("Frames under")
    assert printed.index("Events under") < printed.index("cut out and named")
    page = Page(run.report)
    page.check_inert()
    assert (len(page.find("div", "strip")), str(session_data.parent) in page.text) == (1, False)


@pytest.mark.parametrize(("fps", "unit"), [(8, 1), (25, 1), (120, 1000)])
def test_one_motion_gives_one_answer_at_any_rate_and_in_any_unit(model, fps, unit):
    assert_finds(model.detect(poses(STORY, fps, seed=50) * unit, fps=fps), events_of(STORY), slack=0.4)


def test_a_script_s_order_is_not_learned(model):
    script = [(None, 3), ("wave", 2), (None, 3), ("wave", 2), (None, 3), ("bow", 3), (None, 3), ("bow", 2), (None, 3)]
    assert_finds(model.detect(poses(script, seed=51), fps=20), events_of(script))


def test_a_bystander_and_time_with_nobody_change_nothing(model):
    actor, still = poses(STORY, seed=52), poses([(None, 16)], seed=53) + np.array([3, 0, 0])
    pair = np.stack([still, actor], 1)
    pair[140:180] = np.nan
    assert_finds(model.detect(pair, fps=20), events_of(STORY))
    assert {event.person for event in model.detect(pair[:140], fps=20, per_person=True)} == {1}


def test_the_actor_outweighs_a_stranger_who_acts_further_away(model):
    actor, stranger = poses(STORY, seed=64), poses([("wave", 16)], seed=65)
    pair = np.stack([stranger + np.array([3, 0, 6]), actor + np.array([0, 0, 2])], 1)
    prediction = model.predict(pair[80:120], fps=20)
    assert prediction.label == "bow" and "others are left out" in prediction.warnings[0]
    assert_finds([event for event in model.detect(pair, fps=20) if event.label == "bow"], events_of(STORY)[:1])


@pytest.mark.parametrize(("size", "every"), [(1, 1.0), (7, 0), (320, 20)])
def test_a_stream_gives_the_events_of_detect(model, size, every):
    frames, stream = poses(STORY * 2, seed=54), model.stream(every=every)
    frames[300:370] = np.nan
    times = np.arange(len(frames)) / 20
    found = [e for i in range(0, len(times), size) for e in stream.push(frames[i : i + size], times[i : i + size])]
    assert found
    assert_same(found + stream.close(), model.detect(frames, fps=20))


def test_an_event_shows_within_a_second_and_asking_changes_nothing(model):
    frames, stream, found, shown = poses(STORY, seed=55), model.stream(fps=20), [], {}
    for frame, pose in enumerate(frames):
        found += stream.push(pose)
        for event in stream.ongoing if frame % 4 == 0 else ():
            shown.setdefault(event.label, frame / 20)
    assert shown == {event.label: pytest.approx(event.start + 0.5, abs=0.5) for event in events_of(STORY)}
    assert_same(found + stream.close(), model.detect(frames, fps=20))
    assert stream.ongoing == []


def test_memory_does_not_grow_with_the_stream(model):
    frames, stream, held = poses(STORY, seed=56), model.stream(every=4), []
    tracemalloc.start()
    for lap in range(12):
        stream.push(frames, 16 * lap + np.arange(len(frames)) / 20)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[3] < frames.nbytes


def test_a_folder_gives_an_ethogram_and_a_bad_file_costs_no_other(run, command, tmp_path):
    save(tmp_path / "days" / "mon.npz", poses(STORY, seed=57), fps=20)
    save(tmp_path / "days" / "=tue.npz", poses([(None, 5), ("bow", 3), (None, 2)], seed=58), fps=20)
    (tmp_path / "days" / "wed.npz").write_bytes(b"PK broken")
    outputs = {name: tmp_path / f"{name}.csv" for name in ("csv", "frames", "summary")}
    flags = [part for name, path in outputs.items() for part in (f"--{name}", path)]
    printed = command("detect", run.path, tmp_path / "days", *flags, "--vtt", tmp_path / "vtt", "--json", status=1)
    assert "wed.npz" in printed.err
    events = json.loads(printed.out)
    assert [(event["recording"][-7:], event["label"]) for event in events] == [
        ("tue.npz", "bow"),
        ("mon.npz", "bow"),
        ("mon.npz", "wave"),
    ]
    assert len(table(outputs["csv"])) == 3
    assert sorted(path.name for path in (tmp_path / "vtt").iterdir()) == ["=tue.vtt", "mon.vtt"]
    bow, wave, *_ = table(outputs["summary"])
    numbers = [float(bow[key]) for key in ("bouts", "total_seconds", "mean_seconds", "latency_seconds")]
    assert numbers == pytest.approx([1, 3, 3, 5], abs=0.5)
    assert float(bow["share"]) == pytest.approx(float(bow["total_seconds"]) / 10, abs=1e-3)
    assert (wave["bouts"], wave["total_seconds"], wave["latency_seconds"]) == ("0", "0", "")
    frames = table(outputs["frames"])
    assert len(frames) == 200 + 320
    assert [(frames[n]["frame"], frames[n]["time"], frames[n]["label"]) for n in (20, 130)] == [
        ("20", "1.0", ""),
        ("130", "6.5", "bow"),
    ]
    assert float(frames[130]["score_bow"]) > 0.5 > float(frames[20]["score_bow"])
    assert sum(row["label"] == "bow" for row in frames[:200]) == pytest.approx(20 * float(bow["total_seconds"]), abs=1)


@pytest.mark.parametrize(("tool", "name"), [("boris", "review.boris"), ("elan", "review")])
def test_detected_events_are_read_back_as_labels(tool, name, run, command, tmp_path):
    for seed, day in enumerate(("mon", "tue"), 70):
        save(tmp_path / "days" / f"{day}.npz", poses(STORY, seed=seed), fps=20)
    events = json.loads(command("detect", run.path, tmp_path / "days", f"--{tool}", tmp_path / name, "--json").out)
    clips = open_dataset(tmp_path / "days", labels=tmp_path / name).clips
    assert len(events) == 4
    assert sorted((str(clip.source), clip.label, clip.start, clip.end) for clip in clips) == sorted(
        (event["recording"], event["label"], event["start"], event["end"]) for event in events
    )


def test_two_files_are_cameras_only_when_called_so(model):
    one, other = poses(STORY, seed=59), poses([(None, 16)], seed=60)
    assert list(map(len, model.detect([one, other], fps=20))) == [2, 0]
    assert_finds(model.detect([one, poses(STORY, 25, seed=61)], fps=[20, 25], views=True), events_of(STORY))


def test_an_explanation_points_to_the_joints_that_move(model, tmp_path):
    (why,) = polyact.explain(model, save(tmp_path / "a.npz", poses([("bow", 2)], seed=62), fps=20), tmp_path)
    assert (why.label, why.pictures[0].exists()) == ("bow", True)


def test_onnx_labels_each_moment_as_detect_does(model, tmp_path):
    import onnxruntime

    session, frames = onnxruntime.InferenceSession(str(model.export(tmp_path / "m.onnx").path)), poses(STORY, seed=63)
    rate = json.loads(session.get_modelmeta().custom_metadata_map["contract"])["moments_per_second"]
    frames[:40] = np.nan
    [timeline] = session.run(["timeline"], {"keypoints": frames[None, :, None]})
    assert [timeline[0, round(second * rate)].argmax() for second in (1, 3, 5, 8, 11.5)] == [2, 2, 0, 2, 1]
    [scores] = session.run(["scores"], {"keypoints": frames[None, 80:120, None]})
    assert scores[0].tolist() == pytest.approx(list(model.predict(frames[80:120], fps=20).scores.values()), abs=1e-3)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "onnx_stream.py"))
    live = dict(example["labels"](str(tmp_path / "m.onnx"), frames[:, None]))
    assert [live[second] for second in (1, 5.5, 8, 11.5)] == ["no action", "bow", "no action", "wave"]


def test_video_from_two_cameras(tmp_path):
    rows = []
    for subject in range(4):
        script = [step for label in LABELS * 2 for step in [(None, 2 + subject / 4), (label, 2)]] + [(None, 2)]
        for camera, fps in [("left", 25), ("right", 15)]:
            name = write_video(
                tmp_path / f"{subject}{camera}.mkv", pictures(script, fps, subject + fps), "ffv1", fps
            ).name
            whose = {"path": name, "camera": camera, "take": subject, "split": "train" if subject else "test"}
            rows += [whose | {"label": e.label, "start": e.start, "end": e.end} for e in events_of(script)]
    settings = {"network.width": 4, "input.size": 16, "train.steps": 80, "train.batch_size": 4, "train.rate": 0.01}
    run = polyact.train(write_rows(tmp_path / "m.csv", rows), tmp_path / "run", settings=settings, device="cpu")
    model, frames = polyact.load(run), pictures(STORY, seed=9)
    assert (model.card.family, run.scores["events"]["overlaps"]["0.5"]["f1"]) == ("tbcnet-timeline", 1)
    timeline, stream = model.detect(frames, fps=25), model.stream(fps=25, every=3)
    assert_finds(timeline, events_of(STORY))
    assert_same([event for frame in frames for event in stream.push(frame)] + stream.close(), timeline)
    assert polyact.explain(model, frames[100:150], tmp_path)[0].label == "bow"
    assert model.export(tmp_path / "m.onnx").difference < 1e-4


def test_the_variants_of_a_study_share_one_family(session_data, tmp_path):
    polyact.compare(session_data, tmp_path, study="information", seeds=1, settings={"train.steps": 1}, recipe="quick")
    assert [polyact.load(run).card.family for run in (tmp_path / "runs").iterdir()] == ["stream-gcn"] * 2
