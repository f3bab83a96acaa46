"""Ordinary calls on NumPy arrays skip the general route in Python, and nothing else can tell."""

import itertools
import warnings
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
import torch

import gridwarp
from gridwarp import _core

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.uniform(0, 200, (4, 5, 3)).astype("f4")
FLOW = RANDOM.normal(0, 2, (4, 5, 2)).astype("f4")
MATRIX = np.array([[0.9, 0.2, -1], [-0.1, 1.1, 0.5]])
PLANES, GRID = np.moveaxis(IMAGE, -1, 0)[None], FLOW[None] / 2

PICTURE = {"input": IMAGE, "indexing": "xy", "layout": "HWC"}
CALLS = {
    "sample": (gridwarp.sample, PICTURE | {"points": FLOW + 2}),
    "displacement": (gridwarp.warp, PICTURE | {"displacement": FLOW}),
    "matrix": (gridwarp.warp, PICTURE | {"matrix": MATRIX}),
    "grid_sample": (gridwarp.grid_sample, {"input": PLANES, "grid": GRID}),
}


def facts_of(array):
    return type(array), array.dtype, array.shape, array.strides, array.tobytes()


def outcome(function, arguments):
    """All that a caller can see."""
    arguments = dict(arguments)
    if callable(arguments.get("out")):
        arguments["out"] = arguments["out"]()
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        try:
            result = function(**arguments)
            facts = *facts_of(result), result is arguments.get("out")
        except (TypeError, ValueError) as error:
            facts = type(error), str(error)
    return facts, [(each.category, str(each.message), each.filename) for each in seen]


def by_the_general_route(function, arguments):
    declines = mock.Mock(return_value=None)
    with mock.patch.multiple(_core, try_resample=declines, try_grid_sample_arrays=declines):
        return outcome(function, arguments)


def assert_takes_the_shortcut(function, arguments):
    expected = by_the_general_route(function, arguments)
    assert expected[0][0] is np.ndarray, expected
    fails = mock.Mock(side_effect=AssertionError("the call took the general route"))
    with mock.patch.multiple(_core, resample=fails, grid_sample=fails):
        assert outcome(function, arguments) == expected


def changed(call, changes):
    """An input or an `out` in `changes` is made from the call's own input."""
    function, arguments = CALLS[call]
    image, changes = arguments["input"], dict(changes)
    if callable(make_input := changes.get("input")):
        changes["input"] = make_input(image)
    if callable(make_out := changes.get("out")):
        changes["out"] = lambda: make_out(image)
    return function, arguments | changes


def as_type(dtype):
    return lambda image: image.astype(dtype)


def unaligned(image):
    array = np.zeros(image.nbytes + 1, "u1")[1:].view(image.dtype).reshape(image.shape)
    array[...] = image
    return array


def read_only(image):
    return np.broadcast_to(image.copy(), image.shape)


FILLS = [
    7,
    -0.0,
    True,
    np.nan,
    2**53,
    np.float32(0.1),
    np.uint8(3),
    np.array(2.0),
    [5],
    (1, 2.5, 3),
]
FILLS += [np.array([1, 2, 3]), np.float16([1, 2, 3]), [np.float32(0.1), np.int64(2), np.inf]]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"device": "cpu"},
        *({"mode": mode} for mode in ("nearest", "linear", "bilinear", "cubic")),
        *({"padding_mode": each} for each in ("border", "reflection", "mirror", "wrap")),
        *({"fill": fill} for fill in FILLS),
        *({"input": as_type(each), "mode": "linear"} for each in ("u1", "i2", "u2", "f2", "f8")),
        {"input": as_type(ml_dtypes.bfloat16)},
        {"input": as_type("i8"), "mode": "nearest", "fill": -1},
        {"input": as_type("?"), "mode": "nearest"},
        {"input": lambda image: image[..., ::-1]},
        {"input": lambda image: image.view(np.memmap)},
        {"input": read_only},
        {"out": np.empty_like},
        {"out": lambda image: np.empty(image.shape[::-1], "f4").T[::-1]},
    ],
)
@pytest.mark.parametrize("call", CALLS)
def test_ordinary_options(call, changes):
    assert_takes_the_shortcut(*changed(call, changes))


SHAPES = [(3, 7), [3, 7], (np.int64(3), 7), np.array([3, 7]), torch.Size([3, 7]), (0, 7)]
MATRICES = [MATRIX.tolist(), ((1, 0, 1), (0, 1, 0)), list(MATRIX.astype("f4")), MATRIX.astype("f2")]
MATRICES += [[[True, 0, np.float64(0.1)], (0, 1, 2**53)], [[np.float32(0.1), 0, 0], [0, 1, 0]]]
MATRICES += [np.eye(3, dtype=int), np.eye(3, dtype=bool), np.vstack([MATRIX, [0.01, 0, 1]]).T]


@pytest.mark.parametrize(
    ("call", "changes"),
    [
        *(("matrix", {"shape": shape}) for shape in SHAPES),
        *(("matrix", {"matrix": matrix}) for matrix in MATRICES),
        ("matrix", {"out": lambda _: np.empty((2, 9, 3), "f4")}),
        ("matrix", {"out": np.empty_like, "shape": (4, 5)}),
        ("matrix", {"input": PLANES, "layout": None, "matrix": [MATRIX, 2 * MATRIX]}),
        ("displacement", {"matrix": MATRIX, "shape": (4, 5), "indexing": "ij"}),
        ("displacement", {"input": as_type("i4"), "mode": "label"}),
        ("displacement", {"layout": "YXC"}),
        ("displacement", {"layout": "XYC", "indexing": "ij"}),
        *(("sample", {"points": np.ones((*P, 2))}) for P in [(), (0,), (6,), (2, 1, 3, 2)]),
        ("sample", {"input": IMAGE[..., 0], "layout": "HW", "points": np.ones(2)}),
        *(("grid_sample", {"align_corners": flag}) for flag in (False, True)),
    ],
)
def test_ordinary_maps(call, changes):
    assert_takes_the_shortcut(*changed(call, changes))


def in_any_memory_order(random, shape):
    """With axes that are reversed, broadcast, or as far apart as another's."""
    order = random.permutation(len(shape))
    array = random.normal(size=np.take(shape, order)).transpose(np.argsort(order))
    if random.random() < 0.1:
        return np.lib.stride_tricks.as_strided(random.normal(size=20), shape, [8] * len(shape))
    cuts = [slice(None), slice(None), slice(None, None, -1), slice(1)]
    return np.broadcast_to(array[tuple(random.choice(cuts, len(shape)))], shape)


@pytest.mark.parametrize("spatial", ["W", "HW", "DHW"])
@pytest.mark.parametrize(
    "pattern", [None, ".", "N.", ".N", "C.", ".C", "NC.", "CN.", "N.C", "C.N", ".NC", ".CN"]
)
def test_every_layout_and_memory_order(pattern, spatial):
    random, rank = np.random.default_rng(1), len(spatial)
    letters = (pattern or "NC.").replace(".", spatial)
    for _, indexing in itertools.product(range(20), ("xy", "ij")):
        sizes = dict(zip(letters, random.integers(1, 4, len(letters)), strict=True))
        image = in_any_memory_order(random, tuple(sizes.values()))
        batch = [sizes["N"]] if "N" in sizes else []
        field = random.normal(size=(*batch, *random.integers(1, 4, rank), rank))
        shared = {"input": image, "indexing": indexing, "layout": pattern and letters}
        assert_takes_the_shortcut(gridwarp.sample, shared | {"points": field})
        assert_takes_the_shortcut(gridwarp.sample, shared | {"points": field[..., 0, :]})
        assert_takes_the_shortcut(gridwarp.warp, shared | {"displacement": field})
        assert_takes_the_shortcut(gridwarp.warp, shared | {"matrix": np.eye(rank + 1)})


BAD_FILLS = [None, "1", [], [1, 2], [[1, 2, 3]], 2**53 + 1, 2**64, np.int64(2**53 + 1), 1j]
BAD_FILLS += [np.complex64(1), np.ones((1, 3)), range(3), [1, 2, 2**53 + 1]]


@pytest.mark.parametrize(
    "changes",
    [
        *({"mode": mode} for mode in (None, "", "quintic", "label", 1, b"linear")),
        *({"padding_mode": each} for each in (None, "edge")),
        *({"fill": fill} for fill in BAD_FILLS),
        {"device": "abacus"},
        {"input": as_type("u1")},
        {"input": as_type("c8")},
        {"input": as_type("V2")},
        {"input": as_type(">f4")},
        {"input": unaligned},
        {"input": np.ma.array},
        {"input": lambda image: image[0]},
        {"input": lambda image: image[None]},
        {"input": lambda image: image[:, :0]},
        {"input": as_type("u1"), "mode": "nearest", "fill": [0, 300, 0]},
        {"input": as_type("u1"), "mode": "nearest", "fill": [300, 0]},  # warns once, and fails
        {"input": as_type("u1"), "mode": "linear", "fill": np.nan},
        {"out": as_type("f8")},
        {"out": as_type(">f4")},
        {"out": unaligned},
        {"out": read_only},
        {"out": lambda image: image},
        {"out": lambda image: image[0].copy()},
        {"out": lambda image: image[None].copy()},
        {"out": lambda image: image[..., :2].copy()},
        {"out": lambda image: np.ma.array(image.copy())},
        {"out": lambda image: torch.zeros(image.shape)},
    ],
)
@pytest.mark.parametrize("call", CALLS)
def test_unusual_options_end_as_without_it(call, changes):
    function, arguments = changed(call, changes)
    assert outcome(function, arguments) == by_the_general_route(function, arguments)


BAD_SHAPES = [3, (3,), (3, 7, 1), (3.0, 7), (-1, 7), (2**63, 1), (True, 7), "37", range(3, 5)]
BAD_SHAPES += [np.ones(2), np.ones(2, bool), (np.array(3), 7), np.array(3)]
BAD_MATRICES = [None, 1, [], [[1, 0, 0], [0, 1]], [["1"] * 3] * 2, np.eye(2), MATRIX[None]]
BAD_MATRICES += [[[]], [1, 0, 0], np.eye(5).tolist(), [[1] * 5] * 4, [[2**64, 0, 0], [0, 1, 0]]]
BAD_MATRICES += [MATRIX * 1j, MATRIX.astype(">f8"), np.ma.array(MATRIX), torch.eye(3)]


@pytest.mark.parametrize(
    ("call", "changes"),
    [
        *(("matrix", {"shape": shape}) for shape in BAD_SHAPES),
        *(("matrix", {"matrix": matrix}) for matrix in BAD_MATRICES),
        *(("matrix", {"layout": each}) for each in (None, "", "hwc", "HCW", "XYC", ["H"], 3)),
        *(("matrix", {"indexing": each}) for each in (None, "yx", ["xy"])),
        ("matrix", {"layout": "hwc", "mode": 1}),
        ("matrix", {"layout": "HW", "matrix": np.eye(4)}),
        ("matrix", {"layout": "DHWC"}),
        ("matrix", {"out": np.empty_like, "shape": (4, 6)}),
        ("displacement", {"shape": (4, 6)}),
        *(
            (call, {name: each})
            for call, name in [("displacement",) * 2, ("sample", "points"), ("grid_sample", "grid")]
            for each in (
                None,
                FLOW.tolist(),
                FLOW[None],
                FLOW[0],
                FLOW[..., :1],
                FLOW[0, 0, 0, ...],
            )
        ),
        ("sample", {"points": FLOW.astype(int)}),
        ("sample", {"points": np.ma.array(FLOW)}),
        ("sample", {"points": torch.from_numpy(FLOW)}),
        ("sample", {"points": np.ones((1,) * 7 + (2,))}),
        *(("grid_sample", {"align_corners": flag}) for flag in (1, 2, "no", np.True_)),
    ],
)
def test_unusual_maps_end_as_without_it(call, changes):
    function, arguments = changed(call, changes)
    assert outcome(function, arguments) == by_the_general_route(function, arguments)


def test_a_warning_that_is_an_error_leaves_out_alone():
    out = np.full((4, 5, 3), 9, "u1")
    function, arguments = changed("matrix", {"input": as_type("u1"), "mode": "nearest"})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(UserWarning, match="fill is -1"):
            function(**arguments, fill=-1, out=out)
    assert (out == 9).all()
