"""Fast, reproducible grid_sample and embedding_bag for NumPy arrays and torch tensors."""

import importlib
from types import ModuleType

from gridwarp._core import BagIndexError, DeviceError, __version__
from gridwarp._deformable_attention import deformable_attention, deformable_attention_backward
from gridwarp._embedding_bag import embedding_bag, embedding_bag_backward, embedding_bag_forward
from gridwarp._embedding_bags import embedding_bags, embedding_bags_backward
from gridwarp._grid_sample import grid_sample, grid_sample_backward
from gridwarp._pixel_gradients import sample_backward, warp_backward
from gridwarp._pixels import sample, splat, warp
from gridwarp._quantized import QuantizedTable, quantize
from gridwarp._runtime import get_num_threads, info, set_num_threads

__all__ = [
    "BagIndexError",
    "DeviceError",
    "QuantizedTable",
    "__version__",
    "deformable_attention",
    "deformable_attention_backward",
    "embedding_bag",
    "embedding_bag_backward",
    "embedding_bag_forward",
    "embedding_bags",
    "embedding_bags_backward",
    "get_num_threads",
    "grid_sample",
    "grid_sample_backward",
    "info",
    "quantize",
    "sample",
    "sample_backward",
    "set_num_threads",
    "splat",
    "warp",
    "warp_backward",
]


def __getattr__(name: str) -> ModuleType:
    """Load a submodule on first use, so that `import gridwarp` does not import torch."""
    if name in ("executorch", "ndimage", "reference", "torch", "tosa"):
        return importlib.import_module(f"gridwarp.{name}")
    raise AttributeError(f"module 'gridwarp' has no attribute {name!r}")
