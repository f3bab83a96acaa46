"""Puts gridwarp's kernels behind PyTorch's own operators, and takes them away again."""

from __future__ import annotations

import threading
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from gridwarp._core import DeviceError
from gridwarp.torch import _places
from gridwarp.torch._aten import STAND_INS, NotCovered

Kernel = Callable[..., Any]

_KEYS = ("CPU", "CUDA", "MPS", "XPU")  # calls on the last stay with PyTorch, and are only counted


class Patch:
    """A patch that is in force until `undo()`, or the end of its `with` block.

    Attributes:
        calls: how often each of PyTorch's operators ran on gridwarp.
        fallbacks: how often one ran on PyTorch's kernel, by operator and reason.
    """

    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self.fallbacks: Counter[tuple[str, str]] = Counter()
        _registry.add(self)

    def undo(self) -> None:
        """End this patch. PyTorch's kernels return once no other patch is in force."""
        _registry.remove(self)

    def __enter__(self) -> Patch:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def _run(self, name: str, args: tuple[Any, ...], ours: Kernel, theirs: Kernel) -> Any:  # noqa: ARG002
        """Make one call. The newest patch does this, and a subclass may watch it."""
        return ours(*args)

    def _fall_back(self, name: str, args: tuple[Any, ...], reason: str, theirs: Kernel) -> Any:  # noqa: ARG002
        return theirs(*args)


def patch() -> Patch:
    """Run PyTorch's grid_sample and embedding_bag on gridwarp's kernels, in the whole process.

    This holds for code that imported them earlier too. Keep it, call `undo()` on the result, or use
    that in a `with` block.
    """
    return Patch()


class _Registry:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._patches: tuple[Patch, ...] = ()
        self._library: Any = None

    def add(self, new: Patch) -> None:
        with self._lock:
            if not self._patches:
                self._library = self._register()
            self._patches += (new,)

    def remove(self, old: Patch) -> None:
        with self._lock:
            self._patches = tuple(other for other in self._patches if other is not old)
            if not self._patches and self._library is not None:
                # Dropping it would do too, but only once nothing else refers to it.
                getattr(self._library, "_destroy", lambda: None)()
                self._library = None

    def _register(self) -> Any:
        if not hasattr(torch.library, "get_kernel"):
            raise RuntimeError(f"patch() needs PyTorch 2.11 or later, not {torch.__version__}")
        library: Any = torch.library.Library("aten", "IMPL")
        has_kernel = getattr(
            torch._C, "_dispatch_has_kernel_for_dispatch_key", lambda _, key: key == "CPU"
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for name in STAND_INS:
                for key in _KEYS:
                    if has_kernel(f"aten::{name}", key):
                        original = torch.library.get_kernel(f"aten::{name}", key).call_boxed
                    elif key == "MPS" and name.startswith("grid_sampler"):
                        original = partial(_absent, name)  # older versions have no backward there
                    else:
                        continue
                    library.impl(
                        name, partial(self._dispatch, name, original), key, with_keyset=True
                    )
        return library

    def _dispatch(self, name: str, original: Any, keys: Any, *args: Any) -> Any:
        patches = self._patches
        theirs = partial(original, keys)
        if not patches or getattr(_in_pytorch, "active", False):
            return theirs(*args)
        theirs = partial(_call_pytorch, theirs)
        try:
            _require_usable_device(args)
            result = patches[-1]._run(name, args, STAND_INS[name], theirs)
        except NotCovered as refusal:
            reason = str(refusal)
        else:
            for each in patches:
                each.calls[name] += 1
            return result
        for each in patches:
            each.fallbacks[name, reason] += 1
        return patches[-1]._fall_back(name, args, reason, theirs)


def _absent(name: str, *_: Any) -> None:
    raise NotImplementedError(
        f"gridwarp left this call of {name} to PyTorch, which has none for MPS"
    )


_unusable: set[torch.device] = set()


def _require_usable_device(args: tuple[Any, ...]) -> None:
    first, *others = (arg for arg in args if isinstance(arg, torch.Tensor))
    if any(other.device != first.device for other in others):
        raise NotCovered("mixed devices")
    kind = _places.type_of(first)
    if kind == "cpu":
        return
    if kind not in ("cuda", "mps"):
        raise NotCovered(f"{kind.upper()} device")
    if first.device not in _unusable:
        try:
            _places.place_of(first)
            return
        except DeviceError as error:
            if "out of memory" not in str(error):  # that may pass, so the next call tries again
                _unusable.add(first.device)
            warnings.warn(f"gridwarp leaves {first.device} to PyTorch: {error}", stacklevel=1)
    raise NotCovered("unusable device")


def _call_pytorch(kernel: Kernel, *args: Any) -> Any:
    """Some of PyTorch's kernels call others, which must then stay PyTorch's too."""
    _in_pytorch.active = True
    try:
        return kernel(*args)
    finally:
        _in_pytorch.active = False


_in_pytorch = threading.local()
_registry = _Registry()
