"""On a GPU a step is replayed as a CUDA graph, which must do what the eager step does."""

import pytest
import torch

from tests.training.replay_probe import SETTINGS, take_steps
from tests.training.torchrun import torchrun

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def assert_same_steps(replayed, eager, tolerance):
    (moved, losses, graphs), (expected, expected_losses, no_graphs) = replayed, eager
    assert graphs > 0 == no_graphs
    assert losses == [pytest.approx(step, rel=1e-2, abs=1e-3) for step in expected_losses]
    assert (moved - expected).norm() < tolerance * expected.norm()


# Atomic sums differ in their last bits, and AdamW magnifies that where a gradient is nothing but rounding.
@pytest.mark.parametrize(("optimizer", "tolerance"), [("sgd", 0.02), ("adamw", 0.2)])
@pytest.mark.parametrize("kind", SETTINGS)
def test_replayed_steps_equal_eager_ones(datasets, kind, optimizer, tolerance):
    changes, device = SETTINGS[kind] | {"train.optimizer": optimizer}, torch.device("cuda")
    replayed, eager = (take_steps(datasets[kind], changes, device, replay=replay) for replay in (True, False))
    assert_same_steps(replayed, eager, tolerance)


def test_two_ranks_replay_the_steps_of_distributed_data_parallel(synthetic, tmp_path):
    torchrun("tests.training.replay_probe", synthetic / "skeletons", tmp_path)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert_same_steps(*first, tolerance=0.02)
    assert torch.equal(first[0][0], second[0][0])
