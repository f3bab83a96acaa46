"""gridwarp.embedding_bag on tensors."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from gridwarp._bag_kernels import Bags
from gridwarp._options import BagOptions
from gridwarp.torch import _onnx, _state
from gridwarp.torch._bag_ops import pool
from gridwarp.torch._tensors import require_tensor


def embedding_bag(
    weight: Any,
    bags: Bags,
    options: BagOptions,
    sparse: bool,
    max_norm: float | None,
    norm_type: float,
    device: str | None,
) -> Any:
    input, offsets, sample_weights = bags
    mode, include_last_offset, padding_idx, by_frequency = options
    require_tensor("input", input)
    if offsets is not None:
        require_tensor("offsets", offsets)
    if sample_weights is not None:
        require_tensor("per_sample_weights", sample_weights)
    if _onnx.is_exporting():
        return F.embedding_bag(
            input,
            weight,
            offsets,
            max_norm,
            norm_type,
            by_frequency,
            mode,
            sparse,
            sample_weights,
            include_last_offset,
            padding_idx,
        )
    if input.is_nested:
        bags, options = _unnested(*bags), (mode, True, padding_idx, by_frequency)
    if _state.is_sharded(weight) and (sparse or max_norm is not None):
        raise ValueError(
            "weight is a DTensor, which can have neither max_norm nor a sparse gradient"
        )
    if max_norm is not None:
        with torch.no_grad():
            torch.ops.gridwarp.embedding_bag_renorm_(
                weight.detach(), *bags, *options, float(max_norm), float(norm_type), device
            )
    need_winners = mode == "max" and weight.requires_grad and torch.is_grad_enabled()
    return pool.call((weight, *bags), (*options, sparse, need_winners), device)[0]


def _unnested(input: Any, offsets: Any, sample_weights: Any) -> Bags:
    if input.layout != torch.jagged or input.dim() != 2 or input.lengths() is not None:
        raise ValueError("input is nested, but not as a contiguous jagged tensor with 2 axes")
    if offsets is not None:
        raise ValueError("input is nested, which gives its bags, so there can be no offsets")
    if sample_weights is not None and not (
        sample_weights.is_nested and sample_weights.shape == input.shape
    ):
        raise ValueError("input is nested, so per_sample_weights must be nested in the same way")
    return (
        input.values(),
        input.offsets(),
        None if sample_weights is None else sample_weights.values(),
    )
