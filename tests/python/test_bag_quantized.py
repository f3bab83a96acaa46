import copy
import mmap
import pickle

import numpy as np
import pytest
import torch
from tolerance import assert_agree, assert_meets, assert_same_to_rounding

import gridwarp
from gridwarp import QuantizedTable, quantize

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
each_width = pytest.mark.parametrize("bits", [8, 4])
INDICES, OFFSETS = torch.tensor([1, 4, 1, 0, 7, 7, 2]), torch.tensor([0, 3, 3, 6])


def pytorchs(bits, name):
    return getattr(torch.ops.quantized, f"embedding_bag_{'byte' if bits == 8 else '4bit'}_{name}")


@each_width
@pytest.mark.parametrize("columns", [2, 6, 16, 64, 130])
def test_the_bytes_are_pytorchs(bits, columns):
    weight = torch.randn(300, columns) * torch.logspace(-9, 3, 300)[:, None]
    weight[::7] += 3
    weight[5], weight[6] = 0, 2.5
    table = quantize(weight, bits)
    assert table.shape == weight.shape
    assert torch.equal(table.data, pytorchs(bits, "prepack")(weight))
    assert_same_to_rounding(table.dequantize(), pytorchs(bits, "unpack")(table.data))


@each_width
def test_any_floating_array_can_be_quantized(bits):
    weight = torch.randn(9, 6).half()
    expected = quantize(weight.float(), bits).data.numpy()
    for same in (
        weight,
        weight.double().numpy(),
        np.asfortranarray(weight),
        weight.numpy().astype(">f4"),
    ):
        np.testing.assert_array_equal(quantize(same, bits).data, expected)
    assert quantize(np.zeros((0, 4)), bits).dequantize().shape == (0, 4)
    assert quantize(np.zeros((3, 0)), bits).dequantize().shape == (3, 0)


@each_width
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("columns", [2, 24, 64, 200])
def test_a_sum_agrees_with_pytorchs(bits, is_weighted, columns):
    table = QuantizedTable(pytorchs(bits, "prepack")(torch.randn(50, columns)), bits)
    sizes = torch.tensor([0, 1, 40, 0, 300, 7])
    indices, offsets = torch.randint(50, (sizes.sum(),)), sizes.cumsum(0) - sizes
    options = {"per_sample_weights": torch.randn(len(indices)) if is_weighted else None}
    ours = gridwarp.embedding_bag(indices, table, offsets, mode="sum", **options)
    theirs = pytorchs(bits, "rowwise_offsets")(table.data, indices, offsets, **options)
    exact = gridwarp.reference.embedding_bag(ours, indices, table, offsets, mode="sum", **options)
    assert ours.dtype == torch.float32
    assert_agree(ours, theirs, exact.output)


@each_width
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_every_mode_pools_the_dequantized_values(bits, mode):
    table = quantize(np.random.default_rng(0).normal(size=(8, 10)), bits)
    bags = {"input": INDICES.numpy(), "offsets": OFFSETS.numpy(), "mode": mode, "padding_idx": 7}
    ours = gridwarp.embedding_bag_forward(weight=table, **bags)
    plain = gridwarp.embedding_bag_forward(weight=table.dequantize(), **bags)
    assert_same_to_rounding(ours, plain)
    assert gridwarp.embedding_bag_backward(ours[0], weight=table, **bags) == (None, None)


@each_width
@pytest.mark.parametrize("route", ["eager", "compiled", "exported"])
def test_weights_get_a_gradient(bits, route):
    table = quantize(torch.randn(8, 6), bits)
    module = gridwarp.torch.QuantizedEmbeddingBag(table)
    weights = torch.randn(7, requires_grad=True)
    if route == "compiled":
        module = torch.compile(module, fullgraph=True, backend="aot_eager")
    if route == "exported":
        module = torch.export.export(module, (INDICES, OFFSETS, weights)).module()
    output, upstream = module(INDICES, OFFSETS, weights), torch.randn(4, 6)
    exact = gridwarp.reference.embedding_bag(
        upstream, INDICES, table, OFFSETS, per_sample_weights=weights
    )
    assert_meets(output, exact.output)
    assert_meets(torch.autograd.grad(output, weights, upstream)[0], exact.grad_per_sample_weights)


@each_width
def test_a_mapped_file_is_used_in_place_and_never_scanned(bits, tmp_path):
    rows = quantize(np.random.default_rng(0).normal(size=(2, 64)), bits)
    count, width = 1 << 30, rows.data.shape[1]
    with open(tmp_path / "table", "wb") as file:  # with a hole of tens of gigabytes
        file.seek((count - 2) * width)
        file.write(rows.data.tobytes())
    data = np.memmap(tmp_path / "table", np.uint8, "r", shape=(count, width))
    table = QuantizedTable(data, bits)
    assert isinstance(table.data.base, mmap.mmap)
    pooled = gridwarp.embedding_bag(np.array([[count - 2], [count - 1]]), table, mode="max")
    assert_same_to_rounding(pooled, rows.dequantize())


def test_a_table_can_be_pickled():
    table = quantize(np.eye(4), 4)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(table)).data, table.data)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: quantize(np.ones((2, 3)), 4), ValueError, "3 columns, but 4 bits need an even"),
        (lambda: quantize(np.ones((2, 4)), 2), ValueError, "bits is 2"),
        (lambda: quantize(np.ones((2, 4)), "8"), TypeError, "bits is '8'"),
        (lambda: quantize(np.ones(4), 8), ValueError, "expected 2 axes"),
        (lambda: quantize(np.ones((2, 4), int), 8), TypeError, "floating"),
        (
            lambda: quantize(np.array([[0, 1], [1, np.inf]]), 8),
            ValueError,
            "inf in row 1, column 1",
        ),
        (lambda: quantize(np.array([[0, np.nan]]), 4), ValueError, "nan in row 0, column 1"),
        (lambda: quantize(np.array([[-1e5, 0]]), 4), ValueError, "too large for the float16"),
        (lambda: quantize(np.array([[-3e38, 3e38]]), 8), ValueError, "too large for the float32"),
        (lambda: quantize(np.array([[0, 1e300]]), 8), ValueError, "too large for the float32"),
        (lambda: QuantizedTable(np.zeros((2, 7), np.uint8), 8), ValueError, "rows of 7 bytes"),
        (lambda: QuantizedTable(torch.zeros(2, 3).byte(), 4), ValueError, "rows of 3 bytes"),
        (lambda: QuantizedTable(np.zeros(12, np.uint8), 8), ValueError, "expected 2 axes"),
        (lambda: QuantizedTable(np.zeros((2, 12), np.int8), 8), TypeError, "expected uint8"),
    ],
)
def test_bad_tables_are_refused(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_bad_lookups_are_refused():
    table = quantize(torch.randn(3, 4), 8)
    with pytest.raises(gridwarp.BagIndexError, match="index 1 is 4, but weight has 3 rows"):
        gridwarp.embedding_bag(INDICES, table, OFFSETS)
    with pytest.raises(ValueError, match="quantized, and so cannot have a max_norm"):
        gridwarp.embedding_bag(INDICES, table, OFFSETS, max_norm=1)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.ours = gridwarp.torch.EmbeddingBag(8, 4, mode="max", padding_idx=1)
        self.theirs = torch.nn.EmbeddingBag(8, 4, max_norm=1, include_last_offset=True)
        self.many = gridwarp.torch.EmbeddingTables([(8, 2)] * 3, optimizer="adagrad")
        self.head = torch.nn.Linear(4, 2)

    def forward(self, indices, offsets):
        parts = self.ours, self.theirs, self.many
        return [part(indices, offsets) for part in parts]


@each_width
def test_a_model_is_quantized_in_one_line(bits):
    model = Model()
    before = copy.deepcopy(model.state_dict())
    small = gridwarp.torch.quantize_tables(model, bits)
    assert_same_to_rounding(model.state_dict(), before)
    assert small.head.weight is not model.head.weight
    assert [t.dtype for t in (small.ours.weight, small.theirs.weight, *small.many.weights)] == [
        torch.uint8
    ] * 5

    restored = gridwarp.torch.quantize_tables(Model(), bits)
    restored.load_state_dict(small.state_dict())
    with torch.no_grad():
        model.theirs(torch.arange(8), torch.tensor([0, 8]))  # scales each row down
        for weight in model.ours.weight, model.theirs.weight, *model.many.weights:
            weight.copy_(quantize(weight, bits).dequantize())
        model.theirs.max_norm = None
        bags = INDICES[:6], OFFSETS
        assert_same_to_rounding(restored(*bags), model(*bags))


def test_a_table_that_cannot_be_quantized_is_named():
    model = torch.nn.ModuleDict({"words": torch.nn.EmbeddingBag(4, 3)})
    with pytest.raises(ValueError, match=r"words: .*3 columns"):
        gridwarp.torch.quantize_tables(model, 4)
