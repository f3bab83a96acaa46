"""The two sampling operators, whose derivatives of every order are these two again.

Write S(x, g, T) for the derivative of grid_sample(x, g) by g along the directions T. Then a change
of g adds a direction, S is linear in each direction, and with no fill it is linear in x.

The pixel functions have such a pair too. Further tensors, `fixed`, follow their directions, and
have no derivatives here: see _matrix_ops.py.
"""

from __future__ import annotations

from typing import Any, ClassVar

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._options import NO_FILL, SampleOptions
from gridwarp.torch._operator import DEVICE, Operator, Tensors, Values, Wanted
from gridwarp.torch._tensors import add, add_each, empty_if_wanted

# `directions` stacks arrays shaped like the grid, along which the result is differentiated.
_TENSORS = "Tensor input, Tensor grid, Tensor? directions"
_OPTIONS = "str mode, str padding_mode, bool align_corners, float[] fill"
_ONLY_GRID = (False, True)


def _with(directions: Tensor | None, direction: Tensor) -> Tensor:
    return (
        direction.unsqueeze(0)
        if directions is None
        else torch.cat([directions, direction.unsqueeze(0)])
    )


def _without(directions: Tensor, index: int) -> Tensor | None:
    return (
        None if len(directions) == 1 else torch.cat([directions[:index], directions[index + 1 :]])
    )


def _changes_of_directions(directions: Any, grid_tangent: Any, tangents: Any) -> list[Tensor]:
    """Return the directions of each term that a change of the grid and the directions gives."""
    terms = [] if grid_tangent is None else [_with(directions, grid_tangent)]
    if tangents is not None:
        terms += [_with(_without(directions, i), tangents[i]) for i in range(len(directions))]
    return terms


def fold_batch(
    tensors: Tensors, dims: Values, size: int, batch: int, directions_at: int | None = None
) -> Tensors:
    """Merge vmap's axis with the batch axis."""
    folded: list[Tensor | None] = []
    for tensor, dim in zip(tensors, dims, strict=True):
        if tensor is None:
            folded.append(None)
            continue
        axis = int(len(folded) == directions_at)
        tensor = tensor.unsqueeze(axis) if dim is None else tensor.movedim(dim, axis)
        shape = (*tensor.shape[:axis], size, batch, *tensor.shape[axis + 2 :])
        folded.append(tensor.expand(shape).reshape(*shape[:axis], size * batch, *shape[axis + 2 :]))
    return tuple(folded)


def item_shape(tensor: Tensor, dim: int | None) -> list[int]:
    """Return the shape without vmap's axis."""
    return [size for axis, size in enumerate(tensor.shape) if axis != dim]


def _output_shape(input: Values, grid: Values) -> Values:
    if all(isinstance(size, int) for size in (*input, *grid)):
        return _core.grid_sample_shape(input, grid)
    # Symbolic sizes are checked by the kernel, when they have values.
    last = grid[-1] if isinstance(grid[-1], int) else len(input) - 2
    _core.grid_sample_shape([1] * len(input), [1] * (len(grid) - 1) + [last])
    batch = grid[0] if isinstance(input[0], int) and input[0] == 1 else input[0]
    return batch, input[1], *grid[1:-1]


class GridSample(Operator):
    name = "grid_sample"
    schema = f"({_TENSORS}, {_OPTIONS}, {DEVICE}) -> Tensor"
    tensor_count = 3
    Options: ClassVar[Any] = SampleOptions
    backward: ClassVar[Operator]

    def kernel(self, tensors: Tensors, options: Any, _: Wanted) -> Any:
        input, grid, directions = tensors
        return _core.grid_sample(input, grid, directions, options, None)

    def fake(self, tensors: Tensors, _options: Any, _wanted: Wanted) -> Any:
        input, grid, _ = tensors
        return input.new_empty(_output_shape(input.shape, grid.shape))

    def vjp(self, saved: Tensors, options: Any, needs: Values, *cotangents: Any) -> Values:
        input, grid, directions, *fixed = saved
        (upstream,) = cotangents
        to_input = to_grid = to_directions = None
        if needs[0] or needs[1]:
            to_input, to_grid = self.backward((upstream, *saved), options, (needs[0], needs[1]))
        if needs[2]:
            others = [_without(directions, index) for index in range(len(directions))]
            terms = [(upstream, input, grid, rest, *fixed) for rest in others]
            to_directions = torch.stack([self.backward(t, options, _ONLY_GRID)[1] for t in terms])
        return to_input, to_grid, to_directions, *[None] * len(fixed)

    def jvp(self, tensors: Tensors, options: Any, _: Wanted, tangents: Values) -> Any:
        input, grid, directions, *fixed = tensors
        total = None
        if tangents[0] is not None:
            total = self((tangents[0], grid, directions, *fixed), options._replace(fill=NO_FILL))
        for changed in _changes_of_directions(directions, *tangents[1:3]):
            total = add(total, self((input, grid, changed, *fixed), options))
        return total

    def vmap(self, size: int, dims: Values, tensors: Tensors, options: Any, _: Wanted) -> Any:
        input, grid, directions = tensors
        shape = _output_shape(item_shape(input, dims[0]), item_shape(grid, dims[1]))
        if dims[0] is None and directions is None:
            # More points in the same input, which is then not copied.
            output = self((input, grid.movedim(dims[1], 1).flatten(1, 2), None), options)
            return output.unflatten(2, (size, shape[2])).movedim(2, 0)
        output = self(fold_batch(tensors, dims, size, shape[0], 2), options)
        return output.unflatten(0, (size, shape[0]))


class GridSampleBackward(Operator):
    name = "grid_sample_backward"
    schema = (
        f"(Tensor grad_output, {_TENSORS}, {_OPTIONS}, bool need_input, bool need_grid, {DEVICE}) "
        "-> (Tensor, Tensor)"
    )
    tensor_count = 4
    Options: ClassVar[Any] = SampleOptions
    typed_like = (1, 2)
    forward: ClassVar[Operator]

    def kernel(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        (upstream, input, grid, directions), (need_input, need_grid) = tensors, wanted
        return _core.grid_sample_backward(
            upstream, input, grid, directions, options, need_input, need_grid, False
        )

    def fake(self, tensors: Tensors, _: Any, wanted: Wanted) -> Any:
        return empty_if_wanted(tensors[1:3], wanted)

    def vjp(self, saved: Tensors, options: Any, needs: Values, *cotangents: Any) -> Values:
        # Paired with its cotangent, each result is grad_output paired with one S.
        upstream, input, grid, directions, *fixed = saved
        of_input, of_grid = cotangents
        forward = self.forward
        to_upstream = to_input = to_grid = to_directions = None
        if of_input is not None:
            term, plain = (of_input, grid, directions, *fixed), options._replace(fill=NO_FILL)
            to_upstream = forward(term, plain) if needs[0] else None
            _, to_grid, to_directions, *_ = forward.vjp(term, plain, (False, *needs[2:]), upstream)
        if of_grid is not None:
            term = (input, grid, _with(directions, of_grid), *fixed)
            to_upstream = add(to_upstream, forward(term, options) if needs[0] else None)
            to_input, more, to_all, *_ = forward.vjp(term, options, needs[1:], upstream)
            to_grid = add(to_grid, more)
            to_directions = add(to_directions, to_all[:-1] if needs[3] else None)
        return to_upstream, to_input, to_grid, to_directions, *[None] * len(fixed)

    def jvp(self, tensors: Tensors, options: Any, wanted: Wanted, tangents: Values) -> Any:
        upstream, input, grid, directions, *fixed = tensors
        terms = [
            self((upstream, input, grid, changed, *fixed), options, wanted)
            for changed in _changes_of_directions(directions, *tangents[2:4])
        ]
        if tangents[0] is not None:
            terms.append(self((tangents[0], input, grid, directions, *fixed), options, wanted))
        if tangents[1] is not None and wanted[1]:
            term = (upstream, tangents[1], grid, directions, *fixed)
            terms.append(self(term, options._replace(fill=NO_FILL), _ONLY_GRID))
        totals: Values = [None, None]
        for gradients in terms:
            totals = add_each(totals, gradients)
        return totals

    def vmap(self, size: int, dims: Values, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        batch, *own = (item_shape(*pair)[0] for pair in zip(tensors[:3], dims, strict=False))

        def unfolded(gradient: Tensor, own_batch: int) -> Tensor:
            gradient = gradient.unflatten(0, (size, batch))
            return gradient if own_batch == batch else gradient.sum(1, keepdim=True)

        gradients = self(fold_batch(tensors, dims, size, batch, 3), options, wanted)
        return [g if g is None else unfolded(g, n) for g, n in zip(gradients, own, strict=True)]


GridSampleBackward.forward = sample = GridSample()
GridSample.backward = GridSampleBackward()
