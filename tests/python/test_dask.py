"""warp on Dask and Zarr arrays."""

import gc
import itertools
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from dask.callbacks import Callback
from dask.graph_manipulation import clone
from distributed import Client, futures_of
from tolerance import assert_same_to_rounding

import gridwarp
from gridwarp import _core

PADDINGS = ["zeros", "border", "reflection", "mirror", "wrap"]
CHUNKS = {1: ((9, 1, 17, 30),), 2: ((7, 1, 12, 9), (5, 20, 8)), 3: ((3, 8), (6, 1, 6), (4, 4, 7))}


@pytest.fixture(autouse=True)
def _on_one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def random():
    return np.random.default_rng(0)


def turn(degrees, size):
    matrix, angle = np.eye(len(size)), np.radians(degrees)
    if len(size) > 1:
        matrix[-2:, -2:] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    centre = (np.array(size) - 1) / 2
    return np.column_stack([matrix, centre - matrix @ centre])


def assert_as_in_memory(image, displacement=None, matrix=None, **options):
    lazy = gridwarp.warp(image, displacement, matrix, **options)
    assert isinstance(lazy, da.Array)
    expected = gridwarp.warp(*dask.compute(image, displacement), matrix, **options)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_same_to_rounding(lazy.compute(), expected)


def watched(array, chunks):
    """Return a Dask array, and the list of the chunks that have been read from it."""
    reads = []

    def read(block, block_id):
        reads.append(block_id)
        return block

    lazy = da.from_array(array, chunks)
    return lazy.map_blocks(read, meta=lazy._meta, name=f"watched-{id(reads)}"), reads


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic", "label"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_it_equals_the_warp_in_memory(random, rank, mode, padding):
    chunks = CHUNKS[rank]
    size = tuple(map(sum, chunks))
    values = (
        random.integers(0, 4, size) if mode == "label" else random.normal(size=size).astype("f4")
    )
    image = da.from_array(values, chunks)
    options = {
        "indexing": "ij",
        "mode": mode,
        "padding_mode": padding,
        "fill": 2,
        "layout": "DHW"[-rank:],
    }
    ripples = random.integers(-4, 4, (*size, rank)).astype("f4") / 4
    holes = np.where(
        random.random(ripples.shape) < 0.02,
        random.choice([np.nan, np.inf, -np.inf, -1e-30], ripples.shape),
        ripples,
    ).astype("f4")
    for field in ripples + 13, ripples - 37, ripples * 50, holes, holes - 1000:
        assert_as_in_memory(image, da.from_array(field, (*chunks, 1)), **options)
    assert_as_in_memory(image, None, turn(30, size), shape=[n + 9 for n in size], **options)
    tilted = np.vstack([turn(70, size), [*[-1 / 16] * rank, 1]])
    assert_as_in_memory(image, ripples, tilted, **options | {"indexing": "xy"})


@pytest.mark.parametrize("batches", list(itertools.product([1, 3], repeat=3)), ids=str)
@pytest.mark.parametrize("reach", ["1MiB", "600B"])
def test_batches_channels_and_splitting(random, batches, reach, monkeypatch):
    sizes, warp_part = [], _core.warp_part
    monkeypatch.setattr(
        _core, "warp_part", lambda *args: (sizes.append(args[1].nbytes), warp_part(*args))
    )
    image = da.from_array(random.normal(size=(batches[0], 14, 17, 3)), (2, 8, 9, 2))
    field = da.from_array(random.normal(size=(batches[1], 10, 12, 2)), (2, 10, 7, 2))
    matrices = np.stack([turn(20 * item + 5, (17, 14)) for item in range(batches[2])])
    with dask.config.set({"gridwarp.max-reach": reach}):
        assert_as_in_memory(image, field, matrices, indexing="xy", fill=[1, 2, 3], layout="NHWC")
    assert (max(sizes) <= 600) == (reach == "600B")


def test_a_chunk_reads_only_what_it_reaches(random):
    values = random.normal(size=(64, 64))
    image, reads = watched(values, 8)
    moves = np.zeros((64, 64, 2)) + 0.5
    moves[0, 0] = 42.5, 50.5
    field, field_reads = watched(moves, (4, 4, 2))
    options = {"indexing": "ij", "layout": "HW"}
    lazy = gridwarp.warp(image, field, **options)
    assert reads == field_reads == []
    lazy.blocks[0, 0].compute()
    assert (sorted(reads), field_reads) == ([(0, 0), (5, 6)], [(0, 0, 0)])

    for matrix, padding, expected in [
        ([[1, 0, -2], [0, 1, -2]], "wrap", [(0, 0), (0, 7), (7, 0), (7, 7)]),
        ([[1, 0, -20], [0, 1, 0]], "zeros", []),
        ([[8, 0, 2], [8, 0, 2]], "zeros", [(n, n) for n in range(8)]),
    ]:
        reads.clear()
        gridwarp.warp(image, matrix=matrix, padding_mode=padding, **options).blocks[0, 0].compute()
        assert sorted(reads) == expected


TILT = np.array([[0.8, 0, -0.6, 22], [0, 1, 0, 0], [0.6, 0, 0.8, -6]])


@pytest.mark.parametrize("chunks", [None, "auto"])
@pytest.mark.parametrize("stored", [(1, 24, 60), (8, 8, 20)], ids=["planes", "cubes"])
@pytest.mark.parametrize("kind", ["matrix", "field", "lazy field"])
def test_each_chunk_is_read_once(random, kind, stored, chunks):
    image, reads = watched(random.random((40, 24, 60), np.float32), stored)
    points = np.stack(np.indices(image.shape), -1)
    field = points @ TILT[:, :3].T + TILT[:, 3] - points
    lazy_field = da.from_array(field, (*stored, 3))
    arguments = {"matrix": (None, TILT), "field": (field,), "lazy field": (lazy_field,)}[kind]
    options = {"indexing": "ij", "layout": "DHW"}
    lazy = gridwarp.warp(image, *arguments, chunks=chunks, **options)
    result = lazy.compute(scheduler="threads")
    assert len(reads) == len(set(reads))
    expected = gridwarp.warp(image.compute(), *dask.compute(*arguments), **options)
    assert_same_to_rounding(result, expected)


@pytest.mark.parametrize("reach", ["20kB", "3kB"])
@pytest.mark.parametrize("stored", [(1, 24, 60), (10, 12, 20)], ids=["planes", "cubes"])
def test_no_task_holds_more_than_the_limit_allows(random, stored, reach):
    image, reads = watched(random.random((40, 24, 60), np.float32), stored)
    held = []

    def note(key, _graph, state):
        if "warp" in key[0] and "cut" not in key[0]:
            values = [state["cache"][each] for each in state["dependencies"][key]]
            held.append(sum(each.nbytes for each in dask.core.flatten(values)))

    with dask.config.set({"gridwarp.max-reach": reach}), Callback(pretask=note):
        assert_as_in_memory(image, None, TILT, indexing="ij", layout="DHW")
    assert len(reads) <= 2 * image.npartitions  # once for the warp in memory
    block = np.prod(stored) * 4
    assert 0 < max(held) <= dask.utils.parse_bytes(reach) + block


@pytest.mark.parametrize("chunks", [None, "auto"])
def test_a_volume_is_not_held_whole(chunks):
    image = da.random.default_rng(0).random((2048, 128, 128), np.float32, chunks=(1, 128, 128))
    lazy = gridwarp.warp(
        image, matrix=TILT * [1, 1, 0.1, 0], indexing="ij", layout="DHW", chunks=chunks
    )
    assert peak_bytes(lazy.sum().compute) < image.nbytes * 0.6


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_a_few_values_of_a_huge_warp_cost_little():
    def compute():
        row = da.ones(10**9, dtype="f4", chunks=10**6)
        lazy = gridwarp.warp(row, matrix=[[1, 0.5]], indexing="ij", layout="W")
        assert lazy[5 * 10**8 :][:10].compute().tolist() == [1] * 10

    assert peak_bytes(compute) < 40e6


def test_a_stride_and_very_many_chunks(random):
    values = random.random(30_000)
    row, reads = watched(values, 10)
    lazy = gridwarp.warp(
        row, matrix=[[256, 0]], indexing="ij", layout="W", mode="nearest", shape=[100]
    )
    assert_same_to_rounding(lazy.compute(), values[:25600:256])
    assert len(reads) == 100


def test_chunks_are_given_in_the_axes_of_the_layout():
    image, options = da.zeros((20, 30, 3), chunks=5), {"matrix": np.eye(3), "indexing": "ij"}
    lazy = gridwarp.warp(image, layout="HWC", chunks=(8, -1, 2), **options)
    assert lazy.chunks == ((8, 8, 4), (30,), (2, 1))
    assert gridwarp.warp(image, layout="HWC", chunks="auto", **options).numblocks == (1, 1, 1)
    with pytest.raises(ValueError, match=r"chunks is \(4, 4\), for the shape \(20, 30, 3\)"):
        gridwarp.warp(image, layout="HWC", chunks=(4, 4), **options)
    with pytest.raises(ValueError, match="chunks is for a Dask or Zarr"):
        gridwarp.warp(np.zeros((2, 2)), layout="HW", chunks="auto", **options)


@pytest.mark.parametrize("reach", ["1MiB", "200B"])
def test_its_graph_can_be_cloned(random, reach):
    image = da.from_array(random.random((1, 1, 10, 10)), 5) + 1  # Dask cannot clone a slice
    with dask.config.set({"gridwarp.max-reach": reach}):
        lazy = gridwarp.warp(image, matrix=turn(20, (10, 10)), indexing="ij")
    assert np.array_equal(clone(lazy).compute(), lazy.compute())


def test_with_query_planning(run_python):
    program = """
        import dask
        dask.config.set({"array.query-planning": True})
        import dask.array as da, numpy as np, zarr, gridwarp

        values = np.arange(120.0).reshape(10, 12)
        field, options = np.full((10, 12, 2), 0.5), {"indexing": "ij", "layout": "HW"}
        image = da.from_array(values, chunks=4) + 0
        for scale, *arguments in [
            (1, image, field),
            (1, image, da.from_array(field, chunks=3)),
            (1, zarr.array(values, chunks=(5, 5)), None, [[1, 0, 0.5], [0, 1, 0.5]]),
            (1j, image * 1j, field),
        ]:
            lazy = gridwarp.warp(*arguments, **options)
            expected = scale * gridwarp.warp(values, field, **options)
            print(isinstance(lazy, da.Array), np.allclose((lazy + 0).compute(), expected), end=" ")
    """
    assert run_python(program).split() == ["True"] * 8


@pytest.mark.parametrize("far", [2**19, 2**26])
def test_positions_are_exact_far_from_the_origin(far):
    chunks = (far, 8, 8)
    comb = da.concatenate(
        [da.zeros(far, "f4"), da.from_array(np.arange(16, dtype="f4") % 2, 8)]
    ).rechunk((chunks,))
    options = {"indexing": "ij", "layout": "W"}
    shifts = da.full((far + 16, 1), 2**-12, dtype="f4", chunks=(chunks, 1))
    for lazy in (
        gridwarp.warp(comb, shifts, **options),
        gridwarp.warp(comb, matrix=[[1, 2**-12]], **options),
    ):
        assert lazy[far::2].compute().tolist() == [2**-12] * 8


def test_zarr_and_persisted_arrays_on_a_cluster(random, tmp_path):
    values = random.integers(0, 60000, (12, 20, 20), np.uint16)
    stored = zarr.create_array(tmp_path / "in.zarr", data=values, chunks=(6, 10, 10))
    options = {
        "matrix": turn(25, values.shape),
        "indexing": "ij",
        "mode": "linear",
        "layout": "DHW",
    }
    expected = gridwarp.warp(values, **options)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        gridwarp.warp(stored, **options).to_zarr(tmp_path / "out.zarr")
        assert np.array_equal(zarr.open_array(tmp_path / "out.zarr"), expected)
        persisted = da.from_zarr(stored).persist()
        assert np.array_equal(gridwarp.warp(persisted, **options).compute(), expected)


def test_a_matrix_keeps_its_persisted_input():
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        options = {"matrix": np.eye(3), "indexing": "ij", "layout": "HW"}
        running = gridwarp.warp(da.ones((4, 4), chunks=2).persist(), **options).persist()
        gc.collect()
        assert running.compute().all()


def test_a_persisted_input_that_was_dropped_is_named():
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        image = da.ones((4, 4), chunks=2).persist()
        lazy = gridwarp.warp(image, da.zeros((4, 4, 2), chunks=2), indexing="ij", layout="HW")
        for future in futures_of(image):
            future.release()
        with pytest.raises(RuntimeError, match="keep the persisted array"):
            lazy.compute()


def test_a_displacement_in_memory_takes_the_chunks_of_the_input():
    image = da.zeros((2, 1, 20, 30), chunks=(1, 1, 10, 12))
    for batch in 1, 2:
        lazy = gridwarp.warp(image, np.zeros((batch, 20, 30, 2)), indexing="ij")
        assert lazy.chunks == image.chunks


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(
    ("mode", "cutoff", "dtype"),
    [
        ("spline2", None, "f4"),
        ("spline3", "edge", "f4"),
        ("spline5", None, "f8"),
        ("nearest", "center", "f4"),
    ],
)
def test_splines_have_a_halo(random, mode, cutoff, dtype, padding):
    image = da.from_array(random.integers(-999, 999, (150, 170), np.int16), (25, 34))
    options = {"mode": mode, "padding_mode": padding, "cutoff": cutoff, "dtype": dtype, "fill": 7}
    for prefilter in True, False:
        assert_as_in_memory(
            image,
            None,
            turn(20, image.shape),
            indexing="ij",
            layout="HW",
            prefilter=prefilter,
            **options,
        )


def test_a_halo_reaches_only_the_next_chunks(random):
    row, reads = watched(random.random((1, 1, 1000), np.float32), 100)
    gridwarp.warp(row, matrix=[[1, 0.5]], indexing="ij", mode="spline3")[..., 400:500].compute()
    assert len(reads) == 3


def test_complex_data_stays_lazy(random):
    image = da.from_array(random.random((9, 8)) + 1j * random.random((9, 8)), 4)
    assert_as_in_memory(image, None, turn(20, image.shape), indexing="ij", layout="HW", fill=1j)


def test_errors_come_before_any_work():
    image, field = da.zeros((4, 5), dtype="u1"), np.zeros((4, 5, 2))
    options = {"indexing": "ij", "layout": "HW", "mode": "linear"}
    for changes, message in [
        ({"mode": None}, "mode must be given"),
        ({"padding_mode": "edge"}, "padding_mode"),
        ({"shape": (4, 4)}, "displacement has the size"),
        ({"out": np.zeros((4, 5), "u1")}, "out"),
        ({"device": "vulkan"}, "device"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            gridwarp.warp(image, field, **options | changes)
    with pytest.raises(TypeError, match="only warp"):
        gridwarp.sample(image, field, **options)
