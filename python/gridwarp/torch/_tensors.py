"""What the kernels need from a tensor."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gridwarp.torch._state import has_tangents, is_plain_call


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


def can_write_directly(out: Tensor, *inputs: Tensor | None) -> bool:
    """Whether a kernel may write `out` itself. Raise if that would lose a gradient."""
    tensors = (*inputs, out)
    if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors):
        raise ValueError("out cannot be used when an input or out requires a gradient")
    return not torch.compiler.is_compiling() and is_plain_call(tensors) and not has_tangents()


def copy_result(out: Tensor, result: Tensor) -> Tensor:
    if (out.shape, out.dtype) != (result.shape, result.dtype):
        raise ValueError(f"out is {out.dtype} {out.shape}, expected {result.dtype} {result.shape}")
    return out.copy_(result)


def empty(like: Any, shape: tuple[int, ...], int64: bool = False) -> Any:
    return like.new_empty(*shape, dtype=torch.int64) if int64 else like.new_empty(*shape)


def add(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """Add two terms of a derivative, where None stands for zero."""
    if first is None or second is None:
        return second if first is None else first
    return first + second
