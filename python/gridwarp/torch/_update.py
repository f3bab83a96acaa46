"""A lookup whose backward takes a step of an optimizer, and leaves no gradient in the tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gridwarp import _core
from gridwarp._options import Bags, TablesOptions
from gridwarp.torch._embedding_bags import calls_by_table, embedding_bags, is_on_cpu
from gridwarp.torch._places import check_indices
from gridwarp.torch._tables_ops import backward_reads_tables
from gridwarp.torch._tensors import as_plain


class Step(NamedTuple):
    optimizer: str
    lr: float
    eps: float
    states: Sequence[Any]  # a tensor or None for each table


class UpdateInBackward(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, next_step: Callable[[], Step], options: TablesOptions, *tensors: Any
    ) -> Any:
        """`tensors` are the three of the bags, and then the tables."""
        bags, tables = (tensors[0], tensors[1], tensors[2]), tensors[3:]
        ctx.next_step, ctx.options, ctx.tables = next_step, options, tables
        # Saving a table makes autograd refuse a backward after it has changed.
        ctx.save_for_backward(*(tensors if backward_reads_tables(bags, options.mode) else bags))
        ctx.set_materialize_grads(False)
        return embedding_bags(tables, bags, options)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor | None) -> Any:
        gradients: list[Any] = [None] * len(ctx.needs_input_grad)
        if upstream is None:
            return tuple(gradients)
        need_sample_weights, *needs = ctx.needs_input_grad[4:]
        step, bags = ctx.next_step(), ctx.saved_tensors[:3]
        update = _core.embedding_bags_backward if is_on_cpu(upstream) else _update_one_by_one
        call = as_plain("grad_output", upstream), ctx.tables, bags, ctx.options
        _, gradients[4] = update(*call, needs, need_sample_weights, step)
        torch.autograd.graph.increment_version(
            [table for table, need in zip(ctx.tables, needs, strict=True) if need]
        )
        return tuple(gradients)


def _update_one_by_one(
    upstream: Tensor,
    tables: tuple[Any, ...],
    bags: Bags,
    options: TablesOptions,
    needs: Sequence[bool],
    need_sample_weights: bool,
    step: Step,
) -> tuple[None, Tensor | None]:
    """The same step on a GPU, from each table's sparse gradient."""
    calls = calls_by_table(tables, bags, options._replace(sparse=True))
    parts = upstream.split([table.shape[1] for table in tables], 1)
    results = [
        _core.embedding_bag_backward(
            part.to(table.dtype), table, own_bags, None, own_options, need, need_sample_weights
        )
        for part, (table, own_bags, own_options), need in zip(parts, calls, needs, strict=True)
    ]
    check_indices()
    for table, state, (gradient, _) in zip(tables, step.states, results, strict=True):
        if gradient is not None:
            _update_rows(table, state, gradient[0], gradient[1], step)
    if not need_sample_weights:
        return None, None
    in_bags = torch.cat([each for _, each in results])
    return None, torch.cat([in_bags, in_bags.new_zeros(len(bags[0]) - len(in_bags))])


def _update_rows(table: Tensor, state: Any, rows: Tensor, values: Tensor, step: Step) -> None:
    values = values.to(torch.promote_types(values.dtype, torch.float32))
    if state is not None:
        squares = values.square()
        sums = state[rows] + (squares if state.dim() == 2 else squares.mean(1))
        state[rows] = sums.to(state.dtype)
        values = values / ((sums if state.dim() == 2 else sums[:, None]).sqrt() + step.eps)
    table[rows] = (table[rows] - step.lr * values).to(table.dtype)
