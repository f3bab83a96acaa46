"""Other people's libraries, unchanged, give the same values and gradients under the patch."""

import pytest
import torch
from kornia.geometry.transform import warp_perspective

import gridwarp.torch


def assert_unchanged_by_the_patch(function, *leaves):
    def results():
        output = function(*leaves)
        return output, *torch.autograd.grad(output.sin().sum(), leaves)

    theirs = results()
    with gridwarp.torch.patch() as active:
        ours = results()
    assert active.calls.total() >= 2
    assert not active.fallbacks
    torch.testing.assert_close(ours, theirs)


def random(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
def test_kornia_warp_perspective(mode, padding_mode):
    homography = torch.eye(3) + random(2, 3, 3) * torch.tensor([[0.1, 0.1, 3]] * 2 + [[1e-3] * 3])
    assert_unchanged_by_the_patch(
        lambda image, matrix: warp_perspective(image, matrix, (31, 45), mode, padding_mode),
        random(2, 3, 40, 50).requires_grad_(),
        homography.requires_grad_(),
    )


@pytest.mark.filterwarnings("ignore:monai.networks.blocks.Warp")
@pytest.mark.parametrize("size", [(30, 41), (12, 15, 17)])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
def test_monai_warp(size, padding_mode, monkeypatch):
    if not hasattr(torch.jit, "interface"):  # gone from PyTorch, yet MONAI 1.6 needs it to import
        monkeypatch.setattr(torch.jit, "interface", lambda cls: cls, raising=False)
    from monai.networks.blocks import Warp

    assert_unchanged_by_the_patch(
        Warp(padding_mode=padding_mode),
        random(2, 2, *size).requires_grad_(),
        (3 * random(2, len(size), *size)).requires_grad_(),
    )
