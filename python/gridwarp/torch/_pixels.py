"""sample, warp and splat on tensors, whose axes are (N, C, ...) by now."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._options import PixelOptions
from gridwarp.torch import _pixel_ops, _places
from gridwarp.torch._matrix_ops import CopyOptions, PositionOptions, opaque_copy, positions
from gridwarp.torch._pixel_ops import ResampleOptions
from gridwarp.torch._tensors import can_write_directly, copy_result, is_eager, shape_only


def as_matrix(matrix: Any, like: Tensor) -> Tensor | None:
    if matrix is None or (isinstance(matrix, Tensor) and matrix.is_floating_point()):
        return matrix
    dtype = torch.float32 if like.is_mps else torch.float64
    if isinstance(matrix, Tensor) or not is_eager((like,)) or _places.type_of(like) != "cuda":
        # Backward keeps it, so it must not share memory with an array that autograd cannot watch.
        shared = torch.as_tensor(matrix, dtype=dtype, device=like.device)
        if torch.compiler.is_dynamo_compiling() and torch.is_grad_enabled():
            return cast("Tensor", opaque_copy((shared,), CopyOptions(None)))
        return shared.clone()
    # A copy from the host would wait for the stream, and could not be captured in a graph.
    values = torch.as_tensor(matrix, dtype=dtype, device="cpu")
    result = like.new_empty(values.shape, dtype=dtype)
    _core.write_values(result, values.flatten().tolist())
    return result


def resample(
    image: Tensor,
    arrays: tuple[Any, Any, Any],
    size: Sequence[Any] | None,
    order: list[int],
    options: PixelOptions,
    out: Tensor | None,
) -> Any:
    points, displacement, matrix = arrays
    shape = _pixel_ops.output_shape(
        image.shape, [None if t is None else t.shape for t in arrays], size
    )
    if out is not None and can_write_directly(out, image, *arrays) and out.shape == shape:
        _core.resample(image, (options.indexing, *arrays, None), out, False, options)
        torch.autograd.graph.increment_version(out)
        return out
    if matrix is None:
        tensors = (image, displacement if points is None else points, None, None, None)
    else:
        matrix = matrix if matrix.dim() == 3 else matrix[None]
        is_wide = options.dtype == "float64" or torch.float64 in (
            image.dtype,
            None if displacement is None else displacement.dtype,
        )
        where = PositionOptions(list(shape[2:]), options.indexing, is_wide, options.device)
        tensors = (image, positions((displacement, matrix), where), None, displacement, matrix)
    result = _pixel_ops.resample(tensors, _for_operator(options, points is None, order))
    return result if out is None else copy_result(out, result)


def splat(
    values: Tensor,
    points: Tensor,
    shape: Sequence[Any],
    order: list[int],
    options: PixelOptions,
) -> Any:
    expected = _pixel_ops.output_shape(shape, [points.shape, None, None], None)
    if values.shape[2:] != expected[2:]:
        raise ValueError(
            f"values has the points {tuple(values.shape[2:])}, expected {tuple(expected[2:])}"
        )
    tensors = (values.expand(expected), shape_only(values, shape), points, None, None, None)
    only_input = (True, False)
    return _pixel_ops.resample_backward(tensors, _for_operator(options, False, order), only_input)[
        0
    ]


def _for_operator(options: PixelOptions, is_warp: bool, order: list[int]) -> ResampleOptions:
    mode, padding_mode, indexing, fill, cutoff, prefilter, dtype, device = options
    return ResampleOptions(
        mode, padding_mode, indexing, fill, is_warp, order, cutoff, prefilter, dtype, device
    )
