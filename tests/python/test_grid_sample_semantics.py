"""The corners of the definition, with values worked out apart from any implementation."""

import numpy as np
import pytest
import torch
from tolerance import DRIFT, assert_meets, assert_within

import gridwarp
from gridwarp import reference

NAN, INF = float("nan"), float("inf")


@pytest.fixture(params=[1, 2, 3], ids=["1d", "2d", "3d"])
def along_row(request):
    """Sample one row at some x, in an array of each rank. Return the values and both gradients."""
    rank = request.param

    def run(row, xs, dtype=torch.float32, **options):
        ones = (1,) * (rank - 1)
        image = torch.tensor(row, dtype=dtype).view(1, 1, *ones, -1)
        grid = torch.zeros(1, *ones, len(xs), rank)
        grid[..., 0] = torch.tensor(xs)
        output = gridwarp.grid_sample(image, grid, **options)
        if not dtype.is_floating_point:
            return output.flatten().tolist(), None, None
        to_image, to_grid = gridwarp.grid_sample_backward(
            torch.ones_like(output), image, grid, **options
        )
        return (
            output.flatten().tolist(),
            to_image.flatten().tolist(),
            to_grid[..., 0].flatten().tolist(),
        )

    return run


def test_nan_counts_as_minus_infinity(along_row):
    assert along_row([1, 2, 3, 4], [NAN], padding_mode="border") == ([1], [1, 0, 0, 0], [0])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    ("padding", "values"),
    [
        ("zeros", [0, 0, 0]),
        ("border", [4, 1, 1]),
        ("reflection", [1, 1, 1]),
        ("mirror", [1, 1, 1]),
        ("wrap", [1, 1, 1]),
    ],
)
def test_non_finite_coordinates(along_row, mode, padding, values):
    output, _, slopes = along_row([1, 2, 3, 4], [INF, -INF, NAN], mode=mode, padding_mode=padding)
    assert (output, slopes) == (values, [0, 0, 0])


def test_huge_coordinates(along_row):
    assert along_row([1, 2, 3, 4], [3e38, INF])[0] == [0, 0]
    assert along_row([1, 2, 3, 4], [1e10], padding_mode="border")[0] == [4]
    assert 1 <= along_row([1, 2, 3, 4], [4e10], padding_mode="reflection")[0][0] <= 4


def test_float16_image_of_ones(generator):
    grid = (torch.rand(1, 300, 300, 2, generator=generator) * 2 - 1).half()
    output = gridwarp.grid_sample(torch.ones(1, 1, 256, 256).half(), grid, align_corners=True)
    assert (output == 1).all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_positions_are_found_in_float32(dtype):
    row = (torch.arange(1000) % 2).to(dtype).view(1, 1, -1)
    assert (
        gridwarp.grid_sample(row, torch.full((1, 1, 1), 0.5, dtype=dtype), align_corners=True)
        == 0.75
    )


def test_bfloat16_gradient_is_rounded_once(along_row):
    assert along_row([1], [0] * 4096, torch.bfloat16)[1] == [4096]


def test_nearest_rounds_half_to_even(along_row):
    assert along_row([10, 20, 30, 40], [-0.5, 0, 0.5], mode="nearest")[0] == [10, 30, 30]


def test_nearest_folds_before_it_rounds(along_row):
    output, _, slopes = along_row(
        [1, 2, 4, 8], [-1.5, 1.5, 2], mode="nearest", padding_mode="reflection"
    )
    assert (output, slopes) == ([1, 4, 4], [0, 0, 0])


def test_a_fold_negates_the_right_hand_slope(along_row):
    assert along_row([1, 2, 4, 8], [-1.75], padding_mode="reflection")[2] == [-4]


def test_an_axis_of_one_pixel(along_row):
    assert along_row([7], [0, 0.5, 5])[0] == [7, 5.25, 0]
    assert along_row([7], [0, 0.5, 5], align_corners=True)[0] == [7, 7, 7]


@pytest.mark.parametrize(("padding", "value"), [("border", -0.28125), ("reflection", -1.125)])
def test_cubic_bounds_each_tap(along_row, padding, value):
    assert along_row([0, 8, 0, 0], [-1.125], mode="cubic", padding_mode=padding)[0] == [value]


@pytest.mark.parametrize(("dtype", "label"), [(torch.int32, 614454277), (torch.int64, 2**62 + 1)])
def test_nearest_copies_labels(along_row, dtype, label):
    assert along_row([label], [0, 9], dtype, mode="nearest", fill=-1)[0] == [label, -1]


def test_integers_round_and_saturate(along_row):
    assert along_row([0, 255, 255, 255], [0], torch.uint8, mode="cubic")[0] == [255]
    assert along_row([255, 0, 0, 0], [0], torch.uint8, mode="cubic")[0] == [0]
    assert along_row([10, 13], [-0.25, 0.25], torch.uint8)[0] == [11, 12]


def test_non_finite_data_reaches_only_its_own_taps(along_row):
    output = along_row([1, 2, NAN, 4, 5], [-1.25, -1, -0.5, 0.5], align_corners=True)[0]
    np.testing.assert_array_equal(output, [0.5, 1, NAN, 4])


@pytest.mark.parametrize("beside", [NAN, INF])
def test_an_edge_point_ignores_the_pixel_beside_its_taps(beside):
    image = np.array([[[[2, beside], [2, beside]]]], np.float32)
    grid = np.array([[[[-2, 0]]]], np.float32)  # half a pixel outside
    assert gridwarp.grid_sample(image, grid, align_corners=True).item() == 1
    leaf = torch.tensor(grid, requires_grad=True)
    gridwarp.grid_sample(torch.tensor(image), leaf, align_corners=True).backward()
    assert leaf.grad.flatten().tolist() == [1, 0]


def test_a_non_finite_upstream_gradient_reaches_a_tap_of_weight_zero():
    to_image, _ = gridwarp.grid_sample_backward(
        np.full((1, 1, 1), INF), np.zeros((1, 1, 3)), np.full((1, 1, 1), -1.0), align_corners=True
    )
    np.testing.assert_array_equal(to_image[0, 0], [INF, NAN, 0])


def test_fill_enters_the_slope_but_not_the_input_gradient(along_row):
    assert along_row([1, 3], [1], fill=7) == ([5], [0, 0.5], [4])


@pytest.mark.parametrize(
    ("image", "grid"),
    [
        ((0, 2, 3), (0, 4, 1)),
        ((1, 2, 3), (0, 4, 1)),
        ((2, 0, 3), (2, 4, 1)),
        ((2, 2, 3), (2, 0, 1)),
    ],
)
def test_empty_calls_have_zero_gradients(image, grid):
    image, grid = torch.ones(image, requires_grad=True), torch.zeros(grid, requires_grad=True)
    output = gridwarp.grid_sample(image, grid)
    assert output.shape == (len(grid), image.shape[1], grid.shape[1])
    output.sum().backward()
    assert not image.grad.any()
    assert not grid.grad.any()


def test_262144_points_on_one_voxel(generator):
    image = torch.ones(1, 1, 1, 1, 1)
    grid = torch.rand(1, 64, 64, 64, 3, generator=generator) * 2 - 1
    upstream = torch.ones(1, 1, 64, 64, 64)
    expected = reference.grid_sample(upstream, image, grid).grad_input
    to_image, _ = gridwarp.grid_sample_backward(upstream, image, grid)
    assert_meets(to_image, expected)
    # Every term is positive, so the sum is also the sum of their magnitudes.
    assert_within(to_image, expected.value, DRIFT * expected.value)
