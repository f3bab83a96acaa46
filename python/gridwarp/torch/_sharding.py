"""DTensor's rules for the operators. Importing this registers them.

A rule lists the ways in which an operator can run on local shards, and DTensor takes the one that
moves the least. An argument that every rank uses whole gets a partial gradient.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from gridwarp.torch import _private

_WHOLE = Replicate()
Way = tuple[list[Any], list[Any]]  # the placements of the results, and of the tensor arguments


def _sampling_ways(input: Any, grid: Any, fill: Any) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Yield placements for the output, input, grid and directions."""
    yield _WHOLE, _WHOLE, _WHOLE, _WHOLE
    of_input, of_grid = (_WHOLE if each.shape[0] == 1 else Shard(0) for each in (input, grid))
    if (of_input, of_grid) != (_WHOLE, _WHOLE):
        yield Shard(0), of_input, of_grid, _WHOLE if of_grid == _WHOLE else Shard(1)
    if len(fill) == 1:
        yield Shard(1), Shard(1), _WHOLE, _WHOLE
    for axis in range(1, len(grid.shape) - 1):
        yield Shard(axis + 1), _WHOLE, Shard(axis), Shard(axis + 1)


def _gradient(of_argument: Any, of_output: Any, is_needed: bool) -> Any:
    if not is_needed or of_output == _WHOLE:
        return _WHOLE
    return Partial() if of_argument == _WHOLE else of_argument


def _sample(input: Any, grid: Any, fill: Any, **_: Any) -> Iterator[Way]:
    for output, *arguments in _sampling_ways(input, grid, fill):
        yield [output], arguments


def _sample_backward(
    input: Any, grid: Any, fill: Any, need_input: bool, need_grid: bool, **_: Any
) -> Iterator[Way]:
    for way in _sampling_ways(input, grid, fill):
        output, of_input, of_grid, _directions = way
        gradients = _gradient(of_input, output, need_input), _gradient(of_grid, output, need_grid)
        yield list(gradients), list(way)


def _pool(need_max_indices: bool, **_: Any) -> Iterator[Way]:
    for columns in _WHOLE, Shard(1):
        yield [columns, columns if need_max_indices else _WHOLE], [columns, *[_WHOLE] * 3]


def _pool_backward(need_weight: bool, need_per_sample_weights: bool, **_: Any) -> Iterator[Way]:
    for columns in _WHOLE, Shard(1):
        to_weight = _gradient(columns, columns, need_weight)
        to_sample_weights = _gradient(_WHOLE, columns, need_per_sample_weights)
        yield [to_weight, to_sample_weights], [columns, columns, *[_WHOLE] * 3, columns]


def _register(name: str, rule: Any) -> None:
    op = getattr(torch.ops.gridwarp, name).default
    names = [argument.name for argument in _private.schema_of(op).arguments]

    def ways(*args: Any) -> list[Way]:
        return [
            (results, [None if a is None else p for a, p in zip(args, places, strict=False)])
            for results, places in rule(**dict(zip(names, args, strict=False)))
        ]

    register_sharding(op)(ways)
    _private.heed_options_in_sharding(op)


_register("grid_sample", _sample)
_register("grid_sample_backward", _sample_backward)
_register("embedding_bag", _pool)
_register("embedding_bag_backward", _pool_backward)
