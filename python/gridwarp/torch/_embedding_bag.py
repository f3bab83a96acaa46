"""gridwarp.embedding_bag on tensors."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from gridwarp import _core
from gridwarp._options import BagOptions, Bags
from gridwarp.torch import _onnx
from gridwarp.torch._bag_ops import pool, renorm
from gridwarp.torch._operator import is_sharded
from gridwarp.torch._tensors import require_tensor


def embedding_bag(
    weight: Any, bags: Bags, options: BagOptions, max_norm: float | None, norm_type: float
) -> Any:
    input, offsets, sample_weights = bags
    require_tensor("input", input)
    if offsets is not None:
        require_tensor("offsets", offsets)
    if sample_weights is not None:
        require_tensor("per_sample_weights", sample_weights)
    if _onnx.is_exporting():
        if options.bits:
            raise ValueError("weight is quantized, which does not export to ONNX")
        return F.embedding_bag(
            input,
            weight,
            offsets,
            max_norm,
            norm_type,
            options.scale_grad_by_freq,
            options.mode,
            options.sparse,
            sample_weights,
            options.include_last_offset,
            options.padding_idx,
        )
    if input.is_nested:
        bags, options = _unnested(*bags), options._replace(include_last_offset=True)
    if (options.sparse or options.bits or max_norm is not None) and is_sharded(weight):
        raise ValueError(
            "weight is a DTensor, which cannot be quantized, or have max_norm or a sparse gradient"
        )
    if max_norm is not None:
        renorm(weight, bags, options, float(max_norm), float(norm_type))
    need_winners = options.mode == "max" and weight.requires_grad and torch.is_grad_enabled()
    return pool((weight, *bags), options, (need_winners,))[0]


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


_core.open_embedding_bag(BagOptions, pool.record)
