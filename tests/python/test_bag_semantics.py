"""The corners of embedding_bag's definition, with values worked out by hand, and its errors."""

import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tolerance import assert_meets, assert_within

import gridwarp
from gridwarp import reference

TABLE = np.array([[1], [2], [4], [8]], "f4")
MODES = ["sum", "mean", "max"]
NAN = float("nan")


def run(indices, offsets, table=TABLE, scale_grad_by_freq=False, **options):
    """Return output, offset2bag, bag_size, max_indices and the table's gradient, as flat lists."""
    args = np.array(indices, "i8"), table, np.array(offsets, "i8")
    results = gridwarp.embedding_bag_forward(*args, **options)
    gradient, _ = gridwarp.embedding_bag_backward(
        np.ones_like(results[0]), *args, scale_grad_by_freq=scale_grad_by_freq, **options
    )
    return [result.ravel().tolist() for result in (*results, gradient)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("stray", [3, 99])
def test_indices_past_the_last_offset_are_in_no_bag(mode, stray):
    output, offset2bag, sizes, _, gradient = run(
        [0, 1, 2, stray], [0, 1, 2], mode=mode, include_last_offset=True
    )
    assert (output, offset2bag, sizes, gradient) == ([1, 2], [0, 1, -1, -1], [1, 1], [1, 1, 0, 0])


def test_no_offsets_at_all():
    assert gridwarp.embedding_bag(np.array([0, 1]), TABLE, np.array([], "i8")).shape == (0, 1)
    assert run([0, 1], []) == [[], [-1, -1], [], [], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("mode", "output", "winners", "gradient"),
    [
        ("sum", [0, 6, 0], [], [0, 1, 1, 0]),
        ("mean", [0, 3, 0], [], [0, 0.5, 0.5, 0]),
        ("max", [0, 4, 0], [0, 2, 0], [0, 0, 1, 0]),
    ],
)
def test_empty_bags(mode, output, winners, gradient):
    assert run([1, 2], [0, 0, 2], mode=mode) == [output, [1, 1], [0, 2, 0], winners, gradient]


@pytest.mark.parametrize("padding_idx", [1, -3])
def test_padding(padding_idx):
    assert run([1, 1, 2], [0, 2], mode="sum", padding_idx=padding_idx) == [
        [0, 4],
        [0, 0, 1],
        [0, 1],
        [],
        [0, 0, 1, 0],
    ]


def test_scale_grad_by_freq():
    assert run([0, 0, 0, 2], [0], mode="sum", scale_grad_by_freq=True)[-1] == [1, 0, 1, 0]
    (rows, values), _ = gridwarp.embedding_bag_backward(
        np.ones((1, 1), "f4"),
        np.array([[2, 0, 0, 0]]),
        TABLE,
        mode="sum",
        scale_grad_by_freq=True,
        sparse=True,
    )
    assert (rows.tolist(), values.tolist()) == ([0, 2], [[1], [1]])


def test_float16_sums_in_float32():
    assert run([0, 1], [0], np.full((2, 1), 60000, "f2"))[0] == [60000]


@pytest.mark.parametrize("repeats", [1, 1500])
def test_the_first_of_equals_wins_and_nan_only_in_first_place(repeats):
    table = np.array([[NAN], [5], [5], [3]], "f4")
    output, _, _, winners, _ = run([3] + [0] * repeats + [2, 1], [0], table, mode="max")
    assert (output, winners) == ([5], [2])
    output, _, _, winners, _ = run([0] + [3] * repeats + [1], [0], table, mode="max")
    assert np.isnan(output[0])
    assert winners == [0]


def test_weights_with_mean_are_divided_by_the_bag_size():
    weights = np.array([3, 7, 1], "f4")
    assert run([1, 0, 2], [0], mode="mean", per_sample_weights=weights, padding_idx=0)[0] == [5]


@pytest.mark.parametrize("form", [np.copy, lambda a: a.astype(">f4")])
def test_max_norm_changes_the_indexed_rows_in_place(form):
    table = form(np.array([[3, 4], [6, 8], [0, 1], [30, 40]], "f4"))
    output = gridwarp.embedding_bag(np.array([[1, 2, 1]]), table, max_norm=5, mode="sum")
    assert table.tolist() == [[3, 4], [3, 4], [0, 1], [30, 40]]
    assert output.tolist() == [[6, 9]]
    table.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        gridwarp.embedding_bag(np.array([[1]]), table, max_norm=5)


BAD_CALLS = [
    (IndexError, "offset 2 is 1", {"offsets": np.array([0, 3, 1])}),
    (IndexError, "offset 0 is 2", {"offsets": np.array([2])}),
    (IndexError, "offset 1 is 5", {"offsets": np.array([0, 5])}),
    (IndexError, "index 3 is 4", {"input": np.array([3, 1, 2, 4])}),
    (ValueError, "it needs offsets", {"offsets": None}),
    (ValueError, "there can be no offsets", {"input": np.zeros((2, 2), "i8")}),
    (
        ValueError,
        "include_last_offset needs",
        {"offsets": np.array([], "i8"), "include_last_offset": True},
    ),
    (ValueError, "mode is 'min'", {"mode": "min"}),
    (ValueError, "padding_idx is 4", {"padding_idx": 4}),
    (ValueError, "padding_idx is -5", {"padding_idx": -5}),
    (ValueError, "max_norm is -1", {"max_norm": -1}),
    (ValueError, "scale_grad_by_freq cannot", {"mode": "max", "scale_grad_by_freq": True}),
    (
        ValueError,
        "per_sample_weights cannot",
        {"mode": "max", "per_sample_weights": np.ones(4, "f4")},
    ),
    (ValueError, r"per_sample_weights has shape \(3\)", {"per_sample_weights": np.ones(3, "f4")}),
    (TypeError, "per_sample_weights has type float64", {"per_sample_weights": np.ones(4)}),
    (TypeError, "input has type float64", {"input": np.zeros(4)}),
    (TypeError, "offsets has type int16", {"offsets": np.zeros(1, "i2")}),
    (TypeError, "offsets is a list", {"offsets": [0]}),
    (TypeError, "padding_idx is 1.5", {"padding_idx": 1.5}),
]


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
@pytest.mark.parametrize(("error", "message", "change"), BAD_CALLS, ids=[c[1] for c in BAD_CALLS])
def test_bad_input_leaves_the_table_alone(error, message, change, kind):
    table = TABLE.copy()
    args = {
        "input": np.arange(4),
        "weight": table,
        "offsets": np.array([0]),
        "max_norm": 1,
        **change,
    }
    with pytest.raises(error, match=message):
        gridwarp.embedding_bag(
            **{k: kind(v) if isinstance(v, np.ndarray) else v for k, v in args.items()}
        )
    np.testing.assert_array_equal(table, TABLE)


def test_a_sparse_gradient_takes_no_room_for_the_table():
    table = np.broadcast_to(np.float32(1), (2**40, 8))
    tracemalloc.start()
    (rows, values), _ = gridwarp.embedding_bag_backward(
        np.ones((1, 8), "f4"), np.array([[2**39, 5, 5]]), table, mode="sum", sparse=True
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows.tolist(), values[:, 0].tolist()) == ([5, 2**39], [2, 1])
    assert peak < 10_000


@given(
    st.lists(st.integers(0, 40), max_size=9),
    st.integers(1, 70),
    st.sampled_from(MODES),
    st.none() | st.integers(-6, 5),
    st.integers(0, 99),
)
def test_backward_is_the_transpose_of_forward(sizes, width, mode, padding_idx, seed):
    random = np.random.default_rng(seed)
    table, upstream = random.normal(size=(6, width)), random.normal(size=(len(sizes), width))
    args = random.integers(0, 6, sum(sizes)), table, np.cumsum([0, *sizes])
    options = {"mode": mode, "padding_idx": padding_idx, "include_last_offset": True}
    output = gridwarp.embedding_bag(*args, **options)
    gradient, _ = gridwarp.embedding_bag_backward(upstream, *args, **options)
    expected = reference.embedding_bag(upstream, *args, **options)
    assert_meets(output, expected.output)
    allowed = np.vdot(abs(upstream), expected.output.tolerance) + np.vdot(
        abs(table), expected.grad_weight.tolerance
    )
    assert_within(np.vdot(output, upstream), np.vdot(table, gradient), allowed)
