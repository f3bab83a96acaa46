"""Look for cliffs: vary one factor at a time around a plain call, beside PyTorch.

Prints the slowest call of each sweep, and every call where PyTorch is faster.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import workloads
from timing import Call, seconds_in_turns
from torch import Tensor

import gridwarp

LEAST_SECONDS = 20e-6  # PyTorch's time, below which a call is only its overhead

GRIDS: dict[str, Callable[[tuple[int, ...]], Tensor]] = {
    "smooth": workloads.flow,
    "scattered": lambda shape: workloads.anywhere(*shape[2:])(shape),
    "mostly outside": lambda shape: workloads.flow(shape) * 4,
    "scattered, mostly outside": lambda shape: workloads.anywhere(*shape[2:])(shape) * 4,
    "transposed": lambda shape: workloads.flow(shape).flip(-1),
    "sparse": lambda shape: workloads.anywhere(*(max(n // 8, 1) for n in shape[2:]))(shape),
    "one place": lambda shape: workloads.flow(shape) * 0,
}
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
        grid = GRIDS[self.grid](shape)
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


def sweeps() -> Iterator[tuple[str, list[tuple[str, Any]]]]:
    yield (
        "size",
        [(str(size), Sample(size)) for size in SIZES]
        + [("(410, 410, 410)", Sample((410,) * 3, channels=1))],
    )
    bases = {
        "2D": Sample((256, 256)),
        "3D": Sample((32, 32, 64)),
        "2D, 32 channels last": Sample((64, 64), 4, 32, layout="channels last"),
        "2D, scattered": Sample((256, 256), 2, 6, grid="scattered"),
        "2D, tiny items": Sample((8, 8), 512),
        "bags": Pool(),
    }
    for title, base in bases.items():
        for factor, values in (POOL_FACTORS if title == "bags" else SAMPLE_FACTORS).items():
            yield (
                f"{title}: {factor}",
                [(str(value), replace(base, **{factor: value})) for value in values],
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of the sweeps' names")
    only = parser.parse_args().only
    losses, total = [], 0
    for warm_up in Sample((8, 8)), Pool():
        seconds_in_turns(warm_up.calls(True), 0.1)
    for title, cases in sweeps():
        found = []
        for name, case in cases if only in title else []:
            for trains in (False, True)[: 1 + case.can_train()]:
                calls = case.calls(trains)
                for threads in 1, 2:
                    torch.set_num_threads(threads)
                    gridwarp.set_num_threads(threads)
                    times = seconds_in_turns(calls, 0.03)
                    ratio = times["PyTorch"] / times["gridwarp"]
                    label = f"{title} {name}{', training' * trains}, threads {threads}"
                    if times["PyTorch"] >= LEAST_SECONDS:
                        found.append(
                            (ratio, f"{ratio:5.2f} {times['gridwarp'] * 1e3:8.3f} ms  {label}")
                        )
        if found:
            print(min(found)[1], flush=True)
        total += len(found)
        losses += [line for ratio, line in found if ratio < 1]
    print(f"\nPyTorch is faster in {len(losses)} of {total}:", *losses, sep="\n")


if __name__ == "__main__":
    main()
