"""Steps with and without CUDA graphs, for test_graph_replay.py, which also runs this under torchrun."""

import sys
from pathlib import Path

import torch
from torch.nn.utils import parameters_to_vector

from polyact.data.listing.discovery import open_dataset
from polyact.data.loading import load_corpus
from polyact.data.splits.protocols import apply_protocol
from polyact.devices import full_precision, to_device
from polyact.distributed import rank
from polyact.families import family_for
from polyact.training.loop import seed_step
from polyact.training.step import Stepper
from tests.clips import TINY, TINY_VIDEO
from tests.timeline.studies import SMALL

STEPS = 8
SETTINGS = {"skeletons": TINY, "video": TINY_VIDEO | {"input.size": 32}, "sessions": SMALL}


def prepare(data, name, changes):
    """A recipe's schedule, objective and feed."""
    dataset = apply_protocol(open_dataset(data), None)
    recipe = family_for(dataset).recipe(name, dataset, changes | {"train.precision": "fp32"})
    corpus = load_corpus(dataset, recipe.reading(dataset))
    clips = corpus.indices("train")
    torch.manual_seed(0)
    objective = recipe.objective(corpus, clips, len(dataset.classes), pretrained=False)
    labels = [dataset.classes.index(dataset.clips[clip].label) for clip in clips]
    return recipe.train, objective, recipe.feed(objective, corpus, clips, labels, 0)


def take_steps(data, changes, device, *, replay):
    """How far each weight moved, each step's losses, and how many graphs were replayed."""
    schedule, objective, feed = prepare(data, "quick", changes)
    objective.capturable &= replay
    stepper, losses = Stepper(objective, schedule, device), []
    start = parameters_to_vector(objective.parameters()).detach()
    with full_precision(device):
        # The batch, the rate, the stage and the random numbers all change after the graph has been captured.
        for step in range(STEPS):
            seed_step(0, step, device)
            stepper(to_device(feed.batch(step), device), 1e-4 * (1 + step), step / STEPS)
            losses.append(stepper.mean_losses())
    return parameters_to_vector(objective.parameters()).detach() - start, losses, len(stepper._graphs)


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    torch.distributed.init_process_group("gloo")  # NCCL refuses two ranks on one GPU
    changes = SETTINGS["skeletons"] | {"train.optimizer": "sgd"}
    runs = [take_steps(data, changes, torch.device("cuda"), replay=replay) for replay in (True, False)]
    torch.save(runs, out / f"{rank()}.pt")
    torch.distributed.destroy_process_group()
