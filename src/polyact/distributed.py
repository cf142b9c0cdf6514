"""Working as one of several processes started by torchrun. A lone process opens no process group."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from polyact.errors import PolyactError

PATIENCE = timedelta(hours=24)  # the others wait while one process builds a large cache


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the processes that torchrun started, if any, and yield this one's own device."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or dist.is_initialized():
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    # Imported later, this module would keep the group alive in its default arguments, as would a wrapped model that
    # awaits collection. The group's threads would then outlive the interpreter, and can abort it on exit.
    import_module("torch.distributed.nn")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield device
    finally:
        gc.collect()
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def ranks() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def collect[Value](value: Value) -> list[Value]:
    """Every rank's value, in rank order."""
    values: list[Any] = [value] * ranks()
    if ranks() > 1:
        dist.all_gather_object(values, value)
    return values


def from_first[Value](work: Callable[[], Value]) -> Value:
    """Do `work` on the first rank alone, and give every rank its result or its PolyactError."""
    outcome: list[Any] = [None]
    if rank() == 0:
        try:
            outcome = [work()]
        except PolyactError as error:
            outcome = [error]
    if ranks() > 1:
        dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], PolyactError):
        raise outcome[0]
    return outcome[0]


def share_buffers(module: torch.nn.Module) -> None:
    """Give every rank the first one's batch-norm statistics, which are the ones that get saved."""
    if ranks() > 1:
        for buffer in module.buffers():
            dist.broadcast(buffer, 0)


def gather(rows: Tensor) -> Tensor:
    """Join every rank's equally shaped `rows` along the first axis, with gradients flowing back to their owners."""
    return rows if ranks() == 1 else _Gather.apply(rows)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: object, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows, memory_format=torch.contiguous_format) for _ in range(ranks())]
        dist.all_gather(parts, rows.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: object, gradient: Tensor) -> Tensor:
        # Every rank's loss reads these rows, so their gradient is the sum over ranks.
        total = gradient.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total.chunk(ranks())[rank()]
