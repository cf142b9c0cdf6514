"""Building batches ahead of the step that needs them."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor

import torch

from polyact.contracts import Batch
from polyact.devices import to_device

THREADS = 4


def batches(build: Callable[[int], Batch], steps: range, device: torch.device) -> Generator[Batch]:
    """Yield `build(step)` on the device. Threads suffice: the work is copying from a memory map, outside the GIL."""
    if device.type == "cpu":  # the step already keeps every core busy
        yield from map(build, steps)
        return
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def load(step: int) -> Batch:
        batch = build(step)
        if stream is None:
            return batch
        with torch.cuda.stream(stream):  # a blocking copy on its own stream overlaps the running step
            return to_device(batch, device)

    with ThreadPoolExecutor(THREADS) as pool:
        for batch in pool.map(load, steps, buffersize=THREADS):
            yield to_device(batch, device)
