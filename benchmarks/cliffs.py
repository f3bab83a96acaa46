"""Look for cliffs: vary one factor at a time around a plain call, beside PyTorch.

Prints the slowest call of each sweep, and every call where PyTorch is faster. A line has gridwarp's
speed as a multiple of PyTorch's, and gridwarp's time.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cliff_sweeps
from cliff_sweeps import IN_ORDER, Pool, Sample, Sweep
from timing import THREAD_COUNTS, seconds_in_turns, use_threads

# Of PyTorch's time. Below the first a call is only its overhead, and below the second a training
# step is mostly that of autograd.
LEAST_SECONDS = 20e-6
KERNEL_SECONDS = 0.3e-3
LEAST_SMALL_SPEED = 0.7
CLEAR_LOSS = 1.1  # PyTorch's speed as a multiple of gridwarp's


@dataclass(frozen=True)
class Result:
    name: str
    seconds: dict[str, float]

    @property
    def speed(self) -> float:
        return self.seconds["PyTorch"] / self.seconds["gridwarp"]

    def __str__(self) -> str:
        return f"{self.speed:5.2f} {self.seconds['gridwarp'] * 1e3:8.3f} ms  {self.name}"


def measure(name: str, case: Any) -> Iterator[Result]:
    for trains in (False, True)[: 1 + case.can_train()]:
        calls = case.calls(trains)
        for threads in THREAD_COUNTS:
            use_threads(threads)
            label = f"{name}{', training' * trains}, threads {threads}"
            yield Result(label, seconds_in_turns(calls, 0.03))


def run(sweeps: Iterable[Sweep], only: str) -> list[Result]:
    results = []
    for title, cases in sweeps:
        found = [
            result
            for name, case in cases
            if only in f"{title} {name}"
            for result in measure(f"{title} {name}", case)
            if result.seconds["PyTorch"] >= LEAST_SECONDS
        ]
        if found:
            print(min(found, key=lambda result: result.speed), flush=True)
        results += found
    return results


def print_losses(results: Sequence[Result]) -> None:
    losses = [result for result in results if result.speed < 1]
    print(f"\nPyTorch is faster in {len(losses)} of {len(results)}:", *losses, sep="\n")


def print_cost_of_reversal(results: Sequence[Result]) -> None:
    costs = {
        result.name: result.seconds["gridwarp"] / result.seconds[IN_ORDER]
        for result in results
        if IN_ORDER in result.seconds
    }
    if costs:
        worst = max(costs, key=costs.__getitem__)
        print(f"\nAt most {costs[worst]:.2f} times as long as with the channels in order: {worst}")


def print_clear_losses(sampling: Sequence[Result]) -> None:
    counted = [result for result in sampling if result.seconds["PyTorch"] >= KERNEL_SECONDS]
    losses = [result for result in counted if 1 / result.speed > CLEAR_LOSS]
    print(
        f"\nOf {len(counted)} calls of sampling that take PyTorch {KERNEL_SECONDS * 1e3:g} ms or "
        f"more, it is more than {CLEAR_LOSS - 1:.0%} faster in {len(losses)}:",
        *sorted(losses, key=lambda result: result.speed),
        sep="\n",
    )


def print_small_losses(sampling: Sequence[Result]) -> None:
    counted = [result for result in sampling if result.seconds["PyTorch"] < KERNEL_SECONDS]
    losses = [result for result in counted if result.speed < LEAST_SMALL_SPEED]
    print(
        f"\nOf the {len(counted)} that take it less, {len(losses)} are below {LEAST_SMALL_SPEED}:",
        *sorted(losses, key=lambda result: result.speed),
        sep="\n",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of the names to run")
    parser.add_argument("--sampling", action="store_true", help="leave out the bags")
    arguments = parser.parse_args()
    for warm_up in Sample((8, 8)), Pool():
        seconds_in_turns(warm_up.calls(True), 0.1)
    sampling = run(cliff_sweeps.of_sampling(), arguments.only)
    bags = [] if arguments.sampling else run(cliff_sweeps.of_bags(), arguments.only)
    print_losses(sampling + bags)
    print_cost_of_reversal(sampling)
    if sampling:
        print_clear_losses(sampling)
        print_small_losses(sampling)


if __name__ == "__main__":
    main()
