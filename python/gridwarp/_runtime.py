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


def info() -> dict[str, Any]:
    """Return the version, the back ends, the instruction sets and the thread count."""
    return {
        "version": _core.__version__,
        "backends": ["cpu"],
        "isa": _core.default_isa(),
        "available_isas": _core.available_isas(),
        "threads": get_num_threads(),
    }
