"""The interpolation functions of scipy.ndimage, with the same arguments: see docs/ndimage.md."""

from gridwarp.ndimage._filters import spline_filter, spline_filter1d
from gridwarp.ndimage._transforms import affine_transform, map_coordinates, rotate, shift, zoom

__all__ = [
    "affine_transform",
    "map_coordinates",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "zoom",
]
