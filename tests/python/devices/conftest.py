"""The `device` fixture: each way for tensors to run on something other than the CPU kernels."""

import contextlib
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import stand_ins
import torch

import gridwarp
from gridwarp import _core
from gridwarp import _places as checks
from gridwarp.torch import _metal, _patch, _places

REAL = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}


@dataclass
class Device:
    name: str  # gridwarp's
    home: str = "cpu"  # PyTorch's, for the tensors
    argument: str | None = None  # for `device=`

    @property
    def runs_shaders(self):
        return self.name in ("vulkan", "metal")

    def put(self, tensor, requires_grad=False):
        return tensor.detach().to(self.home).requires_grad_(requires_grad)


def _pose_as(kind, monkeypatch):
    monkeypatch.setattr(_places, "type_of", lambda _: kind)
    monkeypatch.setattr(_core, "try_grid_sample", lambda *_: None)
    monkeypatch.setattr(_core, "try_embedding_bag", lambda *_: None)
    monkeypatch.setattr(_patch, "_unusable", set())


@pytest.fixture
def harness(monkeypatch):
    """CPU tensors pose as CUDA's, and run its kernels on the host."""
    state = SimpleNamespace(is_capturing=False)
    _pose_as("cuda", monkeypatch)
    monkeypatch.setattr(_places, "GPU_KIND", "cuda")
    monkeypatch.setattr(_places, "_faults", {})
    monkeypatch.setattr(checks, "_verdicts", _verdicts_of_stand_ins)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=0))
    monkeypatch.setattr(torch.cuda, "device", lambda _: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "synchronize", lambda _: None)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: state.is_capturing)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    _core.set_driver("cuda", stand_ins.harness_driver())
    yield state
    _core.set_driver("cuda", 0)


_verdicts_of_stand_ins = {}


@pytest.fixture
def msl_on_host(monkeypatch):
    """Metal's shaders run on the host, through the real launcher."""
    monkeypatch.setattr(_metal, "TORCH_DEVICE", "cpu")
    monkeypatch.setattr(checks, "_verdicts", _verdicts_of_stand_ins)
    monkeypatch.setattr(torch.mps, "compile_shader", stand_ins.compile_shader)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    yield
    if REAL["mps"]:
        _metal._kernel.cache_clear()


def _open(request, monkeypatch):
    kind = request.param
    if kind == "harness":
        request.getfixturevalue("harness")
        return Device("cuda")
    if kind == "msl_on_host":
        request.getfixturevalue("msl_on_host")
        _pose_as("mps", monkeypatch)
        return Device("metal")
    if kind == "vulkan":
        return Device("vulkan", argument="vulkan")
    if not REAL[kind]:
        pytest.skip(f"needs a real {kind} GPU")
    name = "metal" if kind == "mps" else _places.GPU_KIND
    assert f"{name}:0" in gridwarp.info()["devices"], gridwarp.info()["unavailable"]
    return Device(name, kind)


def _among(*kinds):
    return [pytest.param(kind, marks=[pytest.mark.real_gpu] * (kind in REAL)) for kind in kinds]


@pytest.fixture(params=_among("harness", "msl_on_host", "vulkan", "cuda", "mps"))
def device(request, monkeypatch):
    return _open(request, monkeypatch)


@pytest.fixture(params=_among("harness", "msl_on_host", "cuda", "mps"))
def resident(request, monkeypatch):
    """A device that holds the tensors."""
    return _open(request, monkeypatch)


@pytest.fixture(params=_among("harness", "cuda"))
def gpu(request, monkeypatch):
    return _open(request, monkeypatch)


@pytest.fixture(params=_among("cuda"))
def real_gpu(request, monkeypatch):
    return _open(request, monkeypatch)
