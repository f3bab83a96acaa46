"""embedding_bag and its kernels. Tensors are handed on to gridwarp.torch."""

from __future__ import annotations

import sys
from typing import Any, cast

import numpy as np

from gridwarp import _bag_kernels, _core
from gridwarp._arrays import Array, as_fx_node, as_plain, fx_proxy_among, is_tensor
from gridwarp._options import bag_options, device_option
from gridwarp._places import Place, for_host_arrays


def embedding_bag(
    input: Array,
    weight: Array,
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
        weight: the table, (R, D), of a floating type.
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
        (B, D), of the kind and type of `weight`, with 0 for an empty bag. A tensor is
        differentiable.

    Raises:
        BagIndexError: for a bad index or offset, before anything is written. For tensors on a
            CUDA or ROCm device it comes later: see `gridwarp.torch.check_indices`.
    """
    options = bag_options(mode, include_last_offset, padding_idx, scale_grad_by_freq)
    torch = sys.modules.get("torch")
    is_common = max_norm is None and device is None
    if is_common and torch is not None and not torch.compiler.is_dynamo_compiling():
        result: Array | None = _core.try_embedding_bag(
            weight, (input, offsets, per_sample_weights), options
        )
        if result is not None:
            return result
    if (proxy := fx_proxy_among(input, weight, offsets, per_sample_weights)) is not None:
        return cast("Array", as_fx_node(proxy, embedding_bag, locals()))
    if is_tensor(weight):
        import gridwarp.torch._embedding_bag as on_tensors

        bags = (input, offsets, per_sample_weights)
        return cast(
            "Array",
            on_tensors.embedding_bag(
                weight, bags, options, bool(sparse), max_norm, norm_type, device_option(device)
            ),
        )

    table, arrays = (
        as_plain("weight", weight),
        _read_bags(as_plain, input, offsets, per_sample_weights),
    )
    place = for_host_arrays(device)
    if max_norm is not None:
        if table is not weight and not cast("Any", weight).flags.writeable:
            raise ValueError("weight, which max_norm changes, is read-only")
        _bag_kernels.renorm(table, arrays, max_norm, norm_type, options, place)
        if table is not weight:
            cast("Any", weight)[...] = table
    return cast("Array", _bag_kernels.forward(_empty, table, arrays, options, place)[0])


def embedding_bag_forward(
    input: Array,
    weight: Array,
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
    options = bag_options(mode, include_last_offset, padding_idx, False)
    empty, read, place = _kind_of(weight, device, False)
    arrays = _read_bags(read, input, offsets, per_sample_weights)
    output, offset2bag, bag_size, max_indices = _bag_kernels.forward(
        empty,
        read("weight", weight),
        arrays,
        options,
        place,
        need_sizes=True,
        need_winners=mode == "max",
    )
    return (
        output,
        offset2bag,
        bag_size,
        empty(arrays[0], (0,)) if max_indices is None else max_indices,
    )


def embedding_bag_backward(
    grad_output: Array,
    input: Array,
    weight: Array,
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
    deterministic: bool = False,
) -> tuple[Array | tuple[Array, Array] | None, Array | None]:
    """Return the gradients of `weight` and `per_sample_weights`, for callers with no autograd.

    With `sparse`, the first is (rows, values): each row that a bag uses, once and in increasing
    order, as int64, and its gradient. It is None without `need_weight`, and the second is None
    without `per_sample_weights`. "max" finds its winners again unless given `max_indices`. Every
    back end is deterministic here, whatever `deterministic` says.
    """
    options = bag_options(mode, include_last_offset, padding_idx, scale_grad_by_freq)
    empty, read, place = _kind_of(weight, device, deterministic)
    return _bag_kernels.backward(
        empty,
        read("grad_output", grad_output),
        read("weight", weight),
        _read_bags(read, input, offsets, per_sample_weights),
        None if max_indices is None else read("max_indices", max_indices),
        options,
        place,
        sparse=sparse,
        need_weight=need_weight,
        need_sample_weights=per_sample_weights is not None,
    )


def _empty(like: Any, shape: tuple[int, ...], int64: bool = False) -> Any:
    return np.empty(shape, np.int64 if int64 else like.dtype)


def _kind_of(
    weight: Any, device: Any, deterministic: bool
) -> tuple[_bag_kernels.Empty, Any, Place | None]:
    """Return how to make arrays of the table's kind, how to take them, and where to run."""
    if is_tensor(weight):
        from gridwarp.torch import _places, _tensors

        return _tensors.empty, _tensors.as_plain, _places.place_of(weight, device, deterministic)
    return _empty, as_plain, for_host_arrays(device, deterministic)


def _read_bags(read: Any, input: object, offsets: object, weights: object) -> _bag_kernels.Bags:
    return (
        read("input", input),
        None if offsets is None else read("offsets", offsets),
        None if weights is None else read("per_sample_weights", weights),
    )
