"""warp in gridwarp, and what its peers need for the same job. PyTorch's time includes its glue."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
import workloads
from scipy import ndimage
from timing import FLOOR, Call, streaming
from torch import Tensor

import gridwarp


@dataclass(frozen=True)
class Warp:
    name: str
    shape: tuple[int, ...]
    by_matrix: bool
    dtype: torch.dtype = torch.float32

    def shapes(self) -> str:
        return workloads.spelt(self.shape)


WARPS = [
    Warp("MRI by a displacement", workloads.MRI, False),
    Warp("MRI by a matrix", workloads.MRI, True),
    Warp("1080p uint8 by a flow", workloads.FRAME, False, torch.uint8),
    Warp("1080p uint8 by a matrix", workloads.FRAME, True, torch.uint8),
    Warp("1080p float32 by a flow", workloads.FRAME, False),
    Warp("1080p float32 by a matrix", workloads.FRAME, True),
]


def contenders(work: Warp) -> dict[str, Call]:
    torch.manual_seed(1)
    size, rank = work.shape[2:], len(work.shape) - 2
    image = (torch.rand(1, *size, work.shape[1]) * 255).to(work.dtype).movedim(-1, 1)
    centre = (torch.tensor(size[::-1]) - 1) / 2
    indices = torch.stack(torch.meshgrid(*map(torch.arange, size), indexing="ij")[::-1], -1).float()
    flow = (workloads.flow(work.shape) + 1) * centre - indices
    turn = torch.eye(rank)
    turn[:2, :2] = torch.tensor([[0.89, 0.16], [-0.16, 0.89]])
    matrix = torch.column_stack([turn, centre - turn @ centre])
    theta = F.pad(turn * centre / centre[:, None], (0, 1))[None]

    def with_pytorch() -> Tensor:
        grid = (
            F.affine_grid(theta, list(work.shape), True)
            if work.by_matrix
            else (indices + flow) / centre - 1
        )
        result = F.grid_sample(image.float(), grid, align_corners=True)
        return result if image.is_floating_point() else result.round().to(work.dtype)

    arguments = (None, matrix) if work.by_matrix else (flow,)
    calls = {
        "gridwarp": lambda: gridwarp.warp(image, *arguments, indexing="xy", mode="linear"),
        "PyTorch": with_pytorch,
        FLOOR: streaming([image] if work.by_matrix else [image, flow], [image]),
    }
    positions = (indices + flow[0]).numpy()
    if rank == 2:
        return calls | {"OpenCV": opencv(image, matrix.numpy() if work.by_matrix else positions)}
    if gridwarp.get_num_threads() > 1:  # SciPy has no threads
        return calls
    if work.by_matrix:
        function = ndimage.affine_transform
        where = turn.flip(0, 1).numpy(), matrix[:, -1].flip(0).numpy()
    else:
        function = ndimage.map_coordinates
        where = (np.moveaxis(positions[..., ::-1], -1, 0).copy(),)
    volume = image[0, 0].numpy()
    return calls | {
        "SciPy": lambda: function(volume, *where, order=1, mode="grid-constant")[None, None]
    }


def opencv(image: Tensor, matrix_or_positions: Any) -> Call:
    cv2.setNumThreads(gridwarp.get_num_threads())
    picture = image[0].movedim(0, -1).numpy()

    def call() -> Any:
        if matrix_or_positions.ndim == 3:
            return cv2.remap(picture, matrix_or_positions, None, cv2.INTER_LINEAR)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, matrix_or_positions, picture.shape[1::-1], flags=flags)

    return lambda: np.moveaxis(call(), -1, 0)[None]
