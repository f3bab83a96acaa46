"""Agreement with PyTorch, ONNX and SciPy."""

import warnings

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx.backend.test.case.node import collect_testcases
from scipy import ndimage
from tolerance import assert_agree, exact_grid

import gridwarp
from gridwarp import reference

PADDINGS = ["zeros", "border", "reflection"]


def assert_like_pytorch(image, grid, generator, **options):
    """PyTorch runs in float64, where its own sums do not drift."""
    upstream = torch.randn(*image.shape[:2], *grid.shape[1:-1], generator=generator).to(image.dtype)

    def results(function, dtype):
        leaves = [t.detach().to(dtype).requires_grad_() for t in (image, grid)]
        output = function(*leaves, **options)
        return output, *torch.autograd.grad(output, leaves, upstream.to(dtype))

    ours, theirs = results(gridwarp.grid_sample, image.dtype), results(F.grid_sample, torch.float64)
    expected = reference.grid_sample(upstream, image, grid, **options)
    assert ours[0].is_contiguous()
    assert all(result.dtype == image.dtype for result in ours)
    for triple in zip(ours, theirs, expected, strict=True):
        assert_agree(*triple)


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str
)
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding_mode", PADDINGS)
@pytest.mark.parametrize(
    ("rank", "mode"),
    [
        (2, "nearest"),
        (2, "bilinear"),
        (2, "bicubic"),
        (3, "nearest"),
        (3, "bilinear"),
        (3, "bicubic"),
    ],
)
def test_every_pytorch_option(rank, mode, padding_mode, align_corners, dtype, generator):
    for size, reach in [((5, 8, 13), 1.2), ((4, 1, 2), 5)]:
        image = torch.randn(2, 3, *size[-rank:], generator=generator).to(dtype)
        grid = exact_grid((2, *(3, 11, 9)[-rank:], rank), generator, reach, dtype)
        options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
        assert_like_pytorch(image, grid, generator, **options)


@pytest.mark.parametrize("side", [1, 8, 64])
@pytest.mark.parametrize(
    "shape",
    [(1, 3, 128, 128, 128), (2, 1, 32, 32, 32), (1, 4, 16, 16, 16), (1, 1, 1, 1, 1)],
    ids=str,
)
def test_volumes(shape, side, generator):
    image = torch.randn(shape, generator=generator)
    grid = exact_grid((shape[0], side, side, side, 3), generator, 1.05)
    assert_like_pytorch(image, grid, generator, align_corners=False)


def onnx_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # from the cases of other operators, which are made too
        cases = collect_testcases("GridSample")
    assert len(cases) >= 18
    return cases


@pytest.mark.parametrize("case", onnx_cases(), ids=lambda case: case.name)
def test_onnx_node_tests(case):
    (node,) = case.model.graph.node
    options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    options = {k: v.decode() if isinstance(v, bytes) else v for k, v in options.items()}
    for (image, grid), (desired,) in case.data_sets:
        actual = gridwarp.grid_sample(image, grid, **options)
        np.testing.assert_allclose(actual, desired, rtol=case.rtol, atol=case.atol)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("constant", "grid-constant"),
        ("border", "nearest"),
        ("reflection", "reflect"),
        ("mirror", "mirror"),
        ("circular", "grid-wrap"),
    ],
)
def test_linear_like_scipy(rank, ours, theirs, generator):
    size = (5, 8, 13)[-rank:]
    image = torch.randn(1, 1, *size, generator=generator, dtype=torch.float64).numpy()
    grid = exact_grid((1, *(3, 4, 50)[-rank:], rank), generator, 3, torch.float64).numpy()
    positions = np.moveaxis((grid[0, ..., ::-1] + 1) * size / 2 - 0.5, -1, 0)
    desired = ndimage.map_coordinates(image[0, 0], positions, order=1, mode=theirs, cval=2)[
        None, None
    ]
    expected = reference.grid_sample(desired, image, grid, padding_mode=ours, fill=2).output
    assert_agree(gridwarp.grid_sample(image, grid, padding_mode=ours, fill=2), desired, expected)
