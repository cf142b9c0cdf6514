"""What a CUDA graph needs of a step, checked without a GPU."""

from contextlib import nullcontext

import pytest
import torch

from polyact.devices import to_device
from tests.training.replay_probe import SETTINGS, prepare

META = torch.device("meta")


@pytest.mark.parametrize("recipe", ["quick", "standard", "paper"])
@pytest.mark.parametrize("kind", SETTINGS)
def test_a_capturable_step_reads_no_value_and_stays_on_its_device(synthetic, kind, recipe, monkeypatch):
    """Meta tensors have no values to read back, and do not mix with the CPU's."""
    _, objective, feed = prepare(synthetic / kind, recipe, SETTINGS[kind])
    batch = to_device(feed.batch(0), META)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it knows no meta device
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)
    assert objective.capturable
    objective.to(META)(batch, torch.zeros((), device=META))["loss"].backward()
    assert all(parameter.grad.is_meta for parameter in objective.parameters())
