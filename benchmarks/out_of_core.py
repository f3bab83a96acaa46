"""Warp volumes from Zarr to Zarr on two workers of 1 GB each, beside dask-image.

Usage: python benchmarks/out_of_core.py [FOLDER], where FOLDER has 12 GB free.
"""

from __future__ import annotations

import importlib
import resource
import sys
import tempfile
import time
from typing import Any

import dask.array as da
import numpy as np
from dask.distributed import Client
from dask_image.ndinterp import affine_transform
from scipy.spatial.transform import Rotation

import gridwarp

# The shape and the chunks of each float32 volume. The first is a light-sheet stack.
VOLUMES = [
    ((160, 224, 378), (1, 224, 378)),
    ((384, 512, 512), (128, 128, 128)),
    ((1024, 1024, 1024), (128, 128, 128)),
]


def with_gridwarp(volume: da.Array, matrix: Any) -> Any:
    return gridwarp.warp(volume, matrix=matrix, indexing="ij", layout="DHW")


def with_auto_chunks(volume: da.Array, matrix: Any) -> Any:
    return gridwarp.warp(volume, matrix=matrix, indexing="ij", layout="DHW", chunks="auto")


def with_dask_image(volume: da.Array, matrix: Any) -> Any:
    # A stack of planes goes into one chunk, which is dask-image's default and its quickest.
    chunks = volume.chunksize if volume.chunksize[0] > 1 else None
    return affine_transform(volume, matrix[:, :3], matrix[:, 3], order=1, output_chunks=chunks)


def copy(volume: da.Array, _: Any) -> Any:
    return volume


def import_packages() -> None:
    """So that no contender's time includes a worker's start."""
    for name in "dask.array", "dask_image.ndinterp", "gridwarp._chunked", "zarr":
        importlib.import_module(name)


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def run(shape: tuple[int, ...], chunks: tuple[int, ...], folder: str) -> None:
    turn = Rotation.from_euler("xyz", [15, 10, 5], degrees=True).as_matrix()
    centre = (np.array(shape) - 1) / 2
    matrix = np.column_stack([turn, centre - turn @ centre])
    source, target = f"{folder}/in.zarr", f"{folder}/out.zarr"
    da.random.default_rng(0).random(shape, np.float32, chunks=chunks).to_zarr(source)
    middles = []
    for contender in with_dask_image, with_gridwarp, with_auto_chunks, copy:
        with Client(
            n_workers=2, threads_per_worker=1, memory_limit="1GB", dashboard_address=None
        ) as client:
            client.run(import_packages)
            start = time.perf_counter()
            contender(da.from_zarr(source), matrix).to_zarr(target, mode="w")
            seconds = time.perf_counter() - start
            peak = max(client.run(peak_bytes).values())
            middles.append(
                da.from_zarr(target)[
                    tuple(slice(n // 2 - 20, n // 2 + 20) for n in shape)
                ].compute()
            )
        print(
            f"{np.prod(shape) * 4e-9:.2f} GB in chunks of {chunks}, {contender.__name__}:",
            f"{seconds:.1f} s, {peak * 1e-6:.0f} MB",
            flush=True,
        )
    if not all(np.allclose(middles[0], ours, atol=1e-4) for ours in middles[1:3]):
        raise RuntimeError("dask-image gives another result")


if __name__ == "__main__":
    for shape, chunks in VOLUMES:
        with tempfile.TemporaryDirectory(dir=sys.argv[1] if len(sys.argv) > 1 else None) as folder:
            run(shape, chunks, folder)
