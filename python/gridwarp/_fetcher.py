"""Computes chunks of a Dask array from within a task, out of the scheduler's sight."""

from __future__ import annotations

import threading
from collections import OrderedDict, defaultdict
from concurrent.futures import CancelledError
from contextlib import nullcontext
from typing import Any

from dask.local import get_sync
from dask.optimization import cull

from gridwarp._parts import Index, Planner


class Fetcher:
    """Keeps the latest chunks, up to the planner's limit, for all tasks of one process."""

    def __init__(self, graph: Any, name: str, is_on_workers: bool, planner: Planner) -> None:
        self.name, self.is_on_workers, self.planner = name, is_on_workers, planner
        self._tasks = dict(graph)  # culling the layered graph would walk all of it each time
        self._latest: OrderedDict[Index, Any] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()
        self._chunk_locks: dict[Index, Any] = defaultdict(threading.Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        """It goes to another worker without its cache."""
        return Fetcher, (self._tasks, self.name, self.is_on_workers, self.planner)

    def fetch(self, index: Index) -> Any:
        with self._lock:
            chunk_lock = self._chunk_locks[index]
        # A task must not wait for one that has left its worker's pool to ask the scheduler.
        with nullcontext() if self.is_on_workers else chunk_lock:
            with self._lock:
                if index in self._latest:
                    self._latest.move_to_end(index)
                    return self._latest[index]
            chunk = _compute(self._tasks, (self.name, *index), self.is_on_workers)
            self._keep(index, chunk)
        return chunk

    def _keep(self, index: Index, chunk: Any) -> None:
        with self._lock:
            self._bytes += 0 if index in self._latest else chunk.nbytes
            self._latest[index] = chunk
            while self._bytes > self.planner.most_bytes:
                self._bytes -= self._latest.popitem(last=False)[1].nbytes


def _compute(graph: dict[Any, Any], key: tuple[Any, ...], is_on_workers: bool) -> Any:
    tasks, _ = cull(graph, [key])
    if not is_on_workers:
        return get_sync(tasks, key)
    from distributed import worker_client

    try:
        with worker_client() as client:
            return client.get(tasks, key)
    except CancelledError as error:
        raise RuntimeError(
            "the input of warp has left the cluster; keep the persisted array in a variable "
            "until the warp has finished"
        ) from error


def is_persisted_on_workers(image: Any) -> bool:
    try:
        from distributed import futures_of
    except ImportError:
        return False
    return bool(futures_of(image))
