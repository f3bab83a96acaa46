"""The derivatives of a warp's positions, matrix @ (p + displacement[p]), which are never stored.

The kernels compute the positions for themselves. The operator here returns a stand-in with their
shape and no memory, through which autograd reaches the displacement and the matrix.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp.torch import _places, _state
from gridwarp.torch._operator import DEVICE, Operator, Values


def _stand_in(
    displacement: Any, matrix: Tensor, size: Values, _indexing: str, is_wide: bool, **_: Any
) -> Tensor:
    is_broadcast = displacement is None or (
        isinstance(displacement.shape[0], int) and displacement.shape[0] == 1
    )
    shape = (matrix.shape[0] if is_broadcast else displacement.shape[0], *size, len(size))
    dtype = torch.float64 if is_wide else torch.float32
    if _state.has_tangents():  # a tangent is given the strides of its value
        return matrix.new_empty(shape, dtype=dtype)
    return matrix.new_empty_strided(shape, [0] * len(shape), dtype=dtype)


class _Points:
    """The arithmetic of the positions in PyTorch's own operators, to be differentiated again."""

    def __init__(self, displacement: Any, matrix: Tensor, size: Values, indexing: str) -> None:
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
    kernel = staticmethod(_stand_in)
    fake = staticmethod(_stand_in)

    def vjp(self, saved: Values, options: Values, needs: Values, *cotangents: Any) -> Values:
        displacement, matrix = saved
        (upstream,) = cotangents
        runs_shaders = matrix.is_mps or str(self.device).startswith(("vulkan", "metal", "mps"))
        if runs_shaders or not (torch.is_grad_enabled() or _state.has_tangents()):
            gradients = pull_back.on(self.device)((upstream, *saved), (options[1], *needs))
        else:
            gradients = _Points(displacement, matrix, *options[:2]).pull_back(upstream)
        return [
            gradient.sum_to_size(tensor.shape).to(tensor.dtype) if is_needed else None
            for gradient, tensor, is_needed in zip(gradients, saved, needs, strict=True)
        ]

    def jvp(self, tensors: Values, options: Values, tangents: Values) -> Any:
        like = _stand_in(*tensors, *options)
        return (
            _Points(*tensors, *options[:2])
            .push_forward(*tangents)
            .to(like.dtype)
            .reshape(like.shape)
        )


def _fake_pull_back(
    upstream: Tensor, displacement: Any, matrix: Tensor, _indexing: str, *needs: bool
) -> tuple[Tensor, Tensor]:
    return (
        torch.empty_like(displacement) if needs[0] else upstream.new_empty(0),
        torch.empty_like(matrix) if needs[1] else upstream.new_empty(0),
    )


def _pull_back(
    upstream: Tensor,
    displacement: Any,
    matrix: Tensor,
    indexing: str,
    *needs: bool,
    device: str | None = None,
) -> tuple[Tensor, Tensor]:
    gradients = _fake_pull_back(upstream, displacement, matrix, indexing, *needs)
    wanted = tuple(
        each if is_needed else None for each, is_needed in zip(gradients, needs, strict=True)
    )
    _core.matrix_backward(
        upstream,
        (indexing, None, displacement, matrix, ()),
        wanted,
        _places.place_of(upstream, device),
    )
    return gradients


class _PullBack(Operator):
    """The last derivative that is taken: only the shaders come here when more may follow."""

    name = "warp_positions_backward"
    schema = (
        "(Tensor grad_positions, Tensor? displacement, Tensor matrix, str indexing, "
        f"bool need_displacement, bool need_matrix, {DEVICE}) -> (Tensor, Tensor)"
    )
    tensor_count = 3
    kernel = staticmethod(_pull_back)
    fake = staticmethod(_fake_pull_back)

    def vjp(self, *_: Any) -> Values:
        raise ValueError("warp: Vulkan and Metal have first-order gradients only")

    jvp = vjp  # type: ignore[assignment]


def _clone(matrix: Tensor, **_: Any) -> Tensor:
    return matrix.clone()


class _Copy(Operator):
    """A copy of a constant that compilers cannot see through.

    Inductor drops a plain clone(), or saves the original for backward and clones it only then.
    """

    name = "copy_matrix"
    schema = f"(Tensor matrix, {DEVICE}) -> Tensor"
    tensor_count = 1
    kernel = staticmethod(_clone)
    fake = staticmethod(_clone)


opaque_copy = _Copy()
positions = _Positions()
pull_back = _PullBack()
