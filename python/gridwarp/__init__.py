"""Fast, reproducible grid_sample for NumPy arrays and torch tensors."""

from gridwarp._core import __version__
from gridwarp._grid_sample import grid_sample, grid_sample_backward
from gridwarp._runtime import get_num_threads, info, set_num_threads

__all__ = [
    "__version__",
    "get_num_threads",
    "grid_sample",
    "grid_sample_backward",
    "info",
    "set_num_threads",
]
