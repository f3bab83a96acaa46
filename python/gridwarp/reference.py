"""The float64 reference that every back end is held to. It is slow, and meant for checking."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridwarp import _core
from gridwarp._arrays import as_plain, is_tensor
from gridwarp._options import sample_options


class Expected(NamedTuple):
    """A result in float64, and how far each element of a back end's result may be from it."""

    value: NDArray[np.float64]
    tolerance: NDArray[np.float64]


class GridSampleResults(NamedTuple):
    output: Expected
    grad_input: Expected
    grad_grid: Expected


def grid_sample(
    grad_output: Any,
    input: Any,
    grid: Any,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    fill: float | Sequence[float] = 0,
) -> GridSampleResults:
    """Return the output and both gradients, for the arguments of `grid_sample_backward`."""
    results = _core.reference_grid_sample(
        _readable("input", input),
        _readable("grid", grid),
        _readable("grad_output", grad_output),
        sample_options(mode, padding_mode, align_corners, fill),
    )
    return GridSampleResults(*(Expected(*result) for result in results))


def _readable(name: str, array: Any) -> Any:
    return array.detach().cpu().resolve_neg() if is_tensor(array) else as_plain(name, array)
