"""Both operators on each device: directly, with autograd, and under the patch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_meets, assert_same_to_rounding, exact_grid

import gridwarp
from gridwarp import _core, reference
from gridwarp._options import SampleOptions
from gridwarp._places import probing
from gridwarp.torch._patch import run_stand_in

INDICES, OFFSETS = torch.tensor([1, 4, 1, 0, 7, 7, 2]), torch.tensor([0, 3, 3])


def sampling(generator, rank=2, dtype=torch.float32):
    image = torch.randn(2, 5, *[7, 9, 6][:rank]).to(dtype)
    grid = exact_grid((2, *[6, 11, 3][:rank], rank), generator)
    return image, grid, torch.randn(2, 5, *grid.shape[1:-1]).to(dtype)


def assert_sampled(function, device, image, grid, upstream, /, **options):
    leaves = device.put(image, True), device.put(grid, True)
    output = function(*leaves, **options)
    results = output, *torch.autograd.grad(output, leaves, device.put(upstream))
    options.pop("device", None)
    for result, expected in zip(
        results, reference.grid_sample(upstream, image, grid, **options), strict=True
    ):
        assert result.device.type == device.home
        assert_meets(result.cpu(), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_grid_sample_with_autograd(device, generator, rank, dtype):
    options = {"fill": [1, 2, 3, 4, 5], "device": device.argument}
    assert_sampled(gridwarp.grid_sample, device, *sampling(generator, rank, dtype), **options)


def test_views_into_a_larger_tensor(device, generator):
    image, grid, _ = sampling(generator, dtype=torch.float16)
    whole = device.put(torch.full((2, 6, 6, 11), 9, dtype=torch.float16))
    part = device.put(image)[:, 1:, 1:, ::2]
    gridwarp.grid_sample(part, device.put(grid), out=whole[:, 2:], device=device.argument)
    expected = reference.grid_sample(whole[:, 2:], image[:, 1:, 1:, ::2], grid).output
    assert_meets(whole[:, 2:].cpu(), expected)
    assert (whole[:, :2] == 9).all()


def test_numpy_arrays(device, generator):
    image, grid, upstream = (tensor.numpy() for tensor in sampling(generator))
    expected = reference.grid_sample(upstream, image, grid, "cubic")
    output = gridwarp.grid_sample(image, grid, "cubic", device=device.name)
    gradients = gridwarp.grid_sample_backward(upstream, image, grid, "cubic", device=device.name)
    for result, exact in zip((output, *gradients), expected, strict=True):
        assert isinstance(result, np.ndarray)
        assert_meets(result, exact)
    table = np.arange(16, dtype="f4").reshape(8, 2)
    arguments = INDICES.numpy(), table, OFFSETS.numpy()
    results = gridwarp.embedding_bag_forward(*arguments, mode="max", device=device.name)
    assert [result.tolist() for result in results] == [
        [[8, 9], [0, 0], [14, 15]],
        [0, 0, 0, 2, 2, 2, 2],
        [3, 0, 4],
        [[4, 4], [0, 0], [7, 7]],
    ]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag_with_autograd(device, mode, sparse):
    table, upstream = torch.randn(8, 5), torch.randn(3, 5)
    weights = None if mode == "max" else torch.randn(7)
    leaves = [device.put(t, True) for t in (table, weights) if t is not None]
    output = gridwarp.embedding_bag(
        device.put(INDICES),
        leaves[0],
        device.put(OFFSETS),
        mode=mode,
        sparse=sparse,
        per_sample_weights=None if weights is None else leaves[1],
        padding_idx=0,
        device=device.argument,
    )
    gradients = torch.autograd.grad(output, leaves, device.put(upstream))
    expected = reference.embedding_bag(
        upstream, INDICES, table, OFFSETS, mode=mode, per_sample_weights=weights, padding_idx=0
    )
    for result, exact in zip((output, *gradients), expected, strict=False):
        assert_meets(result.cpu(), exact)
    if sparse:
        assert gradients[0]._indices().tolist() == [[1, 2, 4, 7]]


@pytest.mark.parametrize("transform", ["backward", "func", "compile", "export"])
def test_the_device_argument_reaches_every_kernel(transform, generator, monkeypatch):
    image, grid, _ = sampling(generator)
    seen = []
    for name in ("grid_sample", "grid_sample_backward"):
        kernel = getattr(_core, name)

        def watched(*args, run=kernel):
            seen.extend(each.device for each in args if isinstance(each, SampleOptions))
            return run(*args)

        monkeypatch.setattr(_core, name, watched)

    class Model(torch.nn.Module):
        def forward(self, image, grid):
            return gridwarp.grid_sample(image, grid, device="vulkan").sum()

    model = Model()
    if transform == "compile":
        model = torch.compile(model, fullgraph=True, backend="aot_eager")
    if transform == "export":
        model = torch.export.export(model, (image, grid)).module()
    if transform == "func":
        gradient = torch.func.grad(model)(image, grid)
    else:
        (gradient,) = torch.autograd.grad(model(image.requires_grad_(), grid), image)
    assert seen == ["vulkan"] * 2
    assert_meets(gradient, reference.grid_sample(torch.ones(2, 5, 6, 11), image, grid).grad_input)


def test_second_order(device, generator):
    image, grid, upstream = sampling(generator)

    def eikonal(image, grid, upstream, **where):
        output = gridwarp.grid_sample(image, grid, "cubic", **where)
        (normals,) = torch.autograd.grad(output, grid, upstream, create_graph=True)
        return torch.autograd.grad(normals.square().sum(), (image, grid))

    if device.runs_shaders:
        with pytest.raises(ValueError, match="first-order gradients only"):
            eikonal(
                device.put(image, True),
                device.put(grid, True),
                device.put(upstream),
                device=device.argument,
            )
        return
    image, grid, upstream = image.double(), grid.double(), upstream.double()
    results = eikonal(device.put(image, True), device.put(grid, True), device.put(upstream))
    for result, expected in zip(
        results, _eikonal_by_differences(image, grid, upstream), strict=False
    ):
        assert_same_to_rounding(result.cpu(), expected)


def _eikonal_by_differences(image, grid, upstream):
    """The loss is quadratic in the image, so a central difference is exact."""

    def loss(values):
        return np.square(
            reference.grid_sample(upstream, values, grid, "cubic").grad_grid.value
        ).sum()

    steps = torch.eye(image.numel(), dtype=image.dtype).view(-1, *image.shape)
    slopes = [(loss(image + step) - loss(image - step)) / 2 for step in steps]
    return [torch.tensor(slopes, dtype=image.dtype).view(image.shape)]


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("align_corners", [False, True])
def test_grid_sample_under_the_patch(resident, generator, rank, align_corners):
    with gridwarp.torch.patch() as patch:
        assert_sampled(
            F.grid_sample, resident, *sampling(generator, rank), align_corners=align_corners
        )
    assert (patch.calls.total(), patch.fallbacks.total()) == (2, 0)


def test_the_stand_ins_for_cudnn(resident, generator):
    image, grid, upstream = map(resident.put, sampling(generator))
    results = (
        run_stand_in("cudnn_grid_sampler", image, grid),
        *run_stand_in("cudnn_grid_sampler_backward", image, grid, upstream),
    )
    for result, expected in zip(
        results, reference.grid_sample(upstream, image, grid, align_corners=True), strict=True
    ):
        assert_meets(result.cpu(), expected)


@pytest.mark.parametrize("include_last_offset", [False, True])
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag_under_the_patch(resident, mode, include_last_offset):
    table, upstream = torch.randn(8, 5), torch.randn(3, 5)
    leaf, indices = resident.put(table, True), resident.put(INDICES)
    offsets = resident.put(torch.tensor([0, 3, 3, 7]) if include_last_offset else OFFSETS)
    arguments = False, ["sum", "mean", "max"].index(mode), False, None, include_last_offset
    with gridwarp.torch.patch() as patch:
        results = torch.ops.aten._embedding_bag(leaf, indices, offsets, *arguments)
        results[0].backward(resident.put(upstream))
    assert (patch.calls.total(), patch.fallbacks.total()) == (2, 0)
    expected = reference.embedding_bag(upstream, INDICES, table, OFFSETS, mode=mode)
    assert_meets(results[0].cpu(), expected.output)
    assert_meets(leaf.grad.cpu(), expected.grad_weight)
    # PyTorch's compiler expects the shapes of its own GPU kernel.
    with torch._subclasses.FakeTensorMode():
        fakes = (
            torch.empty(t.shape, dtype=t.dtype, device="cuda") for t in (leaf, indices, offsets)
        )
        shapes = [t.shape for t in torch.ops.aten._embedding_bag(*fakes, *arguments)]
    assert [t.shape for t in results] == shapes


def test_determinism_follows_pytorch(gpu):
    image = gpu.put(torch.randn(1, 2, 3, 3), True)
    grid, upstream = torch.rand(1, 96, 96, 2) * 2 - 1, torch.randn(1, 2, 96, 96)

    def gradient(order):
        output = F.grid_sample(image, gpu.put(grid[:, order]), align_corners=False)
        return torch.autograd.grad(output, image, gpu.put(upstream[:, :, order]))[0]

    orders = torch.arange(96), torch.randperm(96)
    with gridwarp.torch.patch():
        assert not torch.equal(*map(gradient, orders))
        torch.use_deterministic_algorithms(True)
        try:
            assert torch.equal(*map(gradient, orders))
        finally:
            torch.use_deterministic_algorithms(False)


def test_max_norm(device):
    table = device.put(torch.full((8, 4), 2.0))
    arguments = device.put(INDICES), table, device.put(OFFSETS), 1.0
    if device.runs_shaders:
        with pytest.raises(ValueError, match="do not have max_norm"):
            gridwarp.embedding_bag(*arguments, device=device.argument)
    else:
        gridwarp.embedding_bag(*arguments)
        assert_same_to_rounding(table[:, 0].cpu(), torch.tensor([0.5, 0.5, 0.5, 2, 0.5, 2, 2, 0.5]))


@pytest.mark.parametrize("strategy", ["general", "points", "tile", "channels", "staged"])
def test_a_forced_strategy_runs(gpu, generator, strategy):
    with probing(strategy) as probe:
        assert_sampled(gridwarp.grid_sample, gpu, *sampling(generator))
    assert probe.ran[-1] == strategy
