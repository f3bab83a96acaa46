import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from tolerance import assert_within

import gridwarp
from gridwarp import reference

OPTIONS = st.fixed_dictionaries(
    {
        "mode": st.sampled_from(["nearest", "linear", "cubic"]),
        "padding_mode": st.sampled_from(["zeros", "border", "reflection", "mirror", "wrap"]),
        "align_corners": st.booleans(),
    }
)


@st.composite
def problems(draw, longest=9):
    """An image and a grid in float64, either of which may be broadcast."""
    rank = draw(st.integers(1, 3))
    sides = st.lists(st.integers(1, longest), min_size=rank, max_size=rank)
    batches = draw(st.sampled_from([(1, 1), (2, 2), (1, 2), (2, 1)]))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    image = random.normal(size=(batches[0], draw(st.integers(1, longest)), *draw(sides)))
    return image, random.uniform(-2, 2, (batches[1], *draw(sides), rank))


@given(problems(), OPTIONS)
def test_the_input_gradient_is_the_transpose_of_forward(problem, options):
    image, grid = problem
    output = gridwarp.grid_sample(image, grid, **options)
    upstream = np.random.default_rng(0).normal(size=output.shape)
    to_image, _ = gridwarp.grid_sample_backward(upstream, image, grid, need_grid=False, **options)
    expected = reference.grid_sample(upstream, image, grid, **options)
    allowed = np.vdot(abs(upstream), expected.output.tolerance)
    allowed += np.vdot(abs(image), expected.grad_input.tolerance)
    assert_within(np.vdot(output, upstream), np.vdot(image, to_image), allowed)


@given(problems(longest=4), OPTIONS, st.floats(-2, 2))
def test_gradients_match_finite_differences(problem, options, fill):
    leaves = [torch.from_numpy(array).requires_grad_() for array in problem]
    assert torch.autograd.gradcheck(
        lambda image, grid: gridwarp.grid_sample(image, grid, fill=fill, **options),
        leaves,
        fast_mode=True,
    )


@given(problems(), OPTIONS, st.sampled_from([2, 4, 8]), st.data())
def test_any_bit_pattern_is_a_coordinate(problem, options, size, data):
    image, grid = problem
    grid = data.draw(arrays(f"u{size}", grid.shape)).view(f"f{size}")
    output = gridwarp.grid_sample(image, grid, **options)
    gradients = gridwarp.grid_sample_backward(np.ones_like(output), image, grid, **options)
    assert all(np.isfinite(result).all() for result in (output, *gradients))
