"""SciPy's modes, output types and rounding. Its errors, and so these, are mostly RuntimeError."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridwarp._arrays import is_chunked, is_plain, warn_if_masked

Array = NDArray[Any]


class Boundary(NamedTuple):
    padding_mode: str
    cutoff: str | None
    of_filter: str  # the padding of spline_filter


_BOUNDARIES = {
    "constant": Boundary("mirror", "center", "mirror"),
    "grid-constant": Boundary("zeros", None, "mirror"),
    "nearest": Boundary("border", None, "reflection"),
    "reflect": Boundary("reflection", None, "reflection"),
    "grid-mirror": Boundary("reflection", None, "reflection"),
    "mirror": Boundary("mirror", None, "mirror"),
    "wrap": Boundary("mirror", "center", "mirror"),  # once the positions have been folded
    "grid-wrap": Boundary("wrap", None, "wrap"),
}


def boundary_of(mode: str) -> Boundary:
    if not isinstance(mode, str) or mode not in _BOUNDARIES:
        raise RuntimeError(f"boundary mode not supported: {mode!r} is none of {list(_BOUNDARIES)}")
    return _BOUNDARIES[mode]


def check_order(order: int, lowest: int = 0) -> None:
    if order not in range(lowest, 6):
        raise RuntimeError(f"spline order not supported: {order!r} is not from {lowest} to 5")


def read_input(input: Any) -> Array:
    if is_chunked(input):
        raise TypeError("input is a chunked array. gridwarp.warp takes one without loading it")
    warn_if_masked("input", input)
    array = np.asarray(input)
    if array.dtype.kind not in "biufcV" or array.dtype.char in "gG":  # bfloat16 is of kind V
        raise RuntimeError(f"data type not supported: input has {array.dtype}")
    return array


def for_each_axis(name: str, value: Any, count: int) -> list[Any]:
    values = list(value) if np.iterable(value) else [value] * count
    if len(values) != count:
        raise RuntimeError(f"{name} has {len(values)} values, but the input has {count} axes")
    return values


def make_output(output: Any, input: Array, shape: Sequence[int]) -> Array:
    """`output` is None, a type, its name, or an array."""
    if output is None:
        return np.empty(shape, input.dtype.newbyteorder("="))
    if isinstance(output, (type, np.dtype)) and np.iscomplexobj(input):
        if np.dtype(output).kind != "c":
            warnings.warn("promoting specified output dtype to complex", stacklevel=3)
        output = np.result_type(output, np.complex64)
    is_type = isinstance(output, (type, np.dtype, str))
    array = np.empty(shape, output) if is_type else np.asarray(output)
    if array.shape != tuple(shape):
        raise RuntimeError(f"output shape not correct: it is {array.shape}, expected {shape}")
    if np.iscomplexobj(input) and not np.iscomplexobj(array):
        raise RuntimeError("output must have complex dtype, as the input has")
    if array.dtype.kind in "OSUMm":
        raise RuntimeError(f"output must have numeric dtype, and not {array.dtype}")
    return array


def room_for(output: Array, dtype: Any, *inputs: Array) -> Array:
    """Return the output if the kernels can write that type to it, or else a new array."""
    is_clear = not any(np.may_share_memory(output, each) for each in inputs)
    can_write = output.dtype == dtype and is_plain(output) and is_clear
    return output if can_write else np.empty(output.shape, dtype)


def store(values: Array, output: Array) -> Array:
    """Integers round half away from zero, and saturate. The values may be overwritten."""
    if values is output:
        return output
    if values.dtype.kind != "f" or output.dtype.kind not in "iub":
        output[...] = values
    elif output.dtype.kind == "b":
        output[...] = np.abs(values) >= 1
    else:
        limits = np.iinfo(output.dtype)
        values += 0.5 if limits.min == 0 else np.copysign(0.5, values)
        values.clip(limits.min, limits.max, out=values)
        with np.errstate(invalid="ignore"):
            output[...] = values
        if limits.bits == 64:  # whose greatest value becomes one more as a float
            output[values >= limits.max] = limits.max
    return output


def _with_last(array: Array, axes: Sequence[int]) -> Array:
    return array.transpose([*(axis for axis in range(array.ndim) if axis not in axes), *axes])


def as_images(array: Array, axes: Sequence[int]) -> Array:
    """Return (N, C, *S), where S is those axes and N is the ones before them. It may be a copy."""
    moved = _with_last(array, axes)
    lead, others = moved.shape[: axes[0]], moved.shape[axes[0] : -len(axes)]
    return moved.reshape(math.prod(lead), math.prod(others), *moved.shape[-len(axes) :])


def put_back(images: Array, array: Array, axes: Sequence[int]) -> Array:
    """Make sure that the array has what was written to its `as_images`."""
    if not np.may_share_memory(images, array):
        moved = _with_last(array, axes)
        moved[...] = images.reshape(moved.shape)
    return array
