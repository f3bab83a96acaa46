"""sample, warp and splat on each device, against PyTorch's indexing on the CPU.

Our own CPU kernels cannot serve, as `make test-gpu` builds without them.
"""

import itertools

import numpy as np
import pytest
import torch
from tolerance import assert_same_to_rounding

import gridwarp
from gridwarp import _core

MATRIX = torch.tensor([[1, 0.25, -1], [-0.125, 0.75, 2], [0, 1 / 64, 1]])


def arrays():
    return torch.randn(2, 3, 7, 9), torch.randint(-40, 40, (2, 7, 9, 2)) / 16 + 1 / 64


def plain_sample(image, points):
    batch, _, height, width = image.shape
    items, total = torch.arange(batch).view(-1, 1, 1), 0
    fraction = points - points.floor()
    for corner in torch.tensor([*itertools.product((0, 1), repeat=2)]):
        x, y = (points.floor().long() + corner).unbind(-1)
        weight = torch.where(corner == 1, fraction, 1 - fraction).prod(-1)
        weight = weight * ((x >= 0) & (x < width) & (y >= 0) & (y < height))
        total = total + weight[..., None] * image[items, :, y % height, x % width]
    return total.movedim(-1, 1)


def plain_warp(image, flow, matrix=None):
    points = flow + torch.cartesian_prod(torch.arange(7), torch.arange(9)).view(7, 9, 2).flip(-1)
    if matrix is not None:
        rows = torch.nn.functional.pad(points, (0, 1), value=1) @ matrix.to(flow.dtype).T
        points = rows[..., :2] / rows[..., 2:]
    return plain_sample(image, points)


def plain_splat(values, points):
    zeros = values.new_zeros(2, 3, 4, 5, requires_grad=True)
    return torch.autograd.grad(plain_sample(zeros, points), zeros, values, create_graph=True)[0]


def assert_like(plain, device, function, *tensors, order=1):
    def results(call, leaves):
        found = [call(*leaves)]
        for left in reversed(range(order)):
            loss = sum(each.sin().mean() for each in found)
            found += torch.autograd.grad(loss, leaves, create_graph=left > 0)
        return [each.cpu().to(tensors[0].dtype) for each in found]

    assert_same_to_rounding(
        results(
            lambda *leaves: function(*leaves, indexing="xy", device=device.argument),
            [device.put(tensor, True) for tensor in tensors],
        ),
        results(plain, [tensor.double().requires_grad_() for tensor in tensors]),
    )


def test_first_derivatives(device):
    def splat(*tensors, **options):
        return gridwarp.splat(*tensors, (4, 5), **options)

    def project(image, flow, **options):
        return gridwarp.warp(image, flow, MATRIX.to(image.device), **options)

    assert_like(plain_sample, device, gridwarp.sample, *arrays())
    assert_like(plain_warp, device, gridwarp.warp, *arrays())
    assert_like(plain_splat, device, splat, *arrays())
    assert_like(lambda *tensors: plain_warp(*tensors, MATRIX), device, project, *arrays())


@pytest.mark.parametrize("order", [1, 2])
def test_the_matrix_gradient(gpu, order):
    tensors = [tensor.double() for tensor in (*arrays(), MATRIX)]
    assert_like(plain_warp, gpu, gridwarp.warp, *tensors, order=order)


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


@pytest.mark.parametrize("kind", [list, np.array])
def test_a_matrix_from_the_host_is_written_by_a_kernel(gpu, kind, monkeypatch):
    """A copy would wait for the stream. More than 256 entries take two launches."""
    image = torch.randn(50, 2, 5, 6)
    matrix = kind([[[1, 0, shift / 10], [0, 1, 0]] for shift in range(50)])
    expected = gridwarp.warp(
        gpu.put(image), matrix=gpu.put(torch.tensor(matrix, dtype=torch.float64)), indexing="xy"
    )
    written, write = [], _core.write_values
    monkeypatch.setattr(_core, "write_values", lambda *a: written.append(len(a[1])) or write(*a))
    result = gridwarp.warp(gpu.put(image), matrix=matrix, indexing="xy")
    assert written == [300]
    assert torch.equal(result, expected)


@pytest.mark.parametrize("size", [1e39, -1e300, 1e-39])
def test_any_multiple_of_a_projective_matrix_is_the_same_map(device, size):
    image = np.arange(5, dtype="f4")
    options = {"indexing": "xy", "layout": "W", "device": device.name}
    result = gridwarp.warp(image, matrix=np.eye(2) * size, **options)
    assert_same_to_rounding(torch.from_numpy(result), torch.from_numpy(image))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_fill_of_nan_leaves_the_identity_whole(device, mode):
    image = device.put(torch.randn(4, 4))
    options = {"indexing": "xy", "layout": "HW", "mode": mode, "device": device.argument}
    result = gridwarp.warp(image, matrix=np.eye(3), fill=np.nan, **options)
    assert torch.equal(result, image)


def test_a_resize_with_a_fill_of_nan_keeps_its_last_pixel(device):
    options = {"indexing": "xy", "layout": "W", "fill": np.nan, "device": device.name}
    result = gridwarp.warp(np.ones(4, "f4"), matrix=[[3 / 19, 0]], shape=(20,), **options)
    assert np.isfinite(result).all()


@pytest.mark.parametrize("padding", ["zeros", "mirror"])
def test_a_spline_passes_through_the_pixels(gpu, padding):
    image, upstream = torch.randn(2, 2, 3, 4, 5)
    leaf, still = gpu.put(image, True), gpu.put(torch.zeros(1, 4, 5, 2))
    options = {"mode": "spline3", "padding_mode": padding, "cutoff": "center"}
    same = gridwarp.warp(leaf, still, indexing="xy", device=gpu.argument, **options)
    (gradient,) = torch.autograd.grad(same, leaf, gpu.put(upstream))
    assert_same_to_rounding([same.detach().cpu(), gradient.cpu()], [image, upstream])
