"""Each of SciPy's transforms, as positions or as an affine map."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from gridwarp.ndimage._conventions import (
    Array,
    check_order,
    for_each_axis,
    make_output,
    read_input,
)
from gridwarp.ndimage._resampler import Affine, Resampler


def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Read the input at `coordinates`, (D, ...), as `scipy.ndimage.map_coordinates` does."""
    array, positions = _read(input, order), np.asarray(coordinates)
    if np.iscomplexobj(positions):
        raise TypeError("Complex type not supported: coordinates must be real")
    if positions.ndim < 2:
        raise RuntimeError("input and output rank must be > 0: coordinates needs two axes or more")
    if len(positions) != array.ndim:
        raise RuntimeError(
            f"invalid shape for coordinate array: it is {positions.shape}, but the input has "
            f"{array.ndim} axes"
        )
    if positions.dtype.kind not in "fiu":
        positions = positions.astype(np.float64)
    result = make_output(output, array, positions.shape[1:])
    return Resampler(array, result, order, mode, cval, prefilter).at_positions(positions)


def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Return out[k] = input[matrix @ k + offset], as `scipy.ndimage.affine_transform` does."""
    array = _read(input, order)
    if output_shape is None:
        output_shape = (output if isinstance(output, np.ndarray) else array).shape
    if len(output_shape) == 0:
        raise RuntimeError("input and output rank must be > 0: output_shape is empty")
    result = make_output(output, array, output_shape)
    affine = _read_affine(np.asarray(matrix, np.float64), offset, array.ndim, result.ndim)
    return Resampler(array, result, order, mode, cval, prefilter).by_affine(affine)


def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Move the input by `shift` pixels, as `scipy.ndimage.shift` does."""
    array = _read(input, order)
    result = make_output(output, array, array.shape)
    moves = np.array(for_each_axis("shift", shift, array.ndim), np.float64)
    affine = Affine(np.eye(array.ndim), -moves, np.zeros(array.ndim))
    return Resampler(array, result, order, mode, cval, prefilter).by_affine(affine)


def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Array:
    """Scale the input by `zoom`, as `scipy.ndimage.zoom` does.

    The centres of the end pixels stay in place, or with `grid_mode` their outer edges do.
    """
    array = _read(input, order)
    factors = for_each_axis("zoom", zoom, array.ndim)
    shape = [int(np.rint(n * factor)) for n, factor in zip(array.shape, factors, strict=True)]
    result = make_output(output, array, shape)
    if grid_mode and mode in ("constant", "wrap"):
        advice = f"It is recommended to use mode = grid-{mode} with grid_mode, and not {mode}"
        warnings.warn(advice, stacklevel=2)
    ends = 0 if grid_mode else 1
    pairs = zip(array.shape, shape, strict=True)
    scales = [1.0 if new == ends else (old - ends) / (new - ends) for old, new in pairs]
    half = np.full(array.ndim, 0.5 if grid_mode else 0.0)
    affine = Affine(np.diag(scales), half, -half)
    return Resampler(array, result, order, mode, cval, prefilter).by_affine(affine)


def rotate(
    input: Any,
    angle: float,
    axes: Any = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Turn the input by `angle` degrees about its centre, as `scipy.ndimage.rotate` does.

    With `reshape`, the result is large enough to hold all of it.
    """
    array = read_input(input)
    plane = _read_plane(axes, array.ndim)
    check_order(order)
    turn = _turn_by(angle)
    old = np.take(array.shape, plane)
    new = np.floor(np.abs(turn) @ old + 0.5).astype(int) if reshape else old
    shape, matrix, offset = np.array(array.shape), np.eye(array.ndim), np.zeros(array.ndim)
    shape[plane], matrix[np.ix_(plane, plane)] = new, turn
    offset[plane] = (old - 1) / 2 - turn @ ((new - 1) / 2)
    result = make_output(output, array, shape.tolist())
    affine = Affine(matrix, np.zeros(array.ndim), offset)
    return Resampler(array, result, order, mode, cval, prefilter).by_affine(affine, plane)


def _read(input: Any, order: int) -> Array:
    check_order(order)
    array = read_input(input)
    if array.ndim == 0:
        raise RuntimeError("input and output rank must be > 0: the input has no axes")
    return array


def _read_affine(matrix: Array, offset: Any, rank: int, output_rank: int) -> Affine:
    if matrix.ndim not in (1, 2) or len(matrix) == 0:
        raise RuntimeError(f"no proper affine matrix provided: its shape is {matrix.shape}")
    if matrix.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        if len(matrix) > rank and not np.array_equal(matrix[rank], np.eye(rank + 1)[rank]):
            raise ValueError(f"the matrix is not affine: its last row is {matrix[rank]}")
        matrix, offset = matrix[:rank, :rank], matrix[:rank, rank]
    if matrix.ndim == 1:
        matrix = np.diag(matrix)
    if matrix.shape != (rank, output_rank):
        raise RuntimeError(
            f"affine matrix has wrong number of {'columns' if len(matrix) == rank else 'rows'}: "
            f"it maps {output_rank} axes to {rank}, but its shape is {matrix.shape}"
        )
    after = np.array(for_each_axis("offset", offset, rank), np.float64)
    if after.ndim != 1:
        raise RuntimeError(f"no proper offset provided: its shape is {after.shape}")
    return Affine(matrix, np.zeros(output_rank), after)


def _read_plane(axes: Any, rank: int) -> list[int]:
    given = list(axes)
    if rank < 2:
        raise ValueError(f"input array should be at least 2D to be turned, but it is {rank}D")
    plane = {int(axis) % rank for axis in given if axis in range(-rank, rank)}
    if len(given) != 2 or len(plane) != 2:
        raise ValueError(
            f"invalid rotation plane: axes is {given}, expected two of the {rank} axes"
        )
    return sorted(plane)


def _turn_by(degrees: float) -> Array:
    """Whole quarters are kept apart, so that they are exact."""
    quarters = round(float(degrees) / 90)
    rest = math.radians(float(degrees) - 90 * quarters)
    cosine, sine = math.cos(rest), math.sin(rest)
    for _ in range(quarters % 4):
        cosine, sine = -sine, cosine
    return np.array([[cosine, sine], [-sine, cosine]])
