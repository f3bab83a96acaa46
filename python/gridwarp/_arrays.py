"""Tells NumPy arrays from torch tensors, without importing torch."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

Array = TypeVar("Array", NDArray[Any], "torch.Tensor")

_DLPACK_HOSTS = 1, 3, 11  # the CPU, and memory that CUDA or ROCm has pinned


def is_tensor(value: object) -> bool:
    module = sys.modules.get("torch")
    return module is not None and isinstance(value, module.Tensor)


def is_chunked(value: object) -> bool:
    """Whether it is a Dask or Zarr array."""
    if isinstance(value, np.ndarray) or is_tensor(value):
        return False
    modules = "dask.array", "dask.array.core", "zarr"
    kinds = (getattr(sys.modules.get(name), "Array", None) for name in modules)
    return any(kind is not None and isinstance(value, kind) for kind in kinds)


def fx_proxy_among(*values: object) -> Any:
    """Return the first value that stands for a tensor while torch.fx traces, or None."""
    fx = sys.modules.get("torch.fx")
    if fx is not None:
        for value in values:
            if isinstance(value, fx.Proxy):
                return value
    return None


def as_fx_node(proxy: Any, function: Any, variables: dict[str, Any]) -> Any:
    """Record a call of `function` whole. `variables` are its locals()."""
    keywords = {name: variables[name] for name in inspect.signature(function).parameters}
    return proxy.__torch_function__(function, (), (), keywords)


def is_plain(array: NDArray[Any]) -> bool:
    """Whether the kernels can use the array's memory as it is."""
    return array.flags.aligned and array.dtype.isnative


def warn(message: str) -> None:
    """Warn, unless torch.compile is tracing, whose graph that would break."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_dynamo_compiling():
        return
    level = 1  # goes up to the caller's own line
    while sys._getframe(level - 1).f_globals.get("__package__") in ("gridwarp", "gridwarp.ndimage"):
        level += 1
    warnings.warn(message, stacklevel=level)


def warn_if_masked(name: str, value: object) -> None:
    if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
        warn(f"{name} is a masked array, whose mask is ignored. `filled()` replaces what it hides")


def require_numpy(name: str, value: object) -> NDArray[Any]:
    """For an array that is written."""
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{name} is a {type(value).__name__}, expected a NumPy array")
    warn_if_masked(name, value)
    return value


def _as_numpy(name: str, value: Any) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return require_numpy(name, value)
    kind = type(value).__name__
    if is_tensor(value):
        raise TypeError(f"{name} is a {kind}, expected a NumPy array like the others")
    # Converting these would load all of them.
    only_warp = "a chunked array, which only warp takes, as its input or displacement"
    if is_chunked(value):
        raise TypeError(f"{name} is {only_warp}")
    if hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None:
        raise TypeError(f"{name} holds {only_warp}. Give it the Dask array, and not the {kind}")
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"{name} is a {kind}, expected an array or a tensor")
    if value.__dlpack_device__()[0] not in _DLPACK_HOSTS:
        raise TypeError(f"{name} is a {kind} that is not in host memory")
    return np.from_dlpack(value)


def as_plain(name: str, value: object) -> NDArray[Any]:
    """Return a NumPy array of the value, which is a copy if that is byte-swapped or unaligned."""
    array = _as_numpy(name, value)
    return array if is_plain(array) else array.astype(array.dtype.newbyteorder("="))


def plain_reader_for(first: object) -> Callable[[str, Any], Any]:
    """Return the `as_plain` for a call whose first array this is."""
    if not is_tensor(first):
        return as_plain
    import gridwarp.torch._tensors as tensors

    return tensors.as_plain
