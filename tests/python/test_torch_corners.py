"""Combinations in which a wrong result would be silent."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_same_to_rounding
from torch.autograd import forward_ad
from torch.func import functionalize, grad, hessian, jacfwd, jvp
from versions import needs_patch

import gridwarp
from gridwarp.torch import patch


class Lookup(torch.nn.Module):
    def forward(self, values):
        pooled = gridwarp.embedding_bag(torch.tensor([[0, 1], [1, 1]]), values.view(2, 3))
        return gridwarp.grid_sample(pooled[None], values[:2].view(1, 2, 1), "cubic").sin().sum()


def with_dual(function):
    def tangent(values):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(values, values))).tangent

    return tangent


@pytest.mark.parametrize("transform", [grad, hessian, with_dual, lambda f: jacfwd(jacfwd(f))])
def test_transforms_of_an_exported_program(transform):
    values = torch.rand(6, dtype=torch.float64)
    exported = torch.export.export(Lookup(), (values,)).module()
    assert_same_to_rounding(transform(exported)(values), transform(Lookup())(values))


def test_transforms_around_functionalize():
    x, plain = torch.rand(6, dtype=torch.float64), Lookup()
    assert_same_to_rounding(jvp(functionalize(plain), (x,), (x,)), jvp(plain, (x,), (x,)))
    assert_same_to_rounding(grad(functionalize(plain))(x), grad(plain)(x))


def test_out_keeps_a_tangent():
    image, grid = torch.rand(1, 1, 4), torch.rand(1, 3, 1)
    into_out = with_dual(lambda g: gridwarp.grid_sample(image, g, out=torch.empty(1, 1, 3)))
    assert_same_to_rounding(
        into_out(grid), with_dual(lambda g: gridwarp.grid_sample(image, g))(grid)
    )


def test_out_decides_the_type_under_autocast():
    image, out = torch.ones(1, 1, 4).bfloat16(), torch.zeros(1, 1, 1).bfloat16()
    with torch.autocast("cpu"):
        assert gridwarp.grid_sample(image, torch.zeros(1, 1, 1), out=out) == 1


def test_tensors_that_cannot_be_read_are_named():
    image, grid = torch.ones(1, 1, 4), torch.zeros(1, 1, 1)
    with pytest.raises(ValueError, match="devices cpu and meta"):
        gridwarp.grid_sample(image, grid.to("meta"))
    with pytest.raises(ValueError, match="devices cpu and meta"):
        gridwarp.embedding_bag(torch.tensor([[0]], device="meta"), image[0])
    with pytest.raises(TypeError, match=r"input has the layout torch\.sparse_coo"):
        gridwarp.grid_sample(image.to_sparse(), grid)


def test_an_integer_fill_is_exact_or_refused():
    labels, outside = torch.zeros(1, 1, 1, dtype=torch.int64), torch.full((1, 1, 1), 9.0)
    assert gridwarp.grid_sample(labels, outside, "nearest", fill=2**63 - 1).item() == 2**63 - 1
    with pytest.raises(ValueError, match="fill is 9007199254740993"):
        gridwarp.grid_sample(labels, outside, "nearest", fill=2**53 + 1)


def test_fx_records_a_call():
    values = torch.rand(6)
    assert torch.equal(torch.fx.symbolic_trace(Lookup())(values), Lookup()(values))


def test_a_leaf_keeps_a_sparse_gradient_marked_as_coalesced():
    table = torch.ones(9, 2, requires_grad=True)
    gridwarp.embedding_bag(torch.tensor([[5, 1, 5]]), table, sparse=True).sum().backward()
    assert table.grad.is_coalesced()
    F.embedding(torch.tensor([5, 5]), table, sparse=True).sum().backward()
    gridwarp.embedding_bag(torch.tensor([[2]]), table, sparse=True).sum().backward()
    rows = table.grad._indices()[0].tolist()
    assert table.grad.is_coalesced() == (rows == sorted(set(rows)))


@needs_patch
def test_the_patch_gives_pytorch_no_bag_number_out_of_range():
    table, args = torch.ones(4, 1, requires_grad=True), (torch.arange(4), torch.arange(3))
    with patch():
        output, offset2bag, _, _ = torch.ops.aten._embedding_bag(
            table, *args, mode=1, include_last_offset=True
        )
        output.sum().backward()
    assert offset2bag.tolist() == [0, 1, 1, 1]
    assert table.grad.flatten().tolist() == [1, 1, 0, 0]


@needs_patch
def test_the_patch_takes_narrow_indices_as_pytorch_does():
    table = torch.ones(3, 1, requires_grad=True)
    with patch():
        F.embedding_bag(
            torch.tensor([0, 2], dtype=torch.uint8), table, torch.tensor([0])
        ).sum().backward()
    assert table.grad.flatten().tolist() == [0.5, 0, 0.5]


@needs_patch
def test_comparing_survives_what_pytorch_does_not(tmp_path):
    (tmp_path / "corners.py").write_text("""
import torch, torch.nn.functional as F
image = torch.ones(1, 1, 4, 4, requires_grad=True)
table = torch.ones(4, 2).double().requires_grad_()
huge = torch.full((1, 9, 9, 2), 3e38)
F.grid_sample(image, huge, "bilinear", "reflection", False).sum().backward()
F.embedding_bag(torch.arange(4), table, torch.tensor([0]), mode="sum", include_last_offset=True)
F.embedding_bag(torch.tensor([[1]]), table, sparse=True, scale_grad_by_freq=True).sum().backward()
""")
    command = [sys.executable, "-m", "gridwarp", "run", "--compare", tmp_path / "corners.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "5 calls on gridwarp" in done.stderr
