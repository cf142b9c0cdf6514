"""One ONNX file that needs neither polyact nor torch, checked against the model that it came from."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from polyact.atomic import replacing
from polyact.contracts import RawGraph
from polyact.errors import PolyactError
from polyact.inference.model_file import Card, Trained

OPSET = 20  # the first with 5-D grid sampling
TOLERANCE = 1e-4
RELATIVE_TOLERANCE = 1e-2  # where one class takes nearly all the probability, only the tiny scores show a fault
PACKAGES = ("onnx", "onnxscript", "onnxruntime")


@dataclass(frozen=True)
class Export:
    path: Path
    difference: float
    """The greatest difference between the file's scores and the model's."""
    checked: tuple[tuple[int, ...], ...]
    """The shapes of the inputs on which they were compared."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        shapes = ", ".join(map(str, self.checked))
        return f"Wrote {self.path}. Its scores are within {self.difference:.0e} of the model's on inputs of {shapes}."


def export(trained: Trained, path: Path) -> Export:
    if missing := [name for name in PACKAGES if find_spec(name) is None]:
        raise PolyactError(f'Export needs {", ".join(missing)}. In the polyact checkout, run: pip install ".[export]"')
    graph = copy.deepcopy(trained.model).cpu().raw_graph()
    module = _Scores(graph.module, trained.card).eval()
    with replacing(path) as scratch, torch.no_grad():
        model = _convert(module, graph)
        for key, value in _metadata(trained.card, graph).items():
            model.metadata_props.add(key=key, value=value)
        scratch.write_bytes(model.SerializeToString())
        difference = _compare(scratch, module, graph, path)
    return Export(path, difference, tuple(tuple(next(iter(example.values())).shape) for example in graph.examples))


class _Scores(nn.Module):
    """Raw inputs to the probabilities that `predict` gives."""

    def __init__(self, network: nn.Module, card: Card) -> None:
        super().__init__()
        self.network, self.card = network, card

    def forward(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        outputs = self.network(*inputs)
        logits, *extras = outputs if isinstance(outputs, tuple) else [outputs]
        logits = logits[:, : self.card.rivals]
        # Runtimes differ in what their softmax makes of NaN, which marks a clip that cannot be scored.
        scores = torch.where(logits.isnan(), torch.nan, (logits / self.card.temperature).softmax(1))
        return scores[:, : len(self.card.classes)], *extras


def _convert(module: _Scores, graph: RawGraph) -> Any:
    example = graph.examples[0]
    with _quiet():
        program = torch.onnx.export(
            module,
            (tuple(example.values()),),
            input_names=list(example),
            output_names=["scores", *graph.extra_outputs],
            dynamic_shapes=(tuple(graph.free_axes[name] for name in example),),
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        _merge_repeats(program.model)
        program.optimize()
    # The exporter notes each node's stack trace, which would ship this machine's paths and triple the file.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.graph.metadata_props.clear()
    model = program.model_proto
    for name, default in graph.defaults.items():
        _make_optional(model.graph, name, default)
    return model


def _merge_repeats(model: Any) -> None:
    """The optimiser does this last, after spending most of its time on the repeats."""
    from onnx_ir.passes import Sequential, common

    Sequential(
        common.InlinePass(),
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        common.DeduplicateInitializersPass(),
        common.CommonSubexpressionEliminationPass(),
        common.RemoveUnusedNodesPass(),
    )(model)


def _make_optional(graph: Any, name: str, default: Tensor) -> None:
    """An initializer would also give the input a default, but onnxruntime warns of that at every load."""
    from onnx import helper, numpy_helper

    [given], chosen = (value for value in graph.input if value.name == name), f"{name}_or_default"
    for node in graph.node:
        node.input[:] = [chosen if source == name else source for source in node.input]

    def branch(operator: str, *inputs: str, **attributes: Any) -> Any:
        node = helper.make_node(operator, inputs, [f"{name}_{operator}"], **attributes)
        return helper.make_graph([node], operator, [], [helper.make_value_info(node.output[0], given.type)])

    present, absent = (
        branch("OptionalGetElement", name),
        branch("Constant", value=numpy_helper.from_array(default.numpy())),
    )
    graph.node.insert(0, helper.make_node("OptionalHasElement", [name], [f"{name}_given"]))
    graph.node.insert(1, helper.make_node("If", [f"{name}_given"], [chosen], then_branch=present, else_branch=absent))
    given.type.CopyFrom(helper.make_optional_type_proto(given.type))


def _metadata(card: Card, graph: RawGraph) -> dict[str, str]:
    scores = "float32 (batch, classes): calibrated probabilities, in the order of `labels`"
    return {
        "labels": json.dumps(card.classes),
        "kind": card.kind,
        "contract": json.dumps(graph.contract | {"scores": scores}),
    }


def _compare(file: Path, module: _Scores, graph: RawGraph, path: Path) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    session = onnxruntime.InferenceSession(file.read_bytes(), options, ["CPUExecutionProvider"])
    worst = 0.0
    for example in graph.examples:
        expected = np.concatenate([output.numpy().ravel() for output in module(tuple(example.values()))])
        outputs = session.run(None, {name: value.numpy() for name, value in example.items()})
        found = np.concatenate([output.ravel() for output in outputs])
        difference = float(np.abs(found - expected).max())
        if not (difference <= TOLERANCE and np.allclose(found, expected, rtol=RELATIVE_TOLERANCE, atol=1e-30)):
            raise PolyactError(
                f"{path} was not written: on an input of shape {tuple(next(iter(example.values())).shape)}, its scores "
                f"do not match the model's (they differ by up to {difference:.1e}). Upgrade torch, onnxscript and "
                "onnxruntime, and export again."
            )
        worst = max(worst, difference)
    return worst


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's warnings concern its own workings, and the comparison settles whether it worked."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
