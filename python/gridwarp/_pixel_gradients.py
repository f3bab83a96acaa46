"""The gradients of sample and warp, for callers with no autograd."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from gridwarp import _core
from gridwarp._arrays import Array, is_tensor, plain_reader_for
from gridwarp._layout import Layout
from gridwarp._options import PixelOptions, pixel_options, type_name
from gridwarp._pixels import read_map


def sample_backward(
    grad_output: Array,
    input: Array,
    points: Array,
    *,
    indexing: str,
    mode: str | None = None,
    padding_mode: str = "zeros",
    fill: float | Sequence[float] = 0,
    cutoff: str | None = None,
    prefilter: bool = True,
    layout: str | None = None,
    need_input: bool = True,
    need_points: bool = True,
    deterministic: bool = False,
    device: str | None = None,
) -> tuple[Array | None, Array | None]:
    """Return the gradients of `sample` for `input` and `points`.

    Each has the shape, type and memory order of its argument. One that is not needed is None, and
    is neither computed nor allocated. Integer points have none. Only CUDA and ROCm heed
    `deterministic`: the other back ends always are.
    """
    if points is None:
        raise TypeError("points is None, expected an array or a tensor")
    options = pixel_options(mode, padding_mode, indexing, fill, device, cutoff, prefilter)
    is_integer = type_name(getattr(points, "dtype", float)).startswith(("int", "uint"))
    needs = need_input, need_points and not is_integer, False
    arrays = points, None, None
    return _gradients(grad_output, input, arrays, needs, options, layout, deterministic)[:2]


def warp_backward(
    grad_output: Array,
    input: Array,
    displacement: Array | None = None,
    matrix: Any = None,
    *,
    indexing: str,
    mode: str | None = None,
    padding_mode: str = "zeros",
    fill: float | Sequence[float] = 0,
    cutoff: str | None = None,
    prefilter: bool = True,
    layout: str | None = None,
    need_input: bool = True,
    need_displacement: bool = True,
    need_matrix: bool = True,
    deterministic: bool = False,
    device: str | None = None,
) -> tuple[Array | None, Array | None, Array | None]:
    """Return the gradients of `warp` for `input`, `displacement` and `matrix`.

    They are as those of `sample_backward`. An argument that is None has no gradient, and a matrix
    of integers or a list gets a floating array.
    """
    options = pixel_options(mode, padding_mode, indexing, fill, device, cutoff, prefilter)
    needs = (
        need_input,
        need_displacement and displacement is not None,
        need_matrix and matrix is not None,
    )
    arrays = None, displacement, matrix
    return _gradients(grad_output, input, arrays, needs, options, layout, deterministic)


def _gradients(
    grad_output: Any,
    input: Any,
    arrays: tuple[Any, Any, Any],
    needs: tuple[bool, bool, bool],
    options: PixelOptions,
    layout: str | None,
    deterministic: bool,
) -> tuple[Any, Any, Any]:
    axes, read = Layout(layout, options.indexing), plain_reader_for(input)
    image = axes.to_kernel("input", read("input", input))
    points, displacement, matrix = read_map(arrays, image, axes, read)
    coordinates = displacement if points is None else points
    point_axes = None if points is None else points.ndim - 2
    upstream = axes.to_kernel("grad_output", read("grad_output", grad_output), point_axes)

    library: Any = sys.modules["torch"] if is_tensor(input) else np
    to_image, to_coordinates, to_matrix = (
        library.empty_like(like) if is_needed else None
        for like, is_needed in zip((image, coordinates, matrix), needs, strict=True)
    )
    has_pull_back = matrix is not None and any(needs[1:])
    to_positions = to_coordinates
    if has_pull_back:
        to_positions = _empty_positions(library, upstream, displacement, matrix)
    where = options.indexing, points, displacement, matrix, None
    _core.resample_backward(
        upstream, image, where, (to_image, to_positions), options, bool(deterministic)
    )
    if has_pull_back:
        _core.matrix_backward(to_positions, where, (to_coordinates, to_matrix), options.device)

    if to_coordinates is not None and not axes.has_batch:
        to_coordinates = to_coordinates[0]
    return None if to_image is None else axes.from_kernel(to_image), to_coordinates, to_matrix


def _empty_positions(library: Any, upstream: Any, displacement: Any, matrix: Any) -> Any:
    """Make room for the gradient of the positions, which then goes back through the matrix."""
    batches = [
        1 if displacement is None else len(displacement),
        len(matrix) if matrix.ndim == 3 else 1,
    ]
    shape = (max(batches) if all(batches) else 0, *upstream.shape[2:], upstream.ndim - 2)
    is_wide = any(each is not None and each.itemsize == 8 for each in (upstream, displacement))
    dtype = library.float64 if is_wide else library.float32
    return np.empty(shape, dtype) if library is np else upstream.new_empty(shape, dtype=dtype)
