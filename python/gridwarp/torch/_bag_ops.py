"""The embedding_bag operators. Sum and mean are linear in the table and in the per-sample weights,
and max is linear in the table once its winners are known, so their derivatives are the same again.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._options import BagOptions, Bags
from gridwarp._quantized import columns_of
from gridwarp.torch._operator import DEVICE, LIBRARY, Operator, Tensors, Values, Wanted, is_sharded
from gridwarp.torch._tensors import add, shape_only

_BAGS = "Tensor input, Tensor? offsets, Tensor? per_sample_weights"
# Not "mode": PyTorch's functionalization has an argument of that name itself.
_OPTIONS = "str pooling, bool include_last_offset, SymInt? padding_idx, bool scale_grad_by_freq"
_LAST = f"{DEVICE}, int bits=0"
_ONLY_WEIGHT, _ONLY_SAMPLE_WEIGHTS = (True, False), (False, True)


def _plain(options: BagOptions, mode: str) -> BagOptions:
    return options._replace(mode=mode, scale_grad_by_freq=False, sparse=False)


def _pooled(table: Tensor, bags: Values, winners: Any, options: BagOptions) -> Any:
    """Pool a table of tangents as the real table was pooled."""
    if options.mode != "max":
        return pool((table, *bags), _plain(options, options.mode), (False,))[0]
    ones = torch.ones((), device=table.device).expand(table.shape[0], 1)
    sizes = _pooled(ones, bags, None, _plain(options, "sum"))
    return torch.where(sizes > 0, table.gather(0, winners.long()), 0)


def _row_counts(table: Tensor, upstream: Tensor, bags: Values, options: BagOptions) -> Any:
    ones = torch.ones((), device=table.device).expand(upstream.shape[0], 1)
    tensors = (ones, shape_only(ones, (table.shape[0], 1)), *bags[:2], None, None)
    return _pool_backward(tensors, _plain(options, "sum"), _ONLY_WEIGHT)[0]


def coalesced(rows: Tensor, values: Tensor, weight: Tensor) -> Tensor:
    return torch.sparse_coo_tensor(
        rows[None], values, weight.shape, is_coalesced=True, check_invariants=False
    )


def empty_gradient(weight: Tensor, is_sparse: bool) -> Tensor:
    """What a fake kernel gives for the gradient of a table."""
    if not is_sparse:
        return weight.new_empty(weight.shape)
    rows = weight.new_empty(0, dtype=torch.int64)
    return coalesced(rows, weight.new_empty(0, weight.shape[1]), weight)


class _EmbeddingBag(Operator):
    name = "embedding_bag"
    schema = (
        f"(Tensor weight, {_BAGS}, {_OPTIONS}, bool sparse, bool need_max_indices, {_LAST}) "
        "-> (Tensor, Tensor)"
    )
    tensor_count = 4
    Options = BagOptions
    later_defaults = (0,)
    typed_like = (0, 1)

    def kernel(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        output, _, _, winners = _core.embedding_bag(
            tensors[0], tensors[1:], options, False, *wanted
        )
        return output, winners

    def fake(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        (weight, input, offsets, _), (need_winners,) = tensors, wanted
        has_last = options.include_last_offset
        # The ranks are checked here, and the sizes by the kernel, when they have values.
        ones = None if offsets is None else [1] * offsets.dim()
        _core.embedding_bag_shape([1] * weight.dim(), [1] * input.dim(), ones, has_last)
        bags = input.shape[0] if offsets is None else offsets.shape[0] - int(has_last)
        shape = (bags, columns_of(weight, options.bits))
        output = weight.new_empty(shape, dtype=torch.float32 if options.bits else None)
        return output, input.new_empty(shape) if need_winners else None

    def saved(self, tensors: Tensors, options: Any, results: Any) -> Tensors:
        (weight, input, offsets, sample_weights), (_, winners) = tensors, results
        # The table is kept only where its values matter, so that max_norm may go on changing it.
        has_trained_weights = sample_weights is not None and sample_weights.requires_grad
        needs_values = has_trained_weights or (options.mode == "max" and winners is None)
        if not needs_values and not is_sharded(weight):  # a stand-in would not be
            weight = shape_only(weight, weight.shape)
        return weight, input, offsets, sample_weights, winners

    def vjp(self, saved: Tensors, options: Any, needs: Values, *cotangents: Any) -> Values:
        if cotangents[0] is None:
            return None, None, None, None
        gradients = _pool_backward((cotangents[0], *saved), options, (needs[0], needs[3]))
        return gradients[0], None, None, gradients[1]

    def jvp(self, tensors: Tensors, options: Any, _: Wanted, tangents: Values) -> Any:
        weight, input, offsets, _sample_weights = tensors
        total = None
        if tangents[0] is not None:
            winners = self(tensors, options, (True,))[1] if options.mode == "max" else None
            total = _pooled(tangents[0], tensors[1:], winners, options)
        if tangents[3] is not None:
            total = add(total, _pooled(weight, (input, offsets, tangents[3]), None, options))
        return total, None


class _EmbeddingBagBackward(Operator):
    name = "embedding_bag_backward"
    schema = (
        f"(Tensor grad_output, Tensor weight, {_BAGS}, Tensor? max_indices, {_OPTIONS}, "
        f"bool sparse, bool need_weight, bool need_per_sample_weights, {_LAST}) "
        "-> (Tensor, Tensor)"
    )
    tensor_count = 6
    Options = BagOptions
    later_defaults = (0,)
    typed_like = (1, 1)

    def kernel(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        upstream, weight, input, offsets, sample_weights, winners = tensors
        to_weight, to_sample_weights = _core.embedding_bag_backward(
            upstream, weight, (input, offsets, sample_weights), winners, options, *wanted
        )
        if options.sparse and to_weight is not None:
            rows, values = to_weight
            to_weight = coalesced(rows, values, weight)
        return to_weight, to_sample_weights

    def fake(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        _, weight, _input, _offsets, sample_weights, _winners = tensors
        need_weight, need_sample_weights = wanted
        to_weight = empty_gradient(weight, options.sparse) if need_weight else None
        return to_weight, (
            sample_weights.new_empty(sample_weights.shape) if need_sample_weights else None
        )

    def vjp(self, saved: Tensors, options: Any, needs: Values, *cotangents: Any) -> Values:
        upstream, weight, input, offsets, _, winners = saved
        of_weight, of_sample_weights = cotangents
        unscaled = options._replace(scale_grad_by_freq=False)
        to_upstream = to_weight = to_sample_weights = None
        if of_weight is not None:
            table, bags = of_weight.to_dense() if of_weight.is_sparse else of_weight, saved[2:5]
            if options.scale_grad_by_freq:
                table = table / _row_counts(table, upstream, bags, options).clamp(min=1).long()
            if options.mode == "max" and winners is None:
                winners = pool((weight, *bags), unscaled, (True,))[1]
            if needs[0]:
                to_upstream = _pooled(table, bags, winners, options)
            if needs[4]:
                term = (upstream, table, *bags, None)
                to_sample_weights = self(term, unscaled, _ONLY_SAMPLE_WEIGHTS)[1]
        if of_sample_weights is not None:
            bags = (input, offsets, of_sample_weights)
            if needs[0]:
                to_upstream = add(to_upstream, _pooled(weight, bags, None, options))
            if needs[1]:
                to_weight = self((upstream, weight, *bags, None), unscaled, _ONLY_WEIGHT)[0]
        return to_upstream, to_weight, None, None, to_sample_weights, None

    def jvp(self, tensors: Tensors, options: Any, wanted: Wanted, tangents: Values) -> Any:
        def changed(at: int, results: Wanted) -> Any:
            return self((*tensors[:at], tangents[at], *tensors[at + 1 :]), options, results)

        need_weight, need_sample_weights = wanted
        to_weight, to_sample_weights = (None, None) if tangents[0] is None else changed(0, wanted)
        if tangents[4] is not None and need_weight:
            to_weight = add(to_weight, changed(4, _ONLY_WEIGHT)[0])
        if tangents[1] is not None and need_sample_weights:
            to_sample_weights = add(to_sample_weights, changed(1, _ONLY_SAMPLE_WEIGHTS)[1])
        return to_weight, to_sample_weights


pool = _EmbeddingBag()
_pool_backward = _EmbeddingBagBackward()


def renorm(weight: Tensor, bags: Bags, options: BagOptions, max_norm: float, p: float) -> None:
    *shared, _sparse, _bits, device = options
    with torch.no_grad():
        torch.ops.gridwarp.embedding_bag_renorm_(
            weight.detach(), *bags, *shared, max_norm, p, device
        )


def _renorm(weight: Tensor, input: Tensor, offsets: Any, sample_weights: Any, *rest: Any) -> None:
    # The dispatcher drops the device if it is None.
    mode, has_last, padding_idx, by_frequency, max_norm, p, device, *_ = (*rest, None)
    options = BagOptions(mode, has_last, padding_idx, by_frequency, False, 0, device)
    _core.embedding_bag_renorm(weight, (input, offsets, sample_weights), options, max_norm, p)
    torch.autograd.graph.increment_version(weight)


LIBRARY.define(
    f"embedding_bag_renorm_(Tensor(a!) weight, {_BAGS}, {_OPTIONS}, "
    f"float max_norm, float norm_type, {DEVICE}) -> ()"
)
LIBRARY.impl("embedding_bag_renorm_", _renorm, "CompositeExplicitAutograd")
torch.library.register_fake("gridwarp::embedding_bag_renorm_", lambda *_: None, lib=LIBRARY)
