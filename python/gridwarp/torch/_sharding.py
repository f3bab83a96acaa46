"""DTensor's rules for the operators. Importing this registers them.

A rule lists the ways in which an operator can run on local shards, and DTensor takes the one that
moves the least. An argument that every rank uses whole gets a partial gradient.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from gridwarp.torch._bag_ops import pool, pool_backward
from gridwarp.torch._operator import Operator
from gridwarp.torch._sample_ops import sample, sample_backward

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


def _sample(input: Any, grid: Any, _: Any, *options: Any) -> Iterator[Way]:
    for output, *arguments in _sampling_ways(input, grid, options[3]):
        yield [output], arguments


def _sample_backward(_: Any, input: Any, grid: Any, __: Any, *options: Any) -> Iterator[Way]:
    for way in _sampling_ways(input, grid, options[3]):
        yield [_gradient(way[1 + at], way[0], options[4 + at]) for at in (0, 1)], list(way)


def _pool(*arguments: Any) -> Iterator[Way]:
    has_winners = arguments[pool.tensor_count + 5]
    for columns in _WHOLE, Shard(1):
        yield [columns, columns if has_winners else _WHOLE], [columns, *[_WHOLE] * 3]


def _pool_backward(*arguments: Any) -> Iterator[Way]:
    needs = arguments[pool_backward.tensor_count + 5 :]
    for columns in _WHOLE, Shard(1):
        gradients = [_gradient(columns, columns, needs[0]), _gradient(_WHOLE, columns, needs[1])]
        yield gradients, [columns, columns, *[_WHOLE] * 3, columns]


def _register(operator: Operator, rule: Any) -> None:
    def ways(*arguments: Any) -> list[Way]:
        return [
            (
                results,
                [
                    None if given is None else each
                    for given, each in zip(arguments, places, strict=False)
                ],
            )
            for results, places in rule(*arguments)
        ]

    register_sharding(operator.op)(ways)
    # It would otherwise reuse one call's choice for another with other options.
    propagator = DTensor._op_dispatcher.sharding_propagator
    propagator.op_to_schema_info[operator.op] = RuntimeSchemaInfo(0, needs_pytree=True)


_register(sample, _sample)
_register(sample_backward, _sample_backward)
_register(pool, _pool)
_register(pool_backward, _pool_backward)
