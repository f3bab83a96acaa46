"""Warp a real photo and a real MRI volume, beside SciPy, and draw the results.

Usage: python examples/demo.py PICTURE.png
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from nilearn.datasets import load_mni152_template
from numpy.typing import NDArray
from scipy import ndimage
from skimage.data import stereo_motorcycle

import gridwarp

Floats = NDArray[np.float32]


def timed(call: Callable[[], Floats], repeats: int) -> tuple[Floats, float]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def warp_beside_scipy(name: str, channels: Floats, displacement: Floats) -> Floats:
    """Warp (C, *S) by a (D, *S) displacement in array order, and print how the two compare."""
    field = np.moveaxis(displacement, 0, -1)[None]
    ours, our_time = timed(lambda: gridwarp.warp(channels[None], field, indexing="ij")[0], 5)
    # SciPy needs whole positions, and finite ones.
    positions = np.indices(channels.shape[1:]) + displacement.clip(-1e4, 1e4)
    theirs, their_time = timed(
        lambda: np.stack(
            [ndimage.map_coordinates(c, positions, order=1, mode="grid-constant") for c in channels]
        ),
        2,
    )
    print(
        f"{name} {channels.shape}: gridwarp {our_time * 1e3:.1f} ms, "
        f"SciPy {their_time * 1e3:.0f} ms ({their_time / our_time:.0f}x); "
        f"largest difference {np.abs(ours - theirs).max():.0e}"
    )
    return ours


def photo_panels() -> dict[str, Floats]:
    """Rebuild the left view of a Middlebury stereo pair from the right view and the disparity."""
    left, right, disparity = stereo_motorcycle()
    left, right = (
        np.moveaxis(view, -1, 0).astype(np.float32, order="C") / 255 for view in (left, right)
    )
    rebuilt = warp_beside_scipy("photo", right, np.stack([np.zeros_like(disparity), -disparity]))
    known = np.isfinite(disparity)
    before, after = (np.abs(view - left)[:, known].mean() for view in (right, rebuilt))
    print(f"  mean difference from the left view: {before:.3f} before, {after:.3f} after")
    views = {"right view": right, "warped by the disparity": rebuilt, "left view": left}
    return {title: np.moveaxis(view, 0, -1).clip(0, 1) for title, view in views.items()}


def brain_panels() -> dict[str, Floats]:
    """Ripple the MNI152 brain template."""
    volume = np.ascontiguousarray(load_mni152_template(resolution=1).get_fdata(dtype=np.float32))
    x, y, z = np.indices(volume.shape, np.float32)
    ripples = 5 * np.sin(np.stack([z, x, y]) / 14) + 3 * np.sin(np.stack([y, z, x]) / 9)
    warped = warp_beside_scipy("MRI", volume[None], ripples)[0]
    volumes = {"MRI volume": volume, "deformed in 3D": warped, "difference": abs(warped - volume)}
    return {title: np.rot90(values[88]) for title, values in volumes.items()}


def main(path: str) -> None:
    facts = gridwarp.info()
    print(
        f"gridwarp {facts['version']} on {facts['isa']}, {facts['threads']} threads; SciPy uses one"
    )
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    panels = photo_panels() | brain_panels()
    for axes, (title, image) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        axes.imshow(image, cmap="gray")
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(path, dpi=90)
    print(f"wrote {path}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "demo.png")
