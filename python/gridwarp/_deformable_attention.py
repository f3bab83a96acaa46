"""deformable_attention and its backward. Tensors are handed on to gridwarp.torch."""

from __future__ import annotations

from collections.abc import Sequence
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
from gridwarp._options import attention_options


def deformable_attention(
    value: Array,
    shapes: Any,
    locations: Array,
    weights: Array,
    *,
    points_per_level: Sequence[int] | None = None,
    device: str | None = None,
) -> Array:
    """For each query and head, sum weighted linear samples from a pyramid of feature maps.

    Args:
        value: (N, S, M, D), for M heads of D channels. S runs through each level's pixels in turn.
        shapes: (H, W) or (depth, H, W) for each of the L levels, as a sequence or an integer array.
            An array on a GPU makes the call wait for that GPU.
        locations: (N, Q, M, L, P, 2 or 3), x first. 0 and 1 are a level's outer edges, and there
            are zeros outside.
        weights: (N, Q, M, L, P), used as given.
        points_per_level: L counts. The axes L and P are then one axis of their sum.
        device: where to run host arrays, such as "vulkan" or "cuda:1". None is where they are.

    Returns:
        (N, Q, M * D), contiguous, of the kind and type of `value`. A tensor is differentiable.
    """
    if (proxy := fx_proxy_among(value, shapes, locations, weights)) is not None:
        return cast("Array", as_fx_node(proxy, deformable_attention, locals()))
    options = attention_options(shapes, points_per_level, device)
    if is_tensor(value):
        import gridwarp.torch._attention_ops as on_tensors

        return cast("Array", on_tensors.deformable_attention(value, locations, weights, options))
    arrays = (
        as_plain("value", value),
        as_plain("locations", locations),
        as_plain("weights", weights),
    )
    return cast("Array", _core.deformable_attention(*arrays, options))


def deformable_attention_backward(
    grad_output: Array,
    value: Array,
    shapes: Any,
    locations: Array,
    weights: Array,
    *,
    points_per_level: Sequence[int] | None = None,
    need_value: bool = True,
    need_locations: bool = True,
    need_weights: bool = True,
    deterministic: bool = False,
    device: str | None = None,
) -> tuple[Array | None, Array | None, Array | None]:
    """Return the gradients for `value`, `locations` and `weights`, for callers with no autograd.

    Each has the shape, type and memory order of its argument. One that is not needed is None, and
    is neither computed nor allocated. Only CUDA and ROCm heed `deterministic`: the other back ends
    always are.
    """
    options = attention_options(shapes, points_per_level, device)
    read = plain_reader_for(value)
    arrays = (
        read("grad_output", grad_output),
        read("value", value),
        read("locations", locations),
        read("weights", weights),
    )
    wanted = bool(need_value), bool(need_locations), bool(need_weights)
    if is_tensor(value):
        import gridwarp.torch._attention_ops as on_tensors

        return on_tensors.gradients(arrays, options, wanted, bool(deterministic))
    return _core.deformable_attention_backward(*arrays, options, *wanted, bool(deterministic))
