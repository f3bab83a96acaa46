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

from gridwarp._options import NO_FILL
from gridwarp.torch import _pixel_kernels, _sample_kernels, _state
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


def _fold_batch(
    tensors: Values, dims: Values, size: int, batch: int, directions_at: int
) -> list[Tensor | None]:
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
    return folded


def _sample_shape(tensor: Tensor, dim: int | None) -> list[int]:
    return [size for axis, size in enumerate(tensor.shape) if axis != dim]


class _GridSample(Operator):
    name = "grid_sample"
    schema = f"(Tensor input, Tensor grid, Tensor? directions, {_OPTIONS}, {DEVICE}) -> Tensor"
    tensor_count = 3
    partner: ClassVar[Operator]
    kernel: ClassVar[Any] = staticmethod(_sample_kernels.forward)
    fake: ClassVar[Any] = staticmethod(_sample_kernels.fake_forward)

    def vjp(self, saved: Values, options: Values, needs: Values, *cotangents: Any) -> Values:
        input, grid, directions, *fixed = saved
        (upstream,) = cotangents
        backward = self.partner.on(self.device)
        to_input = to_grid = to_directions = None
        if needs[0] or needs[1]:
            to_input, to_grid = backward((upstream, *saved), (*options, needs[0], needs[1]))
        if needs[2]:
            others = [_without(directions, index) for index in range(len(directions))]
            to_directions = torch.stack(
                [
                    backward((upstream, input, grid, rest, *fixed), (*options, False, True))[1]
                    for rest in others
                ]
            )
        return (
            to_input if needs[0] else None,
            to_grid if needs[1] else None,
            to_directions,
            *[None] * len(fixed),
        )

    def jvp(self, tensors: Values, options: Values, tangents: Values) -> Any:
        input, grid, directions, *fixed = tensors
        total = (
            None
            if tangents[0] is None
            else self((tangents[0], grid, directions, *fixed), _unfilled(options))
        )
        for changed in _changes_of_directions(directions, *tangents[1:3]):
            total = add(total, self((input, grid, changed, *fixed), options))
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
        return self(_fold_batch(tensors, dims, size, shape[0], 2), options).unflatten(
            0, (size, shape[0])
        )


class _GridSampleBackward(Operator):
    name = "grid_sample_backward"
    schema = (
        f"(Tensor grad_output, Tensor input, Tensor grid, Tensor? directions, {_OPTIONS}, "
        f"bool need_input, bool need_grid, {DEVICE}) -> (Tensor, Tensor)"
    )
    tensor_count = 4
    partner: ClassVar[Operator]
    kernel: ClassVar[Any] = staticmethod(_sample_kernels.backward)
    fake: ClassVar[Any] = staticmethod(_sample_kernels.fake_backward)

    def vjp(self, saved: Values, options: Values, needs: Values, *cotangents: Any) -> Values:
        # Paired with its cotangent, each result is grad_output paired with one S.
        upstream, input, grid, directions, *fixed = saved
        of_input, of_grid = cotangents
        forward = self.partner.on(self.device)
        to_upstream = to_input = to_grid = to_directions = None
        if options[-2] and of_input is not None:
            term, plain = (of_input, grid, directions, *fixed), _unfilled(options[:-2])
            to_upstream = forward(term, plain) if needs[0] else None
            _, to_grid, to_directions, *_ = forward.vjp(term, plain, (False, *needs[2:]), upstream)
        if options[-1] and of_grid is not None:
            term = (input, grid, _with(directions, of_grid), *fixed)
            to_upstream = add(to_upstream, forward(term, options[:-2]) if needs[0] else None)
            to_input, more, to_all, *_ = forward.vjp(term, options[:-2], needs[1:], upstream)
            to_grid = add(to_grid, more)
            to_directions = add(to_directions, to_all[:-1] if needs[3] else None)
        return to_upstream, to_input, to_grid, to_directions, *[None] * len(fixed)

    def jvp(self, tensors: Values, options: Values, tangents: Values) -> Any:
        upstream, input, grid, directions, *fixed = tensors
        terms = [
            self((upstream, input, grid, changed, *fixed), options)
            for changed in _changes_of_directions(directions, *tangents[2:4])
        ]
        if tangents[0] is not None:
            terms.append(self((tangents[0], input, grid, directions, *fixed), options))
        if tangents[1] is not None and options[-1]:
            only_grid = (*_unfilled(options[:-2]), False, True)
            terms.append(
                (None, self((upstream, tangents[1], grid, directions, *fixed), only_grid)[1])
            )
        totals: Values = [None, None]
        for term in terms:
            totals = [add(*pair) for pair in zip(totals, term, strict=True)]
        return self.or_zeros(totals, tensors, options)

    def vmap(self, size: int, dims: Values, tensors: Values, options: Values) -> Any:
        batches = [_sample_shape(*pair)[0] for pair in zip(tensors[:3], dims, strict=False)]
        gradients = self(_fold_batch(tensors, dims, size, batches[0], 3), options)
        results = []
        for gradient, batch, needed in zip(gradients, batches[1:], options[-2:], strict=True):
            gradient = gradient.unflatten(0, (size, batches[0] if needed else 0))
            is_broadcast = needed and batch != batches[0]
            results.append(gradient.sum(1, keepdim=True) if is_broadcast else gradient)
        return tuple(results)


_PIXEL_TENSORS = (
    "Tensor input, Tensor positions, Tensor? directions, Tensor? displacement, Tensor? matrix"
)
_PIXEL_OPTIONS = "str mode, str padding_mode, str indexing, float[] fill, bool is_warp, int[] order"


class _Resample(_GridSample):
    name = "resample"
    schema = f"({_PIXEL_TENSORS}, {_PIXEL_OPTIONS}, {DEVICE}) -> Tensor"
    tensor_count = 5
    kernel = staticmethod(_pixel_kernels.forward)
    fake = staticmethod(_pixel_kernels.fake_forward)

    def vmap(self, size: int, dims: Values, tensors: Values, options: Values) -> Any:
        own, other = (_sample_shape(tensors[at], dims[at])[0] for at in (0, 1))
        batch = other if own == 1 else own
        return self(_fold_batch(tensors, dims, size, batch, 2), options).unflatten(0, (size, batch))


class _ResampleBackward(_GridSampleBackward):
    name = "resample_backward"
    schema = (
        f"(Tensor grad_output, {_PIXEL_TENSORS}, {_PIXEL_OPTIONS}, "
        f"bool need_input, bool need_positions, {DEVICE}) -> (Tensor, Tensor)"
    )
    tensor_count = 6
    kernel = staticmethod(_pixel_kernels.backward)
    fake = staticmethod(_pixel_kernels.fake_backward)


sample, sample_backward = _GridSample(), _GridSampleBackward()
resample, resample_backward = _Resample(), _ResampleBackward()
_GridSample.partner, _GridSampleBackward.partner = sample_backward, sample
_Resample.partner, _ResampleBackward.partner = resample_backward, resample
_state.open_shortcut(sample.apply_light)
