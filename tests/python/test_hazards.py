"""Calls that could crash the process, or go wrong with no word."""

import contextlib
import warnings

import dask.array as da
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from versions import needs_patch

import gridwarp


@pytest.mark.parametrize("isa", gridwarp.info()["available_isas"])
def test_equal_points_far_from_an_axis_of_one_pixel(isa, run_python, monkeypatch):
    monkeypatch.setenv("GRIDWARP_ISA", isa)
    program = """
        import numpy as np, gridwarp
        values, points = np.ones(16, "f4"), np.full((16, 1), -25165824, "f4")
        options = {"indexing": "xy", "layout": "W", "padding_mode": "border"}
        print(gridwarp.splat(values, points, (1,), **options))
        image, grid = np.ones((1, 1, 1), "f4"), 2 * points[None]
        print(gridwarp.grid_sample_backward(values[None, None], image, grid, "linear", "border")[0])
    """
    assert run_python(program).split() == ["[16.]", "[[[16.]]]"]


@needs_patch
def test_those_points_under_the_patch():
    image = torch.ones(1, 1, 1, 1, requires_grad=True)
    grid = torch.full((1, 1, 16, 2), -2.0 * 25165824)
    with gridwarp.torch.patch():
        F.grid_sample(image, grid, padding_mode="border", align_corners=False).sum().backward()
    assert image.grad.item() == 16


IMAGE, GRID = torch.ones(1, 1, 4, 4), torch.zeros(1, 64, 64, 2)
# Each takes a (1, 1, 64, 64) tensor, and views of it as a grid and as a table.
CALLS = {
    "input": lambda freed, *_: gridwarp.grid_sample(freed, GRID),
    "autograd": lambda freed, *_: gridwarp.grid_sample(freed.requires_grad_(), GRID),
    "grid": lambda _, grid, __: gridwarp.grid_sample(IMAGE, grid),
    "out": lambda freed, *_: gridwarp.grid_sample(IMAGE, GRID, out=freed),
    "backward": lambda freed, *_: gridwarp.grid_sample_backward(freed, IMAGE, GRID),
    "warp": lambda freed, *_: gridwarp.warp(freed, matrix=torch.eye(3), indexing="xy"),
    "table": lambda *views: gridwarp.embedding_bag(torch.tensor([[5]]), views[2]),
    "patch": lambda freed, *_: F.grid_sample(freed, GRID, align_corners=False),
}


@pytest.mark.parametrize("size", [0, 40])
@pytest.mark.parametrize(
    "call", [pytest.param(name, marks=[needs_patch] * (name == "patch")) for name in CALLS]
)
def test_a_tensor_whose_storage_was_freed(call, size):
    whole = torch.ones(2, 1, 64, 64)
    views = whole[1:], whole[1:].view(1, 64, 32, 2), whole[1, 0]
    whole.untyped_storage().resize_(size)
    context = gridwarp.torch.patch() if call == "patch" else contextlib.nullcontext()
    # An old PyTorch notices first, as it hands the tensor over.
    text = "freed or resized" + "|out of bounds for storage" * (torch.__version__ < (2, 9))
    with context, pytest.raises(RuntimeError, match=text):
        CALLS[call](*views)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_exit_while_a_daemon_thread_is_in_a_call(library, run_python):
    program = f"""
        import sys, threading, time, gridwarp, {library} as library
        image, grid = library.ones((1, 8, 900, 900)), library.zeros((1, 900, 900, 2))
        out, has_run = library.ones((1, 8, 900, 900)), threading.Event()
        def work():
            while True:
                gridwarp.grid_sample(image, grid, "cubic", out=out)
                has_run.set()
        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.5)
        sys.modules["slow_exit"] = SlowExit()
        threading.Thread(target=work, daemon=True).start()
        has_run.wait()
        time.sleep(0.005)
        print("leaving")
    """
    assert run_python(program) == "leaving"


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_backward_keeps_its_own_copy_of_a_numpy_matrix(dtype, backend):
    def warp(image, matrix):
        return gridwarp.warp(image, matrix=matrix, indexing="xy", layout="W")

    torch.compiler.reset()
    function = torch.compile(warp, fullgraph=True, backend=backend) if backend else warp
    image, matrix = torch.ones(4, requires_grad=True), np.array([[1, 0]], dtype)
    output = function(image, matrix)
    matrix[0, 1] = 2
    output.sum().backward()
    assert image.grad.tolist() == [1, 1, 1, 1]


def test_a_compiled_transform_takes_that_copy_as_a_constant():
    def loss(image):
        return gridwarp.warp(image, matrix=[[1, 1]], indexing="xy", layout="W").sum()

    torch.compiler.reset()
    gradients = torch.vmap(torch.func.grad(loss))
    compiled = torch.compile(gradients, fullgraph=True, backend="aot_eager")
    assert compiled(torch.ones(2, 3)).tolist() == [[0, 1, 1]] * 2


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("channels", [3, 9])
def test_the_sign_of_zero_is_the_same_on_any_threads(channels, align, mode):
    image = np.full((1000, channels, 8, 8), -0.0, "f2")
    grid = np.random.default_rng(0).uniform(-1, 1, (1000, 7, 7, 2)).astype("f4")
    results = set()
    for threads in 1, 2, 3:
        gridwarp.set_num_threads(threads)
        results.add(gridwarp.grid_sample(image, grid, mode, align_corners=align).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("wrap", [np.asarray, lambda array: da.from_array(array, 2)])
def test_nan_marks_only_what_is_outside(wrap, mode):
    image = np.arange(16.0).reshape(4, 4)
    options = {"indexing": "xy", "layout": "HW", "mode": mode, "fill": np.nan}
    same = gridwarp.warp(wrap(image), matrix=np.eye(3), **options)
    assert np.array_equal(np.asarray(same), image)
    shifted = gridwarp.warp(wrap(image), matrix=[[1, 0, 1], [0, 1, 0]], **options)
    assert np.array_equal(np.asarray(shifted), np.c_[image[:, 1:], [np.nan] * 4], equal_nan=True)


def test_a_masked_array_warns():
    image = np.ma.masked_equal([[[1.0, 2.0]]], 2)
    with pytest.warns(UserWarning, match="input is a masked array, whose mask is ignored") as seen:
        assert gridwarp.grid_sample(image, np.zeros((1, 1, 1))).item() == 1.5
    assert seen[0].filename == __file__
    with pytest.warns(UserWarning, match="matrix is a masked array"):
        gridwarp.warp(image.data, matrix=np.ma.array([[1.0, 0]]), indexing="xy")
    with pytest.warns(UserWarning, match="weight is a masked array"):
        gridwarp.embedding_bag(np.array([[0]]), image[0])


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("mode", ["nearest", "label"])
def test_a_fill_that_saturates_warns(mode, wrap):
    labels, points = wrap(np.ones((1, 1, 2), "u1")), wrap(np.full((1, 1, 1), 9.0))
    with pytest.warns(UserWarning, match="fill is -1, which uint8 cannot hold, so it becomes 0"):
        assert gridwarp.sample(labels, points, indexing="xy", mode=mode, fill=-1).item() == 0
    with pytest.warns(UserWarning, match="fill is 300, which uint8 cannot hold, so it becomes 255"):
        gridwarp.grid_sample(labels, points, "nearest", fill=300)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        gridwarp.sample(labels, points, indexing="xy", mode=mode, fill=255)


def test_a_layout_that_names_the_axes_the_other_way_warns():
    volume = np.zeros((2, 2, 2))
    with pytest.warns(UserWarning, match="x moves the axis called Z"):
        gridwarp.warp(volume, matrix=np.eye(4), indexing="xy", layout="XYZ")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        gridwarp.warp(volume, matrix=np.eye(4), indexing="xy", layout="ZYX")
        gridwarp.warp(volume, matrix=np.eye(4), indexing="ij", layout="XYZ")


@pytest.mark.parametrize(
    ("shape", "map", "layout"),
    [
        ((4, 5, 6), {"matrix": np.eye(4)}, "DHW"),
        ((4, 5, 6), {"displacement": np.zeros((4, 5, 6, 3))}, "DHW"),
        ((4, 5, 3), {"matrix": np.eye(3)[:2]}, "HWC"),
        ((4, 5), {"matrix": np.eye(3)}, "HW"),
    ],
)
def test_a_missing_layout_is_named(shape, map, layout):
    with pytest.raises(ValueError, match=f"with no layout .* such as '{layout}'"):
        gridwarp.warp(np.zeros(shape), **map, indexing="ij")
