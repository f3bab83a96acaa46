"""Marks for the tests that need more than the oldest supported PyTorch."""

import pytest
import torch


def needs_torch(*version):
    name = ".".join(map(str, version))
    return pytest.mark.skipif(torch.__version__ < version, reason=f"needs PyTorch {name}")


needs_patch = needs_torch(2, 9)
needs_c_interface = needs_torch(2, 10)
needs_dynamo_onnx = needs_torch(2, 9)

# Older ones look up the wrong count for scale_grad_by_freq on the CPU, and so are no peer there.
PYTORCH_SCALES_BY_FREQUENCY = torch.__version__ >= (2, 16)
