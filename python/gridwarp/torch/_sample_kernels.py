"""The grid_sample kernels on tensors, and the shapes of their results.

`directions` stacks arrays shaped like the grid, along which the result is differentiated. A
gradient that is not needed comes back empty, as not all of PyTorch takes None from an operator.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._places import Place
from gridwarp.torch._places import place_of


def forward(
    input: Tensor, grid: Tensor, directions: Tensor | None, *options: Any, device: str | None = None
) -> Tensor:
    along = () if directions is None else directions.unbind()
    output: Tensor = _core.grid_sample(input, grid, along, None, options, place_of(input, device))
    return output


def fake_forward(input: Tensor, grid: Tensor, *_: Any) -> Tensor:
    return input.new_empty(output_shape(input.shape, grid.shape))


def output_shape(input: Sequence[Any], grid: Sequence[Any]) -> Sequence[Any]:
    if all(isinstance(size, int) for size in (*input, *grid)):
        return _core.grid_sample_shape(input, grid)
    # Symbolic sizes are checked by the kernel, when they have values.
    last = grid[-1] if isinstance(grid[-1], int) else len(input) - 2
    _core.grid_sample_shape([1] * len(input), [1] * (len(grid) - 1) + [last])
    batch = grid[0] if isinstance(input[0], int) and input[0] == 1 else input[0]
    return batch, input[1], *grid[1:-1]


def backward(
    grad_output: Tensor,
    input: Tensor,
    grid: Tensor,
    directions: Tensor | None,
    *options: Any,
    device: str | None = None,
) -> tuple[Tensor, Tensor]:
    return backward_at(place_of(input, device), grad_output, input, grid, directions, options)


def backward_at(
    place: Place | None,
    grad_output: Tensor,
    input: Tensor,
    grid: Tensor,
    directions: Tensor | None,
    options: tuple[Any, ...],
) -> tuple[Tensor, Tensor]:
    grad_input, grad_grid = fake_backward(grad_output, input, grid, directions, *options)
    need_input, need_grid = options[-2:]
    _core.grid_sample_backward(
        grad_output,
        input,
        grid,
        () if directions is None else directions.unbind(),
        grad_input if need_input else None,
        grad_grid if need_grid else None,
        options[:-2],
        place,
    )
    return grad_input, grad_grid


def fake_backward(_: Tensor, input: Tensor, grid: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    need_input, need_grid = rest[-2:]
    return (
        torch.empty_like(input) if need_input else input.new_empty(0),
        torch.empty_like(grid) if need_grid else grid.new_empty(0),
    )
