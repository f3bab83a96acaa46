"""While a model is exported to ONNX, PyTorch's operators stand in, and become standard nodes."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gridwarp._options import NO_FILL, SampleOptions
from gridwarp.torch._private import is_tracing

_MODES = {"linear": "bilinear", "trilinear": "bilinear", "cubic": "bicubic", "tricubic": "bicubic"}


def is_exporting() -> bool:
    if torch.compiler.is_compiling():
        import gridwarp.torch._dynamo as dynamo

        return bool(dynamo.is_in_onnx_export())
    return is_tracing() and torch.onnx.is_in_onnx_export()


def grid_sample(input: Tensor, grid: Tensor, options: SampleOptions) -> Tensor:
    mode, padding, align_corners, fill, _ = options
    if padding == "constant":
        padding = "zeros"
    if padding == "mirror" and align_corners:
        padding = "reflection"
    if padding not in ("zeros", "border", "reflection"):
        raise ValueError(f"ONNX's GridSample has no padding_mode {padding!r} with these options")
    if not input.is_floating_point():
        raise TypeError(f"input has type {input.dtype}, which cannot be exported to ONNX")
    if input.dim() == 3:  # as one row of an image
        row = torch.cat([grid, torch.zeros_like(grid)], -1).unsqueeze(1)
        return grid_sample(input.unsqueeze(2), row, options).squeeze(2)
    if padding == "zeros" and any(fill):
        level = input.new_tensor(fill).view(-1, *[1] * (input.dim() - 2))
        if not all(abs(value) < float("inf") for value in fill):
            raise ValueError(f"fill is {fill}, but only a finite one can be exported to ONNX")
        unfilled = options._replace(fill=NO_FILL)
        outside = 1 - grid_sample(torch.ones_like(input[:, :1], dtype=grid.dtype), grid, unfilled)
        # A large fill must not magnify the rounding of weights that sum to 1.
        outside = torch.where(outside.abs() < 16 * torch.finfo(grid.dtype).eps, 0, outside)
        return grid_sample(input, grid, unfilled) + (level * outside).to(input.dtype)

    dtype = input.dtype
    if grid.dtype != dtype:
        both = torch.promote_types(torch.promote_types(dtype, grid.dtype), torch.float32)
        input, grid = input.to(both), grid.to(both)
    input, grid = _with_one_batch(input, grid)
    output = F.grid_sample(input, grid, _MODES.get(mode, mode), padding, align_corners)
    return output if output.dtype == dtype else output.to(dtype)


def _with_one_batch(input: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
    """ONNX's GridSample does not broadcast."""
    own: Any = input.shape[0]
    other: Any = grid.shape[0]
    if isinstance(own, Tensor) and 1 in (own, other):
        # The tracer records sizes but no branch on them, and a 1 may be dynamic.
        batch: Any = torch.where(own == 1, other, own)
    elif own != other:
        batch = other if own == 1 else own
    else:
        return input, grid
    return input.expand(batch, *input.shape[1:]), grid.expand(batch, *grid.shape[1:])
