"""embedding_bag in gridwarp and PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from timing import Call
from torch import Tensor
from workloads import Bags

import gridwarp


def contenders(work: Bags) -> dict[str, Call]:
    return {"gridwarp": step(gridwarp.embedding_bag, work), "PyTorch": step(F.embedding_bag, work)}


def step(function: Callable[..., Tensor], work: Bags) -> Call:
    table, indices, offsets = work.tensors()
    table.requires_grad_(work.gradient is not None)
    upstream = torch.randn(len(offsets), work.columns)
    optimizer = torch.optim.SGD([table], lr=1e-3)

    def call() -> Any:
        sparse = work.gradient == "sparse"
        output = function(
            indices, table, offsets, mode=work.mode, padding_idx=work.padding_idx, sparse=sparse
        )
        if sparse:
            output.backward(upstream)
            optimizer.step()
            optimizer.zero_grad()
        return (
            torch.autograd.grad(output, table, upstream)[0]
            if work.gradient == "dense"
            else output.detach()
        )

    return call
