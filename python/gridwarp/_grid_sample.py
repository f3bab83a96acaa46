"""grid_sample and its backward. Tensors are handed on to gridwarp.torch."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from gridwarp import _core
from gridwarp._arrays import (
    Array,
    as_fx_node,
    as_plain,
    fx_proxy_among,
    is_plain,
    is_tensor,
    require_numpy,
)
from gridwarp._options import SampleOptions, device_option, sample_options
from gridwarp._places import for_host_arrays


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
            tensor: Array | None = _core.try_grid_sample(
                input, grid, mode, padding_mode, align_corners
            )
            if tensor is not None:
                return tensor
    if (proxy := fx_proxy_among(input, grid)) is not None:
        return cast("Array", as_fx_node(proxy, grid_sample, locals()))

    options = sample_options(mode, padding_mode, align_corners, fill)
    if is_tensor(input):
        import gridwarp.torch._grid_sample as on_tensors

        return cast(
            "Array", on_tensors.grid_sample(input, grid, options, out, device_option(device))
        )

    image, points = as_plain("input", input), as_plain("grid", grid)
    place = for_host_arrays(device)
    target = None if out is None else require_numpy("out", out)
    if target is None or is_plain(target) or not target.flags.writeable:
        return cast("Array", _core.grid_sample(image, points, (), target, options, place))
    staged = np.empty(target.shape, target.dtype.newbyteorder("="))
    target[...] = _core.grid_sample(image, points, (), staged, options, place)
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
    options: SampleOptions = sample_options(mode, padding_mode, align_corners, fill)
    grad_input: Any
    grad_grid: Any
    if is_tensor(input):
        from gridwarp.torch import _places, _sample_kernels, _tensors

        named = {"grad_output": grad_output, "input": input, "grid": grid}
        upstream, image, points = (_tensors.as_plain(*item) for item in named.items())
        grad_input, grad_grid = _sample_kernels.backward_at(
            _places.place_of(image, device, deterministic),
            upstream,
            image,
            points,
            None,
            (*options, need_input, need_grid),
        )
    else:
        arrays = (
            as_plain("grad_output", grad_output),
            as_plain("input", input),
            as_plain("grid", grid),
        )
        grad_input = np.empty_like(arrays[1], subok=False) if need_input else None
        grad_grid = np.empty_like(arrays[2], subok=False) if need_grid else None
        _core.grid_sample_backward(
            *arrays, (), grad_input, grad_grid, options, for_host_arrays(device, deterministic)
        )
    return grad_input if need_input else None, grad_grid if need_grid else None
