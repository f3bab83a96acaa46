"""Threads, and what this installation can run on."""

from __future__ import annotations

from typing import Any

from gridwarp import _core


def set_num_threads(n: int) -> None:
    """Set the number of CPU threads for the whole process. It never changes a result."""
    _core.set_num_threads(n)


def get_num_threads() -> int:
    """Return what `set_num_threads` set, or else OMP_NUM_THREADS, or else the usable cores."""
    return _core.get_num_threads()


def find_devices() -> tuple[dict[str, str], dict[str, str]]:
    """Return the name of each device, and for each built back end that has none, the reason."""
    found, reasons = {}, {}
    for kind in _core.built_backends():
        try:
            for index, name in enumerate(_core.device_names(kind)):
                found[_core.full_device_name(f"{kind}:{index}")] = name
        except _core.DeviceError as error:
            reasons[kind] = str(error)
    return found, reasons


def info() -> dict[str, Any]:
    """Return the version, the back ends and their devices, the instruction sets and the threads.

    "backends" are those that were built, and "unavailable" says why one of them has no device.
    """
    devices, reasons = find_devices()
    isas = _core.available_isas()
    return {
        "version": _core.__version__,
        "backends": _core.built_backends(),
        "devices": devices,
        "unavailable": reasons,
        "isa": _core.default_isa() if isas else None,
        "available_isas": isas,
        "threads": get_num_threads(),
    }
