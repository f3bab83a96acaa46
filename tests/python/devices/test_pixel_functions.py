"""sample, warp and splat on each device, against the CPU."""

import pytest
import torch
from tolerance import assert_same_to_rounding

import gridwarp

MATRIX = torch.tensor([[1, 0.25, -1], [-0.125, 0.75, 2], [0, 1 / 64, 1]])


def arrays():
    return torch.randn(2, 3, 7, 9), torch.randint(-40, 40, (2, 7, 9, 2)) / 16 + 1 / 64


def assert_like_the_cpu(device, function, *tensors, order=1):
    def results(leaves, **where):
        found = [function(*leaves, indexing="xy", **where)]
        for left in reversed(range(order)):
            loss = sum(each.sin().mean() for each in found)
            found += torch.autograd.grad(loss, leaves, create_graph=left > 0)
        return [each.cpu() for each in found]

    ours = results([device.put(tensor, True) for tensor in tensors], device=device.argument)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gridwarp.torch._places.type_of", lambda tensor: tensor.device.type)
        assert_same_to_rounding(ours, results([tensor.requires_grad_() for tensor in tensors]))


def test_first_derivatives(device):
    def splat(*tensors, **options):
        return gridwarp.splat(*tensors, (4, 5), **options)

    def project(image, flow, **options):
        return gridwarp.warp(image, flow, MATRIX.to(image.device), **options)

    for function in gridwarp.sample, gridwarp.warp, splat, project:
        assert_like_the_cpu(device, function, *arrays())


@pytest.mark.parametrize("order", [1, 2])
def test_the_matrix_gradient(gpu, order):
    assert_like_the_cpu(gpu, gridwarp.warp, *(t.double() for t in (*arrays(), MATRIX)), order=order)


def test_shaders_say_what_they_lack(device):
    image, flow = (device.put(tensor) for tensor in arrays())
    matrix = device.put(MATRIX, True)
    options = {"indexing": "xy", "device": device.argument}

    def second_derivative():
        leaf = device.put(arrays()[1], True)
        loss = gridwarp.warp(image, leaf, matrix.detach(), **options).square().sum()
        (gradient,) = torch.autograd.grad(loss, leaf, create_graph=True)
        return torch.autograd.grad(loss + gradient.square().sum(), leaf)[0]

    for message, work in {
        "first-order": second_derivative,
        "label": lambda: gridwarp.warp(image.abs().byte(), flow, mode="label", **options),
        "matrix": lambda: torch.autograd.grad(
            gridwarp.warp(image, flow, matrix, **options).sum(), matrix
        )[0],
    }.items():
        if device.runs_shaders:
            with pytest.raises((ValueError, TypeError), match=message):
                work()
        else:
            assert work().any()
