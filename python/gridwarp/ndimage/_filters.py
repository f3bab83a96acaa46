"""The coefficients of splines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gridwarp import _core
from gridwarp._arrays import as_plain
from gridwarp.ndimage._conventions import (
    Array,
    as_images,
    boundary_of,
    check_order,
    make_output,
    put_back,
    read_input,
    room_for,
)


def spline_filter1d(
    input: Any, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    """Return the coefficients of the spline along one axis, as `scipy.ndimage.spline_filter1d`."""
    check_order(order)
    array = read_input(input)
    result = make_output(output, array, array.shape)
    if order > 1 and not -array.ndim <= axis < array.ndim:
        raise getattr(np, "exceptions", np).AxisError(axis, array.ndim)
    _filter(array, result, [[axis % array.ndim]] if order > 1 else [], order, mode)
    return result


def spline_filter(
    input: Any, order: int = 3, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    """Return the coefficients of the spline on all axes, as `scipy.ndimage.spline_filter`."""
    check_order(order, lowest=2)
    array = read_input(input)
    result = make_output(output, array, array.shape)
    axes = range(array.ndim)
    if result.dtype.kind in "biu" and axes:  # SciPy cuts the fractions off after each axis
        for axis in axes:
            array = spline_filter1d(array, order, axis, result, mode)
        return result
    _filter(array, result, [axes[first : first + 3] for first in axes[::3]], order, mode)
    return result


def _filter(
    array: Array, output: Array, steps: Sequence[Sequence[int]], order: int, mode: str
) -> None:
    if np.iscomplexobj(array):
        _filter(array.real, output.real, steps, order, mode)
        _filter(array.imag, output.imag, steps, order, mode)
        return
    dtype = np.float32 if output.dtype == np.float32 else np.float64
    for axes in steps if array.size else []:
        room = room_for(output, dtype, array) if axes is steps[-1] else np.empty(array.shape, dtype)
        source, images = as_images(as_plain("input", array), axes), as_images(room, axes)
        _core.spline_filter(source, images, f"spline{int(order)}", boundary_of(mode).of_filter)
        array = put_back(images, room, axes)
    if array is not output:
        output[...] = array
