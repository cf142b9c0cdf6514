"""The model file: one safetensors file that holds everything needed to use a trained model."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from polyact.atomic import replacing
from polyact.contracts import ActionModel
from polyact.data.copies.memory import Memory
from polyact.data.estimation.reading import PicturePoseReading
from polyact.data.records import Kind
from polyact.errors import PolyactError
from polyact.families import FAMILIES
from polyact.inference.detection.class_timing import Timing
from polyact.settings import Settings

FORMAT = 2
FORMAT_1_FAMILIES = {"skeleton": "stream-gcn", "video": "tbcnet"}  # it had one for each kind
FILE_NAME = "model.safetensors"
CARD_KEY = "polyact"
FINGERPRINTS_KEY = "trained_on"
MEMORY_PREFIX = "trained_on."


class Card(Settings):
    """What a model file says about its weights."""

    format: int = FORMAT
    family: str
    kind: Kind
    """The kind of file that it reads."""
    estimator: str | None = None
    """What took its poses from video. With one, a skeleton model takes video and pictures too."""
    classes: tuple[str, ...] = Field(min_length=1)
    background: bool = False
    """Whether one more output, after the classes, stands for no action."""
    temperature: float = Field(1.0, gt=0)
    """Logits are divided by it before they become probabilities."""
    calibration_clips: int = 0
    """How many held-out training clips the temperature was fitted on; 0 if it was not fitted."""
    timing: Timing
    spec: dict[str, Any]
    """The network, layout and preprocessing."""
    recipe: str
    settings: dict[str, Any]
    protocol: str
    seed: int
    steps: int
    train_clips: int

    @property
    def rivals(self) -> int:
        """The logits among which a trimmed clip chooses: the classes, or a lone class and no action."""
        return max(len(self.classes), 2)


@dataclass(frozen=True)
class Trained:
    model: ActionModel
    card: Card
    trained_on: frozenset[int]
    """Fingerprints of the clips that shaped the weights, so that no score counts one of them."""
    memory: Memory | None = None
    """Knows those clips when they are cut or processed anew, and their subjects. Format 1 has none."""


def write_model(trained: Trained, path: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in trained.model.state_dict().items()}
    tensors[FINGERPRINTS_KEY] = torch.tensor(sorted(trained.trained_on), dtype=torch.int64)
    if trained.memory:
        tensors |= {MEMORY_PREFIX + name: torch.tensor(array) for name, array in trained.memory.arrays().items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, {CARD_KEY: trained.card.model_dump_json()}))


def read_model(path: Path) -> Trained:
    """Open a model file, or the one in a run folder."""
    if path.is_dir():
        path /= FILE_NAME
        if not path.exists():
            raise PolyactError(f"{path.parent} holds no {FILE_NAME}. If training was cut short, repeat its command.")
    if not path.exists():
        raise PolyactError(f"{path} does not exist. Give a run folder or its {FILE_NAME}.")
    try:
        with safe_open(path, "pt") as file:
            card = _read_card(path, file.metadata() or {})
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except SafetensorError as error:
        raise PolyactError(f"{path} is cut short or is not a model file ({error}). Copy it again.") from None
    if card.spec.get("outputs") != len(card.classes) + card.background:
        raise _damaged(path)
    try:
        family, trained_on = FAMILIES[card.family], frozenset(tensors.pop(FINGERPRINTS_KEY).tolist())
        names = [name for name in tensors if name.startswith(MEMORY_PREFIX)]
        arrays = {name.removeprefix(MEMORY_PREFIX): tensors.pop(name).numpy() for name in names}
        memory = Memory.from_arrays(arrays) if arrays else None
        with torch.random.fork_rng(devices=[]):  # the discarded initial weights must not move the caller's seed
            model = family.model(family.spec.model_validate(card.spec))
        model.load_state_dict(tensors)
    except KeyError, RuntimeError, ValidationError:
        raise _damaged(path) from None
    if card.estimator:
        model.reading = PicturePoseReading.around(model.reading, card.estimator)
    return Trained(model.eval(), card, trained_on, memory)


def _read_card(path: Path, metadata: dict[str, str]) -> Card:
    if CARD_KEY not in metadata:
        raise PolyactError(f"{path} holds weights that polyact did not write. Give the {FILE_NAME} of a polyact run.")
    try:
        fields = json.loads(metadata[CARD_KEY])
        if fields["format"] > FORMAT:
            raise PolyactError(
                f"{path} has format {fields['format']}, and this polyact reads up to {FORMAT}. Upgrade polyact."
            )
        if fields["format"] == 1:
            fields["family"] = FORMAT_1_FAMILIES[fields["kind"]]
        return Card.model_validate(fields)
    except KeyError, TypeError, ValueError:
        raise _damaged(path) from None


def _damaged(path: Path) -> PolyactError:
    return PolyactError(f"{path} is damaged: its description and its weights do not fit. Copy it again, or retrain.")
