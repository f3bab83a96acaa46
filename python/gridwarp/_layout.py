"""Axis orders, for NumPy arrays and tensors alike. The kernels see every array as (N, C, *S)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from gridwarp._arrays import is_tensor, warn


def permuted(array: Any, order: Sequence[int]) -> Any:
    return array.permute(*order) if is_tensor(array) else array.transpose(*order)


def inverse(order: Sequence[int]) -> list[int]:
    return [list(order).index(axis) for axis in range(len(order))]


class Layout:
    """N is the batch, C the channels, and any other letter a spatial axis. None is N, C, *S."""

    def __init__(self, text: str | None, indexing: str = "ij") -> None:
        self._text = text
        if text is not None and not isinstance(text, str):
            raise TypeError(f"layout is {text!r}, expected letters such as 'HWC'")
        letters = "NC." if text is None else text
        spatial = letters.strip("NC")
        is_valid = letters.isalpha() and letters.isupper() and len(set(letters)) == len(letters)
        if text is not None and not (
            is_valid and 1 <= len(spatial) <= 3 and not set(spatial) & set("NC")
        ):
            raise ValueError(
                f"layout is {text!r}, expected one to three spatial letters side by side, "
                "with or without N and C, as in 'HW', 'HWC' or 'NCDHW'"
            )
        # The kernels' numbers for the axes on either side of the spatial ones.
        self.before, self.after = (
            tuple(["NC".index(letter) for letter in side]) for side in letters.split(spatial)
        )
        self.has_batch = "N" in letters
        self.rank = None if text is None else len(spatial)
        named = [letter for letter in spatial if letter in "XYZ"]
        self.belies_xy = named != sorted(named, reverse=True)
        if indexing == "xy" and self.belies_xy:
            warn(
                f"indexing 'xy' starts with the last axis, so under layout {text!r}, x moves the "
                f"axis called {spatial[-1]}. Indexing 'ij' takes the axes in the layout's order"
            )

    def _order(self, spatial_axes: int) -> list[int]:
        """Return the kernels' number for each axis, the absent ones first."""
        absent = [axis for axis in (0, 1) if axis not in self.before + self.after]
        return [*absent, *self.before, *range(2, 2 + spatial_axes), *self.after]

    def to_kernel(self, name: str, array: Any, spatial_axes: int | None = None) -> Any:
        """`spatial_axes` is for an array that has points in their place."""
        if self._text is None:
            return array
        count = (self.rank or 0) if spatial_axes is None else spatial_axes
        others = len(self.before + self.after)
        self._require_axes(name, array, others + count)
        return permuted(array[(None,) * (2 - others) + (...,)], inverse(self._order(count)))

    def batched(self, coordinates: Any) -> Any:
        return coordinates if self.has_batch else coordinates[None]

    def batched_field(self, displacement: Any) -> Any:
        if self.rank is not None:
            self._require_axes("displacement", displacement, self.has_batch + self.rank + 1)
        return self.batched(displacement)

    def _require_axes(self, name: str, array: Any, count: int) -> None:
        if array.ndim != count:
            raise ValueError(
                f"{name} has shape {tuple(array.shape)}, but layout {self._text!r} gives it "
                f"{count} axes"
            )

    def check_matrix(self, matrix: Any) -> None:
        if matrix is not None and matrix.ndim > 2 and not self.has_batch:
            raise ValueError(
                f"matrix has shape {tuple(matrix.shape)}, but layout {self._text!r} has no batch"
            )

    def check_rank(self, image: Any, coordinates: Any, matrix: Any) -> None:
        """Name the likely cause where the input has too few axes for its map."""
        if coordinates is not None and coordinates.ndim > 0:
            rank = coordinates.shape[-1]
        elif matrix is not None and matrix.ndim > 1:
            rank = matrix.shape[-1] - 1
        else:
            return
        if self._text is None and rank in (1, 2, 3) and rank <= image.ndim < rank + 2:
            spatial = "DHW"[-rank:]
            raise ValueError(
                f"input has shape {tuple(image.shape)}, which with no layout is taken as "
                f"(N, C, ...), but the map has {rank} axes. If it has no batch or no channels, "
                f"give a layout such as {spatial + 'C' * (image.ndim - rank)!r}"
            )

    def from_kernel(self, array: Any) -> Any:
        if self._text is None:
            return array
        absent = 2 - len(self.before + self.after)
        return permuted(array, self._order(array.ndim - 2))[(0,) * absent + (...,)]


@functools.lru_cache(256)
def layout_axes(text: str | None, indexing: str) -> tuple[Sequence[int], int, Sequence[int]] | None:
    """Describe a layout to the extension's shortcut, unless it needs a warning."""
    layout = Layout(text)
    if indexing == "xy" and layout.belies_xy:
        return None
    return layout.before, layout.rank or 0, layout.after


def memory_order(shape: Sequence[Any], strides: Sequence[Any]) -> list[int]:
    """Return the axes of (N, C, *S) from the slowest to the fastest, with the batch first.

    An axis that has no order of its own, being broadcast or of size 1, keeps its place. The
    extension's shortcut has its own form of this and of `order_for_points`, in layout.cpp.
    """
    axes = list(range(2, len(shape)))
    ordered = [axis for axis in axes if shape[axis] > 1 and strides[axis] != 0]
    by_speed: list[int] = []
    for axis in ordered:
        by_speed.insert(
            len([other for other in by_speed if abs(strides[other]) >= abs(strides[axis])]), axis
        )
    spatial = [by_speed[ordered.index(axis)] if axis in ordered else axis for axis in axes]
    if (
        ordered
        and shape[1] > 1
        and strides[1] != 0
        and abs(strides[1]) < abs(strides[by_speed[-1]])
    ):
        return [0, *spatial, 1]
    return [0, 1, *spatial]


def order_for_points(order: Sequence[int], axes: int) -> list[int]:
    """Return the order for that many axes of points. Only the channels' place carries over."""
    return [0, *range(2, 2 + axes), 1] if order[-1] == 1 else list(range(2 + axes))
