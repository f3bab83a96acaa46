"""Where a call on tensors runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridwarp import _core, _places
from gridwarp._places import Place, require_sound
from gridwarp.torch import _metal

GPU_KIND = "rocm" if torch.version.hip else "cuda"  # PyTorch calls both "cuda"


def type_of(tensor: Tensor) -> str:
    return tensor.device.type


def place_of(tensor: Tensor, device: Any = None, deterministic: bool = False) -> Place | None:
    """Return the place for a call on the tensor, with its `device` argument."""
    kind = type_of(tensor)
    if kind == "cpu" and device is None:
        return None
    deterministic = deterministic or torch.are_deterministic_algorithms_enabled()
    if kind == "cpu":
        return _places.for_host_arrays(device, deterministic)
    if kind not in ("cuda", "mps"):
        raise ValueError(f"the tensors are on {tensor.device}, for which there is no back end")
    place = (_OnGpu if kind == "cuda" else _OnMetal)(tensor.device, deterministic)
    names = (str(tensor.device), kind, place.device, place.device.partition(":")[0])
    if device is not None and str(device) not in names:
        raise ValueError(f"device is {device!r}, but the tensors are on {tensor.device}")
    return place


class _OnDevice(Place):
    holds_arrays = True

    def __init__(self, kind: str, home: torch.device, deterministic: bool) -> None:
        super().__init__(f"{kind}:{home.index or 0}", deterministic)
        self._home = home

    def describe(
        self, name: str, tensor: Tensor
    ) -> tuple[int, int, str, Sequence[int], Sequence[int]]:
        if tensor.device != self._home:
            raise ValueError(f"{name} is on {tensor.device}, but the others are on {self._home}")
        dtype = str(tensor.dtype).removeprefix("torch.")
        return *self._locate(tensor), dtype, tensor.shape, tensor.stride()

    def _locate(self, tensor: Tensor) -> tuple[int, int]:
        """Return a view's `data` and `byte_offset`."""
        raise NotImplementedError


# For each GPU, a word of pinned memory that its kernels write and the host reads without waiting.
_faults: dict[torch.device, Tensor] = {}


class _OnGpu(_OnDevice):
    def __init__(self, home: torch.device, deterministic: bool) -> None:
        super().__init__(GPU_KIND, home, deterministic)
        self.stream = torch.cuda.current_stream(home).cuda_stream
        if _places.is_checked(self.device):
            require_sound(self.device)
        elif self._is_capturing():
            _core.device_names(GPU_KIND)  # raises if that back end was not built
        else:
            with torch.cuda.device(home):
                try:
                    require_sound(self.device)
                except _core.DeviceError:
                    torch.cuda.empty_cache()  # the check allocates by itself
                    require_sound(self.device)

    def _is_capturing(self) -> bool:
        with torch.cuda.device(self._home):
            return torch.cuda.is_current_stream_capturing()

    def _locate(self, tensor: Tensor) -> tuple[int, int]:
        return tensor.data_ptr(), 0

    def scratch(self, size: int) -> Tensor:
        return torch.empty(size, dtype=torch.uint8, device=self._home)

    def watch_indices(self) -> None:
        if self._home not in _faults:
            if self._is_capturing():
                return  # memory cannot be pinned now
            with torch.inference_mode(False):
                _faults[self._home] = torch.zeros(1, dtype=torch.int32, device="cpu").pin_memory()
        _raise_any(_faults[self._home])
        self.fault = _faults[self._home].data_ptr()


class _OnMetal(_OnDevice):
    def __init__(self, home: torch.device, deterministic: bool) -> None:
        super().__init__("metal", home, deterministic)
        require_sound(self.device)
        self._launcher = _metal.Launcher()
        self._fault: Tensor | None = None

    def _locate(self, tensor: Tensor) -> tuple[int, int]:
        return self._launcher.handle_of(tensor), int(
            tensor.storage_offset()
        ) * tensor.element_size()

    def watch_indices(self) -> None:
        self._fault = torch.zeros(1, dtype=torch.int32, device=self._home)
        self.fault = self._launcher.handle_of(self._fault)

    def launch(self, dispatches: Sequence[Any], scratch_bytes: int) -> None:
        self._launcher.launch(dispatches, scratch_bytes)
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
    for device, fault in list(_faults.items()):
        torch.cuda.synchronize(device)
        _raise_any(fault)
