"""Turns a transform of any number of axes into calls of sample and warp."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridwarp._pixels import sample, warp
from gridwarp.ndimage._conventions import (
    Array,
    as_images,
    boundary_of,
    put_back,
    room_for,
    store,
)

_MOST_AXES = 3


class Affine(NamedTuple):
    """Output index k reads position matrix @ (k + before) + after.

    One offset would say the same, but round otherwise than SciPy, and so break other ties.
    """

    matrix: Array
    before: Array
    after: Array

    def on(self, axes: Sequence[int]) -> Affine:
        if len(axes) == len(self.matrix):
            return self
        chosen = list(axes)
        return Affine(self.matrix[np.ix_(chosen, chosen)], self.before[chosen], self.after[chosen])

    def positions(self, indices: Iterable[Any]) -> Array:
        """Return (D, ...) for an array of indices on each axis, which broadcast."""
        moved = [index + shift for index, shift in zip(indices, self.before, strict=True)]
        rows = zip(self.matrix, self.after, strict=True)
        return np.stack([sum(map(np.multiply, row, moved)) + last for row, last in rows])

    def stays_inside(self, shape: Sequence[int], extents: Sequence[int]) -> bool:
        corners = self.positions(np.array([*itertools.product(*[(0, n - 1) for n in shape])]).T)
        return bool(corners.min() >= 0 and np.all(corners.max(1) + 1 <= extents))


class Resampler:
    def __init__(
        self, input: Array, output: Array, order: int, mode: str, cval: Any, prefilter: bool
    ) -> None:
        self.input, self.output, self.order, self.mode = input, output, order, mode
        self.boundary = boundary_of(mode)
        self.keeps_pixels = order < 2 or bool(prefilter)  # at whole positions
        self.dtype = self._working_type()
        if self.dtype.kind in "iub":
            cval = store(np.array([cval], np.float64), np.empty(1, self.dtype)).item()
        self.options = {
            "indexing": "ij",
            "mode": f"spline{int(order)}" if order > 1 else "linear" if order else "nearest",
            "padding_mode": self.boundary.padding_mode,
            "cutoff": self.boundary.cutoff,
            "fill": cval,
            "prefilter": bool(prefilter),
            "dtype": self.dtype,
        }

    def _working_type(self) -> np.dtype[Any]:
        given, wanted = (each.dtype.newbyteorder("=") for each in (self.input, self.output))
        if given.kind == "c" or (self.order == 0 and given == wanted):
            return wanted
        # An integer needs float64 to be rounded as SciPy rounds it.
        return np.dtype(np.float32 if wanted == np.float32 else np.float64)

    def at_positions(self, positions: Array) -> Array:
        """`positions` is (D, *output.shape)."""
        if self.input.size == 0 or self.output.size == 0:
            return self._filled()
        room = room_for(self.output, self.dtype, self.input, positions)
        flat = room.reshape(-1)
        self._sample_flat(self.input, positions.reshape(len(positions), -1), flat)
        if not np.may_share_memory(flat, room):
            room[...] = flat.reshape(room.shape)
        return store(room, self.output)

    def by_affine(self, affine: Affine, axes: Sequence[int] | None = None) -> Array:
        """Only `axes` are resampled, if they are given."""
        shape = self.output.shape
        if self.input.size == 0 or self.output.size == 0:
            return self._filled()
        if self.input.ndim != len(shape):
            return self.at_positions(affine.positions(np.indices(shape, sparse=True)))
        array = self.input
        steps = self._steps(affine, range(len(shape)) if axes is None else axes)
        for step in steps:
            sizes = [shape[axis] if axis in step else size for axis, size in enumerate(array.shape)]
            is_last = step is steps[-1]
            room = (
                room_for(self.output, self.dtype, array) if is_last else np.empty(sizes, self.dtype)
            )
            images = as_images(room, step)
            self._warp(as_images(array, step), affine.on(step), images)
            array = put_back(images, room, step)
        return store(array if steps else array.astype(self.dtype), self.output)

    def _filled(self) -> Array:
        return store(np.full(self.output.shape, self.options["fill"], self.dtype), self.output)

    def _steps(self, affine: Affine, axes: Sequence[int]) -> list[list[int]]:
        """Return the axes of each call. Axes that do not mix can be resampled one after another."""
        steps: list[list[int]] = []
        for group in _mixed_groups(affine.matrix, axes):
            if len(group) > _MOST_AXES:
                raise ValueError(
                    f"the transform mixes the axes {group}, but gridwarp interpolates in at most "
                    f"{_MOST_AXES} at once"
                )
            if len(group) == 1 and self.keeps_pixels and self._leaves_alone(affine, group[0]):
                continue
            if steps and self.order > 0 and len(steps[-1]) + len(group) <= _MOST_AXES:
                steps[-1] = sorted(steps[-1] + group)
            else:
                steps.append(group)
        return steps

    def _leaves_alone(self, affine: Affine, axis: int) -> bool:
        is_identity = affine.matrix[axis, axis] == 1 and affine.before[axis] == -affine.after[axis]
        return bool(is_identity) and self.input.shape[axis] == self.output.shape[axis]

    def _warp(self, images: Array, affine: Affine, result: Array) -> None:
        extents, shape = images.shape[2:], result.shape[2:]
        is_folded = self._folds() and not affine.stays_inside(shape, extents)
        if is_folded or (self.order == 0 and len(shape) == 1):
            self._sample(images, affine.positions(np.indices(shape, sparse=True)), result)
        else:
            offset = affine.matrix @ affine.before + affine.after
            warp(
                images, matrix=np.column_stack([affine.matrix, offset]), out=result, **self.options
            )
            if self.mode == "constant":
                self._cut_off_as_scipy(affine, extents, result)

    def _cut_off_as_scipy(self, affine: Affine, extents: Sequence[int], result: Array) -> None:
        """On an axis of its own, a last position that rounds to just outside gets cval there."""
        for axis, *others in _mixed_groups(affine.matrix, range(len(extents))):
            if not others:
                (positions,) = affine.on([axis]).positions([np.arange(result.shape[2 + axis])])
                is_outside = (positions < 0) | (positions > extents[axis] - 1)
                np.moveaxis(result, 2 + axis, 0)[is_outside] = self.options["fill"]

    def _sample(self, images: Array, positions: Array, result: Array) -> None:
        if self._folds():
            positions = positions.astype(np.float64)
            for row, extent in zip(positions, images.shape[2:], strict=True):
                is_outside = (row < 0) | (row > extent - 1)
                row[is_outside] = self._folded(row[is_outside], extent)
        sample(images, np.moveaxis(positions, 0, -1)[None], out=result, **self.options)

    def _sample_flat(self, array: Array, positions: Array, result: Array) -> None:
        """Take (D, points). Beyond three axes, the points of each slice are a call."""
        if array.ndim <= _MOST_AXES:
            self._sample(array[None, None], positions, result[None, None])
            return
        is_whole = [
            self.keeps_pixels and bool(np.all((row >= 0) & (row < n) & (row == np.floor(row))))
            for row, n in zip(positions, array.shape, strict=True)
        ]
        sliced = np.flatnonzero(is_whole)[: array.ndim - _MOST_AXES]
        if array.ndim - len(sliced) > _MOST_AXES:
            raise ValueError(
                f"the coordinates interpolate in {array.ndim - len(sliced)} axes, but gridwarp "
                f"does in at most {_MOST_AXES} at once"
            )
        slices: Array = np.moveaxis(array, sliced, range(len(sliced)))
        sizes = slices.shape[: len(sliced)]
        numbers: Any = np.ravel_multi_index(positions[sliced].astype(np.intp), sizes)
        order: Array = np.argsort(numbers, kind="stable")
        others = np.delete(positions, sliced, 0)
        groups: list[Array] = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
        for chosen in groups:
            values = np.empty(len(chosen), result.dtype)
            own = slices[tuple(int(index) for index in positions[sliced, chosen[0]])]
            self._sample_flat(own, others[:, chosen], values)
            result[chosen] = values

    def _folds(self) -> bool:
        """Whether positions outside must be moved here.

        No boundary rule is SciPy's "wrap". And SciPy mirrors a position before it rounds it, which
        turns a tie the other way.
        """
        mirrors = self.mode in ("mirror", "reflect", "grid-mirror")
        return self.mode == "wrap" or (self.order == 0 and mirrors)

    def _folded(self, positions: Array, extent: int) -> Array:
        last = extent - 1
        if last == 0:
            return np.zeros_like(positions)
        with np.errstate(invalid="ignore"):
            if self.mode == "wrap":  # the first pixel and the last are at the same place
                return np.where(positions < 0, last - -positions % last, positions % last)
            if self.mode == "mirror":
                phase = np.abs(positions) % (2 * last)
                is_reversed = np.where(positions < 0, phase > last, phase >= extent)
                return np.where(is_reversed, 2 * last - phase, phase)
            phase = positions % (2 * extent)
            return np.where(phase >= extent, 2 * extent - 1 - phase, phase)


def _mixed_groups(matrix: Array, axes: Sequence[int]) -> list[list[int]]:
    """Return the smallest sets of axes that have no entry of the matrix between them."""
    groups: list[list[int]] = []
    mixes = ((matrix != 0) | (matrix.T != 0)).tolist()
    for axis in axes:
        linked = [each for each in groups if any(mixes[axis][other] for other in each)]
        groups = [each for each in groups if each not in linked]
        groups.append(sorted(itertools.chain([axis], *linked)))
    return groups
