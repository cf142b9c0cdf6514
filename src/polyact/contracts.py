"""What a model family gives to training and inference, so that neither asks which family it has.

Axes everywhere: B batch, M people, N bodies or clips packed from a batch, T frames, J joints, V views, S streams,
C channels, H and W pixels, K classes, D features.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn

from polyact.data.footage import Footage, Take
from polyact.data.readings.base import Reading
from polyact.settings import Settings

Batch = Any
"""A family's own NamedTuple of tensors, built on the host and moved to the device field by field."""

Losses = dict[str, Tensor]
"""Named scalars to log. `loss` is the one to minimise."""


class Output(NamedTuple):
    logits: Tensor  # (B, K)
    stream_logits: Tensor  # (B, S, K), with S = len(model.streams)
    features: Tensor  # (B, D)


@dataclass(frozen=True, kw_only=True)
class RawGraph:
    """A model with its preprocessing, from raw tensors to logits (B, K), in a form that can be traced for ONNX."""

    module: nn.Module
    extra_outputs: tuple[str, ...] = ()
    """The names of any further results, which the module returns after the logits and the file gives as they are."""
    examples: list[dict[str, Tensor]]
    """Inputs by name, in argument order. The first is traced; all are checked, so they span sizes and missing data."""
    free_axes: dict[str, dict[int, str]]
    defaults: dict[str, Tensor] = field(default_factory=dict)
    """The inputs that a caller may leave out, and their values then."""
    contract: dict[str, Any]
    """What a caller must know to prepare the inputs; JSON-serialisable."""


class ActionModel(nn.Module, ABC):
    """A network with its preprocessing. `type(model)(model.spec)` and the state dict restore it, with no download."""

    fuses_cameras: ClassVar[bool]
    """Whether a take may hold several cameras. Otherwise each is scored alone and the logits are averaged."""
    spec: Settings
    reading: Reading
    streams: tuple[str, ...]
    """Names of the parts that have scores of their own; may be empty."""
    takes_per_batch: int
    """How many takes to score at once on a CPU."""

    @abstractmethod
    def check(self, footage: Footage) -> None:
        """Raise PolyactError for footage of a shape that the model cannot use."""

    @abstractmethod
    def nominal_take(self, footage: Footage, cameras: int) -> Take:
        """The input like `footage` for which the model's cost is quoted."""

    @abstractmethod
    def collate(self, takes: Sequence[Take]) -> Batch:
        """Sample takes for scoring, with no randomness. Raises PolyactError for footage that the model cannot use."""

    @abstractmethod
    def forward(self, batch: Batch) -> Output: ...

    @abstractmethod
    def raw_graph(self) -> RawGraph: ...


class Labelled(NamedTuple):
    """What a model says of T moments, in a row for each person or one for the scene."""

    people: np.ndarray  # (R, T): the id of whom the row shows, 0 for a scene, and -1 while it shows nobody
    probabilities: np.ndarray  # (R, T, Q), over the model's `states`


class MomentModel(ActionModel, ABC):
    """A model that labels every moment. Moment i lasts from i / rate to (i + 1) / rate seconds."""

    rate: float
    frame_rate: float
    """The frames a second that it can use."""
    context: tuple[float, float]
    """The seconds before and after a moment on which its answer depends."""
    moments_per_batch: int
    states: tuple[tuple[int, ...], ...]
    """The sets of classes that a moment may have. The empty one is no action."""
    switch_cost: float
    """The evidence, in nats summed over moments, that a change of state must have."""
    individuals: bool
    """Whether its labels said whose action each was."""

    @abstractmethod
    def label(self, take: Take, first: int, stop: int, *, per_person: bool) -> Labelled:
        """Label these moments from whatever footage lies within their context."""


class Objective(nn.Module, ABC):
    """Owns the model and everything that only training needs: augmentation, extra heads and the losses."""

    model: ActionModel
    capturable: bool
    """Whether a step can be replayed as a CUDA graph: no host synchronisation, and few distinct batch shapes."""

    @abstractmethod
    def forward(self, batch: Batch, progress: Tensor) -> Losses:
        """`progress` is the finished share of the run, step / steps, as a scalar on the batch's device."""


class Feed(Protocol):
    """Training batches as a pure function of the step. Called from background threads."""

    samples: int
    """What one epoch holds, in the unit of the batch size: clips or takes."""

    def batch(self, step: int) -> Batch:
        """This process's share of the batch."""
