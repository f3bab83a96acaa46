"""sample, warp and splat on tensors: derivatives, torch.func and tracing."""

import pytest
import torch
from tolerance import assert_same_to_rounding
from torch.autograd import gradcheck, gradgradcheck

import gridwarp
import gridwarp.torch


def normal(*shape, scale=1.0):
    return torch.randn(shape, dtype=torch.float64) * scale


def near_identity(*batch, rows, rank=2):
    return torch.eye(rows, rank + 1, dtype=torch.float64) + normal(
        *batch, rows, rank + 1, scale=0.05
    )


OPTIONS = {"indexing": "xy", "mode": "cubic"}


def warp(*tensors):
    return gridwarp.warp(*tensors, fill=0.5, **OPTIONS)


CALLS = {
    "sample": lambda: (
        lambda x, p: gridwarp.sample(x, p, **OPTIONS),
        normal(2, 2, 4, 3),
        normal(2, 5, 2) + 1,
    ),
    "sample-ij-one-point": lambda: (
        lambda x, p: gridwarp.sample(x, p, indexing="ij", layout="HWC"),
        normal(4, 3, 2),
        normal(2, scale=0.3) + 1,
    ),
    "splat": lambda: (
        lambda v, p: gridwarp.splat(v, p, (3, 4), **OPTIONS),
        normal(2, 2, 5),
        normal(2, 5, 2) + 1,
    ),
    "splat-shared-values": lambda: (
        lambda v, p: gridwarp.splat(v, p, (3, 4), indexing="ij", layout="NHWC"),
        normal(1, 5, 2),
        normal(2, 5, 2) + 1,
    ),
    "displacement": lambda: (warp, normal(2, 2, 4, 3), normal(1, 3, 2, 2)),
    "affine": lambda: (lambda x, m: warp(x, None, m), normal(2, 1, 4, 3), near_identity(rows=2)),
    "projective": lambda: (
        lambda x, m: warp(x, None, m),
        normal(1, 2, 4, 3),
        near_identity(2, rows=3),
    ),
    "both": lambda: (warp, normal(2, 1, 4, 3), normal(1, 3, 2, 2), near_identity(2, rows=3)),
    "both-3d-ij": lambda: (
        lambda *t: gridwarp.warp(*t, indexing="ij", padding_mode="mirror", layout="DHW"),
        normal(3, 4, 2).permute(2, 1, 0),
        normal(2, 2, 3, 3),
        near_identity(rows=3, rank=3),
    ),
}


@pytest.fixture(params=CALLS)
def call(request):
    function, *tensors = CALLS[request.param]()
    return function, tuple(tensor.requires_grad_() for tensor in tensors)


def loss_of(function):
    return lambda *tensors: function(*tensors).sin().sum()


def test_first_derivatives(call):
    assert gradcheck(
        *call, check_forward_ad=True, check_batched_grad=True, check_batched_forward_grad=True
    )


def test_second_derivatives(call):
    assert gradgradcheck(*call, check_fwd_over_rev=True, check_batched_grad=True, fast_mode=True)


def test_tensors_give_what_arrays_do(call):
    function, tensors = call
    assert function(*tensors).tolist() == function(*(t.detach().numpy() for t in tensors)).tolist()


def test_vmap_over_each_argument(call):
    function, tensors = call
    for each in function, torch.func.grad(loss_of(function), tuple(range(len(tensors)))):
        for at, tensor in enumerate(tensors):
            several = tensor.detach()[..., None] + normal(*tensor.shape, 3, scale=0.02)

            def of_one(one, at=at, each=each):
                result = each(*tensors[:at], one, *tensors[at + 1 :])
                return (
                    torch.cat([part.flatten() for part in result])
                    if isinstance(result, tuple)
                    else result
                )

            expected = torch.stack([of_one(one) for one in several.unbind(-1)])
            assert_same_to_rounding(torch.vmap(of_one, -1)(several), expected)


def test_hessians_agree(call):
    function, tensors = call

    def loss(last):
        return loss_of(function)(*tensors[:-1], last)

    expected = torch.autograd.functional.hessian(loss, tensors[-1])
    assert expected.any()
    assert_same_to_rounding(torch.func.hessian(loss)(tensors[-1]), expected)
    assert_same_to_rounding(torch.func.jacfwd(torch.func.jacfwd(loss))(tensors[-1]), expected)


def assert_same_with_gradients(traced, function, tensors):
    results = [each(*tensors) for each in (traced, function)]
    assert_same_to_rounding(*results)
    assert_same_to_rounding(*(torch.autograd.grad(each.sin().sum(), tensors) for each in results))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile_has_no_graph_break(call, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(call[0], fullgraph=True, dynamic=dynamic, backend="aot_eager")
    assert_same_with_gradients(compiled, *call)


def test_inductor_keeps_the_memory_order():
    def function(image, flow, matrix):
        return warp(image * 2, flow, matrix) + 1

    tensors = normal(2, 6, 5, 3).movedim(-1, 1), normal(2, 6, 5, 2), near_identity(rows=2)
    assert_same_with_gradients(
        torch.compile(function, fullgraph=True), function, [t.requires_grad_() for t in tensors]
    )


def test_export(call):
    function, tensors = call

    class Module(torch.nn.Module):
        def forward(self, *tensors):
            return function(*tensors)

    assert_same_with_gradients(torch.export.export(Module(), tensors).module(), *call)


def test_an_infinite_displacement_leaves_the_gradients_finite():
    flow = normal(1, 4, 3, 2)
    flow[0, 1, 1] = torch.inf
    tensors = [t.requires_grad_() for t in (normal(1, 1, 4, 3), flow, near_identity(rows=3))]
    for create_graph in False, True:
        gradients = torch.autograd.grad(warp(*tensors).sum(), tensors, create_graph=create_graph)
        assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)


def test_labels_and_a_list_for_a_matrix():
    labels = gridwarp.warp(
        torch.tensor([5, 9, 2]), matrix=[[1, 0.5]], indexing="xy", mode="label", fill=7, layout="W"
    )
    assert labels.tolist() == [5, 2, 2]


def test_out():
    image, flow = normal(1, 2, 4, 3), normal(1, 4, 3, 2)
    out = torch.empty_like(image)
    assert gridwarp.warp(image, flow, indexing="xy", out=out) is out
    assert torch.equal(out, gridwarp.warp(image, flow, indexing="xy"))
    with pytest.raises((ValueError, RuntimeError), match="out"):
        gridwarp.warp(image.requires_grad_(), flow, indexing="xy", out=out)


def test_a_result_can_be_changed_in_place():
    image = normal(1, 4, 3, 2).movedim(-1, 1).requires_grad_()
    warp(image, torch.zeros(1, 4, 3, 2)).mul_(2).sum().backward()
    assert (image.grad == 2).all()


def test_symbolic_tracing():
    def chain(image, flow):
        moved = gridwarp.sample(warp(image, flow), flow, **OPTIONS)
        return gridwarp.splat(moved, flow, (3, 5), **OPTIONS)

    tensors = normal(1, 2, 4, 3), normal(1, 4, 3, 2)
    assert torch.equal(torch.fx.symbolic_trace(chain)(*tensors), chain(*tensors))


def test_the_operator_of_a_matrix_hands_out_no_uninitialised_memory():
    for _ in range(20):
        torch.full((1,), torch.nan)  # which the allocator may hand out again
        positions = torch.ops.gridwarp.warp_positions(None, torch.eye(3)[None], [4, 5], "xy", False)
        assert positions.count_nonzero() == 0
