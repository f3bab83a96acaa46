"""The options of each kind of call, checked and named.

The extension reads their fields in this order, and PyTorch's operators take them in it too. Each
ends with the `device` argument, if the call has one.
"""

from __future__ import annotations

import operator
import sys
from typing import Any, NamedTuple

import numpy as np

Fill = tuple[float, ...]  # one value, or one for each channel
Bags = tuple[Any, Any, Any]  # input, offsets or None, per_sample_weights or None

NO_FILL = (0.0,)

_REAL_TYPES = (
    *("float16", "bfloat16", "float32", "float64"),
    *(f"{kind}{bits}" for bits in (8, 16, 32, 64) for kind in ("int", "uint")),
    "bool",
)


class SampleOptions(NamedTuple):
    mode: str
    padding_mode: str
    align_corners: bool
    fill: Fill
    device: str | None


class PixelOptions(NamedTuple):
    mode: str  # empty if none was given
    padding_mode: str
    indexing: str
    fill: Fill
    cutoff: str | None
    prefilter: bool
    dtype: str | None  # the name of the result's type
    device: str | None


class BagOptions(NamedTuple):
    mode: str
    include_last_offset: bool
    padding_idx: int | None
    scale_grad_by_freq: bool
    sparse: bool
    bits: int  # 0 unless the table is quantized
    device: str | None


class TablesOptions(NamedTuple):
    mode: str
    bits: tuple[int, ...]  # of each table
    sparse: bool


class AttentionOptions(NamedTuple):
    shapes: tuple[int, ...]  # `rank` sizes for each level, in one list
    rank: int
    points_per_level: tuple[int, ...]  # empty if the arrays have an axis for the levels
    device: str | None


def sample_options(
    mode: str, padding_mode: str, align_corners: Any, fill: Any, device: Any = None
) -> SampleOptions:
    if not isinstance(mode, str):
        raise TypeError(f"mode is {mode!r}, expected a name such as 'linear'")
    if not isinstance(padding_mode, str):
        raise TypeError(f"padding_mode is {padding_mode!r}, expected a name such as 'zeros'")
    if align_corners not in (None, False, True):
        raise TypeError(f"align_corners is {align_corners!r}, expected True, False or None")
    values = NO_FILL if type(fill) is int and not fill else _fill_values(fill)
    name = None if device is None else str(device)
    return SampleOptions(mode, padding_mode, bool(align_corners), values, name)


def pixel_options(
    mode: Any,
    padding_mode: str,
    indexing: Any,
    fill: Any,
    device: Any,
    cutoff: Any,
    prefilter: Any,
    dtype: Any = None,
) -> PixelOptions:
    if not isinstance(indexing, str) or indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is {indexing!r}, expected 'xy' (x first) or 'ij' (array order)")
    if mode == "":
        raise ValueError("mode is '', expected a name such as 'linear'")
    shared = sample_options("" if mode is None else mode, padding_mode, None, fill, device)
    if cutoff is not None and (not isinstance(cutoff, str) or cutoff not in ("center", "edge")):
        raise ValueError(f"cutoff is {cutoff!r}, expected 'center', 'edge' or None")
    if prefilter not in (False, True):
        raise TypeError(f"prefilter is {prefilter!r}, expected True or False")
    name = None if dtype is None else type_name(dtype)
    if name is not None and name not in _REAL_TYPES:
        raise TypeError(f"dtype is {name}, expected one of {', '.join(_REAL_TYPES)}")
    later = cutoff, bool(prefilter), name
    return PixelOptions(shared.mode, padding_mode, indexing, shared.fill, *later, shared.device)


def type_name(dtype: Any) -> str:
    """For a type of PyTorch's, or anything that NumPy takes for one."""
    if isinstance(dtype, getattr(sys.modules.get("torch"), "dtype", ())):
        return str(dtype).removeprefix("torch.")
    return dtype if isinstance(dtype, str) and dtype in _REAL_TYPES else str(np.dtype(dtype).name)


def _as_float(value: Any) -> float:
    # The largest 64-bit integers round up, and saturate back to themselves.
    if isinstance(value, int) and float(value) != value and value not in (2**63 - 1, 2**64 - 1):
        raise ValueError(f"fill is {value}, which float64 cannot hold exactly")
    return float(value)


def _fill_values(fill: Any) -> Fill:
    if isinstance(fill, (int, float)):
        return (_as_float(fill),)
    values = fill.tolist() if hasattr(fill, "tolist") else fill
    if not isinstance(values, (list, tuple)):
        values = [values]
    if values and all(
        isinstance(value, (int, float)) or hasattr(value, "__float__") for value in values
    ):
        return tuple(_as_float(value) for value in values)
    raise TypeError(f"fill is {fill!r}, expected a number, or one for each channel")


def bag_options(
    mode: str,
    include_last_offset: Any,
    padding_idx: Any,
    scale_grad_by_freq: Any,
    sparse: Any = False,
    device: Any = None,
    bits: int = 0,
) -> BagOptions:
    if padding_idx is not None:
        if not isinstance(padding_idx, int):
            if not hasattr(padding_idx, "__index__"):
                raise TypeError(f"padding_idx is {padding_idx!r}, expected an integer or None")
            padding_idx = operator.index(padding_idx)
        if not -(2**63) <= padding_idx < 2**63:
            raise ValueError(f"padding_idx is {padding_idx}, which overflows")
    name = None if device is None else str(device)
    return BagOptions(
        _bag_mode(mode),
        bool(include_last_offset),
        padding_idx,
        bool(scale_grad_by_freq),
        bool(sparse),
        bits,
        name,
    )


def tables_options(mode: str, bits: tuple[int, ...], sparse: Any) -> TablesOptions:
    return TablesOptions(_bag_mode(mode), bits, bool(sparse))


def _bag_mode(mode: Any) -> str:
    if not isinstance(mode, str):
        raise TypeError(f"mode is {mode!r}, expected 'sum', 'mean' or 'max'")
    return mode


def attention_options(shapes: Any, points_per_level: Any, device: Any = None) -> AttentionOptions:
    levels = [_integers("a level of shapes", level) for level in _as_list("shapes", shapes)]
    rank = len(levels[0]) if levels else 2
    if rank not in (2, 3) or any(len(level) != rank for level in levels):
        raise ValueError(f"shapes is {levels}, expected all pairs or all triples")
    counts = () if points_per_level is None else _integers("points_per_level", points_per_level)
    if points_per_level is not None and not counts:
        raise ValueError("points_per_level is empty, expected a count for each level")
    sizes = tuple(size for level in levels for size in level)
    return AttentionOptions(sizes, rank, counts, None if device is None else str(device))


def _as_list(name: str, values: Any) -> Any:
    listed = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(listed, (list, tuple, range)):
        raise TypeError(f"{name} is {values!r}, expected a sequence or an integer array")
    return listed


def _integers(name: str, values: Any) -> tuple[int, ...]:
    # Converting a size that PyTorch is tracing would make it a constant.
    kinds = int, getattr(sys.modules.get("torch"), "SymInt", int)
    numbers: list[Any] = []
    for value in _as_list(name, values):
        is_ready = isinstance(value, kinds) or not hasattr(value, "tolist")
        numbers.append(value if is_ready else value.tolist())
        if not isinstance(numbers[-1], kinds):
            raise TypeError(f"{name} has {value!r}, expected integers")
    return tuple(numbers)
