"""Times contenders in turns, so that a change in the machine's mood falls on all of them."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

Call = Callable[[], Any]

THREADS = 2
FLOOR = "streaming"
SECONDS = 1.0  # each contender gets about this long, in at least three turns
SPIN_SECONDS = 0.03
LARGEST_DIFFERENCE = 0.01  # in norm; only there to catch a contender that does other work


def streaming(reads: list[Tensor], writes: list[Tensor]) -> Call:
    """Read and write the same bytes in order, into fresh memory on huge pages."""

    def call() -> None:
        for tensor in reads:
            (tensor.sum if tensor.is_floating_point() else tensor.amax)()
        for tensor in writes:
            torch.from_numpy(np.empty(tensor.nbytes // 4, np.float32)).fill_(1)

    return call


def check_agreement(calls: dict[str, Call]) -> None:
    ours = calls["gridwarp"]().cpu().float()
    for name, call in calls.items():
        theirs = None if name == "gridwarp" else call()  # once each, as a call may train
        if (
            theirs is not None
            and (torch.as_tensor(theirs).cpu() - ours).norm() > LARGEST_DIFFERENCE * ours.norm()
        ):
            raise RuntimeError(f"{name} gives another result")


def median_seconds(calls: dict[str, Call], seconds: float = SECONDS) -> dict[str, float]:
    check_agreement(calls)
    times: dict[str, list[float]] = {name: [] for name in calls}

    def is_due(name: str) -> bool:
        if name in ("gridwarp", "PyTorch", FLOOR):
            return len(times[name]) < 7 or sum(times["PyTorch"]) < seconds
        return len(times[name]) < 3 or (sum(times[name]) < seconds and is_due("PyTorch"))

    while due := [name for name in calls if is_due(name)]:
        for name in due:
            has_own_pool = name not in ("gridwarp", "PyTorch", "SciPy", FLOOR)
            if has_own_pool:
                # OpenMP's threads must stop spinning, and this one's must be awake, as those were.
                time.sleep(SPIN_SECONDS)
                calls[name]()
            start = time.perf_counter()
            calls[name]()
            times[name].append(time.perf_counter() - start)
            if has_own_pool:
                time.sleep(SPIN_SECONDS)
            if name not in ("gridwarp", "PyTorch", FLOOR):
                torch.ones(1 << 17).sum()  # wakes the OpenMP threads that slept through its turn
    return {name: statistics.median(turns) for name, turns in times.items()}


def seconds_in_turns(calls: dict[str, Call], seconds: float) -> dict[str, float]:
    """A quick median, with no check of the results. A very slow call gets only one turn."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    turns = spent = 0.0
    while spent < seconds or (turns < 5 and spent < 1):
        turns += 1
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
            spent += times[name][-1]
    return {name: statistics.median(each) for name, each in times.items()}
