"""One timed step of a workload, for any function with PyTorch's arguments.

A step returns all that it computes, so that all of it is checked.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from timing import Call
from torch import Tensor
from workloads import Bags, Sampling

import gridwarp


def sampling(
    function: Callable[..., Tensor], work: Sampling, image: Tensor, grid: Tensor, upstream: Tensor
) -> Call:
    image = image.detach().requires_grad_("input" in work.gradients)
    grid = grid.detach().requires_grad_("grid" in work.gradients)
    leaves = [t for t in (image, grid) if t.requires_grad]

    def call() -> Any:
        output = function(image, grid, work.mode, work.padding_mode, align_corners=True)
        if work.eikonal:
            (normals,) = torch.autograd.grad(output, grid, upstream, create_graph=True)
            return output, normals, *torch.autograd.grad(normals.square().mean(), image)
        return (output, *torch.autograd.grad(output, leaves, upstream)) if leaves else output

    return call


def bag_contenders(work: Bags) -> dict[str, Call]:
    return {"gridwarp": bags(gridwarp.embedding_bag, work), "PyTorch": bags(F.embedding_bag, work)}


def bags(function: Callable[..., Tensor], work: Bags, home: str = "cpu") -> Call:
    table, indices, offsets = (tensor.to(home) for tensor in work.tensors())
    table.requires_grad_(work.gradient is not None)
    upstream = torch.randn(len(offsets), work.columns).to(home)
    optimizer = torch.optim.SGD([table], lr=1e-3)

    def call() -> Any:
        sparse = work.gradient == "sparse"
        output = function(
            indices, table, offsets, mode=work.mode, padding_idx=work.padding_idx, sparse=sparse
        )
        if not sparse:
            return (
                (output, *torch.autograd.grad(output, table, upstream)) if work.gradient else output
            )
        output.backward(upstream)
        gradient = table.grad
        optimizer.step()
        optimizer.zero_grad()
        return output, gradient

    return call
