"""gridwarp.embedding_bags on tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._options import BagOptions, Bags, TablesOptions
from gridwarp.torch import _onnx, _places, _private
from gridwarp.torch._embedding_bag import embedding_bag
from gridwarp.torch._tables_ops import output_type, pool_tables
from gridwarp.torch._tensors import require_dense, require_tensor


def embedding_bags(tables: tuple[Any, ...], bags: Bags, options: TablesOptions) -> Any:
    is_compiling = torch.compiler.is_compiling()
    if (
        not is_compiling
        and (result := _core.enter_embedding_bags(tables, bags, options)) is not None
    ):
        return result
    names = ["input", "offsets", "per_sample_weights", *(f"table {n}" for n in range(len(tables)))]
    for name, tensor in zip(names, (*bags, *tables), strict=True):
        if tensor is not None or name != "per_sample_weights":
            require_dense(name, require_tensor(name, tensor))
    is_transformed = not is_compiling and (_private.has_tangents() or _private.is_in_transform())
    if _onnx.is_exporting():
        raise ValueError("embedding_bags does not export to ONNX; use embedding_bag on each table")
    if is_on_cpu(tables[0]) and not is_transformed:
        return pool_tables(list(tables), *bags, *options)
    return _one_by_one(tables, bags, options)


def is_on_cpu(table: Tensor) -> bool:
    return _places.type_of(table) in ("cpu", "meta")


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a call out of torch.compile. Doing so beforehand would import the compiler."""
    is_compiled = torch.compiler.is_dynamo_compiling()
    return torch.compiler.disable(function) if is_compiled else function


def calls_by_table(
    tables: tuple[Any, ...], bags: Bags, options: TablesOptions
) -> list[tuple[Tensor, Bags, BagOptions]]:
    """Return the arguments of an embedding_bag for each table. This waits for their device."""
    input, offsets, sample_weights = bags
    shapes = tuple(table.shape for table in tables)
    count, _ = _core.embedding_bags_shape(shapes, input.shape, offsets.shape, options)
    if sample_weights is not None and sample_weights.shape != input.shape:
        raise ValueError(
            f"per_sample_weights has shape {sample_weights.shape}, expected {input.shape}"
        )
    ends = [int(end) for end in offsets[count::count].cpu()] if count else [0] * len(tables)
    calls = []
    for index, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        own_offsets = offsets[index * count : (index + 1) * count + 1] - start
        own_weights = None if sample_weights is None else sample_weights[start:end]
        own = BagOptions(options.mode, True, None, False, options.sparse, options.bits[index], None)
        calls.append((tables[index], (input[start:end], own_offsets, own_weights), own))
    return calls


def _one_by_one(tables: tuple[Any, ...], bags: Bags, options: TablesOptions) -> Tensor:
    calls = uncompiled(calls_by_table)(tables, bags, options)
    dtype = output_type(tables, options.bits)
    results = [embedding_bag(table, own, choices, None, 2) for table, own, choices in calls]
    return torch.cat([result.to(dtype) for result in results], 1)
