"""Derivatives of every order and direction, and the function transforms."""

import itertools
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_same_to_rounding
from torch.autograd import functional, gradcheck, gradgradcheck
from torch.func import functionalize, grad, hessian, jacfwd, jacrev, jvp, vmap
from versions import needs_torch

import gridwarp
from gridwarp import _core

F64 = torch.float64


def smooth_problem(rank, align_corners=False, batches=(2, 2)):
    """Positions inside and outside, clear of the kinks at whole and half pixels."""
    size = (2, 3, 4)[-rank:]
    extents = torch.tensor(size[::-1], dtype=F64)
    shape = (batches[1], *(1, 1, 5)[-rank:], rank)
    halves = (torch.rand(shape, dtype=F64) * (2 * extents + 4)).floor() - 3
    positions = (halves + 0.1 + 0.8 * torch.rand(shape, dtype=F64)) / 2
    grid = 2 * positions / (extents - 1) - 1 if align_corners else (2 * positions + 1) / extents - 1
    return torch.randn(batches[0], 2, *size, dtype=F64, requires_grad=True), grid.requires_grad_()


def check_both_orders(function, leaves):
    assert gradcheck(
        function,
        leaves,
        check_forward_ad=True,
        check_batched_grad=True,
        check_batched_forward_grad=True,
        fast_mode=True,
    )
    assert gradgradcheck(
        function, leaves, check_fwd_over_rev=True, check_batched_grad=True, fast_mode=True
    )


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection", "mirror", "wrap"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_grid_sample_to_second_order(rank, mode, padding_mode, align_corners):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    check_both_orders(
        partial(gridwarp.grid_sample, fill=0.7, **options), smooth_problem(rank, align_corners)
    )


@pytest.mark.parametrize("batches", [(1, 2), (2, 1)])
def test_broadcasting_to_second_order(batches):
    check_both_orders(
        partial(gridwarp.grid_sample, mode="cubic", fill=[1, 2]), smooth_problem(2, batches=batches)
    )


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_grid_sample_to_fourth_order(mode):
    def second_order(image, grid):
        value = gridwarp.grid_sample(image, grid, mode, fill=0.7)
        for _ in range(2):
            to_image, to_grid = torch.autograd.grad(
                value.sin().sum(), (image, grid), create_graph=True
            )
            value = torch.cat([to_image.flatten(), to_grid.flatten()]) / 4
        return value

    assert gradgradcheck(second_order, smooth_problem(2), fast_mode=True)


def keys_weight(distance):
    """The cubic of docs/grid_sample.md, with a = -0.75."""
    near = (1.25 * distance - 2.25) * distance**2 + 1
    far = ((-0.75 * distance + 3.75) * distance - 6) * distance + 3
    return torch.where(distance < 1, near, torch.where(distance < 2, far, 0))


def cubic_by_weights(image, grid):
    """One item with zeros outside, as a weighted sum over all of its pixels."""
    points = grid.reshape(-1, grid.shape[-1])
    values = image[0, ..., None]
    for coordinates in points.unbind(-1):
        size = values.shape[-2]
        positions = ((coordinates + 1) * size - 1) / 2
        values = (values * keys_weight((positions - torch.arange(size)[:, None]).abs())).sum(-2)
    return values.reshape(*image.shape[:2], *grid.shape[1:-1])


def by_func_grad(function, direction):
    # A point's value depends on that point alone, so nothing is lost in the sum over points.
    return lambda image, grid: (grad(lambda at: function(image, at).sum())(grid) * direction).sum(
        -1
    )


def by_autograd(function, direction):
    def derivative(image, grid):
        (slopes,) = torch.autograd.grad(function(image, grid).sum(), grid, create_graph=True)
        return (slopes * direction).sum(-1)

    return derivative


def by_forward_mode(function, direction):
    return lambda image, grid: jvp(partial(function, image), (grid,), (direction,))[1]


@pytest.mark.parametrize(
    ("differentiate", "order"), [(by_autograd, 5), (by_func_grad, 5), (by_forward_mode, 4)]
)
@pytest.mark.parametrize("rank", [2, 3])
def test_the_highest_derivative_by_the_grid(rank, differentiate, order):
    image, grid = smooth_problem(rank, batches=(1, 1))
    directions = torch.randn(order + 1, *grid.shape, dtype=F64)
    ours, expected = partial(gridwarp.grid_sample, mode="cubic"), cubic_by_weights
    for direction in directions[:-1]:
        ours, expected = differentiate(ours, direction), differentiate(expected, direction)
    assert expected(image, grid).abs().max() > 1  # mixed derivatives of a cubic do not vanish
    assert_same_to_rounding(ours(image, grid), expected(image, grid))
    with pytest.raises(ValueError, match="the most is 4"):
        differentiate(ours, directions[-1])(image, grid)


@pytest.mark.parametrize("padding_idx", [None, 1])
@pytest.mark.parametrize(
    ("mode", "weighted"),
    [("sum", False), ("sum", True), ("mean", False), ("mean", True), ("max", False)],
)
def test_embedding_bag_to_second_order(mode, weighted, padding_idx):
    indices, offsets = torch.tensor([1, 0, 3, 3, 1, 2, 0, 4]), torch.tensor([0, 1, 1, 5, 7])

    def pool(table, weights=None):
        return gridwarp.embedding_bag(
            indices,
            table,
            offsets,
            mode=mode,
            per_sample_weights=weights,
            padding_idx=padding_idx,
            include_last_offset=True,
        )

    shapes = [(5, 3), (8,)][: 1 + weighted]
    check_both_orders(pool, [torch.randn(shape, dtype=F64, requires_grad=True) for shape in shapes])


def test_the_gradient_scaled_by_frequency_has_a_true_derivative():
    table, indices = (
        torch.randn(4, 2, dtype=F64, requires_grad=True),
        torch.tensor([[0, 1, 1], [1, 3, 3]]),
    )

    def gradient(upstream, weights):
        output = gridwarp.embedding_bag(
            indices, table, scale_grad_by_freq=True, per_sample_weights=weights
        )
        return torch.autograd.grad(output, table, upstream, create_graph=True)

    assert gradcheck(gradient, [torch.randn(2, n, dtype=F64, requires_grad=True) for n in (2, 3)])


def bags_by_indexing(indices, table, mode):
    rows = (indices[..., None] == torch.arange(len(table))).to(table.dtype) @ table
    return rows.amax(1) if mode == "max" else getattr(rows, mode)(1)


def linear_by_indexing(image, grid):
    """1D with align_corners, for points inside."""
    position = (grid[:, None, :, 0] + 1) / 2 * (image.shape[-1] - 1)
    whole = position.detach().floor()
    left, right = (
        image.gather(2, (whole.long() + k).expand(-1, image.shape[1], -1)) for k in (0, 1)
    )
    return left + (position - whole) * (right - left)


TRANSFORMS = {
    "grad": lambda f: grad(lambda x: f(x).sin().sum()),
    "jacrev": jacrev,
    "jacfwd": jacfwd,
    "jvp": lambda f: lambda x: jvp(f, (x,), (x.cos(),)),
    "hessian": lambda f: hessian(lambda x: f(x).sin().sum()),
    "reverse twice": lambda f: jacrev(jacrev(lambda x: f(x).sin())),
    "forward twice": lambda f: jacfwd(jacfwd(lambda x: f(x).sin())),
    "reverse of forward": lambda f: jacrev(jacfwd(lambda x: f(x).sin())),
    "vmap of grad": lambda f: (
        lambda x: vmap(grad(lambda y: f(y).sin().sum()))(torch.stack([x, x / 2]))
    ),
    "grad of vmap": lambda f: (
        lambda x: grad(lambda y: vmap(f)(y).sin().sum())(torch.stack([x, x / 2]))
    ),
    "functionalize": functionalize,
    "vectorized hessian": lambda f: partial(
        functional.hessian, lambda x: f(x).sin().sum(), vectorize=True
    ),
    "vectorized forward hessian": lambda f: partial(
        functional.hessian,
        lambda x: f(x).sin().sum(),
        vectorize=True,
        outer_jacobian_strategy="forward-mode",
    ),
    "gradient of a vectorized jacobian": lambda f: partial(
        functional.jacobian,
        lambda x: functional.jacobian(lambda y: f(y).sin(), x, True, vectorize=True).square().sum(),
    ),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transforms_of_grid_sample(transform):
    def packed(sample):
        return lambda x: sample(x[:16].view(2, 2, 4), x[16:].view(2, 3, 1))

    x = torch.rand(22, dtype=F64) * 1.8 - 0.9
    ours = transform(packed(partial(gridwarp.grid_sample, align_corners=True)))(x)
    assert_same_to_rounding(ours, transform(packed(linear_by_indexing))(x))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transforms_of_embedding_bag(transform, mode):
    table, indices = torch.randn(4, 2, dtype=F64), torch.tensor([[0, 1, 3], [2, 1, 0]])
    ours = transform(partial(gridwarp.embedding_bag, indices, mode=mode))(table)
    assert_same_to_rounding(ours, transform(partial(bags_by_indexing, indices, mode=mode))(table))


@pytest.mark.parametrize("batches", [(2, 2), (1, 2), (2, 1)])
@pytest.mark.parametrize("dims", [(0, 0), (None, 2), (3, None)])
def test_vmap_is_a_loop(dims, batches):
    def results(image, grid):
        return gridwarp.grid_sample(image, grid), *grad(
            lambda *x: gridwarp.grid_sample(*x).square().sum(), (0, 1)
        )(image, grid)

    samples = [[t.detach() for t in smooth_problem(2, batches=batches)] for _ in range(3)]
    samples = [
        [t if d is not None else first for t, first, d in zip(s, samples[0], dims, strict=True)]
        for s in samples
    ]
    stacked = [
        ts[0] if d is None else torch.stack(ts, d)
        for ts, d in zip(zip(*samples, strict=True), dims, strict=True)
    ]
    looped = zip(*itertools.starmap(results, samples), strict=True)
    assert_same_to_rounding(vmap(results, dims)(*stacked), tuple(map(torch.stack, looped)))


def test_per_sample_gradients_of_bags():
    table, indices = torch.randn(6, 3), torch.randint(6, (4, 2, 5))

    def gradients(pool):
        return vmap(grad(lambda t, i: pool(i, t, mode="mean").square().sum()), (None, 0))(
            table, indices
        )

    assert_same_to_rounding(gradients(gridwarp.embedding_bag), gradients(bags_by_indexing))


@needs_torch(2, 16)
def test_an_eikonal_loss_like_pytorch():
    planes, points = smooth_problem(2)

    def gradients(sample):
        features = sample(planes, points, align_corners=False).sin().sum()
        (normals,) = torch.autograd.grad(features, points, create_graph=True)
        return torch.autograd.grad(normals.square().mean(), (planes, points))

    assert_same_to_rounding(gradients(gridwarp.grid_sample), gradients(F.grid_sample))


def test_a_gradient_that_is_not_asked_for_is_not_computed(monkeypatch):
    computed = []
    kernel = _core.grid_sample_backward

    def watched(*args):
        gradients = kernel(*args)
        computed.append([gradient is not None for gradient in gradients])
        return gradients

    monkeypatch.setattr(_core, "grid_sample_backward", watched)
    # For a tiny call, asking would take longer than computing.
    image, grid = (torch.rand(1, 128, 128, 2, requires_grad=True) for _ in range(2))
    for wanted in ([image], [grid], [image, grid]):
        torch.autograd.grad(gridwarp.grid_sample(image, grid).sum(), wanted)
    gridwarp.grid_sample(image.detach(), grid).sum().backward()
    assert computed == [[True, False], [False, True], [True, True], [False, True]]
