"""Allocates the results of the embedding_bag kernels and calls them, for either kind of array."""

from __future__ import annotations

import math
from typing import Any, Protocol

from gridwarp import _core
from gridwarp._options import BagOptions
from gridwarp._places import Place

Bags = tuple[Any, Any, Any]  # input, offsets or None, per_sample_weights or None


class Empty(Protocol):
    def __call__(self, like: Any, shape: tuple[int, ...], int64: bool = False) -> Any:
        """Return a new array of the kind of `like`, and of its type or of int64."""


def forward(
    empty: Empty,
    weight: Any,
    bags: Bags,
    options: BagOptions,
    place: Place | None,
    need_sizes: bool = False,
    need_winners: bool = False,
) -> tuple[Any, Any, Any, Any]:
    """Return output, offset2bag, bag_size and max_indices, with None for those not needed."""
    input, offsets, _ = bags
    shape = _core.embedding_bag_shape(
        weight.shape, input.shape, None if offsets is None else offsets.shape, options[1]
    )
    results = (
        empty(weight, shape),
        empty(input, (math.prod(input.shape),)) if need_sizes else None,
        empty(input, shape[:1]) if need_sizes else None,
        empty(input, shape) if need_winners else None,
    )
    _core.embedding_bag(weight, bags, results, options, _watching(place))
    return results


def backward(
    empty: Empty,
    grad_output: Any,
    weight: Any,
    bags: Bags,
    max_indices: Any,
    options: BagOptions,
    place: Place | None,
    *,
    sparse: bool,
    need_weight: bool,
    need_sample_weights: bool,
) -> tuple[Any, Any]:
    def make_sparse(count: int) -> tuple[Any, Any, Any]:
        used = empty(weight, (1,), int64=True) if place and place.holds_arrays else None
        return empty(weight, (count,), int64=True), empty(weight, (count, weight.shape[1])), used

    dense = empty(weight, weight.shape) if need_weight and not sparse else None
    per_sample = empty(bags[2], bags[2].shape) if need_sample_weights else None
    results = (dense, make_sparse if need_weight and sparse else None, per_sample)
    made = _core.embedding_bag_backward(
        grad_output, weight, bags, max_indices, results, options, _watching(place)
    )
    if made is None:
        return dense, per_sample
    rows, values, used = made
    if used is not None:
        count = int(used)  # waits for the device
        rows, values = rows[:count], values[:count]
    return (rows, values), per_sample


def renorm(
    weight: Any,
    bags: Bags,
    max_norm: float,
    norm_type: float,
    options: BagOptions,
    place: Place | None,
) -> None:
    _core.embedding_bag_renorm(weight, bags, max_norm, norm_type, options, _watching(place))


def _watching(place: Place | None) -> Place | None:
    if place is not None:
        place.watch_indices()
    return place
