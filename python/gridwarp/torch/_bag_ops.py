"""The embedding_bag operators. Sum and mean are linear in the table and in the per-sample weights,
and max is linear in the table once its winners are known, so their derivatives are the same again.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gridwarp.torch import _bag_kernels, _state
from gridwarp.torch._operator import DEVICE, LIBRARY, Operator, Values
from gridwarp.torch._tensors import add

_BAGS = "Tensor input, Tensor? offsets, Tensor? per_sample_weights"
# Not "mode": PyTorch's functionalization has an argument of that name itself.
_OPTIONS = "str pooling, bool include_last_offset, SymInt? padding_idx, bool scale_grad_by_freq"


def shape_only(like: Tensor, shape: Values) -> Tensor:
    """Stand in for a table whose values are not needed."""
    return like.new_zeros(()).expand(*shape)


def _pooled(device: str | None, table: Tensor, bags: Values, winners: Any, options: Values) -> Any:
    """Pool a table of tangents as the real table was pooled."""
    mode, include_last_offset, padding_idx = options[:3]
    if mode != "max":
        return pool.on(device)(
            (table, *bags), (mode, include_last_offset, padding_idx, False, False, False)
        )[0]
    ones = torch.ones((), device=table.device).expand(table.shape[0], 1)
    sizes = _pooled(device, ones, bags, None, ("sum", include_last_offset, padding_idx))
    return torch.where(sizes > 0, table.gather(0, winners.long()), 0)


def _row_counts(
    device: str | None, table: Tensor, upstream: Tensor, bags: Values, options: Values
) -> Any:
    ones = torch.ones((), device=table.device).expand(upstream.shape[0], 1)
    tensors = (ones, shape_only(ones, (table.shape[0], 1)), *bags[:2], None, None)
    return pool_backward.on(device)(tensors, ("sum", *options[1:3], False, False, True, False))[0]


class _EmbeddingBag(Operator):
    name = "embedding_bag"
    schema = (
        f"(Tensor weight, {_BAGS}, {_OPTIONS}, bool sparse, bool need_max_indices, {DEVICE}) "
        "-> (Tensor, Tensor)"
    )
    tensor_count = 4
    kernel = staticmethod(_bag_kernels.forward)
    fake = staticmethod(_bag_kernels.fake_forward)

    def saved(self, tensors: Values, options: Values, output: Any) -> Values:
        weight, input, offsets, sample_weights = tensors
        winners = output[1] if options[-1] else None
        # The table is kept only where its values matter, so that max_norm may go on changing it.
        has_trained_weights = sample_weights is not None and sample_weights.requires_grad
        needs_values = has_trained_weights or (options[0] == "max" and winners is None)
        if not needs_values and not _state.is_sharded(weight):  # a stand-in would not be
            weight = shape_only(weight, weight.shape)
        return weight, input, offsets, sample_weights, winners

    def vjp(self, saved: Values, options: Values, needs: Values, *cotangents: Any) -> Values:
        if cotangents[0] is None:
            return None, None, None, None
        to_weight, to_sample_weights = pool_backward.on(self.device)(
            (cotangents[0], *saved), (*options[:5], needs[0], needs[3])
        )
        return to_weight if needs[0] else None, None, None, to_sample_weights if needs[3] else None

    def jvp(self, tensors: Values, options: Values, tangents: Values) -> Any:
        weight, input, offsets, _ = tensors
        total = None
        if tangents[0] is not None:
            winners = self(tensors, (*options[:5], True))[1] if options[0] == "max" else None
            total = _pooled(self.device, tangents[0], tensors[1:], winners, options)
        if tangents[3] is not None:
            total = add(
                total, _pooled(self.device, weight, (input, offsets, tangents[3]), None, options)
            )
        return total, None


class _EmbeddingBagBackward(Operator):
    name = "embedding_bag_backward"
    schema = (
        f"(Tensor grad_output, Tensor weight, {_BAGS}, Tensor? max_indices, {_OPTIONS}, "
        f"bool sparse, bool need_weight, bool need_per_sample_weights, {DEVICE}) "
        "-> (Tensor, Tensor)"
    )
    tensor_count = 6
    kernel = staticmethod(_bag_kernels.backward)
    fake = staticmethod(_bag_kernels.fake_backward)

    def vjp(self, saved: Values, options: Values, needs: Values, *cotangents: Any) -> Values:
        upstream, weight, input, offsets, _, winners = saved
        of_weight, of_sample_weights = cotangents
        unscaled = (*options[:3], False, options[4])
        to_upstream = to_weight = to_sample_weights = None
        if options[-2] and of_weight is not None:
            table, bags = of_weight.to_dense() if of_weight.is_sparse else of_weight, saved[2:5]
            if options[3]:
                table = table / _row_counts(self.device, table, upstream, bags, options).clamp(
                    min=1
                ).to(torch.int64)
            if options[0] == "max" and winners is None:
                winners = pool.on(self.device)((weight, *bags), (*unscaled, True))[1]
            if needs[0]:
                to_upstream = _pooled(self.device, table, bags, winners, options)
            if needs[4]:
                to_sample_weights = self((upstream, table, *bags, None), (*unscaled, False, True))[
                    1
                ]
        if options[-1] and of_sample_weights is not None:
            bags = (input, offsets, of_sample_weights)
            if needs[0]:
                to_upstream = add(to_upstream, _pooled(self.device, weight, bags, None, options))
            if needs[1]:
                to_weight = self((upstream, weight, *bags, None), (*unscaled, True, False))[0]
        return to_upstream, to_weight, None, None, to_sample_weights, None

    def jvp(self, tensors: Values, options: Values, tangents: Values) -> Any:
        def changed(position: int, need_weight: bool, need_sample_weights: bool) -> Any:
            args = (*tensors[:position], tangents[position], *tensors[position + 1 :])
            return self(args, (*options[:5], need_weight, need_sample_weights))

        totals: list[Any] = [None, None] if tangents[0] is None else list(changed(0, *options[5:]))
        if tangents[4] is not None and options[5]:
            totals[0] = add(totals[0], changed(4, True, False)[0])
        if tangents[1] is not None and options[6]:
            totals[1] = add(totals[1], changed(1, False, True)[1])
        return self.or_zeros(totals, tensors, options)


pool = _EmbeddingBag()
pool_backward = _EmbeddingBagBackward()

LIBRARY.define(
    f"embedding_bag_renorm_(Tensor(a!) weight, {_BAGS}, {_OPTIONS}, "
    f"float max_norm, float norm_type, {DEVICE}) -> ()"
)
LIBRARY.impl("embedding_bag_renorm_", _bag_kernels.renorm, "CompositeExplicitAutograd")
torch.library.register_fake("gridwarp::embedding_bag_renorm_", lambda *_: None, lib=LIBRARY)
