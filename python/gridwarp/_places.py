"""Where a call runs, and the check that a device passes before its first use."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gridwarp import _core
from gridwarp._core import DeviceError


class Place:
    """A device that host arrays are copied to. The extension reads these attributes.

    A subclass for tensors that are on the device sets `holds_arrays`, and has `describe`, and
    `scratch` or `launch`. The CPU is None.
    """

    holds_arrays = False
    stream = 0
    fault = 0  # an address, or for Metal a handle
    probe: _core.StrategyProbe | None = None

    def __init__(self, device: str, deterministic: bool) -> None:
        self.device = device
        self.deterministic = deterministic

    def watch_indices(self) -> None:
        """Prepare for a call that may find a bad index."""


def for_host_arrays(device: Any, deterministic: bool = False) -> Place | None:
    if device is None or (name := _core.full_device_name(str(device))) == "cpu":
        return None
    require_sound(name)
    return Place(name, bool(deterministic))


@contextmanager
def probing(strategy: str | None = None) -> Iterator[_core.StrategyProbe]:
    """For tests and benchmarks: note the strategies of all threads' GPU calls, and force one."""
    probe = _core.StrategyProbe()
    if strategy is not None:
        probe.force(strategy)
    before, Place.probe = Place.probe, probe
    try:
        yield probe
    finally:
        Place.probe = before


_lock = threading.RLock()
_verdicts: dict[str, str] = {}  # for each device that has been checked: what failed, if anything


def is_checked(device: str) -> bool:
    return device in _verdicts


def require_sound(device: str) -> None:
    """Run a short list of cases on the device, once. Raise DeviceError if it has failed them."""
    if device not in _verdicts:
        with _lock:
            if device not in _verdicts:
                _verdicts[device] = _first_failure(device)
    if _verdicts[device]:
        raise DeviceError(
            f"{device} gave a wrong result in gridwarp's check at first use, so it is not used: "
            f"{_verdicts[device]}. `gridwarp check --device {device}` shows more"
        )


def _first_failure(device: str) -> str:
    for case in _core.cases("factors", device):
        if failures := case.run(device):
            return f"{case.name}: {failures[0]}"
    return ""
