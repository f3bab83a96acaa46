"""What the GPU benchmark times: the common workloads, and a sweep around them for thresholds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
import workloads
from torch import Tensor
from workloads import BOTH, FRAME, MRI, Bags, Sampling, anywhere, flow

FEATURES = (4, 64, 128, 128)

SAMPLING = [
    *(work for work in workloads.SAMPLING if not work.eikonal),  # PyTorch cannot run that one
    Sampling(
        "channels-last features, training", FEATURES, flow, gradients=BOTH, channels_last=True
    ),
]

BAGS = [
    *workloads.BAGS,
    Bags("recommender, training", 1_000_000, 64, "sum", gradient="dense"),
]


def zoomed(factor: float) -> Callable[[tuple[int, ...]], Tensor]:
    """A smooth grid with `factor` times as many points as pixels along each axis."""
    return lambda shape: flow((*shape[:2], *(round(n * factor) for n in shape[2:])))


def _forward_sweep() -> Iterator[Sampling]:
    for channels in (1, 3, 4, 8, 16, 64):
        shape = (max(64 // channels, 2), channels, 256, 256)
        for layout in ("planar", "channels-last")[: 1 + (channels > 1)]:
            grids = {"smooth": flow, "random": anywhere(256, 256), "sparse": anywhere(64, 64)}
            for kind, grid in grids.items():
                name = f"2D, {channels} {layout}, {kind}"
                yield Sampling(name, shape, grid, channels_last=layout != "planar")
    for channels in (1, 4, 16):
        shape = (max(8 // channels, 1), channels, 80, 80, 80)
        for kind, grid in {"smooth": flow, "random": anywhere(64, 64, 64)}.items():
            yield Sampling(f"3D, {channels} planar, {kind}", shape, grid)
    yield Sampling("3D, 16 channels-last, smooth", (1, 16, 80, 80, 80), flow, channels_last=True)
    for dtype in (torch.float16, torch.bfloat16):
        name = str(dtype).removeprefix("torch.")
        yield Sampling(f"256 x 256, {name}", (32, 3, 256, 256), flow, dtype=dtype)
        yield Sampling(f"features, {name}", FEATURES, flow, dtype=dtype)
    yield Sampling("MRI, float16", MRI, flow, dtype=torch.float16)
    yield Sampling("1080p, nearest", FRAME, flow, mode="nearest")
    yield Sampling("1080p, reflection", FRAME, flow, padding_mode="reflection")
    yield Sampling("1080p, cubic, border", FRAME, flow, mode="bicubic", padding_mode="border")
    yield Sampling("1080p, shrunk 4 times", (4, *FRAME[1:]), zoomed(0.25))
    yield Sampling("enlarged 4 times", (8, 3, 128, 128), zoomed(4))
    yield Sampling("digits", (512, 1, 28, 28), flow)
    yield Sampling("one small picture", (1, 3, 64, 64), flow)
    yield Sampling("few points, 256 channels", (2, 256, 64, 64), anywhere(1, 300))
    yield Sampling("4 points an item", (20_000, 3, 8, 8), anywhere(2, 2))


SAMPLING_SWEEP = [
    each
    for work in _forward_sweep()
    for each in (work, replace(work, name=f"{work.name}, training", gradients=BOTH))
]

BAG_SWEEP = [
    each
    for work in (
        Bags("bags of 1", 1_000_000, 64, "sum", lengths=(1,) * 65_536),
        Bags("bags of 4, 16 columns", 1_000_000, 16, "sum", lengths=(4,) * 65_536),
        Bags("bags of 20, 128 columns", 200_000, 128, "mean", lengths=(20,) * 16_384),
        Bags("bags of 20, 50 columns", 200_000, 50, "mean", lengths=(20,) * 16_384),
        Bags("bags of 100, float16", 1_000_000, 128, "sum", dtype=torch.float16),
        Bags("bags of 100, max", 100_000, 64, "max"),
        Bags("a few short bags", 100_000, 64, "sum", lengths=(10,) * 32),
        Bags("a few long bags", 100_000, 64, "sum", lengths=(5_000,) * 16),
        Bags("one long bag among short", 100_000, 64, "sum", lengths=(20_000, *(10,) * 4_095)),
    )
    for each in (work, replace(work, name=f"{work.name}, training", gradient="dense"))
]
