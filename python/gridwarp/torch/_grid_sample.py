"""gridwarp.grid_sample on tensors."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._options import SampleOptions
from gridwarp.torch import _onnx
from gridwarp.torch._places import place_of
from gridwarp.torch._sample_ops import sample
from gridwarp.torch._tensors import can_write_directly, copy_result, require_tensor

_16_BITS = (torch.float16, torch.bfloat16)


def grid_sample(input: Any, grid: Any, options: SampleOptions, out: Any, device: str | None) -> Any:
    require_tensor("grid", grid)
    if out is not None:
        return _write(input, grid, options, require_tensor("out", out), device)
    if input.dtype in _16_BITS:
        input = _autocast(input, grid)
    if _onnx.is_exporting():
        return _onnx.grid_sample(input, grid, options)
    return sample.call((input, grid, None), options, device)


def _autocast(input: Tensor, grid: Tensor) -> Tensor:
    """Under autocast, PyTorch's result is float32 on the CPU, and of the wider type on a GPU."""
    kind = input.device.type
    if kind not in ("cpu", "cuda", "mps") or not torch.is_autocast_enabled(kind):
        return input
    return input.float() if kind == "cpu" or grid.dtype == torch.float32 else input


def _write(
    input: Tensor, grid: Tensor, options: SampleOptions, out: Tensor, device: str | None
) -> Tensor:
    if can_write_directly(out, input, grid):
        _core.grid_sample(input, grid, (), out, options, place_of(input, device))
        torch.autograd.graph.increment_version(out)
        return out
    return copy_result(out, sample.call((input, grid, None), options, device))
