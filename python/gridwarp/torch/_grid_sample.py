"""grid_sample on tensors, with autograd."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._options import SampleOptions


def grid_sample(input: Any, grid: Any, options: SampleOptions, out: Any) -> Tensor:
    input, grid = _readable("input", input), _readable("grid", grid)
    if torch.is_grad_enabled() and (input.requires_grad or grid.requires_grad):
        if out is not None:
            raise ValueError("out cannot be used when input or grid requires a gradient")
        result: Tensor = _Sample.apply(input, grid, options)
        return result
    return _forward(input, grid, options, out)


def backward(
    grad_output: Any,
    input: Any,
    grid: Any,
    options: SampleOptions,
    need_input: bool,
    need_grid: bool,
) -> tuple[Tensor | None, Tensor | None]:
    input, grid = _readable("input", input), _readable("grid", grid)
    grad_input = torch.empty_like(input) if need_input else None
    grad_grid = torch.empty_like(grid) if need_grid else None
    upstream = _readable("grad_output", grad_output)
    _core.grid_sample_backward(upstream, input, grid, (), grad_input, grad_grid, options)
    return grad_input, grad_grid


def _readable(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} is a {type(value).__name__}, expected a tensor like input")
    return value.resolve_neg()


def _forward(input: Tensor, grid: Tensor, options: SampleOptions, out: Any) -> Tensor:
    if out is None:
        result = input.new_empty(_core.grid_sample_shape(input.shape, grid.shape))
    else:
        result = _readable("out", out)
    _core.grid_sample(input, grid, (), result, options, out is None)
    if out is not None:
        torch.autograd.graph.increment_version(out)
    return result


class _Sample(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, grid: Tensor, options: SampleOptions) -> Tensor:
        ctx.save_for_backward(input, grid)
        ctx.options = options
        return _forward(input, grid, options, None)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        input, grid = ctx.saved_tensors
        return *backward(grad_output, input, grid, ctx.options, *ctx.needs_input_grad[:2]), None
