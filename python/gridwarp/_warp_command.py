"""`gridwarp warp`: warps a picture or an array from one file into another."""

from __future__ import annotations

import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwarp import _images
from gridwarp._files import write_whole
from gridwarp._matrix_file import read_matrix
from gridwarp._pixels import warp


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
    pixels = picture.pixels
    if pixels.ndim not in (rank, rank + 1) or (rank != 2 and not picture.is_array):
        raise ValueError(
            f"{arguments.image} has shape {pixels.shape}, which a warp in {rank}D does not fit"
        )
    if rank != 2 and output.suffix.lower() != ".npy":
        raise ValueError(f"{output} cannot hold a volume; write .npy")
    if size is not None and not (
        len(size) == rank and all(isinstance(side, int) and 0 < side < 2**31 for side in size)
    ):
        raise ValueError(f"--size is {arguments.size!r}, expected {rank} positive integers")
    size = tuple(size or pixels.shape[:rank])
    if flow is not None and flow.shape[:-1] != size:
        raise ValueError(
            f"the flow has the size {flow.shape[:-1]}, but the output is to have {size}; --size "
            "sets that"
        )
    if arguments.rotate is not None:
        if rank != 2:
            raise ValueError("--rotate is for 2D")
        matrix = _rotation(arguments.rotate, pixels.shape[:2], size)

    def warped(values: NDArray[Any], outside: Any) -> NDArray[Any]:
        return warp(
            values,
            flow,
            matrix,
            indexing="xy",
            shape=size,
            mode=mode,
            padding_mode=arguments.padding_mode,
            fill=outside,
            layout="DHW"[-rank:] + "C" * (values.ndim - rank),
            device=arguments.device,
        )

    mode = arguments.mode or (None if picture.is_array else "linear")
    result = warped(pixels, fill)
    if picture.has_alpha and mode not in ("nearest", "label"):
        result = _weighted_by_alpha(
            pixels, result, np.broadcast_to(fill, pixels.shape[-1:]), warped
        )
    write_whole(output, _images.encode(replace(picture, pixels=result), output))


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


def _weighted_by_alpha(
    pixels: NDArray[Any], plain: NDArray[Any], fill: NDArray[Any], warped: Any
) -> NDArray[Any]:
    """Keep the colour of a pixel that cannot be seen from tinting its neighbours."""

    def multiplied(values: NDArray[Any]) -> NDArray[Any]:
        values = values.astype(np.float64 if values.dtype == np.float64 else np.float32)
        values[..., :-1] *= values[..., -1:]
        return values

    sums = warped(multiplied(pixels), multiplied(fill).tolist())
    is_seen = (plain[..., -1] > 0) & (sums[..., -1] > 0)
    colours = sums[is_seen, :-1] / sums[is_seen, -1:]
    if plain.dtype.kind in "iu":
        colours = colours.round().clip(np.iinfo(plain.dtype).min, np.iinfo(plain.dtype).max)
    plain[is_seen, :-1] = colours
    return plain
