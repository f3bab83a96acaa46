"""Times contenders in turns, so that a change in the machine's mood falls on all of them."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import gridwarp

Call = Callable[[], Any]  # returns an array or a tensor, or a tuple of them

THREAD_COUNTS = (1, 2)
THREADS = 2  # of the CPU, beside another device
FLOOR = "streaming"
SECONDS = 0.5  # each contender gets about this long, in at least three turns
SPIN_SECONDS = 0.03
BURST_SECONDS = 0.01
LARGEST_DIFFERENCE = 0.01  # in norm; only there to catch a contender that does other work


def use_threads(count: int) -> None:
    """The other peers are given gridwarp's count when their calls are made."""
    torch.set_num_threads(count)
    gridwarp.set_num_threads(count)


def streaming(reads: list[Tensor], writes: list[Tensor]) -> Call:
    """Read and write the same bytes in order, into fresh memory on huge pages."""

    def call() -> None:
        for tensor in reads:
            (tensor.sum if tensor.is_floating_point() else tensor.amax)()
        for tensor in writes:
            torch.from_numpy(np.empty(tensor.nbytes // 4, np.float32)).fill_(1)

    return call


def difference(results: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """The largest relative distance, where NaN or another shape counts as infinite."""
    if [each.shape for each in results] != [each.shape for each in expected]:
        return math.inf
    pairs = [(a.to_dense(), b.to_dense()) for a, b in zip(results, expected, strict=True)]
    distances = [((a - b).norm() / b.norm().clamp(min=1e-30)).item() for a, b in pairs]
    return max(math.inf if math.isnan(each) else each for each in distances)


def _results_of(call: Call) -> list[Tensor]:
    results = call()
    results = results if isinstance(results, tuple) else (results,)
    return [torch.as_tensor(each).detach().cpu().float() for each in results if each is not None]


def check_agreement(calls: dict[str, Call]) -> None:
    """Calls each once, since a call may train."""
    ours = _results_of(calls["gridwarp"])
    for name, call in calls.items():
        if name not in ("gridwarp", FLOOR):
            distance = difference(_results_of(call), ours)
            if distance > LARGEST_DIFFERENCE:
                raise RuntimeError(f"{name} gives another result, off by {distance:.2g} in norm")


def _seconds_of(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_seconds(calls: dict[str, Call], seconds: float = SECONDS) -> dict[str, float]:
    check_agreement(calls)
    times: dict[str, list[float]] = {name: [] for name in calls}
    spent = dict.fromkeys(calls, 0.0)  # with the pauses
    on_openmp, has_pools = ("gridwarp", "PyTorch", FLOOR), gridwarp.get_num_threads() > 1

    main_peer = "PyTorch" if "PyTorch" in calls else "gridwarp"

    def is_due(name: str) -> bool:
        if name in on_openmp:
            return len(times[name]) < 7 or spent[main_peer] < seconds
        return len(times[name]) < 3 or (spent[name] < seconds and is_due(main_peer))

    def take_turn(name: str) -> None:
        has_own_pool = has_pools and name not in on_openmp
        if has_own_pool:
            # OpenMP's threads must stop spinning, and this one's must be awake, as those were.
            time.sleep(SPIN_SECONDS)
            calls[name]()
        times[name].append(_seconds_of(calls[name]))
        if has_own_pool:
            time.sleep(SPIN_SECONDS)
            torch.ones(1 << 17).sum()  # wakes the OpenMP threads that slept through its turn

    while due := [name for name in calls if is_due(name)]:
        for name in due:
            spent[name] += _seconds_of(partial(take_turn, name))
    return {name: statistics.median(turns) for name, turns in times.items()}


def seconds_in_bursts(calls: dict[str, Call]) -> dict[str, float]:
    """For a long sweep of short calls, where a pause before each would take most of the time."""
    check_agreement(calls)
    times: dict[str, list[float]] = {name: [] for name in calls}
    for name in [*calls, *calls]:
        if gridwarp.get_num_threads() > 1:
            time.sleep(SPIN_SECONDS)
        untimed = _seconds_of(calls[name])
        count = max(3, int(BURST_SECONDS / untimed))
        times[name] += [_seconds_of(calls[name]) for _ in range(count)]
    return {name: statistics.median(each) for name, each in times.items()}


def seconds_in_turns(calls: dict[str, Call], seconds: float) -> dict[str, float]:
    """A quick median, with no check of the results. A very slow call gets only one turn."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    turns = spent = 0.0
    for call in calls.values():
        call()  # the first to use much fresh memory would pay for it on behalf of the others
    while spent < seconds or (turns < 5 and spent < 1):
        turns += 1
        for name, call in calls.items():
            times[name].append(_seconds_of(call))
            spent += times[name][-1]
    return {name: statistics.median(each) for name, each in times.items()}
