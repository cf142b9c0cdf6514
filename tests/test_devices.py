"""Choosing a device and its kernels, with stand-ins for the GPUs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from polyact import devices
from polyact.errors import PolyactError

GPU = torch.device("cuda")


@pytest.fixture
def machine(monkeypatch):
    def install(*gpus, builds=("sm_75", "sm_80", "sm_90", "sm_100")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(builds))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Old GPU")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda at: gpus[at if isinstance(at, int) else 0])
        monkeypatch.setattr(devices, "current", lambda _: torch.no_grad())
        monkeypatch.setattr(devices, "find_spec", lambda _: True)

    monkeypatch.delenv("POLYACT_KERNELS", raising=False)
    devices._starts_triton.cache_clear()
    yield install
    devices._starts_triton.cache_clear()


@pytest.mark.parametrize(
    ("gpus", "builds", "chosen"),
    [
        ([(8, 9)], ["sm_75", "sm_86"], "cuda"),
        ([(8, 0)], ["sm_75", "sm_86"], "cpu"),
        ([(6, 1)], ["sm_75", "compute_90"], "cpu"),
        ([(12, 0)], ["sm_90a", "sm_100"], "cpu"),
        ([(12, 0)], ["sm_90", "compute_90"], "cuda"),
        ([(6, 1), (9, 0)], ["sm_90a"], "cuda:1"),
        ([(11, 0)], ["gfx1100"], "cuda"),
    ],
)
def test_only_a_gpu_that_torch_has_code_for_is_chosen(machine, capsys, gpus, builds, chosen):
    machine(*gpus, builds=builds)
    assert devices.choose_device() == torch.device(chosen)
    assert ("does not support the Old GPU" in capsys.readouterr().err) == (chosen == "cpu")


def test_naming_an_unsupported_gpu_is_an_error(machine):
    machine((6, 1))
    with pytest.raises(PolyactError, match=r"does not support the Old GPU.*--device cpu"):
        devices.choose_device("cuda")


def test_kernels_need_a_recent_nvidia_gpu_and_can_be_turned_off(machine, monkeypatch):
    launches = []
    monkeypatch.setattr(devices, "_launch_empty_kernel", launches.append)
    machine((8, 0))
    assert devices.runs_triton(GPU) and devices.runs_triton(GPU)
    assert launches == [GPU]
    assert not devices.runs_triton(torch.device("cpu"))
    for turn_off in (
        lambda patch: patch.setenv("POLYACT_KERNELS", "0"),
        lambda patch: patch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True),
        lambda patch: patch.setattr(torch.version, "hip", "6.4"),
        lambda patch: patch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5)),
    ):
        devices._starts_triton.cache_clear()
        with monkeypatch.context() as patch:
            turn_off(patch)
            assert not devices.runs_triton(GPU)


def test_a_triton_that_cannot_start_is_reported_once(machine, monkeypatch, capsys):
    def fail(_):
        raise subprocess.CalledProcessError(1, "gcc")

    monkeypatch.setattr(devices, "_launch_empty_kernel", fail)
    machine((9, 0))
    assert not devices.runs_triton(GPU) and not devices.runs_triton(GPU)
    assert capsys.readouterr().err.count("Triton cannot start") == 1


# In a process of its own, because torch has no way back to its first precision settings.
HOST = """
import torch
from polyact.devices import full_precision, tuned_convolutions
from polyact.inference.scoring import score
from polyact.training.step import Stepper
from polyact.video.objective import VideoObjective
from polyact.video.recipes import video_recipe
from tests.video.tiny import feed_of, noise_takes, tiny_model

backends, cudnn, gpu = torch.backends, torch.backends.cudnn, torch.device("cuda")
model, takes, recipe = tiny_model(), noise_takes(["ab", "ab"]), video_recipe("quick", None)
stepper = Stepper(VideoObjective(model, recipe.augment, recipe.loss), recipe.train, torch.device("cpu"))
model.network.backbone.register_forward_hook(lambda *_: inside.append(cudnn.deterministic))

def settings():
    # What the lower levels read under each value of the top one shows whether they still follow it.
    top, seen = backends.fp32_precision, []
    for backends.fp32_precision in ("none", "ieee", "tf32", top):
        seen += [level.fp32_precision for level in (cudnn, cudnn.conv, cudnn.rnn, backends.cuda.matmul)]
    return seen, cudnn.enabled, cudnn.benchmark, cudnn.deterministic

for owner, name, value in [
    (cudnn, "benchmark", False),
    (cudnn, "deterministic", True),
    (backends, "fp32_precision", "ieee"),
    (backends, "fp32_precision", "tf32"),
    (cudnn.conv, "fp32_precision", "tf32"),
]:
    setattr(owner, name, value)
    before, inside = settings(), []
    with full_precision(gpu), tuned_convolutions(gpu):
        assert cudnn.conv.fp32_precision == "ieee" and cudnn.benchmark != cudnn.deterministic
    model.train()
    stepper(feed_of(takes, [0, 1], model).batch(0), 1e-3, 0.0)
    score(model.eval(), takes)
    assert inside == [cudnn.deterministic] * 2 and settings() == before, (name, value)
"""


def test_training_and_scoring_leave_the_programs_torch_settings_as_they_were():
    subprocess.run([sys.executable, "-c", HOST], cwd=Path(__file__).parents[1], check=True)


def test_every_kernel_compiles_for_a_gpu_without_a_warning(tmp_path):
    """The interpreter accepts programs that the compiler does not."""
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.compiling"]
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(set(done.stdout.split())) == 20
