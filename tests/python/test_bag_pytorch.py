"""embedding_bag beside PyTorch's, on well-formed input."""

import copy
import itertools

import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_agree, assert_meets, assert_same_to_rounding
from versions import PYTORCH_SCALES_BY_FREQUENCY

import gridwarp
from gridwarp import reference

SIZES = torch.tensor([0, 3, 1, 0, 0, 45, 2, 0])  # empty first, last and in a row
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def bags(form, index_type):
    if form == "2d":
        return torch.randint(11, (5, 4), dtype=index_type), None
    ends = SIZES.cumsum(0).to(index_type)
    offsets = F.pad(ends, (1, 0))
    return torch.randint(
        11, (int(ends[-1]),), dtype=index_type
    ), offsets if form == "last" else offsets[:-1]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("form", ["offsets", "last", "2d"])
@pytest.mark.parametrize(
    ("mode", "weighted"), [("sum", False), ("sum", True), ("mean", False), ("max", False)]
)
def test_every_option(mode, weighted, form, dtype):
    for index_type, padding_idx, sparse, by_frequency in itertools.product(
        [torch.int32, torch.int64], [None, 0, -2], [False, True], {False, mode != "max"}
    ):
        indices, offsets = bags(form, index_type)
        table = torch.randn(11, 19).to(dtype)
        weights = torch.randn(indices.shape).to(dtype) if weighted else None
        options = {"mode": mode, "include_last_offset": form == "last", "padding_idx": padding_idx}
        options["scale_grad_by_freq"] = by_frequency
        upstream = torch.randn(5 if form == "2d" else len(SIZES), 19).to(dtype)

        leaves = [t.clone().requires_grad_() for t in (table, weights) if t is not None]
        output = gridwarp.embedding_bag(
            indices,
            leaves[0],
            offsets,
            per_sample_weights=leaves[-1] if weighted else None,
            sparse=sparse,
            **options,
        )
        ours = output, *torch.autograd.grad(output, leaves, upstream)
        assert ours[1].is_sparse == sparse
        assert all(result.dtype == dtype for result in ours)

        leaves = [t.detach().double().requires_grad_() for t in leaves]
        output = F.embedding_bag(
            indices,
            leaves[0],
            offsets,
            per_sample_weights=leaves[-1] if weighted else None,
            **options,
        )
        theirs = output, *torch.autograd.grad(output, leaves, upstream.double())
        expected = reference.embedding_bag(
            upstream, indices, table, offsets, per_sample_weights=weights, **options
        )
        for result, peer, exact in zip(ours, theirs, expected, strict=False):
            assert_meets(result, exact)
            if PYTORCH_SCALES_BY_FREQUENCY or not by_frequency:
                assert_agree(result, peer, exact)


@pytest.mark.parametrize("padding_idx", [None, 3])
@pytest.mark.parametrize("index_type", [torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("mode", ["mean", "max"])
def test_the_index_outputs_with_nan_in_the_table(mode, index_type, padding_idx):
    indices, offsets = bags("offsets", index_type)
    table = torch.randint(3, (11, 20)).float().masked_fill(torch.rand(11, 20) < 0.2, torch.nan)
    ours = gridwarp.embedding_bag_forward(
        indices, table, offsets, mode=mode, padding_idx=padding_idx
    )
    theirs = torch.ops.aten._embedding_bag(
        table,
        indices,
        offsets,
        mode=1 + (mode == "max"),
        padding_idx=-1 if padding_idx is None else padding_idx,
    )
    count = 4 if mode == "max" else 3
    assert_same_to_rounding(ours[:count], theirs[:count])


@pytest.mark.parametrize("norm_type", [0, 0.5, 1, 2, 3, torch.inf, -torch.inf])
def test_max_norm(norm_type):
    indices, offsets = bags("offsets", torch.int64)
    tables = [torch.randn(30, 5).requires_grad_()]
    tables.append(copy.deepcopy(tables[0]))
    ours, theirs = (
        function(indices, table, offsets, 0.3, norm_type, padding_idx=2)
        for function, table in zip([gridwarp.embedding_bag, F.embedding_bag], tables, strict=True)
    )
    assert_same_to_rounding((ours, tables[0]), (theirs, tables[1]))


@pytest.mark.parametrize("mode", ["sum", "max"])
def test_max_norm_allows_two_lookups_before_backward(mode):
    table = torch.full((4, 2), 9.0, requires_grad=True)
    first, second = (
        gridwarp.embedding_bag(torch.tensor([[row]]), table, max_norm=1, mode=mode)
        for row in (0, 1)
    )
    (first + second).sum().backward()
    assert table.grad[:, 0].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.SparseAdam])
def test_optimizers_take_the_sparse_gradient(optimizer):
    theirs = torch.nn.EmbeddingBag(50, 6, sparse=True, dtype=torch.float64)
    ours = gridwarp.torch.EmbeddingBag(50, 6, sparse=True, dtype=torch.float64)
    ours.load_state_dict(theirs.state_dict())
    batches = torch.randint(50, (3, 4, 5))
    for module in (ours, theirs):
        steps = optimizer(module.parameters(), lr=0.1)
        for indices in batches:
            steps.zero_grad()
            module(indices).square().sum().backward()
            steps.step()
    assert_same_to_rounding(ours.weight, theirs.weight)


@pytest.mark.parametrize("mode", ["mean", "max"])
def test_the_sparse_gradient_is_coalesced(mode):
    table, indices = torch.randn(50, 6, requires_grad=True), torch.randint(50, (9, 9))
    (gradient,) = torch.autograd.grad(
        gridwarp.embedding_bag(indices, table, mode=mode, sparse=True).sum(), table
    )
    assert gradient.is_coalesced()
    assert torch.equal(gradient.indices()[0], indices.unique())


def test_from_pretrained_and_nested_input():
    table = torch.randn(9, 4)
    ours = gridwarp.torch.EmbeddingBag.from_pretrained(table, mode="sum", padding_idx=1)
    theirs = torch.nn.EmbeddingBag.from_pretrained(table, mode="sum", padding_idx=1)
    assert type(ours) is gridwarp.torch.EmbeddingBag
    assert not ours.weight.requires_grad
    nested = torch.nested.nested_tensor(
        [torch.tensor([1, 2, 3]), torch.tensor([8])], layout=torch.jagged
    )
    assert_same_to_rounding(ours(nested), theirs(nested))
