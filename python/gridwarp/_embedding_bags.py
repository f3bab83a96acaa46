"""embedding_bags, for many tables in one call. Tensors are handed on to gridwarp.torch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

from gridwarp import _core
from gridwarp._arrays import (
    Array,
    as_fx_node,
    as_plain,
    fx_proxy_among,
    is_tensor,
    plain_reader_for,
)
from gridwarp._embedding_bag import read_bags
from gridwarp._options import TablesOptions, tables_options
from gridwarp._quantized import QuantizedTable, unpacked


def embedding_bags(
    input: Array,
    tables: Iterable[Array | QuantizedTable],
    offsets: Array,
    *,
    mode: str = "sum",
    per_sample_weights: Array | None = None,
    sparse: bool = False,
) -> Array:
    """Pool B bags from each of T tables, and put the results side by side.

    Args:
        input: (L), int32 or int64: the indices of table 0, then those of table 1, and so on.
        tables: each of a floating type, or a `QuantizedTable`. They may differ in shape and type.
        offsets: (T * B + 1): where each bag starts in `input`, and where the last one ends.
        mode: "sum", "mean" or "max".
        per_sample_weights: a factor for each index, for "sum" and "mean".
        sparse: give the tables coalesced sparse gradients.

    Returns:
        (B, the sum of the tables' widths), of the type that all tables have, or else float32.
        A tensor is differentiable.

    Raises:
        BagIndexError: for a bad offset, or an index that is not a row of its own table.
    """
    if (proxy := fx_proxy_among(input, offsets, per_sample_weights)) is not None:
        return cast("Array", as_fx_node(proxy, embedding_bags, locals()))
    weights, options = read_tables(tables, mode, sparse)
    if is_tensor(weights[0]):
        import gridwarp.torch._embedding_bags as on_tensors

        bags = (input, offsets, per_sample_weights)
        return cast("Array", on_tensors.embedding_bags(weights, bags, options))
    bags = read_bags(as_plain, input, offsets, per_sample_weights)
    return cast("Array", _core.embedding_bags(_read_each(as_plain, weights), bags, options))


def embedding_bags_backward(
    grad_output: Array,
    input: Array,
    tables: Iterable[Array | QuantizedTable],
    offsets: Array,
    *,
    mode: str = "sum",
    per_sample_weights: Array | None = None,
    sparse: bool = False,
) -> tuple[list[Array | tuple[Array, Array] | None], Array | None]:
    """Return the gradients of the tables and of `per_sample_weights`, for callers with no autograd.

    The first is a list, with None for a quantized table. With `sparse` it holds (rows, values), as
    `embedding_bag_backward` gives them. The arrays must be on the host.
    """
    weights, options = read_tables(tables, mode, sparse)
    read = plain_reader_for(weights[0])
    return _core.embedding_bags_backward(
        read("grad_output", grad_output),
        _read_each(read, weights),
        read_bags(read, input, offsets, per_sample_weights),
        options,
        [not bits for bits in options.bits],
        True,
        None,
    )


def read_tables(tables: Any, mode: str, sparse: Any) -> tuple[tuple[Any, ...], TablesOptions]:
    """Return the tables' arrays, and options that hold their bits."""
    if isinstance(tables, QuantizedTable) or getattr(tables, "ndim", None) == 2:
        raise TypeError("tables is a single table, expected a sequence of them")
    pairs = [unpacked(table) for table in tables]
    if not pairs:
        raise ValueError("tables is empty, expected at least one")
    weights, bits = tuple([pair[0] for pair in pairs]), tuple([pair[1] for pair in pairs])
    return weights, tables_options(mode, bits, sparse)


def _read_each(read: Any, weights: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(read(f"table {index}", weight) for index, weight in enumerate(weights))
