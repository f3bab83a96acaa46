"""Deformable attention as a call of grid_sample for each level.

It stores every sample, so it serves only where the fused kernels do not: derivatives along a change
of the locations, export to ONNX, and tensors on Metal.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gridwarp._options import NO_FILL, AttentionOptions, SampleOptions
from gridwarp.torch import _onnx
from gridwarp.torch._operator import Tensors, Wanted
from gridwarp.torch._sample_ops import sample


class _Level(NamedTuple):
    """One level, with the batch (N, M) as one axis B. In 3D, an axis of 1 comes before Q."""

    image: Tensor  # (B, D, *shape)
    grid: Tensor  # (B, Q, P, 2 or 3)
    directions: Tensor | None  # as the sampling operators take them
    weights: Tensor  # (B, 1, Q, P)
    options: SampleOptions

    def samples(self) -> Tensor:
        """Return (B, D, Q, P)."""
        if _onnx.is_exporting():
            found = _onnx.grid_sample(self.image, self.grid, self.options)
        else:
            found = sample(self[:3], self.options)
        return found if found.dim() == 4 else found.select(2, 0)


def _merged(tensor: Tensor, axis: int) -> Tensor:
    """Join an axis to the next. The vmap of `is_grads_batched` has no rule for `flatten`."""
    shape = tensor.shape
    return tensor.reshape(*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])


def _levels(tensors: Tensors, options: AttentionOptions, along: Tensor | None) -> Iterator[_Level]:
    value, locations, weights = tensors
    is_float64 = any(tensor.dtype == torch.float64 for tensor in tensors)
    real = torch.float64 if is_float64 else torch.float32
    rank = options.rank
    shapes = [options.shapes[at : at + rank] for at in range(0, len(options.shapes), rank)]
    sampling = SampleOptions("linear", "zeros", False, NO_FILL, options.device)

    def by_level(samples: Tensor) -> Any:
        samples = _merged(samples.to(real).transpose(1, 2), 0)
        counts = options.points_per_level
        return samples.split(list(counts), 2) if counts else samples.unbind(2)

    def as_grid(points: Tensor) -> Tensor:
        return points if rank == 2 else points.unsqueeze(1)

    pixels = _merged(value.to(real).permute(0, 2, 3, 1), 0)
    images = pixels.split([math.prod(list(shape)) for shape in shapes], 2)
    grids, factors = by_level(2 * locations.to(real) - 1), by_level(weights)
    changes = None if along is None else by_level(2 * along.to(real))
    for index, shape in enumerate(shapes):
        yield _Level(
            images[index].reshape(*pixels.shape[:2], *shape),
            as_grid(grids[index]),
            None if changes is None else as_grid(changes[index]).unsqueeze(0),
            factors[index].unsqueeze(1),
            sampling,
        )


def forward(tensors: Tensors, options: AttentionOptions, along: Tensor | None = None) -> Tensor:
    """Return the output, or its derivative along a change of the locations."""
    value = tensors[0]
    parts = [(each.samples() * each.weights).sum(3) for each in _levels(tensors, options, along)]
    total = sum(parts[1:], parts[0])
    batch, _, heads, channels = value.shape
    by_query = total.reshape(batch, heads * channels, total.shape[2]).transpose(1, 2)
    return by_query.contiguous().to(value.dtype)


def backward(
    tensors: Tensors, options: AttentionOptions, wanted: Wanted, along: Tensor | None = None
) -> Tensors:
    """Return the gradients of `forward`. The tensors begin with the gradient of its result."""
    upstream, value, locations, weights = tensors
    batch, _, heads, channels = value.shape
    by_head = upstream.transpose(1, 2).reshape(batch * heads, channels, upstream.shape[1], 1)
    to_pixels, to_points, to_factors = [], [], []
    for level in _levels(tensors[1:], options, along):
        if wanted[0] or wanted[1]:
            of_samples = by_head * level.weights
            term = (of_samples if options.rank == 2 else of_samples.unsqueeze(2), *level[:3])
            to_image, to_grid = sample.backward(term, level.options, wanted[:2])
            if wanted[0]:
                to_pixels.append(
                    to_image.reshape(*to_image.shape[:2], math.prod(to_image.shape[2:]))
                )
            if wanted[1]:
                to_points.append(2 * (to_grid if options.rank == 2 else to_grid.select(1, 0)))
        if wanted[2]:
            to_factors.append((by_head * level.samples()).sum(1))

    def joined(parts: list[Tensor], like: Tensor, axis_of_rows: int) -> Tensor | None:
        if not parts:
            return None
        whole = torch.cat(parts, 2)
        whole = whole.reshape(batch, heads, *whole.shape[1:]).movedim(axis_of_rows, 1)
        return whole.reshape(like.shape).to(like.dtype)

    return (
        joined(to_pixels, value, 3),
        joined(to_points, locations, 2),
        joined(to_factors, weights, 2),
    )
