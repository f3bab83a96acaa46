"""Complex data, whose two parts the kernels take as real channels."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gridwarp._arrays import as_plain, is_chunked, is_tensor
from gridwarp._options import type_name

_PART_TYPES = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}


def is_complex(array: Any) -> bool:
    if is_tensor(array):
        return bool(array.is_complex())
    return getattr(getattr(array, "dtype", None), "kind", None) == "c"


def by_parts(call: Callable[..., Any], array: Any, **options: Any) -> Any:
    """Join the calls on each part of the array, with that part of `fill`, `dtype` and `out`."""
    if is_chunked(array):
        from gridwarp._chunked import as_dask

        array = as_dask("input", array)
    elif not is_tensor(array):
        array = as_plain("input", array)
    real, imaginary = [
        call(
            getattr(array, part), **{name: _part_of(name, options[name], part) for name in options}
        )
        for part in ("real", "imag")
    ]
    if options.get("out") is not None:
        return options["out"]
    if is_tensor(real):
        return sys.modules["torch"].complex(real, imaginary)
    if is_chunked(real):
        return real.map_blocks(_joined, imaginary, dtype=np.result_type(real.dtype, np.complex64))
    return _joined(real, imaginary)


def _part_of(name: str, value: Any, part: str) -> Any:
    if value is None:
        return None
    if name == "dtype":
        if type_name(value) not in _PART_TYPES:
            raise TypeError(f"dtype is {type_name(value)}, expected complex64 or complex128")
        return _PART_TYPES[type_name(value)]
    if name == "out":
        if not is_complex(value):
            raise TypeError("out is not a complex array, but the input is")
        return getattr(value, part)
    fill = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(fill, (list, tuple)):
        return [_part_of(name, each, part) for each in fill]
    if isinstance(fill, complex):
        return fill.real if part == "real" else fill.imag
    return fill if part == "real" else 0


def _joined(real: Any, imaginary: Any) -> Any:
    # Not real + 1j * imaginary, which would carry an infinity over as NaN.
    result = np.empty_like(real, np.result_type(real, np.complex64))
    result.real, result.imag = real, imaginary
    return result
