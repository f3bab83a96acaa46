"""sample, warp and splat. Tensors are handed on to gridwarp.torch."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from gridwarp import _core
from gridwarp._arrays import (
    Array,
    as_fx_node,
    as_plain,
    fx_proxy_among,
    is_chunked,
    is_plain,
    is_tensor,
    require_numpy,
    warn_if_masked,
)
from gridwarp._complex import by_parts, is_complex
from gridwarp._layout import Layout, inverse, layout_axes, memory_order, order_for_points
from gridwarp._options import PixelOptions, pixel_options


def sample(
    input: Array,
    points: Array,
    *,
    indexing: str,
    mode: str | None = None,
    padding_mode: str = "zeros",
    fill: complex | Sequence[complex] = 0,
    cutoff: str | None = None,
    prefilter: bool = True,
    dtype: Any = None,
    layout: str | None = None,
    out: Array | None = None,
    device: str | None = None,
) -> Array:
    """Read `input` at `points`, in pixels. The centres of the pixels lie on the integers.

    Args:
        input: (N, C, *S) with one to three spatial axes, or as `layout` says.
        points: (N, *P, D). P has any rank, and either batch may be 1.
        indexing: "xy" if a point starts with the last axis, or "ij" if it is in array order.
        mode: "nearest", "linear", "cubic", "spline2" to "spline5", or for whole numbers "label".
            None is linear, but integer data must name one.
        padding_mode: as for `grid_sample`.
        fill: the value outside under "zeros", and beyond a cutoff: a number, or one for each
            channel.
        cutoff: "center" gives `fill` outside [0, n - 1] on any axis, and "edge" does outside
            [-0.5, n - 0.5).
        prefilter: if False, a spline takes `input` as its coefficients.
        dtype: the type of the result. None is that of `input`.
        layout: the axes of `input` and of the result, such as "HW", "HWC" or "NDHWC". Without an N,
            `points` has no batch either.
        out: where to write the result. It must not overlap an input, and has no gradient.
        device: where to run host arrays, such as "vulkan" or "cuda:1". None is where they are.

    Returns:
        (N, C, *P), of the kind of `input`, with its channels as they are in memory.
    """
    if isinstance(input, np.ndarray) and cutoff is None and prefilter is True and dtype is None:
        where = indexing, points, None, None, None
        result: Array | None = _core.try_resample(
            input, where, mode, padding_mode, fill, layout, layout_axes, out, device
        )
        if result is not None:
            return result
    if (proxy := fx_proxy_among(input, points)) is not None:
        return cast("Array", as_fx_node(proxy, sample, locals()))
    if is_complex(input):
        call = partial(
            sample,
            points=points,
            indexing=indexing,
            mode=mode,
            padding_mode=padding_mode,
            cutoff=cutoff,
            prefilter=prefilter,
            layout=layout,
            device=device,
        )
        return cast("Array", by_parts(call, input, fill=fill, dtype=dtype, out=out))
    options = pixel_options(mode, padding_mode, indexing, fill, device, cutoff, prefilter, dtype)
    if points is None:
        raise TypeError("points is None, expected an array or a tensor")
    return cast("Array", _resample(input, (points, None, None), None, options, layout, out))


def warp(
    input: Array,
    displacement: Array | None = None,
    matrix: Any = None,
    *,
    indexing: str,
    shape: Sequence[int] | None = None,
    mode: str | None = None,
    padding_mode: str = "zeros",
    fill: complex | Sequence[complex] = 0,
    cutoff: str | None = None,
    prefilter: bool = True,
    dtype: Any = None,
    layout: str | None = None,
    out: Array | None = None,
    device: str | None = None,
    chunks: Any = None,
) -> Array:
    """Return `out[p] = input[matrix @ (p + displacement[p])]`, in the memory order of `input`.

    Args:
        displacement: (N, *P, D) in pixels, where P has as many axes as S.
        matrix: (D, D + 1) or (D + 1, D + 1), or one for each item. It maps output to input, and
            may be a nested list.
        shape: P, in array order. None is that of `displacement`, `out` or else `input`.
        chunks: those of a lazy result. None follows the arrays, and "auto" suits the matrix and the
            input's chunks. Anything else is as for `dask.array.from_array`.

    The other arguments are those of `sample`. `indexing` holds for the matrix too. If `input` or
    `displacement` is a Dask or Zarr array, the result is a lazy Dask array.
    """
    if chunks is not None and not (is_chunked(input) or is_chunked(displacement)):
        raise ValueError("chunks is for a Dask or Zarr input or displacement, and there is none")
    if isinstance(input, np.ndarray) and cutoff is None and prefilter is True and dtype is None:
        where = indexing, None, displacement, matrix, shape
        result: Array | None = _core.try_resample(
            input, where, mode, padding_mode, fill, layout, layout_axes, out, device
        )
        if result is not None:
            return result
    if (proxy := fx_proxy_among(input, displacement, matrix)) is not None:
        return cast("Array", as_fx_node(proxy, warp, locals()))
    if is_complex(input):
        call = partial(
            warp,
            displacement=displacement,
            matrix=matrix,
            shape=shape,
            indexing=indexing,
            mode=mode,
            padding_mode=padding_mode,
            cutoff=cutoff,
            prefilter=prefilter,
            layout=layout,
            device=device,
            chunks=chunks,
        )
        return cast("Array", by_parts(call, input, fill=fill, dtype=dtype, out=out))
    options = pixel_options(mode, padding_mode, indexing, fill, device, cutoff, prefilter, dtype)
    size = None if shape is None else _sizes(shape)
    if is_chunked(input) or is_chunked(displacement):
        if out is not None or device not in (None, "cpu"):
            raise ValueError("the warp of a chunked array is lazy, and takes no out and no device")
        axes = Layout(layout, indexing)
        return cast("Array", _lazily(input, displacement, matrix, size, options, axes, chunks))
    return cast("Array", _resample(input, (None, displacement, matrix), size, options, layout, out))


def splat(
    values: Array,
    points: Array,
    shape: Sequence[int],
    *,
    indexing: str,
    mode: str | None = None,
    padding_mode: str = "zeros",
    cutoff: str | None = None,
    prefilter: bool = True,
    layout: str | None = None,
    device: str | None = None,
) -> Array:
    """Add `values` into an array of zeros at `points`: the transpose of `sample`.

    Args:
        values: (N, C, *P), or as `layout` says.
        shape: the spatial sizes S of the result, in array order.

    The other arguments are those of `sample`.
    """
    if (proxy := fx_proxy_among(values, points)) is not None:
        return cast("Array", as_fx_node(proxy, splat, locals()))
    if is_complex(values):
        call = partial(
            splat,
            points=points,
            shape=shape,
            indexing=indexing,
            mode=mode,
            padding_mode=padding_mode,
            cutoff=cutoff,
            prefilter=prefilter,
            layout=layout,
            device=device,
        )
        return cast("Array", by_parts(call, values))
    options = pixel_options(mode, padding_mode, indexing, 0, device, cutoff, prefilter)
    axes = Layout(layout, indexing)
    size: tuple[Any, ...] = _sizes(shape)
    read = _reader_for(values)
    points = axes.batched(read("points", points))
    if axes.rank not in (None, len(size)):
        raise ValueError(f"shape is {size}, but layout {layout!r} has {axes.rank} spatial axes")
    source = axes.to_kernel("values", read("values", values), points.ndim - 2)
    if source.ndim < 2 or points.ndim != source.ndim:
        raise ValueError(
            f"values has shape {tuple(values.shape)}, expected (N, C, *P) for points of shape "
            f"{tuple(points.shape)}"
        )
    batch = points.shape[0] if source.shape[0] == 1 else source.shape[0]
    if points.shape[0] != batch and points.shape[0] != 1:
        raise ValueError(f"values has a batch of {batch}, but points has {points.shape[0]}")
    result_shape = (batch, source.shape[1], *size)
    order = order_for_points(_order_of(source), len(size))
    if is_tensor(values):
        import gridwarp.torch._pixels as on_tensors

        result = on_tensors.splat(source, points, result_shape, order, options)
    else:
        _core.resample_shape(result_shape, (points.shape, None, None), None)
        result = _empty(result_shape, order, source.dtype)
        _core.splat(source, points, result, options)
    return cast("Array", axes.from_kernel(result))


def _resample(
    input: Any,
    arrays: tuple[Any, Any, Any],
    size: tuple[int, ...] | None,
    options: PixelOptions,
    layout: str | None,
    out: Any,
) -> Any:
    axes, read = Layout(layout, options.indexing), _reader_for(input)
    image = axes.to_kernel("input", read("input", input))
    points, displacement, matrix = read_map(arrays, image, axes, read)
    order, target = _order_of(image), None
    if points is not None:
        order = order_for_points(order, points.ndim - 2)
    if out is not None:
        target = axes.to_kernel(
            "out", (read if is_tensor(input) else require_numpy)("out", out), len(order) - 2
        )
        if size is None and points is None and displacement is None:
            size = tuple(target.shape[2:])
    arrays = points, displacement, matrix
    if is_tensor(input):
        import gridwarp.torch._pixels as on_tensors

        result = on_tensors.resample(image, arrays, size, order, options, target)
    else:
        result = _on_arrays(image, arrays, size, order, options, target)
    return axes.from_kernel(result) if out is None else out


def read_map(arrays: tuple[Any, Any, Any], image: Any, axes: Layout, read: Any) -> Any:
    """Return the points, the displacement and the matrix as the kernels take them."""
    points, displacement, matrix = arrays
    if points is not None:
        points = axes.batched(read("points", points))
    if displacement is not None:
        displacement = axes.batched_field(read("displacement", displacement))
    matrix = _read_matrix(matrix, image)
    axes.check_matrix(matrix)
    axes.check_rank(image, displacement if points is None else points, matrix)
    return points, displacement, matrix


def _read_matrix(matrix: Any, image: Any) -> Any:
    if matrix is None:
        return None
    warn_if_masked("matrix", matrix)
    if is_tensor(image):
        import gridwarp.torch._pixels as on_tensors

        return on_tensors.as_matrix(matrix, image)
    array = as_plain("matrix", matrix if is_tensor(matrix) else np.asarray(matrix))
    return array.astype(np.float64) if array.dtype.kind in "iub" else array


def _lazily(
    input: Any,
    displacement: Any,
    matrix: Any,
    size: Any,
    options: PixelOptions,
    axes: Layout,
    chunks: Any,
) -> Any:
    from gridwarp import _chunked

    image = axes.to_kernel("input", _chunked.as_dask("input", input))
    if displacement is not None:
        read = _chunked.as_dask if is_chunked(displacement) else as_plain
        displacement = axes.batched_field(read("displacement", displacement))
    if matrix is not None:
        matrix = _read_matrix(matrix, image).copy()
    axes.check_matrix(matrix)
    axes.check_rank(image, displacement, matrix)
    return _chunked.warp(image, displacement, matrix, size, options, axes, chunks)


def _on_arrays(
    image: Any,
    arrays: tuple[Any, Any, Any],
    size: Any,
    order: list[int],
    options: PixelOptions,
    target: Any,
) -> Any:
    shape = _core.resample_shape(
        image.shape, tuple(None if each is None else each.shape for each in arrays), size
    )
    if target is not None and target.shape != shape:
        raise ValueError(f"out has the axes (N, C, ...) {target.shape}, expected {shape}")
    is_direct = target is not None and (is_plain(target) or not target.flags.writeable)
    dtype = (options.dtype or image.dtype) if target is None else target.dtype.newbyteorder("=")
    result = target if is_direct else _empty(shape, order, dtype)
    _core.resample(image, (options.indexing, *arrays, None), result, not is_direct, options)
    if target is not None and not is_direct:
        target[...] = result
    return result


def _reader_for(array: Any) -> Any:
    if is_tensor(array):
        import gridwarp.torch._tensors as tensors

        return tensors.require_tensor
    return as_plain


def _order_of(array: Any) -> list[int]:
    return memory_order(array.shape, array.stride() if is_tensor(array) else array.strides)


def _empty(shape: Sequence[int], order: Sequence[int], dtype: Any) -> Any:
    return np.empty([shape[axis] for axis in order], dtype).transpose(inverse(order))


def _sizes(shape: Any) -> tuple[Any, ...]:
    # A size may be one of PyTorch's symbols, which must stay one.
    try:
        sizes = tuple(
            operator.index(size) if isinstance(size, np.integer) else size for size in shape
        )
    except TypeError:
        sizes = (None,)
    if not all(isinstance(size, int) or type(size).__name__ == "SymInt" for size in sizes):
        raise TypeError(f"shape is {shape!r}, expected the spatial sizes as integers")
    if any(isinstance(size, int) and not 0 <= size < 2**63 for size in sizes):
        raise ValueError(f"shape is {shape!r}, which is out of range")
    return sizes
