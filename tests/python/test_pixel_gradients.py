"""sample_backward and warp_backward, beside autograd."""

import itertools

import numpy as np
import pytest
import torch
from tolerance import assert_same_to_rounding

import gridwarp

OPTIONS = {"indexing": "ij", "mode": "cubic", "fill": 2}


def near_identity(*shape):
    return (torch.eye(*shape[-2:]) + 0.02 * torch.randn(shape)).double()


# The shapes of the input and the displacement, a matrix's, and the layout.
WARPS = {
    "displacement": ((2, 3, 6, 7), (2, 4, 5, 2), None, None),
    "matrix": ((2, 3, 6, 7), None, (2, 3), None),
    "a matrix for each item": ((1, 2, 5, 6, 7), (1, 3, 4, 5, 3), (2, 4, 4), None),
    "a displacement for each item": ((2, 2, 9), (2, 4, 1), (1, 2), None),
    "picture": ((6, 7, 3), (4, 5, 2), (3, 3), "HWC"),
}


def assert_like_autograd(forward, backward, arguments, names, as_array, **options):
    leaves = [None if each is None else each.clone().requires_grad_() for each in arguments]
    output = forward(*leaves, **options)
    upstream = torch.randn_like(output)
    output.backward(upstream)
    arrays = [None if each is None else as_array(each) for each in (upstream, *arguments)]
    for needs in itertools.product([False, True], repeat=len(names)):
        flags = {f"need_{name}": need for name, need in zip(names, needs, strict=True)}
        gradients = backward(*arrays, **flags, **options)
        for gradient, leaf, need in zip(gradients, leaves, needs, strict=True):
            if leaf is None or not need:
                assert gradient is None
            else:
                assert type(gradient) is type(arrays[0])
                assert_same_to_rounding(torch.as_tensor(gradient), leaf.grad)


each_library = pytest.mark.parametrize("as_array", [torch.Tensor.numpy, torch.clone])


@each_library
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", WARPS)
def test_warp(name, dtype, as_array):
    *shapes, matrix, layout = WARPS[name]
    arguments = [None if shape is None else torch.randn(shape, dtype=dtype) for shape in shapes]
    arguments.append(None if matrix is None else near_identity(*matrix))
    names = "input", "displacement", "matrix"
    functions = gridwarp.warp, gridwarp.warp_backward
    assert_like_autograd(*functions, arguments, names, as_array, layout=layout, **OPTIONS)


@each_library
@pytest.mark.parametrize(
    ("input", "points", "layout"),
    [((2, 3, 6, 7), (1, 4, 5, 3, 2), None), ((6, 7, 3), (9, 2), "HWC")],
)
def test_sample(input, points, layout, as_array):
    arguments = torch.randn(input), torch.rand(points) * 8 - 1
    functions = gridwarp.sample, gridwarp.sample_backward
    names = "input", "points"
    assert_like_autograd(*functions, arguments, names, as_array, layout=layout, **OPTIONS)


def test_a_list_as_the_matrix_of_an_integer_picture():
    ramp = np.arange(0, 50, 10, dtype=np.uint8)
    options = {"indexing": "xy", "mode": "linear", "layout": "W", "need_input": False}
    gradients = gridwarp.warp_backward(np.ones(3, "f4"), ramp, matrix=[[1, 1]], **options)
    assert gradients[2].tolist() == [[10 * (0 + 1 + 2), 10 * 3]]


@pytest.mark.parametrize(
    ("upstream", "displacement", "matrix", "text"),
    [
        ((1, 2, 4, 5), (1, 4, 5, 2), None, "grad_output has shape"),
        ((1, 3, 4), None, np.eye(3), "grad_output has shape"),
        ((1, 3, 4, 5), (2, 4, 5, 2), np.zeros((3, 2, 3)), "matrix has a batch of 3"),
        ((1, 3, 4, 5), None, None, "needs a displacement, a matrix or both"),
    ],
)
def test_an_error_names_the_cause(upstream, displacement, matrix, text):
    field = None if displacement is None else np.zeros(displacement)
    with pytest.raises(ValueError, match=text):
        gridwarp.warp_backward(np.ones(upstream), np.ones((1, 3, 6, 7)), field, matrix, **OPTIONS)
