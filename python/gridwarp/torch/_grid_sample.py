"""gridwarp.grid_sample on tensors."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._options import SampleOptions
from gridwarp.torch import _onnx
from gridwarp.torch._sample_ops import sample
from gridwarp.torch._tensors import can_write_directly, copy_result, require_tensor

_16_BITS = (torch.float16, torch.bfloat16)


def grid_sample(input: Any, grid: Any, options: SampleOptions, out: Any) -> Any:
    require_tensor("grid", grid)
    if out is not None:
        return _write(input, grid, options, require_tensor("out", out))
    if input.dtype in _16_BITS and _is_autocast(input):
        # PyTorch's result is then float32 on the CPU, and of the wider type on a GPU.
        input = input.float() if input.is_cpu or grid.dtype == torch.float32 else input
    if _onnx.is_exporting():
        return _onnx.grid_sample(input, grid, options)
    return sample((input, grid, None), options)


def _is_autocast(input: Tensor) -> bool:
    kind = input.device.type
    return kind in ("cpu", "cuda", "mps") and torch.is_autocast_enabled(kind)


def _write(input: Tensor, grid: Tensor, options: SampleOptions, out: Tensor) -> Tensor:
    if can_write_directly(out, input, grid):
        _core.grid_sample(input, grid, None, options, out)
        torch.autograd.graph.increment_version(out)
        return out
    return copy_result(out, sample((input, grid, None), options))


_core.open_grid_sample(SampleOptions, sample.record, _is_autocast)
