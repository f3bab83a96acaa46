"""Holds one call of a stand-in against PyTorch's kernel, for `gridwarp run --compare`."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gridwarp.torch._patch import Arguments, Kernel

_FAR = 1e4  # as a coordinate
_LEAST_TURNS, _MOST_TURNS, _TURN_SECONDS = 3, 50, 0.1
# A thread that loses its core holds up its team for milliseconds, which is little beside this.
_LONG_SECONDS = 0.1


class Comparison(NamedTuple):
    speed_up: float
    difference: float
    remark: str


def compare(name: str, arguments: Arguments, ours: Kernel, theirs: Kernel) -> Comparison | None:
    """Return None for a call that PyTorch refuses, or on which it might crash."""

    def difference_at(given: Arguments) -> float:
        return _largest_difference(name, given, ours(*given.values()), theirs(*given.values()))

    if not _is_safe_for_pytorch(arguments):
        return None
    try:
        difference, remark = difference_at(arguments), ""
    except RuntimeError:
        return None
    if "grid" in arguments:
        grid, count = _off_the_boundaries(arguments)
        if count and (rest := difference_at(arguments | {"grid": grid})) < difference / 100:
            jumps = "nearest pixel" if arguments.get("interpolation_mode") == 1 else "slope"
            remark = (
                f"{count} points lie within rounding of a whole or half pixel, where the {jumps} "
                f"jumps and either side is right. They differ by up to {difference:.1e}, and were "
                "moved a quarter of a pixel for the table."
            )
            difference = rest
    return Comparison(_speed_up(arguments, ours, theirs), difference, remark)


def timed(
    kernel: Kernel, arguments: Arguments, clock: Callable[[], float] = time.perf_counter
) -> tuple[Any, float]:
    """Return the result and the seconds, with a device's work in them."""
    device = next(iter(arguments.values())).device

    def now() -> float:
        is_capturing = device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        if device.type != "cpu" and not is_capturing:
            torch.accelerator.synchronize(device)
        return clock()

    start = now()
    return kernel(*arguments.values()), now() - start


def _speed_up(arguments: Arguments, ours: Kernel, theirs: Kernel) -> float:
    def least_seconds(clock: Callable[[], float]) -> list[float]:
        turns: list[list[float]] = []
        end = time.perf_counter() + _TURN_SECONDS
        while len(turns) < (_MOST_TURNS if time.perf_counter() < end else _LEAST_TURNS):
            turns.append([timed(kernel, arguments, clock)[1] for kernel in (ours, theirs)])
        return [min(times) for times in zip(*turns, strict=True)]

    seconds, threads = least_seconds(time.perf_counter), torch.get_num_threads()
    if next(iter(arguments.values())).is_cpu and min(seconds) < _LONG_SECONDS:
        # On a busy machine every turn can be held up. One thread's own processor time cannot be,
        # and a call need not take longer than that.
        torch.set_num_threads(1)
        try:
            seconds = list(map(min, seconds, least_seconds(time.thread_time)))
        finally:
            torch.set_num_threads(threads)
    return seconds[1] / seconds[0]


def _is_safe_for_pytorch(arguments: Arguments) -> bool:
    """PyTorch's kernels can read or write out of bounds on some input that gridwarp defines."""
    if (grid := arguments.get("grid")) is not None:
        is_sound_type = grid.element_size() > 2 or grid.dim() == 5 or "self" in arguments
        return is_sound_type and bool((grid.abs() < _FAR).all())
    if (offsets := arguments.get("offsets")) is None:
        return len(arguments["grad"]) > 0
    if "grad" in arguments:
        has_last_offset = len(offsets) > len(arguments["grad"])
    else:
        has_last_offset = arguments["include_last_offset"]
    return len(offsets) > has_last_offset and (
        not has_last_offset or int(offsets[-1]) == len(arguments["indices"])
    )


def _off_the_boundaries(arguments: Arguments) -> tuple[Tensor, int]:
    """Return the grid with no point on a whole or half pixel, and how many have moved."""
    grid, image = arguments["grid"], arguments["input" if "input" in arguments else "self"]
    is_aligned = arguments.get("align_corners", True)
    sizes = torch.tensor(image.shape[:1:-1], dtype=torch.float64, device="cpu")
    scale = (sizes - int(is_aligned)) / 2  # pixels for each unit of the grid
    exact = grid.detach().cpu().double()
    halves = 2 * (exact + 1) * scale
    rounding = 8 * torch.finfo(grid.dtype).eps * (exact.abs() + 1) * scale
    is_on = ((halves - halves.round()).abs() <= rounding) & (scale > 0)
    moved = torch.where(is_on, exact + 0.25 / scale, exact)
    return moved.to(grid.dtype).to(grid.device), int(is_on.any(-1).sum())


def _largest_difference(name: str, arguments: Arguments, ours: Any, theirs: Any) -> float:
    if not isinstance(ours, tuple):
        ours, theirs = (ours,), (theirs,)
    # A bag's other results are only there for backward.
    compared = arguments.get("output_mask", [True, name == "cudnn_grid_sampler_backward"])
    largest = 0.0
    for mine, other, is_compared in zip(ours, theirs, compared, strict=False):
        if not is_compared:
            continue
        if mine.is_sparse:
            gaps = (mine - other).coalesce().values()
        else:
            gaps = torch.where((mine == other) | (mine.isnan() & other.isnan()), 0, mine - other)
        if gaps.numel():
            largest = max(largest, float(gaps.abs().nan_to_num(math.inf, math.inf).max()))
    return largest
