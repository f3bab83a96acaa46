"""The two operators of deformable attention.

The result is linear in the value and in the weights, so a change of either is one more fused call.
Only a change of the locations needs the composition.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._options import AttentionOptions
from gridwarp.torch import _composed_attention as composed
from gridwarp.torch import _onnx, _places
from gridwarp.torch._operator import DEVICE, Operator, Tensors, Values, Wanted
from gridwarp.torch._sample_ops import fold_batch, item_shape
from gridwarp.torch._tensors import add, add_each, empty_if_wanted, require_tensor

_TENSORS = "Tensor value, Tensor locations, Tensor weights"
_OPTIONS = "SymInt[] shapes, int rank, int[] points_per_level"
_NAMES = "value", "locations", "weights"


def deformable_attention(value: Any, locations: Any, weights: Any, options: Any) -> Any:
    tensors = value, require_tensor("locations", locations), require_tensor("weights", weights)
    if _onnx.is_exporting():
        _output_shape(tensors, options)
        return composed.forward(tensors, options)
    return attend(tensors, options)


def gradients(tensors: Tensors, options: Any, wanted: Wanted, deterministic: bool) -> Tensors:
    """The backward kernel."""
    upstream, value, locations, weights = tensors
    arguments = value, locations, weights
    if not _is_on_metal(value):
        need_value, need_locations, need_weights = wanted
        flags = need_value, need_locations, need_weights, deterministic
        return _core.deformable_attention_backward(upstream, *arguments, options, *flags)
    shape = _output_shape(arguments, options)
    if (upstream.dtype, upstream.shape) != (value.dtype, shape):
        raise ValueError(
            f"grad_output is {upstream.dtype} {tuple(upstream.shape)}, "
            f"expected {value.dtype} {shape}"
        )
    with torch.no_grad():
        found = composed.backward(tensors, options, wanted)
        pairs = zip(empty_if_wanted(arguments, wanted), found, strict=True)
        return tuple(None if like is None else like.copy_(each) for like, each in pairs)


def _is_on_metal(tensor: Any) -> bool:
    return _places.type_of(tensor) == "mps"


def _output_shape(tensors: Tensors, options: Any) -> Values:
    """Check a call that the fused kernels do not see."""
    for name, tensor in zip(_NAMES, tensors, strict=True):
        if not tensor.is_floating_point():
            raise TypeError(f"{name} has type {tensor.dtype}, expected a floating type")
    # The tracer of ONNX's older exporter gives sizes as tensors.
    value, locations, weights = (
        [int(size) if isinstance(size, Tensor) else size for size in tensor.shape]
        for tensor in tensors
    )
    if _are_known(*value, *locations, *weights, *options.shapes):
        return _core.deformable_attention_shape(value, locations, weights, options)
    # Symbolic sizes are checked by the kernel, when they have values. The rest is checked now.
    axes = 5 if options.points_per_level else 6
    for name, shape, count in zip(
        _NAMES, (value, locations, weights), (4, axes, axes - 1), strict=True
    ):
        if len(shape) != count:
            raise ValueError(f"{name} has shape {tuple(shape)}, expected {count} axes")
    of_one_query = [1, *value[1:]], [1, 1, *locations[2:]], [1, 1, *weights[2:]]
    if all(_are_known(*sizes) for sizes in (*of_one_query, options.shapes)):
        _core.deformable_attention_shape(*of_one_query, options)
    return value[0], locations[1], value[2] * value[3]


def _are_known(*sizes: Any) -> bool:
    return all(isinstance(size, int) for size in sizes)


class DeformableAttention(Operator):
    name = "deformable_attention"
    schema = f"({_TENSORS}, {_OPTIONS}, {DEVICE}) -> Tensor"
    tensor_count = 3
    Options = AttentionOptions

    def kernel(self, tensors: Tensors, options: Any, _: Wanted) -> Any:
        value, locations, weights = tensors
        if _is_on_metal(value):
            _output_shape(tensors, options)
            return composed.forward(tensors, options)
        return _core.deformable_attention(value, locations, weights, options)

    def fake(self, tensors: Tensors, options: Any, _: Wanted) -> Any:
        return tensors[0].new_empty(_output_shape(tensors, options))

    def vjp(self, saved: Tensors, options: Any, needs: Values, *cotangents: Any) -> Values:
        return attend_backward((*cotangents, *saved), options, tuple(needs))  # type: ignore[no-any-return]

    def jvp(self, tensors: Tensors, options: Any, _: Wanted, tangents: Values) -> Any:
        value, locations, weights = tensors
        of_value, of_locations, of_weights = tangents
        total = None if of_locations is None else composed.forward(tensors, options, of_locations)
        if of_value is not None:
            total = add(total, self((of_value, locations, weights), options))
        if of_weights is not None:
            total = add(total, self((value, locations, of_weights), options))
        return total

    def vmap(self, size: int, dims: Values, tensors: Tensors, options: Any, _: Wanted) -> Any:
        batch = _common_batch(tensors, dims)
        return self(fold_batch(tensors, dims, size, batch), options).unflatten(0, (size, batch))


class DeformableAttentionBackward(Operator):
    name = "deformable_attention_backward"
    schema = (
        f"(Tensor grad_output, {_TENSORS}, {_OPTIONS}, bool need_value, bool need_locations, "
        f"bool need_weights, {DEVICE}) -> (Tensor, Tensor, Tensor)"
    )
    tensor_count = 4
    Options = AttentionOptions
    typed_like = (1, 2, 3)

    def kernel(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        return gradients(tensors, options, wanted, False)

    def fake(self, tensors: Tensors, _: Any, wanted: Wanted) -> Any:
        return empty_if_wanted(tensors[1:], wanted)

    def vjp(self, saved: Tensors, options: Any, needs: Values, *cotangents: Any) -> Values:
        # The results are the gradient of one number, whose Hessian is symmetric.
        to_upstream = attend.jvp(saved[1:], options, (), cotangents) if needs[0] else None
        return to_upstream, *self._hessian_times(cotangents, saved, options, tuple(needs[1:]))

    def jvp(self, tensors: Tensors, options: Any, wanted: Wanted, tangents: Values) -> Any:
        totals = self._hessian_times(tangents[1:], tensors, options, wanted)
        if tangents[0] is None:
            return totals
        return add_each(totals, self((tangents[0], *tensors[1:]), options, wanted))

    def _hessian_times(
        self, changes: Values, tensors: Tensors, options: Any, wanted: Wanted
    ) -> Values:
        """Return how the gradients move with changes of the value, locations and weights."""
        upstream, value, locations, weights = tensors
        of_value, of_locations, of_weights = changes
        totals: Values = [None] * 3
        if of_locations is not None:
            totals = composed.backward(tensors, options, wanted, of_locations)
        if of_value is not None:
            term = (upstream, of_value, locations, weights)
            totals = add_each(totals, self(term, options, (False, *wanted[1:])))
        if of_weights is not None:
            term = (upstream, value, locations, of_weights)
            totals = add_each(totals, self(term, options, (*wanted[:2], False)))
        return totals

    def vmap(self, size: int, dims: Values, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        batch = _common_batch(tensors, dims)
        found = self(fold_batch(tensors, dims, size, batch), options, wanted)
        return [None if each is None else each.unflatten(0, (size, batch)) for each in found]


def _common_batch(tensors: Tensors, dims: Values) -> int:
    """Folding would broadcast a batch of 1, which a plain call refuses."""
    shapes = [item_shape(*pair) for pair in zip(tensors, dims, strict=True)]
    if not shapes[0] or any(shape[:1] != shapes[0][:1] for shape in shapes):
        raise ValueError(
            f"value, locations and weights have the shapes {shapes[-3:]}, expected one batch"
        )
    return shapes[0][0]


attend = DeformableAttention()
attend_backward = DeformableAttentionBackward()
