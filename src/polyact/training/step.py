"""One optimisation step, replayed as a CUDA graph where the objective allows it."""

from collections import deque

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from polyact.contracts import Batch, Objective
from polyact.devices import has_native_bf16, tuned_convolutions
from polyact.distributed import ranks
from polyact.recipes.schedule import Schedule

MAX_GRAPHS = 24  # rarer batch shapes than these run eagerly
STEPS_AHEAD = 2  # how far the host may run ahead of the GPU


class Stepper:
    """Call it with a batch on the device. Losses are summed there, and `mean_losses` alone waits for them."""

    def __init__(self, objective: Objective, schedule: Schedule, device: torch.device) -> None:
        self.objective, self.device = objective.to(device).train(), device
        self.bf16 = schedule.precision == "bf16" or (schedule.precision == "auto" and has_native_bf16(device))
        # Tensors, so that a replayed graph reads their current values.
        self.rate = torch.tensor(schedule.rate, device=device)
        self.progress = torch.zeros((), device=device)
        self.optimizer = _optimizer(objective, schedule, self.rate)
        self._forward: nn.Module = DistributedDataParallel(objective) if ranks() > 1 else objective
        self._capture = objective.capturable and device.type == "cuda" and ranks() == 1
        self._seen_shapes: set[tuple[torch.Size, ...]] = set()
        self._graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Batch]] = {}
        self._in_flight: deque[tuple[torch.cuda.Event, Batch]] = deque()
        self._names: list[str] = []
        self._totals: Tensor | None = None
        self._steps = 0
        if self._capture:
            self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def __call__(self, batch: Batch, rate: float, progress: float) -> None:
        self.rate.fill_(rate)
        self.progress.fill_(progress)
        if self._capture:
            self._replay(batch)
        else:
            self._step(batch)
        self._steps += 1
        if self.device.type == "cuda":
            # The batch was allocated on the loader's stream, so it must outlive the work that reads it.
            self._in_flight.append((torch.cuda.current_stream(self.device).record_event(), batch))
            if len(self._in_flight) > STEPS_AHEAD:
                self._in_flight[0][0].synchronize()
                self._in_flight.popleft()

    def mean_losses(self) -> dict[str, float]:
        """The mean of each loss over all ranks, since the last call."""
        assert self._totals is not None
        if ranks() > 1:
            torch.distributed.all_reduce(self._totals)
        means = (self._totals / (self._steps * ranks())).tolist()
        self._totals.zero_()
        self._steps = 0
        return dict(zip(self._names, means, strict=True))

    def state_dict(self) -> dict[str, dict]:
        return {"objective": self.objective.state_dict(), "optimizer": self.optimizer.state_dict()["state"]}

    def load_state_dict(self, state: dict[str, dict]) -> None:
        self.objective.load_state_dict(state["objective"])
        groups = self.optimizer.state_dict()["param_groups"]  # these belong to the device in use now
        self.optimizer.load_state_dict({"state": state["optimizer"], "param_groups": groups})
        self.optimizer.param_groups[0]["lr"] = self.rate

    def _step(self, batch: Batch) -> None:
        with tuned_convolutions(self.device):  # the same shapes come again and again
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False):
                losses = self._forward(batch, self.progress)
            losses["loss"].backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        values = torch.stack([loss.detach().float() for loss in losses.values()])
        if self._totals is None:
            self._names, self._totals = list(losses), torch.zeros_like(values)
        self._totals += values

    def _replay(self, batch: Batch) -> None:
        shapes = tuple(tensor.shape for tensor in batch)
        if shapes not in self._graphs:
            if shapes not in self._seen_shapes or len(self._graphs) == MAX_GRAPHS:
                self._seen_shapes.add(shapes)
                return self._warm_up(batch)
            graph, inputs = torch.cuda.CUDAGraph(), type(batch)(*(tensor.clone() for tensor in batch))
            # thread_local, because the loader's threads keep using the GPU meanwhile.
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                self._step(inputs)
            self._graphs[shapes] = graph, inputs
        graph, inputs = self._graphs[shapes]
        for target, tensor in zip(inputs, batch, strict=True):
            target.copy_(tensor)
        return graph.replay()

    def _warm_up(self, batch: Batch) -> None:
        """A real step, which compiles kernels and creates optimiser state on the stream that capture will use."""
        main = torch.cuda.current_stream(self.device)
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            self._step(batch)
        main.wait_stream(self._stream)


def _optimizer(objective: Objective, schedule: Schedule, rate: Tensor) -> torch.optim.Optimizer:
    parameters, decay = objective.parameters(), schedule.weight_decay
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=decay, nesterov=True, fused=True)
    return torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True, capturable=rate.is_cuda)
