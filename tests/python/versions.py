"""Marks for the tests that need more than the oldest supported PyTorch."""

import pytest
import torch


def needs_torch(*version):
    name = ".".join(map(str, version))
    return pytest.mark.skipif(torch.__version__ < version, reason=f"needs PyTorch {name}")


needs_patch = needs_torch(2, 9)
needs_c_interface = needs_torch(2, 10)
