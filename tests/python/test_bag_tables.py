"""embedding_bags and EmbeddingTables, beside a loop over PyTorch's operator and torch.optim."""

import copy
import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_same_to_rounding
from torch.nn.utils import prune

import gridwarp
from gridwarp.torch import EmbeddingTables

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
each_mode = pytest.mark.parametrize("mode", ["sum", "mean", "max"])
each_optimizer = pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "rowwise_adagrad"])
SHAPES = [(5, 3), (40, 20), (2, 1)]


def draw_tables(dtype=torch.float64):
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in SHAPES]


def draw_bags(count=6, longest=9):
    """With repeated rows and empty bags."""
    sizes = torch.randint(longest, (len(SHAPES), count))
    sizes[:, 2:3] = 0
    indices = [torch.randint(rows, (n,)) for (rows, _), n in zip(SHAPES, sizes.sum(1), strict=True)]
    return torch.cat(indices), F.pad(sizes.flatten().cumsum(0), (1, 0))


def looped(indices, tables, offsets, mode="sum", per_sample_weights=None, pool=F.embedding_bag):
    count, parts = (len(offsets) - 1) // len(tables), []
    for number, table in enumerate(tables):
        own = offsets[number * count : (number + 1) * count + 1]
        part = slice(own[0], own[-1])
        weights = None if per_sample_weights is None else per_sample_weights[part]
        starts = own[:-1] - own[0]
        parts.append(pool(indices[part], table, starts, mode=mode, per_sample_weights=weights))
    return torch.cat(parts, 1)


def with_gradients(output, leaves):
    gradients = torch.autograd.grad(output, leaves, output.detach().cos())
    return [output, *(gradient.to_dense() for gradient in gradients)]


@each_mode
@pytest.mark.parametrize("sparse", [False, True])
def test_it_is_a_loop_over_the_tables(mode, sparse):
    tables, (indices, offsets) = draw_tables(), draw_bags()
    options, leaves = {"mode": mode}, tables
    if mode == "sum":
        options["per_sample_weights"] = torch.randn(len(indices)).double().requires_grad_()
        leaves = [*tables, options["per_sample_weights"]]
    ours = gridwarp.embedding_bags(indices, tables, offsets, sparse=sparse, **options)
    theirs = looped(indices, tables, offsets, **options)
    assert_same_to_rounding(with_gradients(ours, leaves), with_gradients(theirs, leaves))


def test_a_sparse_gradient_is_coalesced_and_a_frozen_table_gets_none():
    tables, (indices, offsets) = draw_tables(), draw_bags()
    tables[0].requires_grad_(False)
    gridwarp.embedding_bags(indices, tables, offsets, sparse=True).sum().backward()
    assert tables[0].grad is None
    assert all(table.grad.is_coalesced() for table in tables[1:])


@pytest.mark.parametrize("sparse", [False, True])
def test_numpy_arrays_have_a_backward_of_their_own(sparse):
    tables, (indices, offsets) = draw_tables(), draw_bags()
    output, *expected = with_gradients(looped(indices, tables, offsets, "mean"), tables)
    arguments = indices.numpy(), [table.detach().numpy() for table in tables], offsets.numpy()
    ours = gridwarp.embedding_bags(*arguments, mode="mean")
    assert_same_to_rounding(ours, output.detach().numpy())
    gradients, _ = gridwarp.embedding_bags_backward(
        np.cos(ours), *arguments, mode="mean", sparse=sparse
    )
    for gradient, dense in zip(gradients, expected, strict=True):
        rows, values = gradient if sparse else (slice(None), gradient)
        assert_same_to_rounding(values, dense.numpy()[rows])


@each_mode
def test_formats_mix_into_float32(mode):
    first, second, third = (table.detach().float() for table in draw_tables())
    tables = [
        gridwarp.quantize(first, 8),
        gridwarp.quantize(second, 4),
        third.half().requires_grad_(),
    ]
    indices, offsets = draw_bags()
    ours = gridwarp.embedding_bags(indices, tables, offsets, mode=mode)
    plain = [tables[0].dequantize(), tables[1].dequantize(), tables[2].float()]
    theirs = looped(indices, plain, offsets, mode)
    assert_same_to_rounding(with_gradients(ours, tables[2:]), with_gradients(theirs, tables[2:]))


def test_there_may_be_no_bags():
    tables, (indices, offsets) = draw_tables(), draw_bags(0)
    output = gridwarp.embedding_bags(indices, tables, offsets)
    assert output.shape == (0, 24)
    assert not any(gradient.any() for gradient in with_gradients(output, tables))


@pytest.mark.parametrize("route", ["compiled", "exported"])
def test_a_module_is_traced_whole(route):
    module, bags = EmbeddingTables(SHAPES, mode="mean"), draw_bags()
    if route == "compiled":
        traced = torch.compile(module, fullgraph=True, dynamic=True, backend="aot_eager")
        traced(*draw_bags(4))
    else:
        traced = torch.export.export(module, bags).module()
    assert_same_to_rounding(
        *(with_gradients(each(*bags), list(each.parameters())) for each in (traced, module))
    )


def test_the_operator_is_registered_soundly():
    tables, bags = draw_tables(), draw_bags()
    weights = torch.randn(len(bags[0])).double().requires_grad_()
    arguments = tables, *bags, weights, "sum", [0] * 3, False
    results = torch.library.opcheck(torch.ops.gridwarp.embedding_bags.default, arguments)
    assert set(results.values()) == {"SUCCESS"}


def test_transforms_have_higher_derivatives_and_autograd_says_that_it_has_none():
    (first, *others), (indices, offsets) = draw_tables(), draw_bags()

    def loss(table, **options):
        pool = looped if options else gridwarp.embedding_bags
        return pool(indices, [table, *others], offsets, **options).sin().sum()

    theirs = torch.func.hessian(lambda table: loss(table, pool=gridwarp.embedding_bag))(first)
    assert_same_to_rounding(torch.func.hessian(loss)(first), theirs)
    (gradient,) = torch.autograd.grad(loss(first), first, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiated twice"):
        gradient.sum().backward()


def test_bad_arguments_are_named():
    tables, (indices, offsets) = draw_tables(), draw_bags()
    wrong = indices.clone()
    wrong[-1] = 2
    at = len(indices) - 1
    for arguments, error, text in [
        (
            (wrong, tables, offsets),
            gridwarp.BagIndexError,
            f"index {at} is 2, but table 2 has 2 rows",
        ),
        ((indices, tables, offsets.flip(0)), gridwarp.BagIndexError, "offset 0 is"),
        ((indices, tables, offsets[1:]), ValueError, r"expected 3 \* B \+ 1 entries"),
        ((indices[None], tables, offsets), ValueError, "1 axis"),
        ((indices, tables, None), TypeError, "offsets is a NoneType"),
        ((indices, [], offsets), ValueError, "tables is empty"),
        ((indices, tables[0], offsets), TypeError, "a single table"),
        ((indices, [*tables[:2], np.ones((2, 1))], offsets), TypeError, "table 2 is a ndarray"),
        ((indices, [*tables[:2], torch.ones(2)], offsets), ValueError, "table 2 has shape"),
        ((indices, [*tables[:2], torch.ones(2, 1)], offsets), TypeError, "float64 mixes"),
        ((indices, [*tables[:2], indices[None]], offsets), TypeError, "table 2 has type int64"),
    ]:
        with pytest.raises(error, match=text):
            gridwarp.embedding_bags(*arguments)


class RowwiseAdagrad(torch.optim.Optimizer):
    def __init__(self, tables, lr):
        super().__init__(tables, {"lr": lr})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for table in group["params"]:
            state = self.state[table]
            state["sum"] = state.get("sum", 0) + table.grad.square().mean(1, keepdim=True)
            table -= group["lr"] * table.grad / (state["sum"].sqrt() + 1e-10)


PEERS = {"sgd": torch.optim.SGD, "adagrad": torch.optim.Adagrad, "rowwise_adagrad": RowwiseAdagrad}


def train(module, steps, seed=1, **sizes):
    torch.manual_seed(seed)
    for _ in range(steps):
        module(*draw_bags(**sizes)).sin().sum().backward()


@each_mode
@each_optimizer
def test_steps_equal_those_of_torch_optim(mode, optimizer):
    tables = draw_tables()
    module = EmbeddingTables.from_pretrained(
        [table.clone() for table in tables], mode=mode, optimizer=optimizer, lr=0.1
    )
    peer = PEERS[optimizer](tables, lr=0.1)
    for step in range(6):
        if step == 3:
            module.lr = peer.param_groups[0]["lr"] = 0.03
        indices, offsets = draw_bags()
        weights = torch.randn(len(indices)).double()
        own, peers = (weights.clone().requires_grad_() if mode == "sum" else None for _ in range(2))
        module(indices, offsets, own).sin().sum().backward()
        looped(indices, tables, offsets, mode, peers).sin().sum().backward()
        peer.step()
        peer.zero_grad()
        assert_same_to_rounding(list(module.weights), tables)
        assert all(table.grad is None for table in module.weights)
        if mode == "sum":
            assert_same_to_rounding(own.grad, peers.grad)


@each_optimizer
def test_the_bits_are_the_same_on_any_number_of_threads(optimizer):
    start, states = EmbeddingTables(SHAPES, optimizer=optimizer), []
    before = torch.get_num_threads()
    for threads in 1, 2, 5:
        torch.set_num_threads(threads)
        gridwarp.set_num_threads(threads)
        module = copy.deepcopy(start)
        train(module, 2, count=300, longest=200)
        states.append(module.state_dict())
    torch.set_num_threads(before)
    for state in states[1:]:
        assert all(torch.equal(state[name], value) for name, value in states[0].items())


@each_optimizer
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_training_resumes_exactly(optimizer, dtype):
    first, second = (
        EmbeddingTables.from_pretrained(draw_tables(dtype), optimizer=optimizer) for _ in range(2)
    )
    train(first, 2)
    first.lr = 0.123
    file = io.BytesIO()
    torch.save(first.state_dict(), file)
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    for module in first, second:
        train(module, 2, seed=2)
    assert all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def test_only_trained_tables_change_and_only_in_backward():
    first, second, third = (table.detach().float() for table in draw_tables())
    tables = [gridwarp.quantize(first, 8), second.clone(), third.clone()]
    module = EmbeddingTables.from_pretrained(tables, optimizer="adagrad")
    module.weights[1].requires_grad_(False)
    module(*draw_bags())
    assert torch.equal(tables[2], third)
    train(module, 1)
    assert torch.equal(tables[1], second)
    assert not torch.equal(tables[2], third)


def test_a_compiled_model_trains_alike():
    eager = EmbeddingTables(SHAPES, optimizer="adagrad")
    other = copy.deepcopy(eager)
    train(eager, 3)
    train(torch.compile(other, backend="aot_eager"), 3)
    assert_same_to_rounding(other.state_dict(), eager.state_dict())


def test_a_backward_that_needs_the_old_values_is_refused():
    module, bags = EmbeddingTables(SHAPES, mode="max", optimizer="sgd"), draw_bags()
    outputs = module(*bags), module(*bags)
    outputs[0].sum().backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        outputs[1].sum().backward()


def test_a_step_costs_nothing_for_the_rows_that_it_leaves(tmp_path):
    rows = 1 << 31  # a file with a hole of 137 GB
    data = np.memmap(tmp_path / "table", np.float32, "w+", shape=(rows, 16))
    module = EmbeddingTables.from_pretrained([torch.from_numpy(data)], optimizer="sgd", lr=1)
    module(torch.tensor([rows - 1, 3, 3]), torch.tensor([0, 3])).sum().backward()
    assert data[[3, 4, rows - 1], 0].tolist() == [-2, 0, -1]


def test_bad_options_are_refused():
    for options, text in [
        ({"optimizer": "adam"}, "optimizer is 'adam'"),
        ({"lr": -1}, "lr is -1"),
        ({"eps": float("nan")}, "eps is nan"),
    ]:
        with pytest.raises(ValueError, match=text):
            EmbeddingTables(SHAPES, **options)
    with pytest.raises(ValueError, match="table 1 has shape"):
        EmbeddingTables([(2, 3), (4,)])


def test_pruned_tables_keep_their_order_and_are_not_trained_in_vain():
    module, (indices, offsets) = EmbeddingTables([(40, 2)] * 3, optimizer="sgd"), draw_bags()
    prune.l1_unstructured(module.weights, "0", 0.5)
    with pytest.raises(RuntimeError, match="table 0 is computed from other tensors"):
        module(indices, offsets)
    prune.remove(module.weights, "0")
    assert_same_to_rounding(module(indices, offsets), looped(indices, module.weights, offsets))


def test_the_sums_of_adagrad_never_get_16_bits():
    module = EmbeddingTables(SHAPES, optimizer="adagrad")
    train(module, 1)
    before = copy.deepcopy(module.sums.state_dict())
    assert_same_to_rounding(module.half().sums.state_dict(), before)
    train(module, 1)
    train(module.double(), 1)


def test_a_module_shares_quantized_bytes_of_numpy():
    table = gridwarp.quantize(np.ones((3, 4)), 8)
    assert EmbeddingTables.from_pretrained([table]).weights[0].data_ptr() == table.data.ctypes.data
