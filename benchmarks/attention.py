"""Time deformable_attention beside its composition from PyTorch's grid_sample, on the CPU."""

from __future__ import annotations

from functools import partial

import torch
import workloads
from timing import THREAD_COUNTS, median_seconds, use_threads
from torch import Tensor
from workloads import Attention

SECONDS = 3


def step(
    work: Attention, is_ours: bool, leaves: list[Tensor], upstream: Tensor
) -> tuple[Tensor, ...]:
    output = work.attend(is_ours, *leaves)
    return (output, *torch.autograd.grad(output, leaves, upstream)) if work.trains else (output,)


def main() -> None:
    print("| Workload | 1 thread, ms | 2 threads, ms | PyTorch, 1 thread | PyTorch, 2 threads |")
    print("|---|--:|--:|--:|--:|")
    for work in workloads.ATTENTION:
        *leaves, upstream = work.tensors()
        leaves = [leaf.requires_grad_(work.trains) for leaf in leaves]
        calls = {
            name: partial(step, work, name == "gridwarp", leaves, upstream)
            for name in ("gridwarp", "PyTorch")
        }
        times, ratios = [], []
        for count in THREAD_COUNTS:
            use_threads(count)
            seconds = median_seconds(calls, SECONDS)
            times.append(f"{seconds['gridwarp'] * 1e3:.3g}")
            ratios.append(f"{seconds['PyTorch'] / seconds['gridwarp']:.1f}")
        print(f"| {' | '.join([work.name, *times, *ratios])} |", flush=True)


if __name__ == "__main__":
    main()
