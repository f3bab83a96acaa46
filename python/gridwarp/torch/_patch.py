"""Puts gridwarp's kernels behind PyTorch's own operators, and takes them away again.

The stand-ins are in the extension. The Python route here reaches them on every device, and from
PyTorch 2.10 on, native kernels lie over it for the CPU and the GPUs: see native_patch.cpp.
"""

from __future__ import annotations

import functools
import threading
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from gridwarp import _core
from gridwarp._core import DeviceError, NotCovered
from gridwarp._places import require_sound
from gridwarp.torch import _compiler, _places, _private

Kernel = Callable[..., Any]
Arguments = dict[str, Any]  # all of an operator's, by their names and in their order

# In the order of PyTorch's numbers.
SAMPLE_MODES = ("bilinear", "nearest", "bicubic")
PADDINGS = ("zeros", "border", "reflection")
BAG_MODES = ("sum", "mean", "max")

_KEYS = ("CPU", "CUDA", "MPS", "XPU")  # calls on the last stay with PyTorch, and are only counted
_DENSE_BACKWARD = "_embedding_bag_dense_backward"
_LETTERS = {"Tensor": "T", "Optional[Tensor]": "O", "int": "i", "bool": "b", "List[bool]": "M"}


class Patch:
    """A patch that is in force until `undo()`, or the end of its `with` block.

    Attributes:
        calls: how often each of PyTorch's operators ran on gridwarp.
        fallbacks: how often one ran on PyTorch's kernel, by operator and reason.
    """

    _sees_each_call = False  # which keeps all of them on the Python route

    def __init__(self) -> None:
        self._calls: Counter[str] = Counter()
        self.fallbacks: Counter[tuple[str, str]] = Counter()
        _registry.change(add=self)

    @property
    def calls(self) -> Counter[str]:
        _registry.collect_counts()
        return self._calls

    @calls.setter
    def calls(self, counts: Counter[str]) -> None:
        _registry.collect_counts()
        self._calls = counts

    def undo(self) -> None:
        """End this patch. PyTorch's kernels return once no other patch is in force."""
        _registry.change(remove=self)

    def __enter__(self) -> Patch:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def _run(self, name: str, arguments: Arguments, theirs: Kernel) -> Any:  # noqa: ARG002
        """Make one call. A subclass that sees each call may watch it."""
        return run_stand_in(name, *arguments.values())

    def _fall_back(self, name: str, arguments: Arguments, reason: str, theirs: Kernel) -> Any:  # noqa: ARG002
        return theirs(*arguments.values())


def patch() -> Patch:
    """Run PyTorch's grid_sample and embedding_bag on gridwarp's kernels, in the whole process.

    This holds for code that imported or compiled them earlier too. Keep it, call `undo()` on the
    result, or use that in a `with` block. No other thread may be in one of those operators while
    the patch starts or ends.
    """
    return Patch()


def require_support() -> None:
    if not hasattr(torch.library, "get_kernel"):
        raise RuntimeError(f"patch() needs PyTorch 2.9 or later, not {torch.__version__}")


def run_stand_in(name: str, *args: Any) -> Any:
    """Raises NotCovered for a call that is left to PyTorch."""
    if name != _DENSE_BACKWARD:
        return _core.run_stand_in(name, args)
    # PyTorch reaches this one through the general backward, so only a few graphs call it.
    upstream, indices, offset2bag, *middle, sample_weights, padding_idx = args
    if offset2bag.shape != indices.shape:
        raise NotCovered("no offset2bag")
    if (offset2bag[1:] < offset2bag[:-1]).any():
        raise NotCovered("unsorted offset2bag")
    numbers = torch.arange(len(upstream) + 1, dtype=offset2bag.dtype, device=offset2bag.device)
    bags = indices, torch.searchsorted(offset2bag, numbers), offset2bag
    general = (upstream, *bags, *middle, False, sample_weights, padding_idx)
    return _core.run_stand_in("_embedding_bag_backward", general)


class _Registry:
    def __init__(self) -> None:
        self.patches: tuple[Patch, ...] = ()
        self._lock = threading.RLock()
        self._library: torch.library.Library | None = None
        self._native_names: dict[str, list[str]] = {}  # for each key
        self._native_libraries: list[int] = []

    def collect_counts(self) -> None:
        with self._lock:
            counts = _core.take_native_counts()
            for each in self.patches:
                each._calls.update(counts)

    def change(self, add: Patch | None = None, remove: Patch | None = None) -> None:
        with self._lock:
            if add is not None and not self.patches:
                self._register_python_route()
            self.collect_counts()
            self.patches = tuple(
                p for p in (*self.patches, add) if p is not None and p is not remove
            )
            if not self.patches or any(each._sees_each_call for each in self.patches):
                while self._native_libraries:
                    _core.remove_native_kernels(self._native_libraries.pop())
            elif not self._native_libraries:
                for key, names in self._native_names.items():
                    self._native_libraries.append(_core.register_native_kernels(key, names))
            if not self.patches and self._library is not None:
                _private.destroy(self._library)
                self._library = None
            _compiler.set_patched(bool(self.patches))

    def _register_python_route(self) -> None:
        require_support()
        aten = self._library = torch.library.Library("aten", "IMPL")
        has_gpu_kernels = _places.GPU_KIND in _core.built_backends()
        self._native_names = {k: [] for k in _core.native_keys() if k == "CPU" or has_gpu_kernels}
        # This also uses up PyTorch's one warning, which the native kernels would print from C++.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for name in _schemas():
                for key in _KEYS:
                    if _private.has_kernel(f"aten::{name}", key):
                        original = torch.library.get_kernel(f"aten::{name}", key).call_boxed
                    elif key == "MPS" and name.startswith("grid_sampler"):
                        original = partial(_absent, name)  # older versions have no backward there
                    else:
                        continue
                    _originals[name, key] = original
                    aten.impl(name, partial(_python_route, name, key), key, with_keyset=True)
                    if key in self._native_names and name in _core.STAND_INS:
                        self._native_names[key].append(name)


def _python_route(name: str, key: str, keys: Any, *args: Any) -> Any:
    theirs, patches = partial(_call_pytorch, _originals[name, key], keys), _registry.patches
    if not patches or getattr(_in_pytorch, "depth", 0) > 0:
        return theirs(*args)
    # The dispatcher drops the last arguments if they have their defaults.
    arguments = {
        each.name: args[at] if at < len(args) else each.default_value
        for at, each in enumerate(_schemas()[name].arguments)
    }
    runner = max(reversed(patches), key=lambda each: each._sees_each_call)
    try:
        _require_usable_device(args)
        result = runner._run(name, arguments, theirs)
    except NotCovered as refusal:
        reason = str(refusal)
    else:
        for each in patches:
            each._calls[name] += 1
        return result
    for each in patches:
        each.fallbacks[name, reason] += 1
    return runner._fall_back(name, arguments, reason, theirs)


def _from_native_kernel(name: str, key: str, keys: Any, *args: Any) -> Any:
    try:
        return _python_route(name, key, keys, *args)
    except BaseException as error:  # the native kernel raises it again
        _core.fail_native_call(error)
        count = len(_schemas()[name].returns)
        return None if count == 1 else (None,) * count


@functools.cache
def _schemas() -> dict[str, Any]:
    """Return those of the operators to patch, and define those that native kernels turn to."""
    schemas = {
        _DENSE_BACKWARD: _private.schema_of(getattr(torch.ops.aten, _DENSE_BACKWARD).default)
    }
    for name, letters in _core.STAND_INS.items():
        schema = _private.schema_of(getattr(torch.ops.aten, name).default)
        if [_LETTERS.get(str(each.type)) for each in schema.arguments] != list(letters):
            warnings.warn(f"gridwarp does not know {schema}, and leaves it alone", stacklevel=1)
            continue
        schemas[name] = schema
        _LIBRARY.define(str(schema).removeprefix("aten::").replace("SymInt", "int"))
        for key in _core.native_keys():
            _LIBRARY.impl(name, partial(_from_native_kernel, name, key), key, with_keyset=True)
    return schemas


def _absent(name: str, *_: Any) -> None:
    raise NotImplementedError(
        f"gridwarp left this call of {name} to PyTorch, which has none for MPS"
    )


def _require_usable_device(args: tuple[Any, ...]) -> None:
    first, *others = (arg for arg in args if isinstance(arg, torch.Tensor))
    if any(other.device != first.device for other in others):
        raise NotCovered("mixed devices")
    kind = _places.type_of(first)
    if kind == "cpu":
        return None
    if kind not in ("cuda", "mps"):
        raise NotCovered(f"{kind.upper()} device")
    if first.device not in _unusable:
        try:
            if kind == "mps":
                return require_sound("metal:0")
            return _places.check_gpu(first.device.index or 0)
        except DeviceError as error:
            if "out of memory" not in str(error):  # that may pass, so the next call tries again
                _unusable.add(first.device)
            warnings.warn(f"gridwarp leaves {first.device} to PyTorch: {error}", stacklevel=1)
    raise NotCovered("unusable device")


def _call_pytorch(kernel: Kernel, *args: Any) -> Any:
    """Some of PyTorch's kernels call others, which must then stay PyTorch's too."""
    depth = getattr(_in_pytorch, "depth", 0)
    _in_pytorch.depth = depth + 1
    try:
        return kernel(*args)
    finally:
        _in_pytorch.depth = depth


_LIBRARY = torch.library.Library("gridwarp_patch", "DEF")
_originals: dict[tuple[str, str], Kernel] = {}  # by name and key
_unusable: set[torch.device] = set()
_in_pytorch = threading.local()
_registry = _Registry()
