"""Stand-ins for PyTorch's own kernels, with their signatures and their conventions.

Each raises NotCovered for a call that it leaves to PyTorch. The dispatcher drops trailing arguments
that have their default, so those defaults are repeated here.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gridwarp import _bag_kernels as any_bags
from gridwarp import _core
from gridwarp._options import NO_FILL, BagOptions, SampleOptions
from gridwarp.torch import _bag_kernels, _places, _sample_kernels
from gridwarp.torch._bag_ops import shape_only
from gridwarp.torch._tensors import empty

SAMPLE_MODES = ("bilinear", "nearest", "bicubic")
PADDINGS = ("zeros", "border", "reflection")
BAG_MODES = ("sum", "mean", "max")
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_INTEGERS = (torch.int32, torch.int64)
_CUDNN_OPTIONS = (0, 0, True)  # the only ones that PyTorch sends there


class NotCovered(Exception):
    """The message says why, in a few words."""


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise NotCovered(reason)


def _sample_options(
    rank: int, input: Tensor, grid: Tensor, mode: int, padding: int, align: bool
) -> SampleOptions:
    # What PyTorch refuses goes to PyTorch, even where gridwarp could do it.
    _require(input.dtype in _FLOATS and grid.dtype == input.dtype, "data type")
    _require(input.dim() == grid.dim() == rank + 2 and grid.shape[-1] == rank, "shape")
    _require(input.shape[0] == grid.shape[0] and 0 not in input.shape[2:], "shape")
    _require(0 <= mode < len(SAMPLE_MODES) and 0 <= padding < len(PADDINGS), "mode")
    return SAMPLE_MODES[mode], PADDINGS[padding], align, NO_FILL


def _grid_sampler(rank: int, input: Tensor, grid: Tensor, *codes: Any) -> Tensor:
    return _sample_kernels.forward(input, grid, None, *_sample_options(rank, input, grid, *codes))


def _grid_sampler_backward(
    rank: int, upstream: Tensor, input: Tensor, grid: Tensor, *codes: Any
) -> tuple[Tensor | None, Tensor]:
    options = _sample_options(rank, input, grid, *codes[:3])
    need_input, need_grid = codes[3]
    to_input = input.new_empty(input.shape) if need_input else None
    # PyTorch returns a grid gradient even when it is masked off.
    to_grid = grid.new_empty(grid.shape) if need_grid else grid.new_zeros(grid.shape)
    _core.grid_sample_backward(
        upstream,
        input,
        grid,
        (),
        to_input,
        to_grid if need_grid else None,
        options,
        _places.place_of(input),
    )
    return to_input, to_grid


def _cudnn_grid_sampler(input: Tensor, grid: Tensor) -> Tensor:
    return _grid_sampler(2, input, grid, *_CUDNN_OPTIONS)


def _cudnn_grid_sampler_backward(input: Tensor, grid: Tensor, upstream: Tensor) -> Any:
    return _grid_sampler_backward(2, upstream, input, grid, *_CUDNN_OPTIONS, (True, True))


def _bag_options(
    mode: int, include_last_offset: bool, padding_idx: int, by_frequency: bool
) -> BagOptions:
    _require(0 <= mode < len(BAG_MODES), "mode")
    return (
        BAG_MODES[mode],
        include_last_offset,
        None if padding_idx < 0 else padding_idx,
        by_frequency,
    )


def _require_bag_types(values: Tensor, indices: Tensor, offsets: Tensor) -> None:
    _require(values.dtype in _FLOATS, "data type")
    _require(indices.dtype in _INTEGERS and offsets.dtype in _INTEGERS, "index type")


def _embedding_bag(
    for_backward: bool,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _by_frequency: bool = False,
    mode: int = 0,
    _sparse: bool = False,
    sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    options = _bag_options(mode, include_last_offset, padding_idx, False)
    _require_bag_types(weight, indices, offsets)
    _require(weight.dim() == 2 and indices.dim() == offsets.dim() == 1, "shape")
    _require(len(offsets) >= include_last_offset and padding_idx < len(weight), "shape")
    if sample_weights is not None:
        _require(mode == 0 and sample_weights.dtype == weight.dtype, "per-sample weights")
        _require(sample_weights.shape == indices.shape, "per-sample weights")
    if indices.dtype != offsets.dtype:
        indices = indices.long()

    # The three other results have the shapes of PyTorch's, which its compiler relies on.
    place = _places.place_of(weight)
    is_fast_sum = (
        place is None
        and mode == 0
        and weight.dtype != torch.float64
        and weight.stride(1) == 1
        and padding_idx < 0
        and (sample_weights is None or sample_weights.stride(0) == 1)
    )
    bags = (indices, offsets, sample_weights)
    output, offset2bag, bag_size, winners = any_bags.forward(
        empty, weight, bags, options, place, need_sizes=not is_fast_sum, need_winners=mode == 2
    )
    if include_last_offset and not is_fast_sum:
        # PyTorch's backward may get this, and would read out of bounds for the -1 of "no bag".
        offset2bag.masked_fill_(offset2bag < 0, max(len(output) - 1, 0))
    if place is not None:
        bag_size = torch.cat([bag_size, bag_size.new_zeros(1)]) if include_last_offset else bag_size
        return output, offset2bag, bag_size, winners if mode == 2 else indices.new_empty(0)
    if mode == 0:
        bag_size = indices.new_zeros(len(output))
    if include_last_offset and not for_backward:
        bag_size = torch.cat([bag_size, bag_size.new_zeros(1)])
    return (
        output,
        indices.new_empty(0) if is_fast_sum else offset2bag,
        bag_size,
        winners if mode == 2 else indices.new_zeros(len(output)),
    )


def _embedding_bag_backward(
    upstream: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _offset2bag: Tensor,
    _bag_size: Tensor,
    winners: Tensor,
    rows: int,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    sample_weights: Tensor | None,
    padding_idx: int = -1,
) -> Tensor:
    options = _bag_options(
        mode, len(offsets) > len(upstream), padding_idx, by_frequency and mode != 2
    )
    _require_bag_types(upstream, indices, offsets)
    _require(upstream.dim() == 2 and indices.dim() == offsets.dim() == 1, "shape")
    table = shape_only(upstream, (rows, upstream.shape[1]))
    tensors = (upstream, table, indices, offsets, sample_weights, winners if mode == 2 else None)
    return _bag_kernels.backward(*tensors, *options, sparse, True, False)[0]


def _embedding_bag_dense_backward(
    upstream: Tensor,
    indices: Tensor,
    offset2bag: Tensor,
    bag_size: Tensor,
    winners: Tensor,
    rows: int,
    by_frequency: bool,
    mode: int,
    *rest: Any,
) -> Tensor:
    _require(offset2bag.shape == indices.shape, "no offset2bag")
    _require(bool((offset2bag[1:] >= offset2bag[:-1]).all()), "unsorted offset2bag")
    numbers = torch.arange(len(upstream) + 1, dtype=offset2bag.dtype, device=offset2bag.device)
    offsets = torch.searchsorted(offset2bag, numbers)
    return _embedding_bag_backward(
        upstream,
        indices,
        offsets,
        offset2bag,
        bag_size,
        winners,
        rows,
        by_frequency,
        mode,
        False,
        *rest,
    )


def _embedding_bag_per_sample_weights_backward(
    upstream: Tensor,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _offset2bag: Tensor,
    mode: int,
    padding_idx: int = -1,
) -> Tensor:
    _require(mode == 0, "mode")
    _require_bag_types(weight, indices, offsets)
    _require(upstream.dtype == weight.dtype, "data type")
    options = _bag_options(mode, len(offsets) > len(upstream), padding_idx, False)
    tensors = (upstream, weight, indices, offsets, shape_only(weight, indices.shape), None)
    return _bag_kernels.backward(*tensors, *options, False, False, True)[1]


STAND_INS: dict[str, Callable[..., Any]] = {
    "grid_sampler_2d": partial(_grid_sampler, 2),
    "grid_sampler_3d": partial(_grid_sampler, 3),
    "grid_sampler_2d_backward": partial(_grid_sampler_backward, 2),
    "grid_sampler_3d_backward": partial(_grid_sampler_backward, 3),
    "cudnn_grid_sampler": _cudnn_grid_sampler,
    "cudnn_grid_sampler_backward": _cudnn_grid_sampler_backward,
    "_embedding_bag": partial(_embedding_bag, True),
    "_embedding_bag_forward_only": partial(_embedding_bag, False),
    "_embedding_bag_backward": _embedding_bag_backward,
    "_embedding_bag_dense_backward": _embedding_bag_dense_backward,
    "_embedding_bag_per_sample_weights_backward": _embedding_bag_per_sample_weights_backward,
}
