"""`gridwarp warp`: warps a picture or an array from one file into another."""

from __future__ import annotations

import math
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwarp import _images
from gridwarp._files import write_whole
from gridwarp._matrix_file import read_matrix
from gridwarp._picture import Picture, colours_of
from gridwarp._pixels import warp

_INTERPOLATING = "linear", "cubic", "spline2", "spline3", "spline4", "spline5"

Warp = Callable[[NDArray[Any], Any], NDArray[Any]]  # takes the values and the fill


def run(arguments: Namespace, fill: Sequence[float], size: Sequence[int] | None) -> None:
    output = arguments.output
    if arguments.flow is None and arguments.matrix is None and arguments.rotate is None:
        raise ValueError("warp needs --flow, --matrix or --rotate")
    _images.format_for(output, *_images.PICTURES)
    for source in (arguments.image, arguments.flow, arguments.matrix):
        if source is not None and output.exists() and output.samefile(source):
            raise ValueError(f"the output would overwrite the input {source}")

    picture = _images.read(arguments.image, _images.PICTURES)
    flow = None if arguments.flow is None else _read_flow(arguments)
    matrix = None if arguments.matrix is None else read_matrix(arguments.matrix)
    rank = flow.shape[-1] if flow is not None else 2 if matrix is None else matrix.shape[1] - 1
    if picture.is_array and rank == 3:
        picture = replace(picture, stack="Z")
    axes = _warped_axes(arguments, picture, rank)
    source_size = tuple(picture.pixels.shape[axis] for axis in axes)
    if size is not None and not (
        len(size) == rank and all(isinstance(side, int) and 0 < side < 2**31 for side in size)
    ):
        raise ValueError(f"--size is {arguments.size!r}, expected {rank} positive integers")
    size = tuple(size or source_size)
    if flow is not None and flow.shape[:-1] != size:
        raise ValueError(
            f"the flow has the size {flow.shape[:-1]}, but the output is to have {size}; --size "
            "sets that"
        )
    if arguments.rotate is not None:
        if rank != 2:
            raise ValueError("--rotate is for 2D")
        matrix = _rotation(arguments.rotate, source_size, size)

    mode = arguments.mode or (None if picture.is_array else "linear")
    if mode not in ("nearest", "label"):
        picture = picture.in_colours()
    if mode in _INTERPOLATING and _lands_on_pixels(flow, matrix):
        mode = "nearest"  # the same picture, but NaN does not spread and no value is rounded

    def warped(values: NDArray[Any], outside: Any) -> NDArray[Any]:
        """The other axes of the stack become a batch."""
        places = range(len(picture.stack) + 2 - rank, len(picture.stack) + 2)
        planes = np.moveaxis(values, axes, places)
        batch, own = planes.shape[: places[0]], planes.shape[places[0] :]
        result = warp(
            planes.reshape(math.prod(batch), *own),
            None if flow is None else flow[None],
            matrix,
            indexing="xy",
            shape=size,
            mode=mode,
            padding_mode=arguments.padding_mode,
            fill=outside,
            layout="N" + "DHW"[-rank:] + "C" * (len(own) - rank),
            device=arguments.device,
        )
        return np.moveaxis(result.reshape(*batch, *result.shape[1:]), places, axes)

    if picture.palette is not None:
        picture = _with_indices_warped(picture, picture.palette, fill, warped)
    elif picture.has_alpha and mode not in ("nearest", "label"):
        picture = replace(picture, pixels=_weighted_by_alpha(picture.pixels, fill, warped))
    else:
        picture = replace(picture, pixels=warped(picture.pixels, fill))
    write_whole(output, _images.encode(picture, output))


def _warped_axes(arguments: Namespace, picture: Picture, rank: int) -> list[int]:
    """A 2D map takes each plane of a stack, and a 3D map takes its depth too."""
    stack, shape = picture.stack, picture.pixels.shape
    axes = [len(stack), len(stack) + 1]
    if rank == 3 and ("Z" in stack or len(stack) == 1):
        axes.insert(0, max(stack.find("Z"), 0))
    if len(axes) != rank or len(shape) - len(stack) not in (2, 3):
        named = f" and the axes {stack}YX" if stack and not picture.is_array else ""
        raise ValueError(
            f"{arguments.image} has shape {shape}{named}, which a warp in {rank}D does not fit"
        )
    return axes


def _lands_on_pixels(flow: NDArray[Any] | None, matrix: NDArray[Any] | None) -> bool:
    is_square = matrix is not None and len(matrix) == matrix.shape[1]
    if matrix is not None and is_square and (matrix[-1, :-1].any() or matrix[-1, -1] != 1):
        return False
    arrays = [each for each in (flow, matrix) if each is not None]
    return all(each.dtype.kind == "f" and (np.round(each) == each).all() for each in arrays)


def _with_indices_warped(
    picture: Picture, palette: NDArray[Any], fill: Sequence[float], warped: Warp
) -> Picture:
    """The fill is a colour. The palette gains it if it lacks it, and if it shows."""
    colours = colours_of(palette)
    if len(fill) not in (1, colours.shape[1]) or not np.isfinite(fill).all():
        raise ValueError(f"--fill is a colour, of 1 or {colours.shape[1]} finite values")
    colour = np.round(fill).clip(0, np.iinfo(colours.dtype).max) + np.zeros(colours.shape[1])
    (matches,) = np.nonzero((colours == colour).all(1))
    index = int(matches[0]) if len(matches) else len(palette)
    indices = picture.pixels.astype(
        np.promote_types(picture.pixels.dtype, np.min_scalar_type(index))
    )
    result = warped(indices, index)
    if result.max() < len(palette):
        return replace(picture, pixels=result)
    scale = 1 if colours is palette else 257
    palette = np.vstack([palette, (colour * scale).astype(palette.dtype)])
    picture = replace(picture, pixels=result, palette=palette)
    # A palette that was full has no room for it.
    return picture.in_colours() if index in (1 << 8, 1 << 16) else picture


def _read_flow(arguments: Namespace) -> NDArray[Any]:
    flow = _images.read(arguments.flow, _images.FLOWS).pixels
    if flow.ndim not in (3, 4) or flow.shape[-1] != flow.ndim - 1:
        raise ValueError(
            f"{arguments.flow} has shape {flow.shape}, expected (H, W, 2) or (D, H, W, 3)"
        )
    return flow.astype(np.float32) if flow.dtype.kind in "iu" else flow


def _rotation(degrees: float, source: Sequence[int], target: Sequence[int]) -> NDArray[np.float64]:
    """Counter-clockwise on a screen, about the centres of the two."""
    if not math.isfinite(degrees):
        raise ValueError(f"--rotate is {degrees}, expected a finite angle")
    cos, sin = (round(part(math.radians(degrees % 360)), 15) for part in (math.cos, math.sin))
    turn = np.array([[cos, -sin], [sin, cos]])
    source_centre, target_centre = ((np.array(size[::-1]) - 1) / 2 for size in (source, target))
    return np.column_stack([turn, source_centre - turn @ target_centre])


def _weighted_by_alpha(pixels: NDArray[Any], fill: Sequence[float], warped: Warp) -> NDArray[Any]:
    """Keep the colour of a pixel that cannot be seen from tinting its neighbours."""

    def multiplied(values: NDArray[Any]) -> NDArray[Any]:
        values = values.astype(np.float64 if values.dtype == np.float64 else np.float32)
        values[..., :-1] *= values[..., -1:]
        return values

    plain = warped(pixels, fill)
    outside = multiplied(np.broadcast_to(fill, pixels.shape[-1:]))
    sums = warped(multiplied(pixels), outside.tolist())
    is_seen = (plain[..., -1] > 0) & (sums[..., -1] > 0)
    colours = sums[is_seen, :-1] / sums[is_seen, -1:]
    if plain.dtype.kind in "iu":
        colours = colours.round().clip(np.iinfo(plain.dtype).min, np.iinfo(plain.dtype).max)
    plain[is_seen, :-1] = colours
    return plain
