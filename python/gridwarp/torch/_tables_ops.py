"""The operators of embedding_bags, on the CPU. They have first derivatives in backward mode.

They take lists of tensors, which `Operator` does not.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._options import Bags, TablesOptions
from gridwarp._quantized import columns_of
from gridwarp.torch import _private
from gridwarp.torch._bag_ops import coalesced, empty_gradient
from gridwarp.torch._operator import LIBRARY
from gridwarp.torch._tensors import require_one_device, shape_only

_CALL = (
    "Tensor[] tables, Tensor input, Tensor offsets, Tensor? per_sample_weights, "
    "str pooling, int[] bits, bool sparse"
)


def output_type(tables: Any, bits: Any) -> torch.dtype:
    types = [torch.float32 if each else t.dtype for t, each in zip(tables, bits, strict=True)]
    return functools.reduce(torch.promote_types, types)


def backward_reads_tables(bags: Bags, mode: str) -> bool:
    """Otherwise they are not saved, and so may change before backward."""
    return mode == "max" or (bags[2] is not None and bags[2].requires_grad)


def _split(args: Any) -> tuple[tuple[Any, ...], Bags, TablesOptions]:
    tables, input, offsets, sample_weights, mode, bits, sparse = args
    return tuple(tables), (input, offsets, sample_weights), TablesOptions(mode, tuple(bits), sparse)


def _forward(*args: Any) -> Any:
    return _core.embedding_bags(*_split(args))


def _fake_forward(*args: Any) -> Any:
    tables, (input, offsets, _), options = _split(args)
    require_one_device(*tables, *args)
    # The ranks are checked here, and the sizes by the kernel, when they have values.
    pairs = list(zip(tables, options.bits, strict=True))
    shapes = tuple([8] * table.dim() for table in tables)
    _core.embedding_bags_shape(shapes, [1] * input.dim(), [1] * offsets.dim(), options)
    shape = (offsets.shape[0] - 1) // len(tables), sum(columns_of(*pair) for pair in pairs)
    return tables[0].new_empty(shape, dtype=output_type(tables, options.bits))


def _backward(upstream: Tensor, needs: list[bool], need_sample_weights: bool, *args: Any) -> Any:
    """Return only the gradients that are needed: the tables', and then the per-sample weights'."""
    tables, bags, options = _split(args)
    gradients, to_sample_weights = _core.embedding_bags_backward(
        upstream, tables, bags, options, needs, need_sample_weights, None
    )
    results = [
        coalesced(gradient[0], gradient[1], table) if options.sparse else gradient
        for gradient, table in zip(gradients, tables, strict=True)
        if gradient is not None
    ]
    return results + [to_sample_weights] * need_sample_weights


def _fake_backward(_: Tensor, needs: list[bool], need_sample_weights: bool, *args: Any) -> Any:
    tables, (_input, _offsets, sample_weights), options = _split(args)
    results = [
        empty_gradient(table, options.sparse)
        for table, need in zip(tables, needs, strict=True)
        if need
    ]
    if need_sample_weights:
        results.append(sample_weights.new_empty(sample_weights.shape))
    return results


def _save(ctx: Any, inputs: Any, output: Any) -> None:  # noqa: ARG001
    tables, bags, ctx.options = _split(inputs)
    if not backward_reads_tables(bags, ctx.options.mode):
        tables = tuple(shape_only(table, table.shape) for table in tables)
    ctx.save_for_backward(*bags, *tables)


def _differentiate(ctx: Any, upstream: Tensor) -> Any:
    input, offsets, sample_weights, *tables = ctx.saved_tensors
    needs, _, _, need_sample_weights, *_ = ctx.needs_input_grad
    call = tables, input, offsets, sample_weights, *ctx.options
    results = iter(_pool_backward(upstream, list(needs), need_sample_weights, *call))
    gradients = [next(results) if need else None for need in needs]
    if ctx.options.sparse and not torch.compiler.is_compiling():
        for node, _ in ctx.next_functions[: len(tables)]:
            _private.mark_coalesced_afterwards(node)
    return gradients, None, None, next(results, None), None, None, None


def _refuse_second_derivative(*_: Any) -> Any:
    raise RuntimeError("embedding_bags cannot be differentiated twice by autograd; use torch.func")


def _define(name: str, schema: str, kernel: Any, fake: Any, rule: Any, save: Any = None) -> Any:
    LIBRARY.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    op = getattr(torch.ops.gridwarp, name).default
    torch.library.register_fake(op, fake, lib=LIBRARY)
    torch.library.register_autograd(op, rule, setup_context=save, lib=LIBRARY)
    return op


pool_tables = _define(
    "embedding_bags", f"({_CALL}) -> Tensor", _forward, _fake_forward, _differentiate, _save
)
_pool_backward = _define(
    "embedding_bags_backward",
    f"(Tensor grad_output, bool[] needs, bool need_per_sample_weights, {_CALL}) -> Tensor[]",
    _backward,
    _fake_backward,
    _refuse_second_derivative,
)
