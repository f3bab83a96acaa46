"""The kinds of work that the benchmark times, on synthetic data of realistic shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

import gridwarp


def spelt(shape: Sequence[int]) -> str:
    return f"({','.join(map(str, shape))})"


@dataclass(frozen=True)
class Sampling:
    name: str
    input_shape: tuple[int, ...]
    make_grid: Callable[[tuple[int, ...]], Tensor]
    mode: str = "bilinear"
    padding_mode: str = "zeros"
    gradients: tuple[str, ...] = ()
    dtype: torch.dtype = torch.float32
    channels_last: bool = False
    eikonal: bool = False  # a loss on the grid gradient, which takes a second backward

    def tensors(self) -> tuple[Tensor, Tensor]:
        torch.manual_seed(1)
        image = torch.randn(self.input_shape).to(self.dtype)
        if self.channels_last:
            image = image.movedim(1, -1).contiguous().movedim(-1, 1)
        return image, self.make_grid(self.input_shape).to(self.dtype)

    def shapes(self) -> str:
        return f"{spelt(self.input_shape)} at {spelt(self.make_grid(self.input_shape).shape[1:-1])}"


def flow(shape: tuple[int, ...]) -> Tensor:
    """The identity, moved by a few pixels in a way that changes over some 24 pixels."""
    batch, _, *size = shape
    rank = len(size)
    knots = torch.randn(batch, rank, *(n // 24 + 2 for n in size))
    moves = F.interpolate(knots, size, mode="bilinear" if rank == 2 else "trilinear").movedim(1, -1)
    axes = torch.meshgrid(*(torch.linspace(-1, 1, n) for n in size), indexing="ij")
    return torch.stack(axes[::-1], -1) + moves * 6 / torch.tensor(size[::-1])


def anywhere(*points: int) -> Callable[[tuple[int, ...]], Tensor]:
    return lambda shape: torch.empty(shape[0], *points, len(points)).uniform_(-1, 1)


def patches(shape: tuple[int, ...]) -> Tensor:
    """One 9 x 9 patch of pixels in each item, as in a correlation lookup."""
    ys, xs = torch.meshgrid(*(torch.arange(-4, 5) * 2 / (n - 1) for n in shape[2:]), indexing="ij")
    return anywhere(1, 1)(shape) + torch.stack([xs, ys], -1)


def around_queries(shape: tuple[int, ...]) -> Tensor:
    """Four points near each of 8192 queries that go through the map row by row."""
    queries = flow(shape).flatten(1, 2)[:, :8192, None]
    return queries + 0.04 * torch.randn(shape[0], 8192, 4, 2)


def along_rays(shape: tuple[int, ...]) -> Tensor:
    starts, ends = anywhere(1024, 1)(shape), anywhere(1024, 1)(shape)
    return starts + (ends - starts) * torch.linspace(0, 1, 48)[:, None]


BOTH = ("input", "grid")
MRI, FRAME, VOLUME = (1, 1, 160, 192, 224), (1, 3, 1080, 1920), (1, 3, 128, 128, 128)
COST_MAPS, FEATURE_MAPS = (2852, 1, 46, 62), (8, 32, 100, 167)

SAMPLING = [
    Sampling("MRI warp", MRI, flow),
    Sampling("MRI warp, nearest", MRI, flow, mode="nearest"),
    Sampling(
        "MRI warp, float64", (1, 1, 96, 96, 96), flow, padding_mode="border", dtype=torch.float64
    ),
    Sampling("volume, random points", VOLUME, anywhere(64, 64, 64)),
    Sampling("1080p flow", FRAME, flow, padding_mode="border"),
    Sampling("1080p flow, cubic", FRAME, flow, mode="bicubic"),
    Sampling("channels-last features", (4, 64, 128, 128), flow, channels_last=True),
    Sampling("correlation lookup", COST_MAPS, patches),
    Sampling("deformable attention", FEATURE_MAPS, around_queries),
    Sampling("MRI warp, training", MRI, flow, gradients=("grid",)),
    Sampling("velocity field, training", (1, 3, 80, 96, 112), flow, gradients=BOTH),
    Sampling("volume, random points, training", VOLUME, anywhere(64, 64, 64), gradients=BOTH),
    Sampling("1080p flow, training", FRAME, flow, gradients=BOTH),
    Sampling("correlation lookup, training", COST_MAPS, patches, gradients=("input",)),
    Sampling("deformable attention, training", FEATURE_MAPS, around_queries, gradients=BOTH),
    Sampling("triplane, training", (3, 32, 256, 256), along_rays, gradients=("input",)),
    Sampling(
        "triplane, eikonal loss",
        (3, 32, 128, 128),
        anywhere(1, 16384),
        gradients=BOTH,
        eikonal=True,
    ),
]


@dataclass(frozen=True)
class Bags:
    name: str
    rows: int
    columns: int
    mode: str
    is_text: bool = False  # 1024 bags of up to 200 with Zipf's law, or else `lengths` at random
    padding_idx: int | None = None
    gradient: str | None = None  # "dense", or "sparse" with a step of SGD
    lengths: tuple[int, ...] = (100,) * 2048
    dtype: torch.dtype = torch.float32

    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        torch.manual_seed(1)
        lengths = torch.randint(200, (1024,)) if self.is_text else torch.tensor(self.lengths)
        odds = 1 / torch.arange(1, self.rows + 1) if self.is_text else torch.ones(self.rows)
        indices = torch.multinomial(odds, int(lengths.sum()), replacement=True)
        table = torch.randn(self.rows, self.columns).to(self.dtype)
        return table, indices, F.pad(lengths.cumsum(0), (1, -1))

    def shapes(self) -> str:
        bags = (
            "1024 bags of up to 200"
            if self.is_text
            else f"{len(self.lengths)} bags of {max(self.lengths)}"
        )
        return f"{spelt((self.rows, self.columns))}, {bags}"


BAGS = [
    Bags("recommender, sum", 1_000_000, 64, "sum"),
    Bags("recommender, max", 1_000_000, 64, "max"),
    Bags("recommender, sparse training step", 1_000_000, 64, "sum", gradient="sparse"),
    Bags("text, mean", 30_000, 256, "mean", is_text=True),
    Bags("text, mean with padding", 30_000, 256, "mean", is_text=True, padding_idx=0),
    Bags("text, training", 30_000, 256, "mean", is_text=True, gradient="dense"),
]


@dataclass(frozen=True)
class Attention:
    """A layer of Deformable DETR on an image of 800 x 1333: 8 heads of 32, and 4 points a level."""

    name: str
    queries: int | None  # None is one for each pixel, which looks around itself
    trains: bool = False
    dtype: torch.dtype = torch.float32  # of the value
    shapes: tuple[tuple[int, int], ...] = ((100, 167), (50, 84), (25, 42), (13, 21))

    def tensors(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the value, the locations, the weights, and a gradient of the output."""
        torch.manual_seed(1)
        pixels = torch.cat(
            [
                torch.cartesian_prod(*((torch.arange(n) + 0.5) / n for n in shape)).flip(1)
                for shape in self.shapes
            ]
        )
        centres = pixels if self.queries is None else torch.rand(self.queries, 2)
        extents = torch.tensor(self.shapes).flip(1).unsqueeze(1)
        offsets = torch.randn(1, len(centres), 8, len(self.shapes), 4, 2) * 2.5 / extents
        return (
            torch.randn(1, len(pixels), 8, 32).to(self.dtype),
            centres.view(-1, 1, 1, 1, 2) + offsets,
            torch.rand(offsets.shape[:-1]),
            torch.randn(1, len(centres), 256).to(self.dtype),
        )

    def attend(self, is_ours: bool, value: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
        if is_ours:
            return gridwarp.deformable_attention(value, self.shapes, locations, weights)
        # Summing level by level is faster than stacking all of the samples first.
        maps = value[0].float().split([height * width for height, width in self.shapes])
        grids, factors = (2 * locations[0] - 1).transpose(0, 1), weights[0].transpose(0, 1)
        total = 0
        for level, shape in enumerate(self.shapes):
            image = maps[level].permute(1, 2, 0).unflatten(2, shape)
            samples = F.grid_sample(image, grids[:, :, level], align_corners=False)
            total = total + (samples * factors[:, None, :, level]).sum(3)
        return total.flatten(0, 1).T.unsqueeze(0).to(value.dtype)


ATTENTION = [
    Attention("encoder", None),
    Attention("encoder, training", None, trains=True),
    Attention("encoder, bfloat16", None, dtype=torch.bfloat16),
    Attention("decoder", 300),
    Attention("decoder, training", 300, trains=True),
]
