"""gridwarp.ndimage beside SciPy and SimpleITK, on everyday calls."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.ndimage
import SimpleITK
import workloads
from timing import Call

import gridwarp

TURN = np.array([[0.95, -0.2, 0.1, 9.1], [0.2, 0.97, 0.05, -8.3], [-0.1, 0.03, 1.02, 2.7]])


@dataclass(frozen=True)
class Transform:
    name: str
    function: str
    shape: tuple[int, ...]
    argument: Any
    order: int = 3
    mode: str = "constant"

    def shapes(self) -> str:
        return workloads.spelt(self.shape)

    def map_onto(self, shape: tuple[int, ...]) -> tuple[Any, Any]:
        """Return the matrix and the offset that lead from an output of that shape."""
        old, new = np.subtract(self.shape, 1), np.subtract(shape, 1)
        if self.function == "rotate":
            cosine, sine = np.cos(np.radians(self.argument)), np.sin(np.radians(self.argument))
            turn = np.array([[cosine, sine], [-sine, cosine]])
            return turn, (old - turn @ new) / 2
        if self.function == "zoom":
            return np.diag(old / new), np.zeros(len(shape))
        if self.function == "shift":
            return np.eye(len(shape)), np.negative(self.argument)
        return self.argument[:, :-1], self.argument[:, -1]


TRANSFORMS = [
    Transform("rotate a photo", "rotate", (1024, 1024), 17),
    Transform("zoom a volume", "zoom", (64, 80, 80), 1.7),
    Transform("affine volume", "affine_transform", (96, 112, 96), TURN),
    Transform("affine volume, order 1", "affine_transform", (96, 112, 96), TURN, order=1),
    Transform("shift, order 5", "shift", (768, 768), (3.3, -1.7), order=5, mode="nearest"),
]


def contenders(work: Transform) -> dict[str, Call]:
    # The data fades out, since SciPy and ITK differ in the last half pixel.
    window = functools.reduce(np.multiply.outer, map(np.hanning, work.shape))
    data = (np.random.default_rng(0).random(work.shape) * window).astype(np.float32)

    def call_of(module: Any) -> Call:
        function = getattr(module, work.function)
        return lambda: function(data, work.argument, order=work.order, mode=work.mode)

    calls = {"gridwarp": call_of(gridwarp.ndimage)}
    calls["SimpleITK"] = simple_itk(work, data, calls["gridwarp"]().shape)
    if gridwarp.get_num_threads() == 1:  # SciPy has no threads
        calls["SciPy"] = call_of(scipy.ndimage)
    return calls


def simple_itk(work: Transform, data: Any, shape: tuple[int, ...]) -> Call:
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(gridwarp.get_num_threads())
    matrix, offset = work.map_onto(shape)
    transform = SimpleITK.AffineTransform(np.flip(matrix).ravel().tolist(), offset[::-1].tolist())
    image = SimpleITK.GetImageFromArray(data)
    how = getattr(SimpleITK, "sitkLinear" if work.order == 1 else f"sitkBSpline{work.order}")
    return lambda: SimpleITK.GetArrayFromImage(
        SimpleITK.Resample(image, shape[::-1], transform, how)
    )
