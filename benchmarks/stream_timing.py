"""Times calls that run on a GPU's stream, with the device's time and the host's kept apart.

The stream is first held up by an idle kernel. The host queues a whole round of calls behind it, so
the events around them measure kernels that run back to back, however slowly Python issues them.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

Round = Sequence[Callable[[], Any]]  # the same call on each of several copies of its inputs

ROUNDS = 7
LEAST_HOLD = 5e-4  # seconds


class Event(Protocol):
    def query(self) -> bool:
        """Whether the stream has reached it."""

    def elapsed_time(self, end: Any) -> float:
        """In milliseconds."""


class Stream(Protocol):
    def now(self) -> float:
        """The host's clock, in seconds."""

    def hold(self, seconds: float) -> None: ...
    def mark(self) -> Event: ...
    def wait(self) -> None: ...


@dataclass(frozen=True)
class Time:
    device: float  # seconds a call
    host: float
    waits: bool  # the call waits for the device, so `device` includes some of the host's time


def _time_round(stream: Stream, calls: Round, hold: float) -> Time:
    if hold:
        stream.hold(hold)
    start = stream.mark()
    before = stream.now()
    results = [call() for call in calls]  # kept, so that no call writes where the last one did
    host = stream.now() - before
    has_overtaken = start.query()
    end = stream.mark()
    stream.wait()
    return Time(start.elapsed_time(end) / 1e3 / len(results), host / len(results), has_overtaken)


def time_in_turns(stream: Stream, contenders: dict[str, Round]) -> dict[str, Time]:
    for calls in contenders.values():
        _time_round(stream, calls, 0)  # loads kernels, and fills the allocator's cache
    free: dict[str, list[Time]] = {name: [] for name in contenders}
    held: dict[str, list[Time]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, calls in contenders.items():
            # A call that waits would count the hold as its host time, so that has its own round.
            free[name].append(_time_round(stream, calls, 0))
            hold = LEAST_HOLD + 2 * len(calls) * free[name][-1].host
            held[name].append(_time_round(stream, calls, hold))
    times = {}
    for name in contenders:
        queued = [time for time in held[name] if not time.waits]
        times[name] = Time(
            statistics.median(time.device for time in queued or free[name]),
            statistics.median(time.host for time in free[name]),
            not queued,
        )
    return times
