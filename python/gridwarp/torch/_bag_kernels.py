"""The embedding_bag kernels on tensors, and the shapes of their results.

`options` is mode, include_last_offset, padding_idx and scale_grad_by_freq, and then the operator's
own. A result that is not needed comes back empty.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gridwarp import _bag_kernels, _core
from gridwarp.torch._places import place_of
from gridwarp.torch._tensors import empty


def forward(
    weight: Tensor,
    input: Tensor,
    offsets: Any,
    sample_weights: Any,
    *options: Any,
    device: str | None = None,
) -> tuple[Tensor, Tensor]:
    output, _, _, winners = _bag_kernels.forward(
        empty,
        weight,
        (input, offsets, sample_weights),
        options[:4],
        place_of(weight, device),
        need_winners=options[-1],
    )
    return output, input.new_empty(0) if winners is None else winners


def fake_forward(
    weight: Tensor, input: Tensor, offsets: Any, _: Any, *options: Any
) -> tuple[Tensor, Tensor]:
    include_last_offset = options[1]
    # The ranks are checked here, and the sizes by the kernel, when they have values.
    ones = [None if t is None else [1] * t.dim() for t in (weight, input, offsets)]
    _core.embedding_bag_shape(*ones, include_last_offset)  # type: ignore[arg-type, call-arg]
    bags = input.shape[0] if offsets is None else offsets.shape[0] - int(include_last_offset)
    shape = (bags, weight.shape[1])
    return weight.new_empty(shape), input.new_empty(shape if options[-1] else 0)


def backward(
    grad_output: Tensor,
    weight: Tensor,
    input: Tensor,
    offsets: Any,
    sample_weights: Any,
    winners: Any,
    *options: Any,
    device: str | None = None,
) -> tuple[Tensor, Tensor]:
    sparse, need_weight, need_sample_weights = options[4:]
    to_weight, to_sample_weights = _bag_kernels.backward(
        empty,
        grad_output,
        weight,
        (input, offsets, sample_weights),
        winners,
        options[:4],
        place_of(weight, device),
        sparse=sparse,
        need_weight=need_weight,
        need_sample_weights=need_sample_weights,
    )
    if sparse and need_weight:
        to_weight = _coalesced(to_weight[0], to_weight[1], weight)
    return to_weight if need_weight else weight.new_empty(0), (
        to_sample_weights if need_sample_weights else weight.new_empty(0)
    )


def fake_backward(
    _: Tensor,
    weight: Tensor,
    input: Tensor,
    _offsets: Any,
    sample_weights: Any,
    _winners: Any,
    *options: Any,
) -> tuple[Tensor, Tensor]:
    sparse, need_weight, need_sample_weights = options[4:]
    if sparse and need_weight:
        to_weight = _coalesced(
            empty(input, (0,), int64=True), empty(weight, (0, weight.shape[1])), weight
        )
    else:
        to_weight = weight.new_empty(weight.shape if need_weight else 0)
    return to_weight, sample_weights.new_empty(
        sample_weights.shape
    ) if need_sample_weights else weight.new_empty(0)


def _coalesced(rows: Tensor, values: Tensor, weight: Tensor) -> Tensor:
    return torch.sparse_coo_tensor(
        rows[None], values, weight.shape, is_coalesced=True, check_invariants=False
    )


def renorm(weight: Tensor, input: Tensor, offsets: Any, sample_weights: Any, *options: Any) -> None:
    max_norm, norm_type = options[4:6]
    device = options[6] if len(options) > 6 else None  # the dispatcher drops a None
    bags = (input, offsets, sample_weights)
    _bag_kernels.renorm(weight, bags, max_norm, norm_type, options[:4], place_of(weight, device))
    torch.autograd.graph.increment_version(weight)
