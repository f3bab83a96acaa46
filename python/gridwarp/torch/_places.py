"""Prepares PyTorch's devices for the extension, which asks only until a GPU is ready."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridwarp import _core, _places
from gridwarp._places import require_sound
from gridwarp.torch import _metal

GPU_KIND = "rocm" if torch.version.hip else "cuda"  # PyTorch calls both "cuda"
_core.set_gpu_kind(GPU_KIND)

# For each GPU, a word of pinned memory that its kernels write and the host reads without waiting.
_faults: dict[int, Tensor] = {}


def type_of(tensor: Tensor) -> str:
    return tensor.device.type


def require_home(tensor: Tensor, device: str | None) -> None:
    """Raise unless a call with this `device` argument can run where a device's tensor is."""
    kind = type_of(tensor)
    if kind not in ("cuda", "mps"):
        raise ValueError(f"the tensors are on {tensor.device}, for which there is no back end")
    ours = GPU_KIND if kind == "cuda" else "metal"
    if device not in (None, str(tensor.device), kind, ours, f"{ours}:{tensor.device.index or 0}"):
        raise ValueError(f"device is {device!r}, but the tensors are on {tensor.device}")


def check_gpu(index: int) -> None:
    """Run the check at first use, unless a graph is being captured."""
    name = f"{GPU_KIND}:{index}"
    with torch.cuda.device(index):
        if not _places.is_checked(name) and torch.cuda.is_current_stream_capturing():
            _core.device_names(GPU_KIND)  # raises if that back end was not built
            return
        try:
            require_sound(name)
        except _core.DeviceError:
            torch.cuda.empty_cache()  # the check allocates by itself
            require_sound(name)
    _core.note_sound_gpu(index)


def watch_gpu(index: int) -> None:
    """Give the GPU a fault word, and raise what an earlier call has left in it."""
    if index not in _faults:
        with torch.cuda.device(index), torch.inference_mode(False):
            if torch.cuda.is_current_stream_capturing():
                return  # memory cannot be pinned now
            _faults.setdefault(index, torch.zeros(1, dtype=torch.int32, device="cpu").pin_memory())
    _core.set_fault_word(index, _faults[index].data_ptr())
    _raise_any(_faults[index])


class MetalCall(_metal.Launcher):
    """One call on tensors that are on Metal."""

    def __init__(self, like: Tensor) -> None:
        super().__init__()
        require_sound("metal:0")
        self._home = like.device
        self._fault: Tensor | None = None

    def describe(self, name: str, tensor: Tensor) -> tuple[Any, ...]:
        """Return a view's handle, byte offset, type, shape and strides."""
        if tensor.device != self._home:
            raise ValueError(f"{name} is on {tensor.device}, but the others are on {self._home}")
        offset = tensor.storage_offset() * tensor.element_size()
        dtype = str(tensor.dtype).removeprefix("torch.")
        return self.handle_of(tensor), offset, dtype, tensor.shape, tensor.stride()

    def watch_indices(self) -> int:
        self._fault = torch.zeros(1, dtype=torch.int32, device=self._home)
        return self.handle_of(self._fault)

    def launch(self, dispatches: Sequence[Any], scratch_bytes: int) -> None:
        super().launch(dispatches, scratch_bytes)
        if self._fault is not None:
            _raise_any(self._fault)


def _raise_any(fault: Tensor) -> None:
    if code := int(fault.item()):
        fault.zero_()
        _core.throw_if_fault(code & 0xFFFFFFFF)


def check_indices() -> None:
    """Wait for each CUDA or ROCm device that has pooled bags, and raise any BagIndexError it found.

    Without this, the error comes from the first `embedding_bag` call after the kernel has run.
    """
    for index, fault in list(_faults.items()):
        torch.cuda.synchronize(index)
        _raise_any(fault)
