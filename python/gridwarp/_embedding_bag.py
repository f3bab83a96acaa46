"""embedding_bag and its kernels. Tensors are handed on to gridwarp.torch."""

from __future__ import annotations

import sys
from typing import Any, cast

from gridwarp import _core
from gridwarp._arrays import (
    Array,
    as_fx_node,
    as_plain,
    fx_proxy_among,
    is_tensor,
    plain_reader_for,
    require_numpy,
)
from gridwarp._options import Bags, bag_options
from gridwarp._quantized import QuantizedTable, unpacked


def embedding_bag(
    input: Array,
    weight: Array | QuantizedTable,
    offsets: Array | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Array | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    *,
    device: str | None = None,
) -> Array:
    """Pool rows of `weight` by bag, as torch.nn.functional.embedding_bag does.

    Args:
        input: the indices, int32 or int64: (L) with `offsets`, or (B, L / B) without.
        weight: the table, (R, D), of a floating type, or a `QuantizedTable`.
        offsets: where each bag starts in `input`.
        max_norm: if given, each indexed row with a greater norm is first scaled down, in place.
        norm_type: the p of that norm.
        scale_grad_by_freq: divide a row's gradient by how often the bags name it.
        mode: "sum", "mean" or "max".
        sparse: give `weight` a coalesced sparse gradient.
        per_sample_weights: a factor for each index, for "sum" and "mean".
        include_last_offset: the last offset ends a bag, and starts none.
        padding_idx: a row that is left out of every bag.
        device: where to run host arrays, such as "vulkan" or "cuda:1". None is where they are.

    Returns:
        (B, D), of the kind and type of `weight`, or float32 if that is quantized, with 0 for an
        empty bag. A tensor is differentiable.

    Raises:
        BagIndexError: for a bad index or offset, before anything is written. For tensors on a
            CUDA or ROCm device it comes later: see `gridwarp.torch.check_indices`.
    """
    torch = sys.modules.get("torch")
    stored, bits = unpacked(weight)
    is_common = max_norm is None and device is None
    if is_common and torch is not None and not torch.compiler.is_dynamo_compiling():
        result: Array | None = _core.enter_embedding_bag(
            stored,
            (input, offsets, per_sample_weights),
            (mode, include_last_offset, padding_idx, scale_grad_by_freq, sparse, bits, None),
        )
        if result is not None:
            return result
    options = bag_options(
        mode, include_last_offset, padding_idx, scale_grad_by_freq, sparse, device, bits
    )
    if bits and max_norm is not None:
        raise ValueError("weight is quantized, and so cannot have a max_norm")
    if (proxy := fx_proxy_among(input, stored, offsets, per_sample_weights)) is not None:
        return cast("Array", as_fx_node(proxy, embedding_bag, locals()))
    if is_tensor(stored):
        import gridwarp.torch._embedding_bag as on_tensors

        bags = (input, offsets, per_sample_weights)
        return cast("Array", on_tensors.embedding_bag(stored, bags, options, max_norm, norm_type))

    table = as_plain("weight", stored)
    bags = read_bags(as_plain, input, offsets, per_sample_weights)
    if max_norm is not None:
        target = require_numpy("weight, which max_norm changes,", stored)
        if table is not target and not target.flags.writeable:
            raise ValueError("weight, which max_norm changes, is read-only")
        _core.embedding_bag_renorm(table, bags, options, max_norm, norm_type)
        if table is not target:
            target[...] = table
    return cast("Array", _core.embedding_bag(table, bags, options, False, False)[0])


def embedding_bag_forward(
    input: Array,
    weight: Array | QuantizedTable,
    offsets: Array | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: Array | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    device: str | None = None,
) -> tuple[Array, Array, Array, Array]:
    """Return (output, offset2bag, bag_size, max_indices), for callers with no autograd.

    The last three have the type of `input`. `offset2bag` is (L), with -1 for an index in no bag.
    `bag_size` is (B), without padding. `max_indices` is (B, D) for "max", and otherwise empty.
    """
    stored, bits = unpacked(weight)
    options = bag_options(mode, include_last_offset, padding_idx, False, False, device, bits)
    read = plain_reader_for(stored)
    bags = read_bags(read, input, offsets, per_sample_weights)
    return _core.embedding_bag(read("weight", stored), bags, options, True, mode == "max")


def embedding_bag_backward(
    grad_output: Array,
    input: Array,
    weight: Array | QuantizedTable,
    offsets: Array | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: Array | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    device: str | None = None,
    max_indices: Array | None = None,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
    need_weight: bool = True,
    deterministic: bool = False,  # noqa: ARG001
) -> tuple[Array | tuple[Array, Array] | None, Array | None]:
    """Return the gradients of `weight` and `per_sample_weights`, for callers with no autograd.

    With `sparse`, the first is (rows, values): each row that a bag uses, once and in increasing
    order, as int64, and its gradient. It is None without `need_weight` or for a quantized table,
    and the second is None without `per_sample_weights`. "max" finds its winners again unless given
    `max_indices`. Every back end is deterministic here, whatever `deterministic` says.
    """
    stored, bits = unpacked(weight)
    options = bag_options(
        mode, include_last_offset, padding_idx, scale_grad_by_freq, sparse, device, bits
    )
    read = plain_reader_for(stored)
    return _core.embedding_bag_backward(
        read("grad_output", grad_output),
        read("weight", stored),
        read_bags(read, input, offsets, per_sample_weights),
        None if max_indices is None else read("max_indices", max_indices),
        options,
        bool(need_weight) and not bits,
        per_sample_weights is not None,
    )


def read_bags(read: Any, input: object, offsets: object, weights: object) -> Bags:
    return (
        read("input", input),
        None if offsets is None else read("offsets", offsets),
        None if weights is None else read("per_sample_weights", weights),
    )
