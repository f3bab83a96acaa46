"""What the kernels need from a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridwarp import _core


def require_tensor(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} is a {type(value).__name__}, expected a tensor like the others")
    return value


def require_dense(name: str, tensor: Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"{name} has the layout {tensor.layout}, expected a dense tensor")


def require_one_device(*values: Any) -> None:
    """For fake kernels, which the dispatcher picks as soon as any one tensor is on meta."""
    devices = sorted({str(value.device) for value in values if isinstance(value, Tensor)})
    if len(devices) > 1:
        raise ValueError(f"the arguments are on the devices {' and '.join(devices)}, expected one")


def as_plain(name: str, value: Any) -> Tensor:
    """Return a tensor whose memory holds its values, for calls that go around the dispatcher."""
    tensor = require_tensor(name, value)
    require_dense(name, tensor)
    return tensor.resolve_neg()


def is_eager(tensors: tuple[Any, ...]) -> bool:
    """Whether nothing watches a call on these, and the memory of each simply holds its values."""
    return not torch.compiler.is_compiling() and _core.eager_route(tensors) is not None


def can_write_directly(out: Tensor, *inputs: Tensor | None) -> bool:
    """Whether a kernel may write `out` itself. Raise if that would lose a gradient."""
    tensors = (*inputs, out)
    if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors):
        raise ValueError("out cannot be used when an input or out requires a gradient")
    return is_eager(tensors)


def copy_result(out: Tensor, result: Tensor) -> Tensor:
    if (out.shape, out.dtype) != (result.shape, result.dtype):
        raise ValueError(f"out is {out.dtype} {out.shape}, expected {result.dtype} {result.shape}")
    return out.copy_(result)


def shape_only(like: Tensor, shape: Sequence[Any]) -> Tensor:
    """Stand in for a tensor whose values are not needed."""
    return like.new_zeros(()).expand(*shape)


def empty_if_wanted(likes: Sequence[Any], wanted: Sequence[bool]) -> tuple[Any, ...]:
    pairs = zip(likes, wanted, strict=True)
    return tuple(torch.empty_like(like) if is_wanted else None for like, is_wanted in pairs)


def add(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """Add two terms of a derivative, where None stands for zero."""
    if first is None or second is None:
        return second if first is None else first
    return first + second


def add_each(firsts: Sequence[Any], seconds: Sequence[Any]) -> list[Tensor | None]:
    return [add(*pair) for pair in zip(firsts, seconds, strict=True)]
