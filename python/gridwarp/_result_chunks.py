"""Chooses the chunks of a lazy warp's result."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from dask.array import core

from gridwarp._layout import Layout
from gridwarp._parts import Planner, field_in

_LEAST_SIDE = 128  # along an axis that the input has in one chunk
_AUTO_BYTES = 8 << 20  # a task then takes far longer than its scheduling
_MOST_SHARED_READS = 32  # a cube has 26 neighbours
_THINNEST_CHUNK = 16  # thinner blocks would mostly read the taps around them


def result_chunks(
    chunks: Any, shape: tuple[int, ...], image: Any, field: Any, planner: Planner, layout: Layout
) -> Any:
    """`field` is a lazy displacement, or None. Only `chunks` has the axes of the layout."""
    if chunks is not None and not (isinstance(chunks, str) and chunks == "auto"):
        own_shape = layout.from_kernel(np.broadcast_to(0, shape)).shape
        try:
            given = core.normalize_chunks(chunks, own_shape, dtype=planner.dtype)
        except (TypeError, ValueError, ZeroDivisionError) as error:
            raise ValueError(f"chunks is {chunks!r}, for the shape {own_shape}: {error}") from error
        return layout.to_kernel("chunks", core.Array({}, "chunks", given, planner.dtype)).chunks
    sizes = [_like_input(image, axis, size) for axis, size in enumerate(shape)]
    if field is not None:
        sizes[2:] = field.chunks[1:-1]
        if len(field) > 1:
            sizes[0] = field.chunks[0]
    usual = core.normalize_chunks(tuple(sizes), shape)
    if chunks is None:
        return usual
    sides = _suited_sides(shape[2:], max(usual[0]) * max(usual[1]), image, planner)
    return core.normalize_chunks((*usual[:2], *sides), shape)


def working_chunks(chunks: Any, field: Any, planner: Planner) -> Any:
    """Join small blocks that each read very many chunks, as the planes of a turned stack do.

    Their dependencies would keep the scheduler busy for longer than the work takes.
    """
    joined = _joined(chunks, min(_AUTO_BYTES, planner.most_bytes // 4) // planner.dtype.itemsize)
    if joined == chunks:
        return chunks  # with no look at the reach, which takes a pass over a displacement
    edges = [np.cumsum([0, *sizes]).tolist() for sizes in chunks]
    middle = tuple((each[(len(each) - 2) // 2], each[len(each) // 2]) for each in edges)
    parts = planner.parts(middle, None if field is None else field_in(field, middle), False)
    return joined if sum(len(part.reads) for part in parts) > _MOST_SHARED_READS else chunks


def _joined(chunks: Any, most: int) -> Any:
    """Join neighbours along the thinnest spatial axis, up to that many elements a block."""
    chunks = list(chunks)
    while 2 * math.prod(map(max, chunks)) <= most:
        axes = [axis for axis in range(2, len(chunks)) if len(chunks[axis]) > 1]
        if not axes:
            break
        axis = min(axes, key=lambda axis: max(chunks[axis]))
        sizes = chunks[axis]
        chunks[axis] = tuple(sum(sizes[at : at + 2]) for at in range(0, len(sizes), 2))
    return tuple(chunks)


def _like_input(image: Any, axis: int, size: int) -> Any:
    if image.shape[axis] == size and 0 not in image.chunks[axis]:
        return image.chunks[axis]
    # A spatial axis that the input has in one chunk may be far longer in the output.
    is_whole = axis >= 2 and image.numblocks[axis] == 1
    return max(image.chunksize[axis], _LEAST_SIDE if is_whole else 1)


def _suited_sides(size: tuple[int, ...], planes: int, image: Any, planner: Planner) -> list[int]:
    """Halve a block along the axis that crosses the most input chunks, until it is small enough."""
    rank, matrix = len(size), planner.matrix
    # How far a step along each axis of the output goes along each of the input.
    steps = np.eye(rank)
    if matrix is not None and matrix.size:
        entries = np.abs(np.nan_to_num(matrix.astype(float), posinf=0, neginf=0))
        entries = entries.reshape(-1, *matrix.shape[-2:]).max(0)
        steps = entries[:rank, :rank] / (entries[rank, rank] or 1 if len(entries) > rank else 1)
        steps = steps[::-1, ::-1] if planner.options.indexing == "xy" else steps
    crossings = (1 / np.maximum(image.chunksize[2:], _THINNEST_CHUNK)) @ steps + 1e-9
    pixel_bytes = planes * planner.dtype.itemsize
    sides = np.array([1 << max(each - 1, 0).bit_length() for each in size])
    while sides.max() > 1:
        used = np.minimum(sides, size)
        reach = np.minimum(steps @ used + 1, image.shape[2:]).prod() * pixel_bytes
        is_small = math.prod(used.tolist()) * pixel_bytes <= _AUTO_BYTES
        if is_small and reach <= max(planner.most_bytes / 4, _AUTO_BYTES):
            break
        sides[np.argmax(crossings * (used - 1))] //= 2
    return [int(side) for side in sides]
