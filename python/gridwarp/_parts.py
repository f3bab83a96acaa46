"""Cuts a block of a warp into parts, each of which is made from an excerpt of a chunked input.

Arrays have the axes (N, C, *S). Nothing here knows of Dask.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridwarp import _core
from gridwarp._arrays import as_plain
from gridwarp._options import PixelOptions

Interval = tuple[int, int]
Region = tuple[Interval, ...]  # of the whole result
Index = tuple[int, ...]  # of a chunk
Box = list[list[int]]  # a start and a stop on each axis
Boxes = NDArray[np.int64]  # (count, axes, 2)

_FEW_CUTS = 2048  # so many can be passed to each call


class Read(NamedTuple):
    """What a part takes from one chunk. A part may have hundreds, so these are quick to pickle."""

    chunk: Index
    sources: list[Box]  # in the chunk
    targets: list[Box]  # in the excerpt

    def pieces_of(self, chunk: Any) -> list[Any]:
        return [chunk[box] for box in _slices(self.sources)]

    def copies_of(self, chunk: Any) -> list[NDArray[Any]]:
        """The same pieces, which do not keep the chunk in memory."""
        return [np.array(piece) for piece in self.pieces_of(chunk)]


@dataclass(frozen=True)
class Part:
    region: Region
    input_size: tuple[int, ...]
    kept: list[list[Interval]]  # what the excerpt has of each axis
    reads: list[Read]
    displacement: Any
    matrix: Any
    options: PixelOptions
    dtype: np.dtype[Any]  # of the input

    @property
    def excerpt_shape(self) -> list[int]:
        return [sum(stop - start for start, stop in intervals) for intervals in self.kept]

    @property
    def excerpt_bytes(self) -> int:
        return math.prod(self.excerpt_shape) * self.dtype.itemsize

    def from_chunks(self, *chunks: Any) -> NDArray[Any]:
        return self.run(map(Read.pieces_of, self.reads, chunks))

    def from_pieces(self, *pieces: Sequence[Any]) -> NDArray[Any]:
        return self.run(pieces)

    def run(self, pieces: Iterable[Sequence[Any]]) -> NDArray[Any]:
        """Take the pieces of each of the reads in turn, and return this part of the result."""
        # Only a prefilter reads the pixels between the boxes.
        has_prefilter = self.options.prefilter and self.options.mode.startswith("spline")
        excerpt = (np.zeros if has_prefilter else np.empty)(self.excerpt_shape, self.dtype)
        for read, own in zip(self.reads, pieces, strict=True):
            for target, piece in zip(_slices(read.targets), own, strict=True):
                excerpt[target] = piece
        result = np.empty(shape_of(self.region), self.options.dtype or self.dtype)
        part = _described(self.input_size, self.region, self.dtype)
        arrays = _map_of(self.displacement, self.matrix, self.options)
        _core.warp_part(part, excerpt, self.kept[2:], arrays, result, self.options)
        return result


class Planner:
    """Knows the input's chunks and the map, but holds no pixels."""

    def __init__(self, image: Any, matrix: Any, options: PixelOptions, most_bytes: int) -> None:
        self.shape, self.dtype = image.shape, image.dtype.newbyteorder("=")
        self.edges = [np.cumsum([0, *sizes]) for sizes in image.chunks]
        self.matrix, self.options, self.most_bytes = matrix, options, most_bytes
        self.result_type = np.dtype(options.dtype or self.dtype)

    def check(self, displacement_type: Any) -> None:
        """Raise now what each part would, by a call with no points."""
        rank = len(self.shape) - 2
        nothing = np.empty((1, *[0] * rank, rank), np.dtype(displacement_type).newbyteorder("="))
        image = np.empty((1, self.shape[1], *[1] * rank), self.dtype)
        matrix = (
            None if self.matrix is None else np.zeros(self.matrix.shape[-2:], self.matrix.dtype)
        )
        result = np.empty((*image.shape[:2], *[0] * rank), self.result_type)
        _core.resample(image, _map_of(nothing, matrix, self.options), result, True, self.options)

    def chunk_bytes(self, part: Part) -> int:
        """The size of the chunks that a part reads."""
        indices = np.array([read.chunk for read in part.reads], int).reshape(-1, len(self.shape))
        sides = [edges[at + 1] - edges[at] for edges, at in zip(self.edges, indices.T, strict=True)]
        return int(np.prod(sides, 0).sum() * self.dtype.itemsize)

    def parts(self, region: Region, displacement: Any, holds_chunks: bool) -> Iterator[Part]:
        """Cover a block with parts that fit the limit, with their chunks if they hold those."""
        if 0 not in shape_of(region):
            yield from self._split(self._part(region, displacement), holds_chunks)

    def _split(self, part: Part, holds_chunks: bool) -> Iterator[Part]:
        shape, halves = shape_of(part.region), []
        axes = [axis for axis, size in enumerate(shape) if size > 1]
        if holds_chunks and part.excerpt_bytes + self.chunk_bytes(part) > self.most_bytes:
            choices = [self._halves(part, axis) for axis in axes]
            fewer = [each for each in choices if _most_reads(each) < 0.9 * len(part.reads)]
            halves = min(fewer, key=_most_reads, default=[])
        if not halves and axes and part.excerpt_bytes > self.most_bytes:
            # Items and channels go first, as halving them always halves the excerpt.
            halves = self._halves(part, axes[0] if axes[0] < 2 else int(np.argmax(shape)))
        if not halves:
            yield part
        for half in halves:
            yield from self._split(half, holds_chunks)

    def _halves(self, part: Part, axis: int) -> list[Part]:
        start, stop = part.region[axis]
        middle, halves = (start + stop) // 2, []
        for interval in (start, middle), (middle, stop):
            region = (*part.region[:axis], interval, *part.region[axis + 1 :])
            own = part.displacement
            if own is not None:
                own = field_in(own, within(region, part.region))
            halves.append(self._part(region, own))
        return halves

    def _part(self, region: Region, displacement: Any) -> Part:
        matrix, items, channels = self.matrix, slice(*region[0]), slice(*region[1])
        if matrix is not None and matrix.ndim == 3 and len(matrix) > 1:
            matrix = matrix[items]
        fill = self.options.fill
        options = self.options._replace(fill=fill if len(fill) == 1 else fill[channels])
        boxes = self._reach(region, _map_of(displacement, matrix, options))
        leading = [(0, 1) if self.shape[0] == 1 else region[0], region[1]]
        kept = [[interval] for interval in leading]
        kept += [_merged(boxes[:, axis].tolist()) for axis in range(boxes.shape[1])]
        reads = self._reads(leading, boxes, kept)
        return Part(region, self.shape[2:], kept, reads, displacement, matrix, options, self.dtype)

    def _reach(self, region: Region, arrays: tuple[Any, ...]) -> Boxes:
        def boxes_between(cuts: list[list[int]]) -> Boxes:
            part = _described(self.shape[2:], region, self.dtype)
            boxes = _core.bound_reach(part, arrays, cuts, self.options)
            return np.array(boxes, np.int64).reshape(-1, len(cuts), 2)

        edges = self.edges[2:]
        if sum(map(len, edges)) > _FEW_CUTS:
            # Only those within the reach, so that a block's cost does not follow the input's size.
            whole = boxes_between([[] for _ in edges])
            if not len(whole):
                return whole
            pairs = zip(edges, whole[0], strict=True)
            edges = [each[slice(*each.searchsorted(interval))] for each, interval in pairs]
        # With a cut in the middle, the two ends of an axis do not count as all that is between.
        pairs = zip(edges, self.shape[2:], strict=True)
        return boxes_between([sorted([*each.tolist(), size // 2]) for each, size in pairs])

    def _reads(
        self, leading: list[Interval], boxes: Boxes, kept: list[list[Interval]]
    ) -> list[Read]:
        """Each box lies within one chunk on the spatial axes, but not yet on the leading ones."""
        pieces = [
            itertools.pairwise([start, *edges[slice(*edges.searchsorted([start + 1, stop]))], stop])
            for (start, stop), edges in zip(leading, self.edges, strict=False)
        ]
        fronts = np.array(list(itertools.product(*pieces)), np.int64)
        boxes = np.concatenate(
            [fronts.repeat(len(boxes), 0), np.tile(boxes, (len(fronts), 1, 1))], 1
        )
        chunks, sources, targets = np.empty(boxes.shape[:2], int), boxes.copy(), boxes.copy()
        for axis, (edges, intervals) in enumerate(zip(self.edges, kept, strict=True)):
            starts, stops = np.array(intervals).T
            dropped = stops - np.cumsum(stops - starts)  # before each interval
            chunks[:, axis] = edges.searchsorted(boxes[:, axis, 0], "right") - 1
            sources[:, axis] -= edges[chunks[:, axis], None]
            targets[:, axis] -= dropped[starts.searchsorted(boxes[:, axis, 0], "right") - 1, None]
        order = np.lexsort(chunks.T[::-1])
        in_chunks, in_excerpt = sources[order].tolist(), targets[order].tolist()
        reads, first = [], 0
        for chunk, same in itertools.groupby(chunks[order].tolist()):
            own = slice(first, first := first + len(list(same)))
            reads.append(Read(tuple(chunk), in_chunks[own], in_excerpt[own]))
        return reads


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple(stop - start for start, stop in region)


def within(region: Region, outer: Region) -> Region:
    pairs = zip(region, outer, strict=True)
    return tuple((start - origin, stop - origin) for (start, stop), (origin, _) in pairs)


def field_in(displacement: Any, region: Region) -> Any:
    """Return the displacement of a region of the result."""
    items = slice(None) if len(displacement) == 1 else slice(*region[0])
    return displacement[(items, *itertools.starmap(slice, region[2:]))]


def joined(block: Region, dtype: Any, regions: Iterable[Region], *results: Any) -> NDArray[Any]:
    """Put the results of parts together."""
    if len(results) == 1:
        return np.asarray(results[0])
    whole = np.empty(shape_of(block), dtype)
    for region, result in zip(regions, results, strict=True):
        whole[tuple(itertools.starmap(slice, within(region, block)))] = result
    return whole


def fetching(
    planner: Planner, block: Region, displacement: Any, fetch: Callable[[Index], Any]
) -> Any:
    """Warp a block whose displacement has only now been computed, one input chunk at a time."""
    regions, results = [], []
    for part in planner.parts(block, as_plain("displacement", displacement), False):
        regions.append(part.region)
        results.append(part.run(read.pieces_of(fetch(read.chunk)) for read in part.reads))
    return joined(block, planner.result_type, regions, *results)


def _described(input_size: Sequence[int], region: Region, dtype: Any) -> tuple[Any, ...]:
    return input_size, [start for start, _ in region[2:]], shape_of(region)[2:], dtype.name


def _map_of(displacement: Any, matrix: Any, options: PixelOptions) -> tuple[Any, ...]:
    # The journey to a worker may have left them unaligned.
    arrays = [
        None if each is None else as_plain("the map", each) for each in (displacement, matrix)
    ]
    return options.indexing, None, *arrays, None


def _most_reads(parts: Sequence[Part]) -> int:
    return max(len(part.reads) for part in parts)


def _slices(boxes: list[Box]) -> list[tuple[slice, ...]]:
    return [tuple(itertools.starmap(slice, box)) for box in boxes]


def _merged(intervals: list[Interval]) -> list[Interval]:
    """An axis keeps one pixel even if nothing is read."""
    merged: list[Interval] = []
    for start, stop in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged or [(0, 1)]
