"""The two grid_sample operators, whose derivatives of every order are these two again.

Write S(x, g, T) for the derivative of grid_sample(x, g) by g along the directions T. Then a change
of g adds a direction, S is linear in each direction, and with no fill it is linear in x.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gridwarp._options import NO_FILL
from gridwarp.torch import _sample_kernels, _state
from gridwarp.torch._operator import DEVICE, Operator, Values
from gridwarp.torch._tensors import add

_OPTIONS = "str mode, str padding_mode, bool align_corners, float[] fill"


def _unfilled(options: Values) -> Values:
    return (*options[:3], NO_FILL, *options[4:])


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


def _fold_batch(tensors: Values, dims: Values, size: int, batch: int) -> list[Tensor | None]:
    """Merge vmap's axis with the batch axis. The last tensor is the directions."""
    folded: list[Tensor | None] = []
    for tensor, dim in zip(tensors, dims, strict=True):
        if tensor is None:
            folded.append(None)
            continue
        axis = int(len(folded) == len(tensors) - 1)
        tensor = tensor.unsqueeze(axis) if dim is None else tensor.movedim(dim, axis)
        shape = (*tensor.shape[:axis], size, batch, *tensor.shape[axis + 2 :])
        folded.append(tensor.expand(shape).reshape(*shape[:axis], size * batch, *shape[axis + 2 :]))
    return folded


def _sample_shape(tensor: Tensor, dim: int | None) -> list[int]:
    return [size for axis, size in enumerate(tensor.shape) if axis != dim]


class _GridSample(Operator):
    name = "grid_sample"
    schema = f"(Tensor input, Tensor grid, Tensor? directions, {_OPTIONS}, {DEVICE}) -> Tensor"
    tensor_count = 3
    kernel = staticmethod(_sample_kernels.forward)
    fake = staticmethod(_sample_kernels.fake_forward)

    def vjp(self, saved: Values, options: Values, needs: Values, *cotangents: Any) -> Values:
        input, grid, directions = saved
        (upstream,) = cotangents
        backward = sample_backward.on(self.device)
        to_input = to_grid = to_directions = None
        if needs[0] or needs[1]:
            to_input, to_grid = backward((upstream, *saved), (*options, needs[0], needs[1]))
        if needs[2]:
            others = [_without(directions, index) for index in range(len(directions))]
            to_directions = torch.stack(
                [
                    backward((upstream, input, grid, rest), (*options, False, True))[1]
                    for rest in others
                ]
            )
        return to_input if needs[0] else None, to_grid if needs[1] else None, to_directions

    def jvp(self, tensors: Values, options: Values, tangents: Values) -> Any:
        input, grid, directions = tensors
        total = (
            None
            if tangents[0] is None
            else self((tangents[0], grid, directions), _unfilled(options))
        )
        for changed in _changes_of_directions(directions, *tangents[1:]):
            total = add(total, self((input, grid, changed), options))
        return total

    def vmap(self, size: int, dims: Values, tensors: Values, options: Values) -> Any:
        input, grid, directions = tensors
        shape = _sample_kernels.output_shape(
            _sample_shape(input, dims[0]), _sample_shape(grid, dims[1])
        )
        if dims[0] is None and directions is None:
            # More points in the same input, which is then not copied.
            output = self((input, grid.movedim(dims[1], 1).flatten(1, 2), None), options)
            return output.unflatten(2, (size, shape[2])).movedim(2, 0)
        return self(_fold_batch(tensors, dims, size, shape[0]), options).unflatten(
            0, (size, shape[0])
        )


class _GridSampleBackward(Operator):
    name = "grid_sample_backward"
    schema = (
        f"(Tensor grad_output, Tensor input, Tensor grid, Tensor? directions, {_OPTIONS}, "
        f"bool need_input, bool need_grid, {DEVICE}) -> (Tensor, Tensor)"
    )
    tensor_count = 4
    kernel = staticmethod(_sample_kernels.backward)
    fake = staticmethod(_sample_kernels.fake_backward)

    def vjp(self, saved: Values, options: Values, needs: Values, *cotangents: Any) -> Values:
        # Paired with its cotangent, each result is grad_output paired with one S.
        upstream, input, grid, directions = saved
        of_input, of_grid = cotangents
        forward = sample.on(self.device)
        to_upstream = to_input = to_grid = to_directions = None
        if options[-2] and of_input is not None:
            term, plain = (of_input, grid, directions), _unfilled(options[:-2])
            to_upstream = forward(term, plain) if needs[0] else None
            _, to_grid, to_directions = forward.vjp(term, plain, (False, *needs[2:]), upstream)
        if options[-1] and of_grid is not None:
            term = (input, grid, _with(directions, of_grid))
            to_upstream = add(to_upstream, forward(term, options[:-2]) if needs[0] else None)
            to_input, more, to_all = forward.vjp(term, options[:-2], needs[1:], upstream)
            to_grid = add(to_grid, more)
            to_directions = add(to_directions, to_all[:-1] if needs[3] else None)
        return to_upstream, to_input, to_grid, to_directions

    def jvp(self, tensors: Values, options: Values, tangents: Values) -> Any:
        upstream, input, grid, directions = tensors
        terms = [
            self((upstream, input, grid, changed), options)
            for changed in _changes_of_directions(directions, *tangents[2:])
        ]
        if tangents[0] is not None:
            terms.append(self((tangents[0], input, grid, directions), options))
        if tangents[1] is not None and options[-1]:
            only_grid = (*_unfilled(options[:-2]), False, True)
            terms.append((None, self((upstream, tangents[1], grid, directions), only_grid)[1]))
        totals: Values = [None, None]
        for term in terms:
            totals = [add(*pair) for pair in zip(totals, term, strict=True)]
        return self.or_zeros(totals, tensors, options)

    def vmap(self, size: int, dims: Values, tensors: Values, options: Values) -> Any:
        batches = [_sample_shape(*pair)[0] for pair in zip(tensors[:3], dims, strict=False)]
        gradients = self(_fold_batch(tensors, dims, size, batches[0]), options)
        results = []
        for gradient, batch, needed in zip(gradients, batches[1:], options[-2:], strict=True):
            gradient = gradient.unflatten(0, (size, batches[0] if needed else 0))
            is_broadcast = needed and batch != batches[0]
            results.append(gradient.sum(1, keepdim=True) if is_broadcast else gradient)
        return tuple(results)


sample = _GridSample()
sample_backward = _GridSampleBackward()
_state.open_shortcut(sample.apply_light)
