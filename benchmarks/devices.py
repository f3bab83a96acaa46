"""The workloads on Vulkan or Metal by the host's clock, and a sweep of batches against the CPU."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import steps
import torch
import torch.nn.functional as F
import workloads
from timing import FLOOR, THREADS, Call, median_seconds

import gridwarp

# Tensors live on these. Any other device gets host tensors, and so pays for the copies.
TORCH_DEVICES = {"metal": "mps"}
BATCHES = (1, 2, 4, 8, 16)
REPEATS = 10  # calls between two waits for the device


class Bench:
    def __init__(self, device: str) -> None:
        found = gridwarp.info()["devices"]
        device = device.replace("mps", "metal")
        device += "" if ":" in device else ":0"
        if device not in found:
            raise SystemExit(f"there is no {device} among {', '.join(found)}")
        kind, index = device.split(":")
        self.title = f"{device} ({found[device]})"
        self.home = f"{TORCH_DEVICES[kind]}:{index}" if kind in TORCH_DEVICES else "cpu"
        self.argument = device if self.home == "cpu" else None

    def seconds(self, calls: dict[str, Call]) -> dict[str, float]:
        if self.home == "cpu":
            return median_seconds(calls)
        waited = {name: partial(self._repeat, call) for name, call in calls.items()}
        return {name: time / REPEATS for name, time in median_seconds(waited, 0.2).items()}

    def _repeat(self, call: Call) -> Any:
        for _ in range(REPEATS):
            result = call()
        torch.accelerator.synchronize(self.home)
        return result

    def sampling(self, work: workloads.Sampling) -> dict[str, Call]:
        image, grid = (tensor.to(self.home) for tensor in work.tensors())
        upstream = torch.randn(*image.shape[:2], *grid.shape[1:-1], dtype=image.dtype).to(self.home)
        step = partial(steps.sampling, work=work, image=image, grid=grid, upstream=upstream)
        calls = {
            "gridwarp": step(partial(gridwarp.grid_sample, device=self.argument)),
            "PyTorch": step(F.grid_sample),
        }
        if self.home != "cpu":
            # A copy reads and writes each byte, so half as many make the same traffic.
            moved = sum(t.nbytes for t in (image, grid, upstream)) * (2 if work.gradients else 1)
            source, target = torch.empty(2, moved // 2, dtype=torch.uint8, device=self.home)
            calls[FLOOR] = partial(target.copy_, source)
        return calls

    def bags(self, work: workloads.Bags) -> dict[str, Call]:
        ours = partial(gridwarp.embedding_bag, device=self.argument)
        return {
            "gridwarp": steps.bags(ours, work, self.home),
            "PyTorch": steps.bags(F.embedding_bag, work, self.home),
        }

    def table(self, works: list[Any], contenders: Callable[[Any], dict[str, Call]]) -> None:
        ratios = []
        for work in works:
            try:
                times = self.seconds(contenders(work))
            except (RuntimeError, TypeError, ValueError) as error:
                if isinstance(error, gridwarp.DeviceError) or "another result" in str(error):
                    raise
                print(f"{work.name:44}left out: {str(error).splitlines()[0]}", flush=True)
                continue
            ours = times.pop("gridwarp")
            ratios.append(times["PyTorch"] / ours)
            others = "  ".join(f"{name} {time / ours:5.2f}" for name, time in times.items())
            print(f"{work.name:44}{ours * 1e3:9.3f} ms  {others}", flush=True)
        if ratios:
            print(f"Geometric mean against PyTorch: {statistics.geometric_mean(ratios):.2f}\n")

    def sweep(self) -> None:
        print(
            f"(N, 3, 128, 128, 128) at 64 x 64 x 64 random points; PyTorch on {THREADS} CPU threads"
        )
        for batch in BATCHES:
            volume, grid = (
                torch.randn(batch, 3, 128, 128, 128),
                torch.rand(batch, 64, 64, 64, 3) * 2 - 1,
            )
            ours = partial(
                gridwarp.grid_sample, volume.to(self.home), grid.to(self.home), device=self.argument
            )
            times = median_seconds(
                {
                    "gridwarp": ours if self.home == "cpu" else partial(self._repeat, ours),
                    "PyTorch": partial(F.grid_sample, volume, grid, align_corners=False),
                }
            )
            each = times["gridwarp"] / (1 if self.home == "cpu" else REPEATS)
            print(
                f"N = {batch:<3}{each * 1e3:9.3f} ms  PyTorch {times['PyTorch'] / each:5.2f}",
                flush=True,
            )


def run(device: str, only: str) -> None:
    bench = Bench(device)
    peer = "the CPU" if bench.home == "cpu" else "the same device"
    print(
        f"{bench.title}, with PyTorch {torch.__version__} on {peer}.\n"
        "Time as a multiple of gridwarp's."
    )
    forward = [work for work in workloads.SAMPLING if not work.gradients]
    training = [work for work in workloads.SAMPLING if work.gradients]
    for works in (forward, training):
        bench.table([work for work in works if only in f"grid_sample {work.name}"], bench.sampling)
    bench.table(
        [work for work in workloads.BAGS if only in f"embedding_bag {work.name}"], bench.bags
    )
    if only in "sweep":
        bench.sweep()
