"""The sweep of pictures beside OpenCV: every size, type, channel count, mode and kind of map."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from timing import Call

import gridwarp

SIZES = {"224 x 224": (224, 224), "1080p": (1080, 1920)}
MODES = {"nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC}
CHANNELS = {"1 channel": 1, "3 channels": 3, "4 channels": 4}
FACTORS = [
    SIZES,
    ("uint8", "uint16", "float32"),
    CHANNELS,
    MODES,
    ("affine", "perspective", "remap"),
]


@dataclass(frozen=True)
class Picture:
    size: str
    dtype: str
    channels: str
    mode: str
    map: str

    @property
    def name(self) -> str:
        return f"{self.size}, {self.dtype}, {self.channels}, {self.mode}, {self.map}"


PICTURES = [Picture(*levels) for levels in itertools.product(*FACTORS)]


@functools.lru_cache(1)
def _pixels(height: int, width: int, dtype: str, channels: int) -> NDArray[Any]:
    """Smooth, so that the two still agree where they round a position to different pixels."""
    knots = np.random.default_rng(1).uniform(0.2, 0.8, (height // 24, width // 24, channels))
    white = 1 if dtype == "float32" else np.iinfo(dtype).max
    return cv2.resize(knots * white, (width, height)).astype(dtype)


@functools.lru_cache(3)
def _map(height: int, width: int, kind: str) -> NDArray[Any]:
    """A turn by 10 degrees, that with a tilt, or the positions that undo a lens's distortion."""
    centre = np.array([width - 1, height - 1]) / 2
    if kind == "remap":
        offsets = np.moveaxis(np.indices((height, width))[::-1], 0, -1) / centre - 1
        bulge = 1 + 0.1 * (offsets**2).sum(-1, keepdims=True)
        return ((offsets * bulge + 1) * centre).astype(np.float32, order="C")
    turn = cv2.getRotationMatrix2D(tuple(centre), 10, 1)
    return turn if kind == "affine" else np.vstack([turn, [0.1 / width, 0.05 / height, 1]])


def contenders(work: Picture) -> dict[str, Call]:
    cv2.setNumThreads(gridwarp.get_num_threads())
    height, width = SIZES[work.size]
    image = _pixels(height, width, work.dtype, CHANNELS[work.channels])
    where, flags = _map(height, width, work.map), MODES[work.mode]
    options = {"indexing": "xy", "mode": work.mode, "layout": "HWC"[: image.ndim]}
    if work.map == "remap":
        return {
            "gridwarp": partial(gridwarp.sample, image, where, **options),
            "OpenCV": partial(cv2.remap, image, where, None, flags),
        }
    warp = cv2.warpAffine if work.map == "affine" else cv2.warpPerspective
    return {
        "gridwarp": partial(gridwarp.warp, image, matrix=where, **options),
        "OpenCV": partial(warp, image, where, (width, height), flags=flags | cv2.WARP_INVERSE_MAP),
    }
