"""What only a real CUDA or ROCm device can show."""

import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_same_to_rounding

import gridwarp

pytestmark = pytest.mark.usefixtures("real_gpu")


def step(image, grid, table, indices):
    sampled = gridwarp.grid_sample(image, grid, fill=[1, 2, 3])
    gradients = gridwarp.grid_sample_backward(sampled, image, grid, deterministic=True)
    pooled = gridwarp.embedding_bag(indices, table)
    turned = gridwarp.warp(image, matrix=[[0.8, -0.6, 9], [0.6, 0.8, -5]], indexing="xy")
    return (
        turned,
        sampled,
        *gradients,
        pooled,
        gridwarp.embedding_bag_backward(pooled, indices, table)[0],
    )


def arguments():
    tensors = torch.randn(2, 3, 40, 50), torch.rand(2, 30, 30, 2), torch.randn(99, 16)
    return [tensor.cuda() for tensor in (*tensors, torch.randint(99, (20, 7)))]


def test_a_graph_replays_on_new_values():
    static, fresh = arguments(), arguments()
    expected = step(*fresh)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step(*static)
    for old, new in zip(static, fresh, strict=True):
        old.copy_(new)
    graph.replay()
    assert all(map(torch.equal, results, expected))


def test_the_kernels_wait_their_turn_on_the_current_stream():
    stale, fresh = arguments(), arguments()
    expected = step(*fresh)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        for old, new in zip(stale, fresh, strict=True):
            old.copy_(new)
        results = step(*stale)
    torch.cuda.synchronize()
    assert all(map(torch.equal, results, expected))


def test_autocast_gives_the_type_that_pytorch_does():
    image, grid = arguments()[:2]
    with torch.autocast("cuda"):
        ours = gridwarp.grid_sample(image.half(), grid)
        assert ours.dtype == F.grid_sample(image.half(), grid, align_corners=False).dtype


def test_an_input_above_2_to_the_31_elements():
    image = torch.zeros(1, 1, 3, 2**30, dtype=torch.uint8, device="cuda")
    image[..., -1, -1] = 7
    grid = torch.ones(1, 1, 1, 2, dtype=torch.float64, device="cuda")
    assert gridwarp.grid_sample(image, grid, align_corners=True).item() == 7


def test_a_compiled_model():
    image, grid = arguments()[:2]
    compiled = torch.compile(gridwarp.grid_sample, fullgraph=True, backend="aot_eager")
    assert_same_to_rounding(compiled(image, grid), gridwarp.grid_sample(image, grid))
