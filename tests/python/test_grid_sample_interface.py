"""What the Python functions accept, return and refuse."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch

import gridwarp

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.normal(size=(2, 3, 5, 7)).astype("f4")
GRID = RANDOM.uniform(-1.2, 1.2, (2, 4, 6, 2)).astype("f4")
OUTPUT = gridwarp.grid_sample(IMAGE, GRID)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    result = np.empty(array.nbytes + 1, "u1")[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    assert not result.flags.aligned
    return result


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def in_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def reversed_in_memory(array):
    return np.flip(np.flip(array).copy())


WRITABLE_FORMS = [unaligned, swapped, in_records, np.asfortranarray, reversed_in_memory]


@pytest.mark.parametrize("form", [read_only, *WRITABLE_FORMS])
def test_arrays_as_readers_return_them(form):
    output = gridwarp.grid_sample(form(IMAGE), form(GRID))
    assert output.flags.c_contiguous
    np.testing.assert_array_equal(output, OUTPUT)
    actual = gridwarp.grid_sample_backward(form(OUTPUT), form(IMAGE), form(GRID))
    for pair in zip(actual, gridwarp.grid_sample_backward(OUTPUT, IMAGE, GRID), strict=True):
        np.testing.assert_array_equal(*pair)


@pytest.mark.parametrize("form", [np.copy, *WRITABLE_FORMS])
def test_out(form):
    out = form(np.zeros_like(OUTPUT))
    assert gridwarp.grid_sample(IMAGE, GRID, out=out) is out
    np.testing.assert_array_equal(out, OUTPUT)


def test_tensors_give_tensors():
    image, grid = torch.from_numpy(IMAGE), torch.from_numpy(GRID)
    assert torch.equal(gridwarp.grid_sample(image, grid), torch.from_numpy(OUTPUT))
    lazily_negated = torch.complex(image, -image).conj().imag
    assert lazily_negated.is_neg()
    assert torch.equal(gridwarp.grid_sample(lazily_negated, grid), torch.from_numpy(OUTPUT))


def test_a_tensor_as_out_counts_as_modified():
    out = torch.empty(OUTPUT.shape)
    version = out._version
    assert gridwarp.grid_sample(torch.from_numpy(IMAGE), torch.from_numpy(GRID), out=out) is out
    assert torch.equal(out, torch.from_numpy(OUTPUT))
    assert out._version > version


def test_numpy_bfloat16():
    output = gridwarp.grid_sample(IMAGE.astype(ml_dtypes.bfloat16), GRID)
    desired = gridwarp.grid_sample(torch.from_numpy(IMAGE).bfloat16(), torch.from_numpy(GRID))
    np.testing.assert_array_equal(output.astype("f4"), desired.float())


@pytest.mark.parametrize("fill", [[1, 2, 3], np.arange(1, 4), torch.tensor([1.0, 2, 3])])
def test_a_fill_for_each_channel(fill):
    assert gridwarp.grid_sample(IMAGE, GRID + 9, fill=fill)[0, :, 0, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("need", ["need_input", "need_grid"])
def test_a_gradient_that_is_not_needed_is_not_allocated(need):
    image, grid = np.zeros((1, 2, 500, 500), "f4"), np.zeros((1, 500, 500, 2), "f4")
    tracemalloc.start()
    gradients = gridwarp.grid_sample_backward(image, image, grid, **{need: False})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [g is None for g in gradients] == [need == "need_input", need == "need_grid"]
    assert image.nbytes <= peak < 1.1 * image.nbytes


HUGE = np.broadcast_to(np.float32(0), (1, 2**40, 1, 2))
BAD_CALLS = [
    (ValueError, r"input has shape \(5, 7\)", {"input": IMAGE[0, 0]}),
    (ValueError, r"grid has shape \(4, 6, 2\)", {"grid": GRID[0]}),
    (ValueError, "batch of 2 but grid has a batch of 4", {"grid": np.tile(GRID, (2, 1, 1, 1))}),
    (ValueError, "last axis of 2", {"grid": GRID[..., :1]}),
    (ValueError, "empty spatial axis", {"input": IMAGE[..., :0]}),
    (ValueError, "overflows", {"input": HUGE, "grid": HUGE}),
    (ValueError, "mode is 'area'", {"mode": "area"}),
    (ValueError, "padding_mode is 'edge'", {"padding_mode": "edge"}),
    (ValueError, "fill has 2 values", {"fill": [1, 2]}),
    (ValueError, "device is 'tpu'", {"device": "tpu"}),
    (TypeError, "mode is 1", {"mode": 1}),
    (TypeError, "align_corners is 'no'", {"align_corners": "no"}),
    (TypeError, "fill is 'red'", {"fill": "red"}),
    (TypeError, "input is a list", {"input": [1.0]}),
    (TypeError, "grid is a Tensor", {"grid": torch.zeros(2, 4, 6, 2)}),
    (TypeError, "grid is a ndarray", {"input": torch.zeros(2, 3, 5, 7)}),
    (TypeError, "grid has type int64", {"grid": GRID.astype("i8")}),
    (TypeError, "input has type int32", {"input": IMAGE.astype("i4")}),
    (TypeError, "input has the unsupported type complex64", {"input": IMAGE.astype("c8")}),
    (TypeError, "input has the unsupported type object", {"input": IMAGE.astype(object)}),
]


@pytest.mark.parametrize(("error", "message", "change"), BAD_CALLS, ids=[c[1] for c in BAD_CALLS])
def test_bad_input(error, message, change):
    out = np.full_like(OUTPUT, 5)
    for target in (None, out):
        with pytest.raises(error, match=message):
            gridwarp.grid_sample(**{"input": IMAGE, "grid": GRID, "out": target, **change})
    assert (out == 5).all()


def test_bad_out():
    memory = np.zeros(1000, "f4")
    image, overlapping = memory[:210].reshape(IMAGE.shape), memory[209:353].reshape(OUTPUT.shape)
    for error, message, out in [
        (ValueError, r"has shape \(3, 4, 6\), expected \(2, 3, 4, 6\)", OUTPUT[0].copy()),
        (TypeError, "has type float64, expected float32", OUTPUT.astype("f8")),
        (ValueError, "out is read-only", read_only(OUTPUT)),
        (ValueError, "overlaps input", overlapping),
    ]:
        with pytest.raises(error, match=message):
            gridwarp.grid_sample(image, GRID, out=out)
    with pytest.raises(ValueError, match="requires a gradient"):
        gridwarp.grid_sample(
            torch.zeros(1, 1, 1, requires_grad=True), torch.zeros(1, 1, 1), out=torch.zeros(1, 1, 1)
        )
