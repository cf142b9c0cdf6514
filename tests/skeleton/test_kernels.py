"""The kernels against the plain path: on the GPU if there is one, and otherwise in Triton's interpreter."""

import copy
import os

import pytest
import torch

from polyact.devices import runs_triton
from polyact.skeleton.layers.encoder import EncoderSettings, StreamEncoder
from tests.skeleton.literal import disturb

DEVICE = torch.device("cuda" if torch.cuda.is_available() and runs_triton(torch.device("cuda")) else "cpu")
if DEVICE.type == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this as it is imported, so it cannot wait for a fixture.
pytest.importorskip("triton")
needs_gpu = pytest.mark.skipif(DEVICE.type == "cpu", reason="needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def boolean_masks(monkeypatch):
    """Triton 3.9's interpreter broadcasts a comparison of scalars as integers, and then refuses that as a mask."""
    from triton.language import int1
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    splat = InterpreterBuilder.create_splat

    def create_splat(builder, kind, scalar):
        return splat(builder, kind, TensorHandle(scalar.data, int1) if scalar.data.dtype == bool else scalar)

    monkeypatch.setattr(InterpreterBuilder, "create_splat", create_splat)


def build(streams, bodies, joints, frames, channels, **changes):
    torch.manual_seed(0)
    parents = [joint // 2 for joint in range(joints)]
    encoder = disturb(StreamEncoder(EncoderSettings(**changes), parents=parents, streams=streams, channels=channels))
    return encoder.to(DEVICE), torch.randn(streams, channels, bodies, joints, frames).to(DEVICE)


def relative_error(actual, expected):
    return ((actual.double() - expected).norm() / expected.norm().clamp(min=0.1)).item()


def results(blocks, run, x):
    """The output, every gradient and every running statistic after one step."""
    x = x.clone().requires_grad_()
    summary = run(x)
    summary.backward(torch.randn(summary.shape, generator=torch.Generator().manual_seed(0)).to(summary))
    state = {name: t.grad if t.requires_grad else t for name, t in blocks.state_dict(keep_vars=True).items()}
    return {"output": summary, "input": x.grad, **state}


@pytest.mark.parametrize(
    ("shape", "changes"),
    [
        pytest.param((2, 2, 5, 7, 3), {"widths": (4, 4, 5)}, id="every kind of residual"),
        pytest.param((2, 1, 3, 6, 2), {"widths": (7,), "temporal": "paper", "attention_kernel": 3}, id="paper"),
        pytest.param((1, 1, 33, 2, 4), {"widths": (4,), "mask_to_edges": True, "attention": False}, id="many joints"),
        pytest.param((1, 2, 2, 65, 6), {"widths": (4,)}, id="many frames"),
        pytest.param((1, 17, 2, 1, 3), {"widths": (4,)}, id="many bodies of one frame"),
    ],
)
def test_kernels_equal_the_plain_blocks(shape, changes):
    from polyact.skeleton.kernels.block import run_blocks

    encoder, x = build(*shape, **changes)
    blocks, x = encoder.blocks, x.permute(2, 3, 4, 0, 1).contiguous()
    plain = copy.deepcopy(blocks).double()
    expected = results(plain, lambda x: plain(x).mean(2), x.double())
    for name, actual in results(blocks, lambda x: run_blocks(blocks, x), x).items():
        assert relative_error(actual, expected[name]) < 1e-3, name


def test_kernels_predict_from_the_running_statistics():
    from polyact.skeleton.kernels.block import run_blocks

    encoder, x = build(1, 2, 3, 4, 3, widths=(4, 5))
    blocks, x = encoder.blocks, x.permute(2, 3, 4, 0, 1).contiguous()
    with torch.no_grad():
        blocks(3 * x + 1)
        expected = blocks.eval()(x).mean(2)
        assert relative_error(run_blocks(blocks, x), expected) < 1e-5


@needs_gpu
@pytest.mark.parametrize("temporal", ["release", "paper"])
def test_bfloat16_kernels_are_as_accurate_as_the_plain_path(temporal):
    encoder, x = build(2, 5, 20, 52, 3, widths=(64, 64, 128, 256), temporal=temporal)
    plain, exact = copy.deepcopy(encoder), copy.deepcopy(encoder).double()
    plain.use_kernels = False
    expected = results(exact, exact, x.double())

    def errors(network):
        actual = results(network, torch.autocast("cuda", torch.bfloat16)(network.forward), x)
        return torch.tensor([relative_error(actual[name], expected[name]) for name in expected])

    fused, unfused = errors(encoder), errors(plain)
    assert fused.mean() < 1.3 * unfused.mean()
    assert fused.max() < 2 * unfused.max()


@needs_gpu
def test_a_captured_step_replays_on_new_input():
    encoder, x = build(2, 4, 20, 16, 3, widths=(32, 64))

    def gradients():
        parts = torch.autograd.grad(encoder(x).square().sum(), list(encoder.parameters()))
        return torch.cat([part.flatten() for part in parts])

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        gradients()
    with torch.cuda.graph(graph, stream=stream):
        captured = gradients()
    x.normal_()
    graph.replay()
    assert relative_error(captured, gradients()) < 1e-2


@needs_gpu
def test_another_number_of_bodies_compiles_nothing(monkeypatch):
    import triton

    encoder, x = build(1, 17, 25, 13, 3, widths=(32, 64))
    encoder(x).sum().backward()
    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", lambda **what: pytest.fail(what["repr"]))
    for bodies in (1, 2, 16):
        encoder(x[:, :, :bodies]).sum().backward()


@needs_gpu
def test_float32_prediction_is_not_rounded_to_tf32():
    encoder, x = build(2, 4, 20, 16, 3, widths=(64, 128))
    with torch.no_grad():
        assert relative_error(encoder.eval()(x), encoder.double()(x.double())) < 1e-5
