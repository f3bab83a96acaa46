"""The calls of cliffs.py. Each sweep varies a factor or two around a plain call."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import workloads
from timing import Call
from torch import Tensor

import gridwarp

Sweep = tuple[str, list[tuple[str, Any]]]  # a title, and cases with their names

IN_ORDER = "gridwarp, with the channels in order"


def sparse(spacing: int) -> Callable[[tuple[int, ...]], Tensor]:
    """Scattered points, one for `spacing` pixels on each axis."""
    return lambda shape: workloads.anywhere(*(max(n // spacing, 1) for n in shape[2:]))(shape)


GRIDS: dict[str, Callable[[tuple[int, ...]], Tensor]] = {
    "smooth": workloads.flow,
    "scattered": lambda shape: workloads.anywhere(*shape[2:])(shape),
    "mostly outside": lambda shape: workloads.flow(shape) * 4,
    "scattered, mostly outside": lambda shape: workloads.anywhere(*shape[2:])(shape) * 4,
    "transposed": lambda shape: workloads.flow(shape).flip(-1),
    "sparse": sparse(8),
    "one place": lambda shape: workloads.flow(shape) * 0,
}
# Only for large inputs, since on small ones they would all be a point or two.
SPARSE_GRIDS = {f"spacing {spacing}": sparse(spacing) for spacing in (4, 8, 16, 32, 64)}
LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "planar": lambda image: image,
    "channels last": lambda image: image.movedim(1, -1).contiguous().movedim(-1, 1),
    "transposed": lambda image: image.mT.contiguous().mT,
    "every other": lambda image: image.repeat_interleave(2, -1)[..., ::2],
}


def step(forward: Call, leaves: list[Tensor], upstream: Tensor) -> Call:
    def train() -> None:
        forward().backward(upstream)
        for leaf in leaves:
            leaf.grad = None

    return train if leaves else forward


@dataclass(frozen=True)
class Sample:
    size: tuple[int, ...]
    batch: int = 1
    channels: int = 3
    dtype: torch.dtype = torch.float32
    layout: str = "planar"
    mode: str = "bilinear"
    padding_mode: str = "zeros"
    grid: str = "smooth"

    def calls(self, trains: bool) -> dict[str, Call]:
        shape = (self.batch, self.channels, *self.size)
        image = LAYOUTS[self.layout]((torch.rand(shape) * 100).to(self.dtype))
        grid = (GRIDS | SPARSE_GRIDS)[self.grid](shape)
        upstream = torch.randn(*shape[:2], *grid.shape[1:-1]).to(self.dtype)
        if self.dtype == torch.float64:
            grid = grid.double()

        def with_casts(image: Tensor, *rest: Any, **options: Any) -> Tensor:
            # PyTorch refuses integers, and its 16-bit kernels are inexact and can crash.
            return F.grid_sample(image.to(grid.dtype), *rest, **options).to(image.dtype)

        theirs = F.grid_sample if image.dtype == grid.dtype else with_casts
        functions = {"gridwarp": gridwarp.grid_sample, "PyTorch": theirs}
        leaves = [tensor.requires_grad_() for tensor in (image, grid) if trains]
        return {
            name: step(
                partial(each, image, grid, self.mode, self.padding_mode, align_corners=True),
                leaves,
                upstream,
            )
            for name, each in functions.items()
        }

    def can_train(self) -> bool:
        return self.dtype.is_floating_point


@dataclass(frozen=True)
class ReversedChannels:
    """A BGR view of a NumPy picture. PyTorch has no negative strides, so it flips its result."""

    dtype: str
    channels: int
    mode: str
    by_matrix: bool

    def calls(self, _trains: bool) -> dict[str, Call]:
        size = 512
        picture = (np.random.default_rng(1).random((size, size, self.channels)) * 100).astype(
            self.dtype
        )
        planes = torch.from_numpy(picture).movedim(-1, 0)[None]
        options = {"indexing": "xy", "mode": self.mode, "layout": "HWC"}
        half = (size - 1) / 2
        if self.by_matrix:
            turn = np.array([[0.98, 0.17], [-0.17, 0.98]])
            theta = torch.tensor(np.c_[turn, [0, 0]], dtype=torch.float32)[None]
            grid = F.affine_grid(theta, list(planes.shape), align_corners=True)
            ours = partial(gridwarp.warp, matrix=np.c_[turn, half - turn.sum(1) * half], **options)
        else:
            grid = workloads.flow(planes.shape)
            points = ((grid[0] + 1) * half).contiguous().numpy()
            ours = partial(gridwarp.sample, points=points, **options)

        def theirs() -> Tensor:
            result = F.grid_sample(planes.float(), grid, self.mode, align_corners=True)
            return result.flip(1).to(planes.dtype)

        return {
            "gridwarp": partial(ours, picture[..., ::-1]),
            "PyTorch": theirs,
            IN_ORDER: partial(ours, picture),
        }

    def can_train(self) -> bool:
        return False


@dataclass(frozen=True)
class Pool:
    rows: int = 50_000
    columns: int = 64
    bags: int = 512
    length: int = 40
    dtype: torch.dtype = torch.float32
    index_type: torch.dtype = torch.int64
    mode: str = "sum"
    is_weighted: bool = False

    def calls(self, trains: bool) -> dict[str, Call]:
        table = torch.randn(self.rows, self.columns).to(self.dtype).requires_grad_(trains)
        indices = torch.randint(self.rows, (self.bags * self.length,), dtype=self.index_type)
        offsets = torch.arange(self.bags, dtype=self.index_type) * self.length
        weights = (
            torch.rand(len(indices)).to(self.dtype).requires_grad_(trains)
            if self.is_weighted
            else None
        )
        upstream = torch.randn(self.bags, self.columns).to(self.dtype)
        leaves = [tensor for tensor in (table, weights) if tensor is not None and trains]
        functions = {"gridwarp": gridwarp.embedding_bag, "PyTorch": F.embedding_bag}
        return {
            name: step(
                partial(each, indices, table, offsets, mode=self.mode, per_sample_weights=weights),
                leaves,
                upstream,
            )
            for name, each in functions.items()
        }

    def can_train(self) -> bool:
        return True


FLOATS = [torch.float16, torch.bfloat16, torch.float64]
SAMPLE_FACTORS: dict[str, list[Any]] = {
    "channels": [1, 2, 3, 4, 5, 7, 8, 9, 16, 33, 64, 256],
    "batch": [2, 16],
    "dtype": [*FLOATS, torch.uint8, torch.int16, torch.uint16],
    "layout": list(LAYOUTS)[1:],
    "mode": ["nearest", "bicubic"],
    "padding_mode": ["border", "reflection"],
    "grid": list(GRIDS)[1:],
}
SIZES = [(n, n) for n in (8, 32, 100, 512, 1024, 2048, 4600)] + [
    (n, n, n) for n in (2, 8, 20, 64, 128)
]
POOL_FACTORS: dict[str, list[Any]] = {
    "rows": [100, 2_000_000],
    "columns": [1, 3, 8, 17, 64, 100, 128, 256, 1024],
    "bags": [1, 32, 20_000],
    "length": [1, 4, 2000],
    "dtype": FLOATS,
    "index_type": [torch.int32],
    "mode": ["mean", "max"],
    "is_weighted": [True],
}


def _around(title: str, base: Any, factors: dict[str, list[Any]]) -> Iterator[Sweep]:
    for factor, values in factors.items():
        yield (
            f"{title}: {factor}",
            [(str(each), replace(base, **{factor: each})) for each in values],
        )


def of_sampling() -> Iterator[Sweep]:
    sizes = [*map(Sample, SIZES), Sample((410,) * 3, channels=1)]
    yield "size", [(str(case.size), case) for case in sizes]
    bases = {
        "2D": Sample((256, 256)),
        "3D": Sample((32, 32, 64)),
        "2D, 32 channels last": Sample((64, 64), 4, 32, layout="channels last"),
        "2D, scattered": Sample((256, 256), 2, 6, grid="scattered"),
        "2D, tiny items": Sample((8, 8), 512),
    }
    for title, base in bases.items():
        yield from _around(title, base, SAMPLE_FACTORS)
    large = {
        "2D": Sample((1024, 1024)),
        "3D": Sample((128, 128, 128)),
        "2D, 32 channels": Sample((256, 256), 4, 32),
    }
    for title, base in large.items():
        yield from _around(f"sparse in {title}", base, {"grid": list(SPARSE_GRIDS)})
    for dtype in "uint8", "uint16", "float32":
        levels = itertools.product((3, 4), ("nearest", "bilinear", "bicubic"), (False, True))
        yield (
            f"reversed channels: {dtype}",
            [
                (
                    f"x {channels}, {mode}, {'warp' if by_matrix else 'sample'}",
                    ReversedChannels(dtype, channels, mode, by_matrix),
                )
                for channels, mode, by_matrix in levels
            ],
        )


def of_bags() -> Iterator[Sweep]:
    return _around("bags", Pool(), POOL_FACTORS)
