"""The kernels of the pixel functions on tensors, and the shapes of their results.

They take what grid_sample's take, and then a displacement and a matrix. With no matrix, `positions`
is the points or the displacement. With one it only has their shape, and carries their derivatives.
The options are mode, padding_mode, indexing, fill, is_warp, and the memory order of the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._layout import order_for_points
from gridwarp.torch._places import place_of


def output_shape(
    input: Sequence[Any], shapes: Sequence[Any], size: Sequence[Any] | None
) -> Sequence[Any]:
    """`shapes` are those of the points, the displacement and the matrix, or None."""
    given = [shape for shape in (input, *shapes, size) if shape is not None]
    if not torch.compiler.is_compiling() and all(
        isinstance(n, int) for shape in given for n in shape
    ):
        return _core.resample_shape(input, tuple(shapes), size)
    # Symbolic sizes are checked by the kernel, when they have values.
    points, displacement, matrix = shapes
    coordinates = displacement if points is None else points
    if coordinates is None and matrix is None:
        raise ValueError("warp: it needs a displacement, a matrix or both")
    if coordinates is not None and size is not None and tuple(size) != tuple(coordinates[1:-1]):
        raise ValueError(f"warp: displacement does not have the size {size}")
    batches = [
        input[0],
        1 if coordinates is None else coordinates[0],
        matrix[0] if matrix is not None and len(matrix) == 3 else 1,
    ]
    batch = 1
    for own in batches:
        batch = batch if isinstance(own, int) and own == 1 else own
    return batch, input[1], *(coordinates[1:-1] if coordinates is not None else size or input[2:])


def _map(
    positions: Tensor, directions: Any, displacement: Any, matrix: Any, options: Sequence[Any]
) -> tuple[Any, ...]:
    along = () if directions is None else directions.unbind()
    if not options[4]:
        return options[2], positions, None, None, along
    return options[2], None, positions if matrix is None else displacement, matrix, along


def _empty(like: Tensor, shape: Sequence[Any], order: Sequence[int]) -> Tensor:
    if len(order) != len(shape):  # a derivative of splat, which has the order of an image
        order = order_for_points(order, len(shape) - 2)
    # Not a permuted view, which autograd would not let anyone change in place.
    return torch.empty_permuted(shape, list(order), dtype=like.dtype, device=like.device)


def fake_forward(input: Tensor, positions: Tensor, *rest: Any) -> Tensor:
    return _empty(input, output_shape(input.shape, [positions.shape, None, None], None), rest[-1])


def forward(input: Tensor, positions: Tensor, *rest: Any, device: str | None = None) -> Tensor:
    output, options = fake_forward(input, positions, *rest), rest[3:]
    _core.resample(
        input,
        _map(positions, rest[0], rest[1], rest[2], options),
        output,
        True,
        options[:4],
        place_of(input, device),
    )
    return output


def fake_backward(_: Tensor, input: Tensor, positions: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    order, need_input, need_positions = rest[-3:]
    return (
        _empty(input, input.shape, order) if need_input else input.new_empty(0),
        torch.empty_like(positions) if need_positions else positions.new_empty(0),
    )


def backward(
    grad_output: Tensor, input: Tensor, positions: Tensor, *rest: Any, device: str | None = None
) -> tuple[Tensor, Tensor]:
    gradients, options = fake_backward(grad_output, input, positions, *rest), rest[3:]
    wanted = tuple(
        each if is_needed else None for each, is_needed in zip(gradients, options[-2:], strict=True)
    )
    arrays = _map(positions, rest[0], rest[1], rest[2], options)
    _core.resample_backward(
        grad_output, input, arrays, wanted, options[:4], place_of(input, device)
    )
    return gradients
