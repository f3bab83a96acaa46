"""Time gridwarp beside PyTorch on a CUDA or ROCm device, and each strategy that a call could take.

A training workload times backward alone.
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import gpu_workloads
import torch
import torch.nn.functional as F
import workloads
from stream_timing import Round, time_in_turns
from timing import LARGEST_DIFFERENCE, difference
from torch import Tensor
from workloads import Attention, Bags, Sampling

import gridwarp
from gridwarp import _core
from gridwarp._places import probing

# Makes a call of gridwarp's function or PyTorch's on some tensors. The call returns its results.
MakeCall = Callable[[bool, Sequence[Tensor]], Callable[[], Sequence[Tensor]]]

LEAST_COPIES, MOST_COPIES = 4, 24


class TorchStream:
    now = staticmethod(time.perf_counter)
    wait = staticmethod(torch.cuda.synchronize)

    def __init__(self) -> None:
        cycles = 10_000_000
        torch.cuda._sleep(cycles)  # wakes the device's clocks
        start = self.mark()
        torch.cuda._sleep(cycles)
        end = self.mark()
        self.wait()
        self._cycles_per_second = cycles / start.elapsed_time(end) * 1e3

    def hold(self, seconds: float) -> None:
        torch.cuda._sleep(int(seconds * self._cycles_per_second))

    def mark(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event


def _backward_of(output: Tensor, leaves: list[Tensor], upstream: Tensor) -> Callable[[], Any]:
    return partial(torch.autograd.grad, output, leaves, upstream, retain_graph=True)


def sampling_call(work: Sampling, align: bool, is_ours: bool, tensors: Sequence[Tensor]) -> Any:
    function = gridwarp.grid_sample if is_ours else F.grid_sample
    image, grid = (
        tensor.detach().requires_grad_(name in work.gradients)
        for name, tensor in zip(("input", "grid"), tensors, strict=False)
    )
    forward = partial(function, image, grid, work.mode, work.padding_mode, align)
    if not work.gradients:
        return lambda: (forward(),)
    return _backward_of(forward(), [t for t in (image, grid) if t.requires_grad], tensors[2])


def bag_call(work: Bags, is_ours: bool, tensors: Sequence[Tensor]) -> Any:
    function = gridwarp.embedding_bag if is_ours else F.embedding_bag
    table, indices, offsets, upstream = tensors
    table = table.detach().requires_grad_(work.gradient is not None)
    options = {"padding_idx": work.padding_idx, "sparse": work.gradient == "sparse"}
    forward = partial(function, indices, table, offsets, mode=work.mode, **options)
    if work.gradient is None:
        return lambda: (forward(),)
    backward = _backward_of(forward(), [table], upstream)
    # Ours is coalesced already, and every optimizer but SGD needs that.
    return (lambda: (backward()[0].coalesce(),)) if work.gradient == "sparse" else backward


def attention_call(work: Attention, is_ours: bool, tensors: Sequence[Tensor]) -> Any:
    leaves = [tensor.detach().requires_grad_(work.trains) for tensor in tensors[:3]]
    forward = partial(work.attend, is_ours, *leaves)
    return _backward_of(forward(), leaves, tensors[3]) if work.trains else lambda: (forward(),)


def forced(strategy: str, call: Callable[[], Any]) -> Any:
    with probing(strategy):
        return call()


def deterministically(call: Callable[[], Any]) -> Any:
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    try:
        return call()
    finally:
        torch.use_deterministic_algorithms(False)


def measure(
    stream: TorchStream, make_call: MakeCall, tensors: Sequence[Tensor], uses_atomics: bool
) -> dict[str, Any]:
    # Enough copies that each has left the cache before its next turn.
    cache = torch.cuda.get_device_properties(tensors[0].device).L2_cache_size
    count = math.ceil(4 * cache / sum(tensor.nbytes for tensor in tensors))
    copies = [
        [tensor.clone() for tensor in tensors]
        for _ in range(min(max(count, LEAST_COPIES), MOST_COPIES))
    ]
    rounds: dict[str, Round] = {
        name: [make_call(name == "gridwarp", copy) for copy in copies]
        for name in ("PyTorch", "gridwarp")
    }
    # PyTorch sums 16-bit gradients in 16 bits, so its float32 results are the ones to agree with.
    widened = [t.float() if t.element_size() == 2 else t for t in tensors]
    expected = make_call(False, widened)()
    ours = rounds["gridwarp"]
    with probing() as usual:
        differences = [difference(ours[0](), expected)]
    for strategy in _core.STRATEGIES:
        with probing(strategy) as probe:
            results = ours[0]()
        if strategy in probe.ran and strategy not in usual.ran:
            differences.append(difference(results, expected))
            rounds[strategy] = [partial(forced, strategy, call) for call in ours]
    if uses_atomics:
        rounds["deterministic"] = [partial(deterministically, call) for call in ours]
    times = time_in_turns(stream, rounds)
    return {
        "strategy": "+".join(usual.ran),
        "times": {name: asdict(each) for name, each in times.items()},
        "difference": max(differences),
    }


def rows(
    stream: TorchStream, works: Sequence[Sampling | Bags | Attention], aligns: Sequence[bool]
) -> Iterator[dict[str, Any]]:
    for work in works:
        with torch.device("cuda"):
            tensors = work.tensors()
        if isinstance(work, Attention):
            *tensors, upstream = tensors
            calls, uses_atomics = {work.name: partial(attention_call, work)}, work.trains
        elif isinstance(work, Bags):
            upstream = tensors[0].new_empty(len(tensors[2]), work.columns).normal_()
            calls, uses_atomics = {work.name: partial(bag_call, work)}, False
        else:
            image, grid = tensors
            upstream = image.new_empty(*image.shape[:2], *grid.shape[1:-1]).normal_()
            calls = {
                work.name + ", aligned" * align: partial(sampling_call, work, align)
                for align in aligns
            }
            uses_atomics = "input" in work.gradients
        for name, make_call in calls.items():
            yield {"name": name} | measure(stream, make_call, (*tensors, upstream), uses_atomics)


def ratio(row: dict[str, Any]) -> float:
    return row["times"]["PyTorch"]["device"] / row["times"]["gridwarp"]["device"]


def describe(row: dict[str, Any]) -> str:
    times = dict(row["times"])
    ours, theirs = times.pop("gridwarp"), times.pop("PyTorch")
    notes = [row["strategy"].upper()]
    notes += [f"{name} {theirs['device'] / each['device']:.2f}" for name, each in times.items()]
    notes += [f"{name} waits" for name in ("gridwarp", "PyTorch") if row["times"][name]["waits"]]
    notes += [f"WRONG by {row['difference']:.2g}"] * (row["difference"] > LARGEST_DIFFERENCE)
    return (
        f"{row['name']:48}{ours['device'] * 1e6:8.1f}{ratio(row):6.2f}"
        f"{ours['host'] * 1e6:6.0f}{theirs['host'] * 1e6:6.0f}  {', '.join(notes)}"
    )


def run(device: str, only: str, folder: Path | None) -> bool:
    """Print a line for each workload. Return whether all results agree with PyTorch's."""
    torch.cuda.set_device(int(device.partition(":")[2] or 0))
    stream = TorchStream()
    report: dict[str, Any] = {"device": torch.cuda.get_device_name(), "torch": torch.__version__}
    print(f"{report['device']}, PyTorch {report['torch']}. Times are in microseconds.")
    print(f"{'':48}{'device':>8}{'ratio':>6}{'host':>6}{'its':>6}")
    # With align_corners=True, PyTorch hands some calls to cuDNN.
    groups = {
        "grid_sample": (gpu_workloads.SAMPLING, (False, True)),
        "embedding_bag": (gpu_workloads.BAGS, ()),
        "deformable_attention": (workloads.ATTENTION, ()),
        "sweep of bags": (gpu_workloads.BAG_SWEEP, ()),
        "sweep of sampling": (gpu_workloads.SAMPLING_SWEEP, (False,)),
    }
    report["rows"] = []
    for group, (works, aligns) in groups.items():
        for row in rows(stream, [w for w in works if only in f"{group} {w.name}"], aligns):
            print(describe(row), flush=True)
            report["rows"].append(row | {"group": group})
            if folder:  # after each row, so that a run that is cut short keeps what it has
                (folder / "benchmark.json").write_text(json.dumps(report))
        ratios = [ratio(row) for row in report["rows"] if row["group"] == group]
        if ratios:
            mean, losses = statistics.geometric_mean(ratios), sum(each < 1 for each in ratios)
            print(f"{group}: geometric mean {mean:.2f}, and slower in {losses} of {len(ratios)}\n")
    return all(row["difference"] <= LARGEST_DIFFERENCE for row in report["rows"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of the names to run")
    parser.add_argument("--device", default="cuda", help="such as cuda:1")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="where to put benchmark.json")
    arguments = parser.parse_args()
    raise SystemExit(0 if run(arguments.device, arguments.only, arguments.out) else 1)
