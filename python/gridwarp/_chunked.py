"""warp on Dask arrays, whose axes are (N, C, *S) by now.

What an output chunk needs is only known once its displacement is. So the input is no dependency of
the task, which fetches the chunks that it reaches by itself, one at a time.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.layers import ArraySliceDep
from dask.local import get_sync
from dask.optimization import cull
from dask.utils import parse_bytes
from numpy.typing import NDArray

from gridwarp import _core
from gridwarp._arrays import as_plain, is_chunked
from gridwarp._options import PixelOptions

Interval = tuple[int, int]
Box = Sequence[Interval]

_LONGEST_CELL = 128  # so that two far ends of a long chunk do not count as all of it


def as_dask(name: str, value: Any) -> Any:
    if not isinstance(value, da.Array):
        value = da.from_zarr(value) if is_chunked(value) else da.from_array(as_plain(name, value))
    if any(math.isnan(size) for size in value.shape):
        raise ValueError(f"{name} has chunks of unknown size; call its compute_chunk_sizes()")
    return value


def warp(image: Any, displacement: Any, matrix: Any, size: Any, options: PixelOptions) -> Any:
    shapes = tuple(None if each is None else each.shape for each in (None, displacement, matrix))
    shape = _core.resample_shape(image.shape, shapes, size)
    job = _Job(image, matrix, options)
    job.check(None if displacement is None else displacement.dtype)

    chunks = [_chunks_like(image, axis, size) for axis, size in enumerate(shape)]
    axes = "nc" + "zyx"[: len(shape) - 2]
    of_displacement = None
    if displacement is not None:
        if not isinstance(displacement, da.Array):
            of_batch = 1 if len(displacement) == 1 else chunks[0]
            displacement = da.from_array(displacement, (of_batch, *chunks[2:], -1))
        if len(displacement) == 1:
            displacement, of_displacement = displacement[0], axes[2:] + "d"
        else:
            chunks[0], of_displacement = displacement.chunks[0], "n" + axes[2:] + "d"
        chunks[2:] = displacement.chunks[-len(shape) + 1 : -1]
    chunks = da.core.normalize_chunks(tuple(chunks), shape)
    token = dask.base.tokenize(image, displacement, matrix, chunks, options, job.most_bytes)
    return da.blockwise(
        _Job.run,
        axes,
        *(delayed(job, name=f"warp-input-{token}", traverse=False), None),
        *(ArraySliceDep(chunks), axes),
        *(displacement, of_displacement),
        name=f"warp-{token}",
        new_axes=dict(zip(axes, chunks, strict=True)),
        align_arrays=False,
        concatenate=True,
        meta=np.empty((0,) * len(shape), job.result_type),
    )


def _chunks_like(image: Any, axis: int, size: int) -> Any:
    if image.shape[axis] == size and 0 not in image.chunks[axis]:
        return image.chunks[axis]
    # A spatial axis that the input has in one chunk may be far longer in the output.
    is_whole = axis >= 2 and image.numblocks[axis] == 1
    return max(image.chunksize[axis], _LONGEST_CELL if is_whole else 1)


class _Job:
    def __init__(self, image: Any, matrix: Any, options: PixelOptions) -> None:
        self.graph, self.name = image.__dask_graph__(), image.name
        self.shape, self.dtype = image.shape, image.dtype.newbyteorder("=")
        self.result_type = np.dtype(options.dtype or self.dtype)
        self.edges = [[0, *itertools.accumulate(sizes)] for sizes in image.chunks]
        self.cuts = [
            [
                cut
                for start, stop in itertools.pairwise(edges)
                for cut in range(start, stop, _LONGEST_CELL)
            ]
            for edges in self.edges[2:]
        ]
        self.matrix, self.options = matrix, options
        self.most_bytes = parse_bytes(dask.config.get("gridwarp.max-reach", "256MiB"))
        self.is_on_workers = bool(_futures_of(image))

    def check(self, displacement_type: Any) -> None:
        """Raise now what each task would, by a call with no points."""
        rank = len(self.shape) - 2
        nothing = np.empty((1, *[0] * rank, rank), np.dtype(displacement_type).newbyteorder("="))
        image = np.empty((1, self.shape[1], *[1] * rank), self.dtype)
        matrix = (
            None if self.matrix is None else np.zeros(self.matrix.shape[-2:], self.matrix.dtype)
        )
        result = np.empty((*image.shape[:2], *[0] * rank), self.result_type)
        _core.resample(
            image, (self.options.indexing, None, nothing, matrix, None), result, True, self.options
        )

    def run(self, region: tuple[slice, ...], displacement: Any) -> NDArray[Any]:
        result = np.empty([part.stop - part.start for part in region], self.result_type)
        if displacement is not None:
            displacement = as_plain("displacement", np.asarray(displacement))
            displacement = displacement if displacement.ndim == result.ndim else displacement[None]
        if result.size:
            self._fill(result, [part.start for part in region], displacement)
        return result

    def _fill(self, result: NDArray[Any], origin: list[int], displacement: Any) -> None:
        items, channels = (slice(origin[at], origin[at] + result.shape[at]) for at in (0, 1))
        # The journey to a worker may have left it unaligned.
        matrix = None if self.matrix is None else as_plain("matrix", self.matrix)
        if matrix is not None and matrix.ndim == 3 and len(matrix) > 1:
            matrix = matrix[items]
        part = (self.shape[2:], origin[2:], result.shape[2:], self.dtype.name)
        arrays = (self.options.indexing, None, displacement, matrix, None)
        boxes = _core.find_reach(part, arrays, self.cuts, self.options)
        kept = [_merged([box[axis] for box in boxes]) for axis in range(len(self.cuts))]
        leading = [
            (0, 1) if self.shape[0] == 1 else (items.start, items.stop),
            (channels.start, channels.stop),
        ]
        sizes = [
            sum(stop - start for start, stop in each)
            for each in ([leading[0]], [leading[1]], *kept)
        ]

        if math.prod(sizes) * self.dtype.itemsize > self.most_bytes and result.size > 1:
            # Items and channels go first, as halving them always halves the reach.
            axis = next((at for at in (0, 1) if result.shape[at] > 1), int(np.argmax(result.shape)))
            half = result.shape[axis] // 2
            for piece in slice(0, half), slice(half, None):
                own = displacement
                if displacement is not None and (axis > 1 or (axis == 0 and len(displacement) > 1)):
                    own = displacement[(slice(None),) * max(axis - 1, 0) + (piece,)]
                start = [*origin[:axis], origin[axis] + piece.start, *origin[axis + 1 :]]
                self._fill(result[(slice(None),) * axis + (piece,)], start, own)
            return

        excerpt = np.zeros(sizes, self.dtype)
        self._gather(
            excerpt, [[leading[0]], [leading[1]], *kept], [[*leading, *box] for box in boxes]
        )
        fill = self.options.fill
        options = self.options._replace(fill=fill if len(fill) == 1 else fill[channels])
        _core.warp_part(part, excerpt, kept, arrays, result, options)

    def _gather(
        self, excerpt: NDArray[Any], kept: Sequence[Sequence[Interval]], boxes: Sequence[Box]
    ) -> None:
        by_chunk = defaultdict(list)
        for box in boxes:
            for pieces in itertools.product(*map(_pieces, box, self.edges, kept)):
                index, source, target = zip(*pieces, strict=True)
                by_chunk[index].append((source, target))
        for index, copies in by_chunk.items():
            chunk = self._fetch((self.name, *index))
            for source, target in copies:
                excerpt[target] = chunk[source]

    @functools.cached_property
    def _tasks(self) -> dict[Any, Any]:
        """Made once on each worker. Culling the layered graph would walk all of it each time."""
        return dict(self.graph)

    def _fetch(self, key: tuple[Any, ...]) -> Any:
        tasks, _ = cull(self._tasks, [key])
        if not self.is_on_workers:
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


def _futures_of(image: Any) -> Any:
    try:
        from distributed import futures_of
    except ImportError:
        return []
    return futures_of(image)


def _merged(intervals: list[Interval]) -> list[Interval]:
    """An axis keeps one pixel even if nothing is read."""
    merged: list[Interval] = []
    for start, stop in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged or [(0, 1)]


def _pieces(
    interval: Interval, edges: Sequence[int], kept: Sequence[Interval]
) -> Iterator[tuple[int, slice, slice]]:
    """Yield each chunk that an interval touches, and the piece in that and in the excerpt."""
    start, stop = interval
    place = sum(min(end, start) - begin for begin, end in kept if begin < start)
    while start < stop:
        index = bisect.bisect_right(edges, start) - 1
        length = min(stop, edges[index + 1]) - start
        yield (
            index,
            slice(start - edges[index], start - edges[index] + length),
            slice(place, place + length),
        )
        start, place = start + length, place + length
