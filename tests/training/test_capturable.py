"""What a CUDA graph needs of a step, checked without a GPU."""

from contextlib import nullcontext

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from polyact.devices import to_device
from tests.training.preparing import SETTINGS, prepare

META = torch.device("meta")


class NothingFromTheHost(TorchFunctionMode):
    """Indices on the CPU and tensors made of lists are copied to the device, which a graph cannot record."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function not in (torch.tensor, torch.Tensor.new_tensor, torch.matrix_exp)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta or tensor.ndim == 0 for tensor in tensors), function
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            assert not any(isinstance(index, list) for index in (args[1] if type(args[1]) is tuple else args[1:2]))
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("recipe", ["quick", "standard", "paper"])
@pytest.mark.parametrize("kind", SETTINGS)
def test_a_capturable_step_reads_no_value_and_stays_on_its_device(synthetic, kind, recipe, monkeypatch):
    """Meta tensors have no values, so reading one back raises."""
    _, objective, feed = prepare(synthetic / kind, recipe, SETTINGS[kind])
    objective, batch = objective.to(META), to_device(feed.batch(0), META)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it knows no meta device
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)
    assert objective.capturable
    with NothingFromTheHost():
        objective(batch, torch.zeros((), device=META))["loss"].backward()
    assert all(parameter.grad.is_meta for parameter in objective.parameters())
