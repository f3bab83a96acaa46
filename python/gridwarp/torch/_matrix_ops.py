"""The derivatives of a warp's positions, matrix @ (p + displacement[p]), which are never stored.

The kernels compute the positions for themselves. The operator here returns a stand-in with their
shape, a single zero repeated, through which autograd reaches the displacement and the matrix.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp.torch import _private
from gridwarp.torch._operator import DEVICE, Operator, Tensors, Values, Wanted
from gridwarp.torch._tensors import empty_if_wanted


class PositionOptions(NamedTuple):
    size: Values
    indexing: str
    is_wide: bool
    device: str | None


class _PullBackOptions(NamedTuple):
    indexing: str
    device: str | None


class CopyOptions(NamedTuple):
    device: str | None


class _Points:
    """The arithmetic of the positions in PyTorch's own operators, to be differentiated again."""

    def __init__(self, displacement: Any, matrix: Tensor, options: PositionOptions) -> None:
        size, indexing = options.size, options.indexing
        self.dtype = torch.float32 if matrix.is_mps else torch.float64
        steps = [torch.arange(n, dtype=self.dtype, device=matrix.device) for n in size]
        axes = torch.meshgrid(*steps, indexing="ij")
        start = torch.stack(axes if indexing == "ij" else axes[::-1], -1).flatten(0, -2)[None]
        if displacement is not None:
            start = start + displacement.flatten(1, -2)
        # A position that is not finite has no effect, and must not turn a sum into NaN.
        self.start = torch.nn.functional.pad(
            torch.where(start.isfinite(), start, 0), (0, 1), value=1
        )
        self.matrix, self.rank = matrix.to(self.dtype), len(size)
        self.is_projective = matrix.shape[1] > self.rank
        if self.is_projective:
            rows = self.start @ self.matrix.mT
            self.divisor = torch.where(rows[..., -1:] == 0, 1, rows[..., -1:])
            self.positions = rows[..., :-1] / self.divisor

    def _as_rows(self, vectors: Tensor) -> Tensor:
        # Not flatten(), which the vectorised forms of torch.autograd.functional cannot take.
        return vectors.reshape(vectors.shape[0], *self.start.shape[1:-1], self.rank).to(self.dtype)

    def pull_back(self, upstream: Tensor) -> tuple[Tensor, Tensor]:
        of_rows = self._as_rows(upstream)
        if self.is_projective:
            of_last = -(of_rows * self.positions).sum(-1, keepdim=True)
            of_rows = torch.cat([of_rows, of_last], -1) / self.divisor
        return (of_rows @ self.matrix[..., :-1]).reshape(upstream.shape), of_rows.mT @ self.start

    def push_forward(self, of_displacement: Any, of_matrix: Any) -> Tensor:
        rows: Any = 0
        if of_displacement is not None:
            rows = self._as_rows(of_displacement) @ self.matrix[..., :-1].mT
        if of_matrix is not None:
            rows = rows + self.start @ of_matrix.to(self.dtype).mT
        change: Tensor = (
            (rows[..., :-1] - self.positions * rows[..., -1:]) / self.divisor
            if self.is_projective
            else rows
        )
        return change


class _Positions(Operator):
    name = "warp_positions"
    schema = (
        "(Tensor? displacement, Tensor matrix, SymInt[] size, str indexing, bool is_wide, "
        f"{DEVICE}) -> Tensor"
    )
    tensor_count = 2
    Options = PositionOptions

    def kernel(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        stand_in = self.fake(tensors, options, wanted)
        # Only the one element, since zero_() would write it once for each repetition.
        stand_in[(slice(1),) * stand_in.dim()].zero_()
        return stand_in

    def fake(self, tensors: Tensors, options: Any, _: Wanted) -> Any:
        displacement, matrix = tensors
        is_broadcast = displacement is None or (
            isinstance(displacement.shape[0], int) and displacement.shape[0] == 1
        )
        batch = matrix.shape[0] if is_broadcast else displacement.shape[0]
        shape = (batch, *options.size, len(options.size))
        dtype = torch.float64 if options.is_wide else torch.float32
        if _private.has_tangents():  # a tangent is given the strides of its value
            return matrix.new_zeros(shape, dtype=dtype)
        return matrix.new_empty_strided(shape, [0] * len(shape), dtype=dtype)

    def vjp(self, saved: Tensors, options: Any, needs: Values, *cotangents: Any) -> Values:
        displacement, matrix = saved
        (upstream,) = cotangents
        runs_shaders = matrix.is_mps or str(options.device).startswith(("vulkan", "metal", "mps"))
        if runs_shaders or not (torch.is_grad_enabled() or _private.has_tangents()):
            where = _PullBackOptions(options.indexing, options.device)
            gradients = _pull_back((upstream, *saved), where, tuple(needs))
        else:
            gradients = _Points(displacement, matrix, options).pull_back(upstream)
        return [
            gradient.sum_to_size(tensor.shape).to(tensor.dtype) if is_needed else None
            for gradient, tensor, is_needed in zip(gradients, saved, needs, strict=True)
        ]

    def jvp(self, tensors: Tensors, options: Any, _: Wanted, tangents: Values) -> Any:
        displacement, matrix = tensors
        like = self.fake(tensors, options, ())
        change = _Points(displacement, matrix, options).push_forward(*tangents)
        return change.to(like.dtype).reshape(like.shape)


class _PullBack(Operator):
    """The last derivative that is taken: only the shaders come here when more may follow."""

    name = "warp_positions_backward"
    schema = (
        "(Tensor grad_positions, Tensor? displacement, Tensor matrix, str indexing, "
        f"bool need_displacement, bool need_matrix, {DEVICE}) -> (Tensor, Tensor)"
    )
    tensor_count = 3
    Options = _PullBackOptions
    typed_like = (0, 0)

    def kernel(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        upstream, displacement, matrix = tensors
        gradients = self.fake(tensors, options, wanted)
        arrays = (options.indexing, None, displacement, matrix, None)
        _core.matrix_backward(upstream, arrays, gradients, options.device)
        return gradients

    def fake(self, tensors: Tensors, _: Any, wanted: Wanted) -> Any:
        return empty_if_wanted(tensors[1:], wanted)

    def vjp(self, *_: Any) -> Values:
        raise ValueError("warp: Vulkan and Metal have first-order gradients only")

    jvp = vjp  # type: ignore[assignment]


class _Copy(Operator):
    """A copy of a constant that compilers cannot see through.

    Inductor drops a plain clone(), or saves the original for backward and clones it only then.
    """

    name = "copy_matrix"
    schema = f"(Tensor matrix, {DEVICE}) -> Tensor"
    tensor_count = 1
    Options = CopyOptions

    def kernel(self, tensors: Tensors, _options: Any, _wanted: Wanted) -> Any:
        return tensors[0].clone()

    def fake(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        return self.kernel(tensors, options, wanted)


opaque_copy = _Copy()
positions = _Positions()
_pull_back = _PullBack()
