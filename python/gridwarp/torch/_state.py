"""All use of PyTorch's private interfaces.

Where a question cannot be asked, its stand-in picks the slower route that is always right.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from gridwarp import _core

_C: Any = torch._C
_transforms_are_active = getattr(_C, "_are_functorch_transforms_active", lambda: True)
_dispatch_modes = getattr(_C, "_len_torch_dispatch_stack", lambda: 1)
is_tracing = getattr(_C, "_is_tracing", lambda: False)
_has_storage = getattr(_C, "_has_storage", lambda _: False)
_is_zero_tensor = getattr(torch, "_is_zerotensor", lambda _: True)
_will_execute = getattr(_C, "_will_engine_execute_node", lambda _: True)

# autograd.Function without its hand-over to torch.func, which also costs microseconds.
BareFunction = torch.autograd.function._SingleLevelFunction

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def open_shortcut(with_autograd: Callable[..., Any]) -> None:
    """Let the extension answer `is_plain_call` by itself for the commonest calls."""
    watchers = (_transforms_are_active, _dispatch_modes, is_tracing)
    _core.open_shortcut(_PLAIN_TYPES, watchers, torch.is_grad_enabled, forward_ad, with_autograd)


def is_plain_call(tensors: Sequence[Any]) -> bool:
    """Whether nothing watches this call, and each tensor's memory simply holds its values."""
    if _transforms_are_active() or _dispatch_modes() or is_tracing():
        return False
    for tensor in tensors:
        if tensor is not None and not (
            type(tensor) in _PLAIN_TYPES
            and (tensor.is_cpu or tensor.is_cuda or tensor.is_mps)
            and _has_storage(tensor)
            and not tensor.is_neg()
            and not _is_zero_tensor(tensor)
        ):
            return False
    return True


def is_sharded(tensor: Any) -> bool:
    if type(tensor) in _PLAIN_TYPES:
        return False
    return isinstance(tensor, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def is_in_transform() -> bool:
    return bool(_C._functorch.peek_interpreter_stack() is not None)


def has_tangents() -> bool:
    """Whether forward mode may be in use."""
    return getattr(forward_ad, "_current_level", 0) >= 0


def is_recorded(tensors: Sequence[Any]) -> bool:
    """Whether autograd must see a call."""
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return has_tangents()


def redispatch(op: Any, keys: Any, args: Sequence[Any]) -> Any:
    """Go on from an operator's autograd kernel."""
    with _C._AutoDispatchBelowAutograd():
        return op.redispatch(keys & _C._after_autograd_keyset, *args)


def one_level() -> AbstractContextManager[None]:
    """Allow a Function inside an autograd kernel, where torch.func has one level in hand."""
    return enable_single_level_autograd_function()


@contextmanager
def outer_levels() -> Iterator[None]:
    """Let the outer levels of torch.func record what that Function's forward does."""
    if not is_in_transform():
        yield
        return
    with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
        yield


@contextmanager
def outer_tangents(tensors: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Let a forward-mode rule be differentiated in forward mode again, as in jacfwd(jacfwd(f)).

    PyTorch runs the rule with forward mode off, so outer transforms would silently see zero. This
    turns it on, and gives the tensors without the tangents that the rule itself is handling.
    """
    if not is_in_transform():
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


def mark_coalesced_afterwards(node: Any) -> None:
    """PyTorch drops that mark when it stores a gradient in a leaf. Put it back if it is true."""

    def mark() -> None:
        gradient = node.variable.grad
        if gradient is not None and gradient.is_sparse and gradient.sparse_dim() == 1:
            rows = gradient._indices()[0]
            gradient._coalesced_(bool((rows[1:] > rows[:-1]).all()))

    if hasattr(node, "variable"):
        torch.autograd.Variable._execution_engine.queue_callback(mark)
