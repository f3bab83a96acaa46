"""Opens the ROCm kernels on first use, with the HIP runtime that the process already has.

PyTorch brings a runtime of its own, and two in one process cannot share memory or streams. So the
kernels are in a module that is linked to none, and takes its symbols from the one that is loaded.
"""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
from pathlib import Path

from gridwarp import _core


def _loaded_runtime() -> str | None:
    found = re.search(rb"/.*/libamdhip64[^/\n]*$", Path("/proc/self/maps").read_bytes(), re.M)
    return None if found is None else os.fsdecode(found[0])


def open_driver(system_runtime: str) -> int:
    """Return the address of the driver. `system_runtime` is the one that the build found."""
    if _loaded_runtime() is None and importlib.util.find_spec("torch") is not None:
        importlib.import_module("torch")  # or it might load its own runtime after ours
    runtime = _loaded_runtime() or system_runtime
    try:
        ctypes.CDLL(runtime, ctypes.RTLD_GLOBAL)
        module = ctypes.CDLL(str(Path(_core.__file__).with_name("libgridwarp_rocm.so")))
    except OSError as error:
        raise _core.DeviceError(
            f"the ROCm kernels could not load with {runtime}: {error}"
        ) from None
    module.gridwarp_rocm_driver.restype = ctypes.c_void_p
    return int(module.gridwarp_rocm_driver())
