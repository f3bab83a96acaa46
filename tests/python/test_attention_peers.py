"""deformable_attention beside the functions of `transformers` that define it."""

import pytest
import torch
from tolerance import assert_agree, exact_grid
from transformers.models.deformable_detr import modeling_deformable_detr as deformable_detr
from transformers.models.rt_detr_v2 import modeling_rt_detr_v2 as rt_detr

from gridwarp import deformable_attention, reference

SHAPES = [(13, 17), (7, 9), (4, 5)]


def assert_like(peer, samples, dtype, generator, **options):
    value = torch.randn(2, sum(h * w for h, w in SHAPES), 4, 16, dtype=dtype)
    locations = (exact_grid((2, 50, 4, *samples, 2), generator, dtype=dtype) + 1) / 2
    weights = torch.rand(locations.shape[:-1], dtype=dtype)
    leaves = [each.requires_grad_() for each in (value, locations, weights)]
    upstream = torch.randn(2, 50, 64, dtype=dtype)
    arguments = value, SHAPES, locations, weights
    ours, theirs = (
        (output, *torch.autograd.grad(output, leaves, upstream))
        for output in (deformable_attention(*arguments, **options), peer(*leaves))
    )
    expected = reference.deformable_attention(upstream, *arguments, **options)
    for results in zip(ours, theirs, expected, strict=True):
        assert_agree(*results)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_deformable_detr(dtype, generator):
    def peer(value, locations, weights):
        attend = deformable_detr.MultiScaleDeformableAttention()
        return attend(value, torch.tensor(SHAPES), SHAPES, None, locations, weights, 64)

    assert_like(peer, (3, 4), dtype, generator)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_rt_detr_v2_with_uneven_points(dtype, generator):
    counts = [3, 6, 2]

    def peer(value, locations, weights):
        return rt_detr.multi_scale_deformable_attention_v2(
            value, SHAPES, locations, weights, counts
        )

    assert_like(peer, (11,), dtype, generator, points_per_level=counts)
