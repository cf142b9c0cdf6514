"""Run under torchrun by test_ranks.py, which calls `gradients` in one process for comparison."""

import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import torch

import polyact
from polyact.distributed import joined, rank
from polyact.skeleton.recipes import NO_AUGMENTATION
from polyact.training import loop
from polyact.training.step import Stepper
from tests.clips import TINY, TINY_VIDEO
from tests.training.preparing import prepare

CPU = torch.device("cpu")
SETTINGS = {"skeletons": TINY, "video": TINY_VIDEO}
# Each rank does these within its own share of the batch, so they would differ from those of one process.
NOT_RANDOM = {
    "skeletons": {"augment": NO_AUGMENTATION.model_dump()},
    "video": {"augment.drop_cameras": 0, "loss.misleading": 0},
}


def gradients(data, kind):
    """Of the first step, taken in the second stage and with batch-norm statistics held fixed."""
    changes = SETTINGS[kind] | NOT_RANDOM[kind] | {"train.batch_size": 8}
    schedule, objective, feed = prepare(data / kind, "quick", changes)
    batch, stepper = feed.batch(0), Stepper(objective, schedule, CPU)
    objective.eval()
    found = {}
    stepper.optimizer.step = lambda: found.update({name: each.grad for name, each in objective.named_parameters()})
    with patch("torch.randn_like", torch.ones_like):
        stepper(batch, rate=0, progress=0.9)
    return found


def train_with_a_break(data, out, settings):
    take_step, steps = Stepper.__call__, iter(range(2))

    def two_steps(*arguments):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        take_step(*arguments)

    every_step = patch.multiple(loop, CHECKPOINT_SECONDS=-1, CHECKPOINT_SHARE=-1)
    with every_step, patch.object(Stepper, "__call__", two_steps), suppress(KeyboardInterrupt):
        polyact.train(data, out, recipe="quick", settings=settings, device="cpu")
    polyact.train(data, out, recipe="quick", settings=settings, device="cpu", report=False)


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    with joined(CPU):
        for kind, settings in SETTINGS.items():
            torch.save(gradients(data, kind), out / f"{kind}-{rank()}.pt")
            polyact.train(data / kind, out / kind, recipe="quick", settings=settings, device="cpu", report=False)
            train_with_a_break(data / kind, out / f"{kind}-resumed", settings)
