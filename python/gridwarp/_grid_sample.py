"""grid_sample and its backward. Tensors are handed on to gridwarp.torch."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import cast

import numpy as np

from gridwarp import _core
from gridwarp._arrays import (
    Array,
    as_fx_node,
    as_plain,
    fx_proxy_among,
    is_plain,
    is_tensor,
    plain_reader_for,
    require_numpy,
)
from gridwarp._options import sample_options


def grid_sample(
    input: Array,
    grid: Array,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    fill: float | Sequence[float] = 0,
    out: Array | None = None,
    device: str | None = None,
) -> Array:
    """Read `input` at the positions in `grid`, as torch.nn.functional.grid_sample does.

    Args:
        input: (N, C, *S), with one to three spatial axes.
        grid: (N, *P, D), of any floating type. `grid[..., 0]` is x and indexes the last axis of
            `input`; -1 and 1 are its two ends. Either batch may be 1.
        mode: "nearest", "linear" or "cubic", also with "bi" or "tri" in front of the last two.
        padding_mode: "zeros" (or "constant"), "border", "reflection", "mirror", or "wrap" (or
            "circular").
        align_corners: whether -1 and 1 are the centres of the end pixels, not their outer edges.
        fill: the value outside the input under "zeros": a number, or one for each channel.
        out: where to write the result. It must not overlap an input, and has no gradient.
        device: where to run host arrays, such as "vulkan" or "cuda:1". None is where they are.

    Returns:
        (N, C, *P), contiguous, of the kind and type of `input`. A tensor is differentiable.
    """
    if isinstance(input, np.ndarray):
        result: Array | None = _core.try_grid_sample_arrays(
            input, grid, mode, padding_mode, align_corners, fill, out, device
        )
        if result is not None:
            return result
    elif out is None and device is None and type(fill) is int and not fill:
        torch = sys.modules.get("torch")
        if torch is not None and not torch.compiler.is_dynamo_compiling():
            entered: Array | None = _core.enter_grid_sample(
                input, grid, mode, padding_mode, align_corners
            )
            if entered is not None:
                return entered
    if (proxy := fx_proxy_among(input, grid)) is not None:
        return cast("Array", as_fx_node(proxy, grid_sample, locals()))

    options = sample_options(mode, padding_mode, align_corners, fill, device)
    if is_tensor(input):
        import gridwarp.torch._grid_sample as on_tensors

        return cast("Array", on_tensors.grid_sample(input, grid, options, out))

    image, points = as_plain("input", input), as_plain("grid", grid)
    target = None if out is None else require_numpy("out", out)
    if target is None or is_plain(target) or not target.flags.writeable:
        return cast("Array", _core.grid_sample(image, points, None, options, target))
    staged = np.empty(target.shape, target.dtype.newbyteorder("="))
    target[...] = _core.grid_sample(image, points, None, options, staged)
    return cast("Array", out)


def grid_sample_backward(
    grad_output: Array,
    input: Array,
    grid: Array,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    fill: float | Sequence[float] = 0,
    need_input: bool = True,
    need_grid: bool = True,
    deterministic: bool = False,
    device: str | None = None,
) -> tuple[Array | None, Array | None]:
    """Return the gradients of `grid_sample` for `input` and `grid`, for callers with no autograd.

    Each has the shape, type and memory order of its argument. One that is not needed is None, and
    is neither computed nor allocated. Only CUDA and ROCm heed `deterministic`: the other back ends
    always are.
    """
    options = sample_options(mode, padding_mode, align_corners, fill, device)
    read = plain_reader_for(input)
    arrays = read("grad_output", grad_output), read("input", input), read("grid", grid)
    return _core.grid_sample_backward(
        *arrays, None, options, bool(need_input), bool(need_grid), bool(deterministic)
    )
