import copy
import json
import shutil

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file

import polyact
from polyact.training import loop
from polyact.training.step import Stepper
from tests.clips import TINY, TINY_VIDEO, write_class_folders, write_manifest


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_manifest(tmp_path_factory.mktemp("data"), subjects=8)


@pytest.fixture
def checkpoint_every_step(monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(loop, "CHECKPOINT_SHARE", -1)


def train(data, out, settings=TINY, **options):
    return polyact.train(data, out, settings=settings, device="cpu", **{"recipe": "quick", "report": False} | options)


def before_step(patch, step, action):
    """Call `action(stepper)` just before the given step of the next run."""
    take_step, calls = Stepper.__call__, iter(range(1, 10**6))

    def call(self, *arguments):
        if next(calls) == step:
            action(self)
        take_step(self, *arguments)

    patch.setattr(Stepper, "__call__", call)


def interrupt(stepper):
    raise KeyboardInterrupt


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def metrics(run):
    return [json.loads(line) | {"seconds": 0} for line in (run.path / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.usefixtures("checkpoint_every_step")
@pytest.mark.parametrize(
    ("kind", "recipe", "stop"), [("skeletons", "quick", 5), ("skeletons", "standard", 12), ("video", "quick", 3)]
)
def test_a_resumed_run_equals_an_unbroken_one(kind, recipe, stop, data, tmp_path, capsys, request):
    settings = TINY
    if kind == "video":
        data, settings = request.getfixturevalue("synthetic") / "video", TINY_VIDEO
    unbroken = train(data, tmp_path / "unbroken", settings, recipe=recipe)
    with pytest.MonkeyPatch.context() as patch:
        before_step(patch, stop, interrupt)
        with pytest.raises(KeyboardInterrupt):
            train(data, tmp_path / "broken", settings, recipe=recipe)
    resumed = train(data, tmp_path / "broken", settings, recipe=recipe)
    assert f"Resuming from step {stop - 1}" in capsys.readouterr().err
    assert resumed.model.read_bytes() == unbroken.model.read_bytes()
    assert metrics(resumed) == metrics(unbroken)
    assert resumed.scores == unbroken.scores


def test_the_saved_weights_are_the_running_average(data, tmp_path, monkeypatch):
    history, take_step = [], Stepper.__call__

    def call(self, *arguments):
        take_step(self, *arguments)
        history.append(copy.deepcopy(self.objective.model.state_dict()))

    monkeypatch.setattr(Stepper, "__call__", call)
    # At 1 every step counts alike, and at one half each counts by the number of steps before it.
    for average, counts in ((1, torch.ones(12)), (0.5, torch.arange(12.0)), (0, torch.eye(12)[-1])):
        history.clear()
        saved = load_file(train(data, tmp_path / str(average), TINY | {"train.average": average}).model)
        for name in history[0]:
            expected = sum(count * weights[name] for count, weights in zip(counts, history, strict=True)) / counts.sum()
            torch.testing.assert_close(saved[name], expected)


def test_averaging_serves_video_too(synthetic, tmp_path):
    plain, averaged = (
        load_file(train(synthetic / "video", tmp_path / str(share), TINY_VIDEO | {"train.average": share}).model)
        for share in (0, 1)
    )
    trained = torch.load(tmp_path / "1" / "checkpoint.pt", weights_only=True)["stepper"]["objective"]
    name = "network.head.classifier.weight"
    assert torch.equal(trained[f"model.{name}"], plain[name])
    assert not torch.allclose(averaged[name], plain[name])


def test_a_finished_run_is_never_overwritten(data, tmp_path):
    run = train(data, tmp_path / "run")
    before = contents(run.path)
    assert train(shutil.copytree(data, tmp_path / "moved"), run.path) == run
    with pytest.raises(polyact.PolyactError, match="seed is 0, not 1"):
        train(data, run.path, seed=1)
    with pytest.raises(polyact.PolyactError, match=r"train\.steps is 12, not 13"):
        train(data, run.path, TINY | {"train.steps": 13})
    with pytest.raises(polyact.PolyactError, match="the data differs"):
        train(write_manifest(tmp_path / "other", subjects=8, seed=1), run.path)
    assert contents(run.path) == before


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "report.html"])
def test_other_peoples_files_are_left_alone(name, data, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(polyact.PolyactError, match="another --out"):
        train(data, tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


def test_two_runs_cannot_share_a_folder(data, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(polyact.PolyactError, match="Another run is using"):
        train(data, tmp_path)


@pytest.mark.usefixtures("checkpoint_every_step")
def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(data, tmp_path, monkeypatch):
    before_step(monkeypatch, 6, lambda stepper: stepper.objective.model.network.classifier.bias.data.fill_(torch.nan))
    with pytest.raises(polyact.PolyactError, match=r"not finite by step 6.*train\.rate"):
        train(data, tmp_path)
    checkpoint = torch.load(tmp_path / "checkpoint.pt", weights_only=True)
    assert checkpoint["state"]["step"] == 5
    assert all(tensor.isfinite().all() for tensor in checkpoint["stepper"]["objective"].values())
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize("where", ["gpu", "cpu"])
def test_running_out_of_memory_names_the_setting_and_leaves_the_folder_free(where, data, tmp_path):
    def exhaust(stepper):
        if where == "cpu":
            torch.empty(2**55)
        raise torch.OutOfMemoryError

    with pytest.MonkeyPatch.context() as patch:
        before_step(patch, 1, exhaust)
        with pytest.raises(polyact.PolyactError, match=r"train\.batch_size=4"):
            train(data, tmp_path)
    assert train(data, tmp_path, TINY | {"train.batch_size": 4}).model.exists()


def test_the_test_split_has_no_effect_on_the_model(data, tmp_path):
    other = shutil.copytree(data, tmp_path / "other")
    for file in write_manifest(tmp_path / "fresh", subjects=8, seed=1).glob("s[67]_*"):
        shutil.copy(file, other)
    runs = [train(folder, tmp_path / f"run{number}") for number, folder in enumerate([data, other])]
    assert runs[0].model.read_bytes() == runs[1].model.read_bytes()
    assert polyact.load(runs[0]).card.calibration_clips > 0


def test_a_val_split_calibrates_and_never_trains(data, tmp_path):
    manifest = shutil.copytree(data, tmp_path / "data") / "manifest.csv"
    lines = manifest.read_text().splitlines()
    manifest.write_text("\n".join(line.replace("train", "val") if line.startswith("s0") else line for line in lines))
    run = train(manifest, tmp_path / "run")
    card = polyact.load(run).card
    assert (card.train_clips, card.calibration_clips) == (30, 6)
    assert "held_out_accuracy" in metrics(run)[-1]


def test_training_leaves_the_callers_random_numbers_alone(data, tmp_path):
    state = torch.get_rng_state()
    polyact.load(train(data, tmp_path))
    assert torch.equal(torch.get_rng_state(), state)


def test_fine_tuning_keeps_the_encoder_and_learns_new_names(data, tmp_path):
    base = train(data, tmp_path / "base")
    clips = write_class_folders(tmp_path / "clips", names=("x", "y", "z"), layout=None)
    frozen = {"train.steps": 1, "train.rate": 1e-12, "train.batch_size": 4}
    tuned = polyact.train(clips, tmp_path / "tuned", init=base, settings=frozen, seed=1, report=False)
    before, after = load_file(base.model), load_file(tuned.model)
    assert polyact.load(tuned).classes == ("x", "y", "z")
    for name, _ in polyact.load(base).model.named_parameters():
        assert torch.allclose(before[name], after[name]) == ("classifier" not in name), name
    assert set(before["trained_on"].tolist()) < set(after["trained_on"].tolist())


def test_data_without_a_test_split_trains_and_claims_no_score(data, tmp_path):
    manifest = shutil.copytree(data, tmp_path / "data") / "manifest.csv"
    manifest.write_text(manifest.read_text().replace(",test", ",train"))
    run = train(manifest, tmp_path / "run", report=True)
    assert run.scores == {}
    assert run.report.exists()


def test_tensorboard_gets_the_logged_losses(data, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train(data, tmp_path, tensorboard=True)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx([row["loss"] for row in metrics(run)])
