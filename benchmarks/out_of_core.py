"""Warp volumes from Zarr to Zarr on two workers of 1 GB each, beside dask-image.

Usage: python benchmarks/out_of_core.py [FOLDER], where FOLDER has 12 GB free.
"""

from __future__ import annotations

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

SHAPES = [(384, 512, 512), (1024, 1024, 1024)]  # of float32: 0.4 and 4.3 GB
CHUNK = 128


def with_gridwarp(volume: da.Array, matrix: Any) -> Any:
    return gridwarp.warp(volume, matrix=matrix, indexing="ij", layout="DHW")


def with_dask_image(volume: da.Array, matrix: Any) -> Any:
    return affine_transform(
        volume, matrix[:, :3], matrix[:, 3], order=1, output_chunks=volume.chunksize
    )


def copy(volume: da.Array, _: Any) -> Any:
    return volume


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def run(shape: tuple[int, ...], folder: str) -> None:
    turn = Rotation.from_euler("xyz", [15, 10, 5], degrees=True).as_matrix()
    centre = (np.array(shape) - 1) / 2
    matrix = np.column_stack([turn, centre - turn @ centre])
    source, target = f"{folder}/in.zarr", f"{folder}/out.zarr"
    da.random.default_rng(0).random(shape, np.float32, chunks=CHUNK).to_zarr(source)
    middles = []
    for contender in with_gridwarp, with_dask_image, copy:
        with Client(
            n_workers=2, threads_per_worker=1, memory_limit="1GB", dashboard_address=None
        ) as client:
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
            f"{np.prod(shape) * 4e-9:.2f} GB, {contender.__name__}:",
            f"{seconds:.1f} s, {peak * 1e-6:.0f} MB",
            flush=True,
        )
    if not np.allclose(*middles[:2], atol=1e-4):
        raise RuntimeError("dask-image gives another result")


if __name__ == "__main__":
    for shape in SHAPES:
        with tempfile.TemporaryDirectory(dir=sys.argv[1] if len(sys.argv) > 1 else None) as folder:
            run(shape, folder)
