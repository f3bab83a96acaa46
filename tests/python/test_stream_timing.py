"""The GPU benchmark's timing, on a pretend stream whose calls take known times."""

import runpy
from dataclasses import dataclass
from pathlib import Path

import pytest

TIMING = runpy.run_path(Path(__file__).parents[2] / "benchmarks/stream_timing.py")


@dataclass
class Event:
    stream: "Stream"
    reached_at: float

    def query(self):
        return self.reached_at <= self.stream.host

    def elapsed_time(self, end):
        assert end.query(), "an event was read before the stream had reached it"
        return (end.reached_at - self.reached_at) * 1e3


class Stream:
    host = 0.0
    idle_at = 0.0

    def now(self):
        return self.host

    def hold(self, seconds):
        self.idle_at = max(self.idle_at, self.host) + seconds

    def mark(self):
        self.hold(0)
        return Event(self, self.idle_at)

    def wait(self):
        self.host = max(self.host, self.idle_at)

    def call(self, host, device, waits=False):
        self.host += host
        self.hold(device)
        if waits:
            self.wait()


@pytest.mark.parametrize(("host", "device"), [(40e-6, 3e-6), (5e-6, 200e-6), (3e-3, 1e-6)])
def test_the_hosts_time_and_the_devices_are_kept_apart(host, device):
    stream = Stream()
    times = TIMING["time_in_turns"](stream, {"it": [lambda: stream.call(host, device)] * 4})["it"]
    assert (times.host, times.device) == pytest.approx((host, device))
    assert not times.waits
    assert stream.host < 200 * (host + device) + 0.01  # it never sleeps


def test_a_call_that_waits_is_marked_and_not_charged_for_the_hold():
    stream = Stream()
    calls = [lambda: stream.call(10e-6, 30e-6, waits=True)] * 4
    times = TIMING["time_in_turns"](stream, {"it": calls})["it"]
    assert times.waits
    assert (times.host, times.device) == pytest.approx((40e-6, 40e-6))


def test_contenders_take_turns_and_inputs_rotate_and_a_first_call_is_left_out():
    stream, seen = Stream(), []

    def call(name):
        stream.call(1e-6, 1e-5 if name in seen else 1)
        seen.append(name)

    rounds = {who: [lambda n=f"{who}{copy}": call(n) for copy in range(2)] for who in "ab"}
    times = TIMING["time_in_turns"](stream, rounds)
    assert [each.device for each in times.values()] == pytest.approx([1e-5, 1e-5])
    assert " ".join(seen[4:16]) == "a0 a1 a0 a1 b0 b1 b0 b1 a0 a1 a0 a1"
