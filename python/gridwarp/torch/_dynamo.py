"""Imported on the first call under torch.compile, because it imports Dynamo."""

from __future__ import annotations

import sys

import torch


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def is_in_onnx_export() -> bool:
    """Dynamo would trace PyTorch's own function as False."""
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()
