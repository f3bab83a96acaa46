"""The operators of the pixel functions, which have grid_sample's derivatives.

They take its tensors, and then a displacement and a matrix. With no matrix, `positions` is the
points or the displacement. With one it only has their shape, and carries their derivatives.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._layout import order_for_points
from gridwarp._options import Fill
from gridwarp.torch._operator import DEVICE, Tensors, Values, Wanted
from gridwarp.torch._sample_ops import GridSample, GridSampleBackward, fold_batch, item_shape

_TENSORS = (
    "Tensor input, Tensor positions, Tensor? directions, Tensor? displacement, Tensor? matrix"
)
_OPTIONS = "str mode, str padding_mode, str indexing, float[] fill, bool is_warp, int[] order"
_LATER = f"{DEVICE}, str? cutoff=None, bool prefilter=True, str? dtype=None"
_LATER_DEFAULTS = None, True, None


class ResampleOptions(NamedTuple):
    mode: str
    padding_mode: str
    indexing: str
    fill: Fill
    is_warp: bool
    order: Sequence[int]  # of the result's axes in memory
    cutoff: str | None
    prefilter: bool
    dtype: str | None
    device: str | None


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


def _map(tensors: Tensors, options: ResampleOptions) -> tuple[Any, ...]:
    """Return the extension's form of the tensors from `positions` on."""
    positions, directions, displacement, matrix = tensors
    if not options.is_warp:
        return options.indexing, positions, None, None, directions
    return options.indexing, None, positions if matrix is None else displacement, matrix, directions


def _empty(
    like: Tensor, shape: Sequence[Any], order: Sequence[int], name: str | None = None
) -> Tensor:
    if len(order) != len(shape):  # a derivative of splat, which has the order of an image
        order = order_for_points(order, len(shape) - 2)
    dtype = like.dtype if name is None else getattr(torch, name)
    # Not a permuted view, which autograd would not let anyone change in place.
    return torch.empty_permuted(shape, list(order), dtype=dtype, device=like.device)


class _Resample(GridSample):
    name = "resample"
    schema = f"({_TENSORS}, {_OPTIONS}, {_LATER}) -> Tensor"
    tensor_count = 5
    Options = ResampleOptions
    later_defaults = _LATER_DEFAULTS

    def kernel(self, tensors: Tensors, options: Any, _: Wanted) -> Any:
        output = self.fake(tensors, options, ())
        _core.resample(tensors[0], _map(tensors[1:], options), output, True, options)
        return output

    def fake(self, tensors: Tensors, options: Any, _: Wanted) -> Any:
        input, positions, *_rest = tensors
        shape = output_shape(input.shape, [positions.shape, None, None], None)
        return _empty(input, shape, options.order, options.dtype)

    def vmap(self, size: int, dims: Values, tensors: Tensors, options: Any, _: Wanted) -> Any:
        own, other = (item_shape(tensors[at], dims[at])[0] for at in (0, 1))
        batch = other if own == 1 else own
        return self(fold_batch(tensors, dims, size, batch, 2), options).unflatten(0, (size, batch))


class _ResampleBackward(GridSampleBackward):
    name = "resample_backward"
    schema = (
        f"(Tensor grad_output, {_TENSORS}, {_OPTIONS}, "
        f"bool need_input, bool need_positions, {_LATER}) -> (Tensor, Tensor)"
    )
    tensor_count = 6
    Options = ResampleOptions
    later_defaults = _LATER_DEFAULTS

    def kernel(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        gradients = self.fake(tensors, options, wanted)
        upstream, input = tensors[:2]
        _core.resample_backward(
            upstream, input, _map(tensors[2:], options), gradients, options, False
        )
        return gradients

    def fake(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        (_, input, positions, *_rest), (need_input, need_positions) = tensors, wanted
        return (
            _empty(input, input.shape, options.order) if need_input else None,
            torch.empty_like(positions) if need_positions else None,
        )


_ResampleBackward.forward = resample = _Resample()
_Resample.backward = resample_backward = _ResampleBackward()
