"""The float64 reference that every back end is held to. It is slow, and meant for checking."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridwarp import _core
from gridwarp._arrays import as_plain, is_tensor
from gridwarp._options import attention_options, bag_options, sample_options
from gridwarp._quantized import unpacked


class Expected(NamedTuple):
    """A result in float64, and how far each element of a back end's result may be from it."""

    value: NDArray[np.float64]
    tolerance: NDArray[np.float64]


class GridSampleResults(NamedTuple):
    output: Expected
    grad_input: Expected
    grad_grid: Expected


class EmbeddingBagResults(NamedTuple):
    output: Expected
    grad_weight: Expected
    grad_per_sample_weights: Expected


class AttentionResults(NamedTuple):
    output: Expected
    grad_value: Expected
    grad_locations: Expected
    grad_weights: Expected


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


def embedding_bag(
    grad_output: Any,
    input: Any,
    weight: Any,
    offsets: Any = None,
    *,
    mode: str = "mean",
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
) -> EmbeddingBagResults:
    """Return the output and both gradients, for the arguments of `embedding_bag_backward`."""
    bags = (
        _readable("input", input),
        _readable("offsets", offsets),
        _readable("per_sample_weights", per_sample_weights),
    )
    stored, bits = unpacked(weight)
    results = _core.reference_embedding_bag(
        _readable("weight", stored),
        bags,
        _readable("grad_output", grad_output),
        bag_options(mode, include_last_offset, padding_idx, scale_grad_by_freq, bits=bits),
    )
    return EmbeddingBagResults(*(Expected(*result) for result in results))


def deformable_attention(
    grad_output: Any,
    value: Any,
    shapes: Any,
    locations: Any,
    weights: Any,
    *,
    points_per_level: Sequence[int] | None = None,
) -> AttentionResults:
    """Return the output and all gradients, for the arguments of `deformable_attention_backward`."""
    results = _core.reference_deformable_attention(
        _readable("value", value),
        _readable("locations", locations),
        _readable("weights", weights),
        _readable("grad_output", grad_output),
        attention_options(shapes, points_per_level),
    )
    return AttentionResults(*(Expected(*result) for result in results))


def _readable(name: str, array: Any) -> Any:
    if array is None:
        return None
    return array.detach().cpu().resolve_neg() if is_tensor(array) else as_plain(name, array)
