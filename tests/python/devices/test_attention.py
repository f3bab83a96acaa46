"""deformable_attention on each device."""

import math

import pytest
import torch
from tolerance import assert_meets

from gridwarp import deformable_attention, deformable_attention_backward, reference


def attention(shapes, counts=None, queries=7, dtype=torch.float32):
    """Return grad_output, value, locations and weights."""
    samples = (sum(counts),) if counts else (len(shapes), 3)
    value = torch.randn(2, sum(map(math.prod, shapes)), 3, 8).to(dtype)
    locations = torch.rand(2, queries, 3, *samples, len(shapes[0])) * 1.4 - 0.2
    upstream = torch.randn(2, queries, 24).to(dtype)
    return upstream, value, locations, torch.rand(locations.shape[:-1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("shapes", "counts", "queries"),
    [
        ([(5, 6), (3, 2)], None, 7),
        ([(5, 6), (3, 2)], None, 0),
        ([(2, 3, 4), (1, 1, 2), (2, 2, 1)], [2, 0, 3], 7),
    ],
)
def test_with_and_without_autograd(device, shapes, counts, queries, dtype):
    upstream, value, *rest = attention(shapes, counts, queries, dtype)
    expected = reference.deformable_attention(
        upstream, value, shapes, *rest, points_per_level=counts
    )
    leaves = [device.put(each, True) for each in (value, *rest)]
    arguments = leaves[0], shapes, *leaves[1:]
    options = {"points_per_level": counts, "device": device.argument}
    output = deformable_attention(*arguments, **options)
    for gradients in (
        torch.autograd.grad(output, leaves, device.put(upstream)),
        deformable_attention_backward(device.put(upstream), *arguments, **options),
    ):
        for result, like, exact in zip(
            (output, *gradients), (value, value, *rest), expected, strict=True
        ):
            assert (result.device.type, result.dtype) == (device.home, like.dtype)
            assert_meets(result.cpu(), exact)


def test_numpy_arrays(device):
    upstream, value, *rest = (each.numpy() for each in attention([(5, 6)]))
    arguments = value, [(5, 6)], *rest
    results = (
        deformable_attention(*arguments, device=device.name),
        *deformable_attention_backward(upstream, *arguments, device=device.name),
    )
    expected = reference.deformable_attention(upstream, *arguments)
    for result, exact in zip(results, expected, strict=True):
        assert_meets(result, exact)


def test_an_error_names_the_argument(device):
    upstream, value, *rest = map(device.put, attention([(5, 6)]))
    with pytest.raises(ValueError, match="shapes adds up to 25"):
        deformable_attention(value, [(5, 5)], *rest, device=device.argument)
    with pytest.raises(ValueError, match="grad_output"):
        deformable_attention_backward(upstream[:1], value, [(5, 6)], *rest, device=device.argument)


def test_determinism_follows_pytorch(gpu):
    upstream, value, *rest = attention([(2, 2)], queries=200)
    value = gpu.put(value, True)

    def gradient(order):
        output = deformable_attention(value, [(2, 2)], *(gpu.put(each[:, order]) for each in rest))
        return torch.autograd.grad(output, value, gpu.put(upstream[:, order]))[0]

    orders = torch.arange(200), torch.randperm(200)
    assert not torch.equal(*map(gradient, orders))
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.equal(*map(gradient, orders))
    finally:
        torch.use_deterministic_algorithms(False)
