"""One training run of a study, and what is measured on it."""

import gc
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter

from polyact import atomic, terminal
from polyact.data.loading import Corpus, examine
from polyact.data.records import Dataset
from polyact.devices import choose_device, describe
from polyact.errors import PolyactError
from polyact.inference.evaluation.clip_metrics import Evaluation
from polyact.inference.evaluation.test_set import choose_tests, score_clips
from polyact.inference.model_file import Trained, read_model
from polyact.inference.scoring import probabilities
from polyact.recipes.overrides import gather_changes
from polyact.settings import Settings
from polyact.studies.costs import count_operations, count_parameters
from polyact.training.options import TrainOptions
from polyact.training.run_folder import RunFolder
from polyact.training.same_data import FORMAT_1_TOLERATES
from polyact.training.train import train_split

FILE_NAME = "outcomes.json"


class Outcome(Settings):
    scores: dict[str, Any]
    """As from `Evaluation.to_dict()`."""
    parameters: int
    training_parameters: int
    operations: int
    seconds: float
    hardware: str


_OUTCOMES = TypeAdapter(dict[str, Outcome])


@dataclass(frozen=True, kw_only=True)
class Trial:
    """It goes to a worker process whole."""

    title: str
    folder: Path
    seed: int
    dataset: Dataset
    """With its split."""
    tolerated: tuple[str, ...] = ()
    options: TrainOptions
    subsets: set[str] = field(default_factory=set)
    """The streams to score together, each set joined by commas. The empty string stands for the whole model."""

    def outcomes(self) -> dict[str, Outcome]:
        """What has been measured so far, by subset."""
        try:
            return _OUTCOMES.validate_json((self.folder / FILE_NAME).read_bytes())
        except FileNotFoundError, ValueError:
            return {}


def run_trial(trial: Trial, jobs: int) -> tuple[Path, str | None]:
    """Train, or resume, and measure. Returns the folder, and the reason if the run failed."""
    if jobs == 1:
        terminal.say(f"\n{trial.title}")
    try:
        with released_memory():
            run = train_split(
                trial.dataset,
                trial.folder,
                {**trial.options, "seed": trial.seed},
                report=False,
                tolerated=trial.tolerated,
            )
            if not run.scores:
                raise PolyactError("Every test clip is a copy of a training clip. Choose another --protocol.")
            outcomes = _measure(trial, run.scores, jobs) | trial.outcomes()
        atomic.write_text(trial.folder / FILE_NAME, _OUTCOMES.dump_json(outcomes).decode())
    except PolyactError as error:
        return trial.folder, str(error)
    return trial.folder, None


@contextmanager
def released_memory() -> Iterator[None]:
    try:
        yield
    finally:
        gc.collect()  # a run's CUDA graphs hold their memory until they are collected
        torch.cuda.empty_cache()


def for_workers(options: TrainOptions) -> TrainOptions:
    """The same options for any process, wherever it began and whatever becomes of the settings file."""
    init, changes = options.get("init"), gather_changes(options.get("config"), options.get("settings"))
    device = str(choose_device(options.get("device")))
    return {**options, "init": init and Path(init).absolute(), "config": None, "settings": changes, "device": device}


def check_study(command: str, out: Path, jobs: int) -> None:
    if jobs < 1:
        raise PolyactError(f"--jobs {jobs} must be at least 1.")
    if out.exists() and not out.is_dir():
        raise PolyactError(f"{out} is a file. Give --out a folder.")
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise PolyactError(f"{command} starts its own processes. Run it without torchrun, and give --jobs.")


def with_streams(evaluation: Evaluation, streams: list[str], temperature: float) -> Evaluation:
    """What the model would have scored with these streams alone."""
    logits = evaluation.stream_logits[:, [evaluation.streams.index(stream) for stream in streams]].mean(1)
    fused = np.stack([logits[take].mean(0) for take in evaluation.takes])
    return replace(
        evaluation,
        probabilities=probabilities(logits, temperature),
        take_probabilities=probabilities(fused, temperature),
    )


def _measure(trial: Trial, scores: dict[str, Any], jobs: int) -> dict[str, Outcome]:
    trained, device = read_model(trial.folder), choose_device(trial.options.get("device"))
    corpus, _ = examine(
        trial.dataset,
        trained.model.reading,
        tolerated=FORMAT_1_TOLERATES if RunFolder(trial.folder).is_format_1() else trial.tolerated,
    )
    costs = _costs(trial, trained, corpus)
    seconds = json.loads(RunFolder(trial.folder).metrics.read_bytes().splitlines()[-1])["seconds"]
    hardware = describe(device) + (f", {jobs} runs at once" if jobs > 1 else "")

    def outcome(scores: dict[str, Any], share: float) -> Outcome:
        counts = {name: round(share * count) for name, count in costs.items()}
        return Outcome(scores=scores, seconds=share * seconds, hardware=hardware, **counts)

    outcomes = {"": outcome(scores, 1)}
    if subsets := trial.subsets - {""}:
        trained.model.to(device)
        evaluation = score_clips(trained, choose_tests(trained, corpus))
        for subset in subsets:
            streams = subset.split(",")
            part = with_streams(evaluation, streams, trained.card.temperature)
            outcomes[subset] = outcome(part.to_dict(), len(streams) / len(evaluation.streams))
    return outcomes


def _costs(trial: Trial, trained: Trained, corpus: Corpus) -> dict[str, int]:
    clips, card, run = corpus.indices("train"), trained.card, RunFolder(trial.folder).read_config()
    assert run is not None
    with torch.random.fork_rng(devices=[]), terminal.console.capture():  # training has said it all before
        objective = run.build().objective(corpus, clips, len(card.classes) + card.background, pretrained=False)
    cameras = max(map(len, corpus.takes(clips)))
    return {
        "parameters": count_parameters(trained.model),
        "training_parameters": count_parameters(objective),
        "operations": count_operations(trained.model, corpus.footage(clips[0]), cameras),
    }
