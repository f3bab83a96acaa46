"""Imported on the first call under torch.compile, because it imports Dynamo."""

from __future__ import annotations

import sys
from typing import Any

import torch

from gridwarp.torch._operator import OPERATORS


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_whole(name: str, *args: Any) -> Any:
    """Dynamo cannot trace into a Function that has a forward-mode rule. The later stages can."""
    return OPERATORS[name].call_indirectly(*args)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def is_in_onnx_export() -> bool:
    """Dynamo would trace PyTorch's own function as False."""
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()
