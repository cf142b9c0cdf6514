"""On a GPU a step is replayed as a CUDA graph, which must do what the eager step does."""

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from polyact.devices import full_precision, to_device
from polyact.training.loop import seed_step
from polyact.training.step import Stepper
from tests.training.preparing import SETTINGS, prepare

STEPS = 8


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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("kind", SETTINGS)
def test_replayed_steps_equal_eager_ones(synthetic, kind, optimizer):
    changes, device = SETTINGS[kind] | {"train.optimizer": optimizer}, torch.device("cuda")
    moved, losses, graphs = take_steps(synthetic / kind, changes, device, replay=True)
    expected, expected_losses, no_graphs = take_steps(synthetic / kind, changes, device, replay=False)
    assert graphs > 0 == no_graphs
    assert losses == [pytest.approx(step, rel=1e-2, abs=1e-3) for step in expected_losses]
    # Atomic sums differ in their last bits, and AdamW magnifies that where a gradient is nothing but rounding.
    assert (moved - expected).norm() < (0.02 if optimizer == "sgd" else 0.2) * expected.norm()
