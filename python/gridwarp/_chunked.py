"""warp on Dask arrays.

Where the map is known beforehand, the graph says which input chunks each task needs. Under a lazy
displacement only the task can tell, and so it fetches them by itself: see _fetcher.py.

With `array.query-planning`, `dask.array` has another class of arrays. This works on those of
`dask.array.core` in either case, and converts at the start and the end.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array import core
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.utils import parse_bytes

from gridwarp import _core, _parts
from gridwarp._arrays import as_plain, is_chunked
from gridwarp._fetcher import Fetcher, is_persisted_on_workers
from gridwarp._layout import Layout
from gridwarp._options import PixelOptions
from gridwarp._result_chunks import result_chunks, working_chunks

Tasks = dict[Any, tuple[Any, ...]]  # each is a function, and the keys of its arguments


def as_dask(name: str, value: Any) -> Any:
    if not is_chunked(value):
        value = core.from_array(as_plain(name, value))
    elif not dask.base.is_dask_collection(value):
        value = core.from_zarr(value)
    elif not isinstance(value, core.Array):
        (first_name, *_), *_ = dask.core.flatten(value.__dask_keys__())
        value = core.Array(dict(value.__dask_graph__()), first_name, value.chunks, value.dtype)
    if any(math.isnan(size) for size in value.shape):
        raise ValueError(f"{name} has chunks of unknown size; call its compute_chunk_sizes()")
    return value


def as_configured(array: Any) -> Any:
    """Return an array of the class that `dask.array` has."""
    if isinstance(array, da.Array):
        return array
    # A collection can be rebuilt around any graph that has its keys.
    template = da.empty(array.shape, dtype=array.dtype, chunks=array.chunks)
    template = template.map_blocks(_named, array.name, dtype=array.dtype)
    rebuild, arguments = template.__dask_postpersist__()
    keys = (dask.core.flatten(each.__dask_keys__()) for each in (template, array))
    (optimized,) = dask.base.optimize(array)
    aliases = {own: (np.asarray, key) for own, key in zip(*keys, strict=True)}
    return rebuild({**optimized.__dask_graph__(), **aliases}, *arguments)


def _named(block: Any, _name: str) -> Any:
    """Only makes the keys of a template differ from those of others."""
    return block


def warp(
    image: Any,
    displacement: Any,
    matrix: Any,
    size: Any,
    options: PixelOptions,
    layout: Layout,
    chunks: Any,
) -> Any:
    """The arrays have the kernels' axes. `chunks` and the result have those of the layout."""
    shapes = tuple(None if each is None else each.shape for each in (None, displacement, matrix))
    shape = _core.resample_shape(image.shape, shapes, size)
    most_bytes = parse_bytes(dask.config.get("gridwarp.max-reach", "256MiB"))
    planner = _parts.Planner(image, matrix, options, most_bytes)
    planner.check(None if displacement is None else displacement.dtype)
    is_lazy = is_chunked(displacement)
    chunks = result_chunks(chunks, shape, image, displacement if is_lazy else None, planner, layout)
    blocks = chunks if is_lazy else working_chunks(chunks, displacement, planner)

    name = "warp-" + dask.base.tokenize(image, displacement, matrix, blocks, options, most_bytes)
    layer: Layer
    if is_lazy:
        items = 1 if len(displacement) == 1 else chunks[0]
        displacement = displacement.rechunk((items, *chunks[2:], -1))
        layer = _FetchingLayer(name, chunks, planner, image, displacement)
    else:
        own = None if displacement is None else displacement.copy()
        layer = _PlannedLayer(name, blocks, planner, image.name, own)
    graph = HighLevelGraph.from_collections(name, layer, [displacement if is_lazy else image])
    meta = np.empty((0,) * len(shape), planner.result_type)
    result = core.Array(graph, name, blocks, meta=meta).rechunk(chunks, method="tasks")
    return as_configured(layout.from_kernel(result))


class _BlockLayer(Layer):
    """Makes the tasks of a block only once it is known to be needed."""

    has_legacy_tasks = False  # or else Dask would make all tasks, to list their keys

    def __init__(self, name: str, chunks: Any, planner: _parts.Planner) -> None:
        super().__init__()
        self.name, self.planner = name, planner
        self.blocks = [list(itertools.pairwise([0, *itertools.accumulate(c)])) for c in chunks]

    def tasks_of(self, index: _parts.Index, block: _parts.Region) -> Tasks:
        raise NotImplementedError

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> set[Any]:
        return set(itertools.product([self.name], *(range(len(each)) for each in self.blocks)))

    def cull(self, keys: set[Any], all_hlg_keys: Any) -> tuple[Layer, dict[Any, set[Any]]]:  # noqa: ARG002
        tasks = self._tasks_for(keys)
        dependencies = {key: set(task[1:]) for key, task in tasks.items()}
        return MaterializedLayer(tasks, self.annotations), dependencies

    def clone(self, keys: set[Any], seed: Any, bind_to: Any = None) -> tuple[Layer, bool]:
        """The keys of parts and cuts, which are no outputs, need new names too."""
        return MaterializedLayer(self._all_tasks).clone(keys | set(self._all_tasks), seed, bind_to)

    def _tasks_for(self, keys: set[Any]) -> Tasks:
        tasks: Tasks = {}
        for key in keys:
            if isinstance(key, tuple) and key[0] == self.name:
                block = tuple(each[at] for each, at in zip(self.blocks, key[1:], strict=True))
                tasks |= self.tasks_of(key[1:], block)
        return tasks

    @functools.cached_property
    def _all_tasks(self) -> Tasks:
        return self._tasks_for(self.get_output_keys())

    def __getitem__(self, key: Any) -> Any:
        return self._all_tasks[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._all_tasks)

    def __len__(self) -> int:
        return len(self._all_tasks)


class _PlannedLayer(_BlockLayer):
    def __init__(
        self, name: str, chunks: Any, planner: _parts.Planner, input_name: str, displacement: Any
    ) -> None:
        super().__init__(name, chunks, planner)
        self.input_name, self.displacement = input_name, displacement

    def tasks_of(self, index: _parts.Index, block: _parts.Region) -> Tasks:
        planner, key = self.planner, (self.name, *index)
        field = None if self.displacement is None else _parts.field_in(self.displacement, block)
        parts = list(planner.parts(block, field, True))
        if len(parts) == 1:
            return self._tasks_of_part(key, parts[0])
        keys = [(f"part-{self.name}", *index, number) for number in range(len(parts))]
        regions = [part.region for part in parts]
        tasks = {key: (partial(_parts.joined, block, planner.result_type, regions), *keys)}
        for own, part in zip(keys, parts, strict=True):
            tasks |= self._tasks_of_part(own, part)
        return tasks

    def _tasks_of_part(self, key: tuple[Any, ...], part: _parts.Part) -> Tasks:
        chunks = [(self.input_name, *read.chunk) for read in part.reads]
        if self.planner.chunk_bytes(part) <= self.planner.most_bytes:
            return {key: (part.from_chunks, *chunks)}
        # The chunks are too large to be held at once, so a task for each cuts its pieces out.
        cuts = {
            (f"cut-{key[0]}", *key[1:], number): (read.copies_of, chunk)
            for number, (read, chunk) in enumerate(zip(part.reads, chunks, strict=True))
        }
        return {key: (part.from_pieces, *cuts), **cuts}


class _FetchingLayer(_BlockLayer):
    def __init__(
        self, name: str, chunks: Any, planner: _parts.Planner, image: Any, displacement: Any
    ) -> None:
        super().__init__(name, chunks, planner)
        self.field_name, self.has_one_field = displacement.name, len(displacement) == 1
        # As a task, it lasts for one computation, and so does its cache.
        self.start_fetcher = partial(
            Fetcher, image.__dask_graph__(), image.name, is_persisted_on_workers(image), planner
        )

    def tasks_of(self, index: _parts.Index, block: _parts.Region) -> Tasks:
        field = (self.field_name, 0 if self.has_one_field else index[0], *index[2:], 0)
        fetcher = f"input-{self.name}"
        return {
            fetcher: (self.start_fetcher,),
            (self.name, *index): (partial(_warp_block, block), field, fetcher),
        }


def _warp_block(block: _parts.Region, displacement: Any, fetcher: Fetcher) -> Any:
    return _parts.fetching(fetcher.planner, block, np.asarray(displacement), fetcher.fetch)
