"""Questions that only PyTorch's private functions answer.

Where one is missing, its stand-in picks the slower route that is always right.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.autograd import forward_ad

from gridwarp import _core

_C: Any = torch._C
_transforms_are_active = getattr(_C, "_are_functorch_transforms_active", lambda: True)
_dispatch_modes = getattr(_C, "_len_torch_dispatch_stack", lambda: 1)
is_tracing = getattr(_C, "_is_tracing", torch.jit.is_tracing)
_has_storage = getattr(_C, "_has_storage", lambda _: False)
_is_zero_tensor = getattr(torch, "_is_zerotensor", lambda _: True)
_will_execute = getattr(_C, "_will_engine_execute_node", lambda _: True)
_FUNCTORCH = getattr(_C, "_functorch", None)
_innermost_transform = getattr(_FUNCTORCH, "peek_interpreter_stack", lambda: None)
_is_old_batch = getattr(_FUNCTORCH, "is_legacy_batchedtensor", lambda _: False)

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def open_shortcut(with_autograd: Callable[..., Any]) -> None:
    """Let the extension answer `is_plain_call` by itself for the commonest grid_sample."""
    watchers = (_transforms_are_active, _dispatch_modes, is_tracing)
    _core.open_shortcut(torch.Tensor, watchers, torch.is_grad_enabled, forward_ad, with_autograd)


def is_plain_call(tensors: Sequence[Any]) -> bool:
    """Whether nothing watches this call, and each tensor's memory simply holds its values."""
    if _transforms_are_active() or _dispatch_modes() or is_tracing():
        return False
    for tensor in tensors:
        if tensor is not None and not (
            type(tensor) in _PLAIN_TYPES
            and tensor.is_cpu
            and _has_storage(tensor)
            and not tensor.is_neg()
            and not _is_zero_tensor(tensor)
        ):
            return False
    return True


def refuses_functions(tensors: Sequence[Any]) -> bool:
    """Whether an autograd.Function would fail here, or be left out of the graph."""
    transform = _innermost_transform()
    if is_tracing() or (transform is not None and transform.key().name == "Functionalize"):
        return True
    # The batches of `vectorize=True` hide from a Function that their contents require a gradient.
    return not has_tangents() and any(t is not None and _is_old_batch(t) for t in tensors)


def has_tangents() -> bool:
    """Whether forward mode may be in use."""
    return getattr(forward_ad, "_current_level", 0) >= 0


@contextmanager
def outer_tangents(tensors: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Let a forward-mode rule be differentiated in forward mode again, as in jacfwd(jacfwd(f)).

    PyTorch runs the rule with forward mode off, so outer transforms would silently see zero. This
    turns it on, and gives the tensors without the tangents that the rule itself is handling.
    """
    if _innermost_transform() is None:
        yield tensors
        return
    with forward_ad._set_fwd_grad_enabled(True):
        yield [t if t is None else forward_ad.unpack_dual(t, level=0).primal for t in tensors]


def gradients_asked_for(ctx: Any) -> Sequence[bool]:
    """Return `needs_input_grad`, less the inputs that this `torch.autograd.grad` leaves out."""
    needs: tuple[bool, ...] = ctx.needs_input_grad
    if sum(needs) < 2:
        return needs
    nodes = (node for node, _ in ctx.next_functions if node is not None)
    return [need and _is_reached(next(nodes)) for need in needs]


def _is_reached(node: Any) -> bool:
    try:
        return bool(_will_execute(node))
    except RuntimeError:  # for a leaf whose gradient torch.autograd.grad returns
        return True
