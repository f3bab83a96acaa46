"""gridwarp.ndimage, against SciPy's own tests and against SciPy."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage

from gridwarp import ndimage

MODES = ["constant", "grid-constant", "nearest", "reflect", "mirror", "wrap", "grid-wrap"]
# SciPy cuts the spline short under the first two, and starts it inexactly under the third.
ROUGH_MODES = {"grid-constant", "nearest", "reflect"}
PAGE = Path(__file__).parents[2] / "docs/ndimage.md"

SCIPYS_SUITE = """
    import pytest, scipy.ndimage
    from gridwarp import ndimage

    class Swap:
        # Only now, since SciPy's markers look its own functions up as the tests are collected.
        def pytest_collection_finish(self):
            for name in ndimage.__all__:
                setattr(scipy.ndimage, name, getattr(ndimage, name))
            del scipy.ndimage.geometric_transform

    modules = "scipy.ndimage.tests.test_interpolation", "scipy.ndimage.tests.test_splines"
    options = ["-q", "-c", "/dev/null", "-p", "no:cacheprovider", "--tb=line", "-k", {chosen!r}]
    pytest.main([*options, "--pyargs", *modules], [Swap()])
"""


@pytest.fixture
def random():
    return np.random.default_rng(0)


def assert_as_scipy(name, *arguments, tolerance=1e-11, **options):
    found, expected = (
        getattr(each, name)(*arguments, **options) for each in (ndimage, scipy.ndimage)
    )
    assert (found.dtype, found.shape, found.flags.c_contiguous) == (
        expected.dtype,
        expected.shape,
        True,
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def test_scipys_own_tests_pass_but_for_those_that_the_docs_list(run_python):
    left_out = re.findall(r"^\| `([Tt]est\w+)` \|", PAGE.read_text(), re.M)
    printed = run_python(SCIPYS_SUITE.format(chosen=f"not ({' or '.join(left_out)})"))
    counts = {kind: int(n) for n, kind in re.findall(r"(\d+) (\w+)", printed.splitlines()[-1])}
    assert counts["passed"] > 800, printed
    assert not {"failed", "error", "errors"} & set(counts), printed


@pytest.mark.parametrize("name", ndimage.__all__)
def test_signatures(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert described(ndimage) == described(scipy.ndimage)


def test_it_needs_no_scipy(run_python):
    program = """
        import sys
        sys.modules["scipy"] = None
        from gridwarp import ndimage
        print(ndimage.rotate([[1, 2], [3, 4]], 90).tolist())
    """
    assert run_python(program) == "[[2, 4], [1, 3]]"


@pytest.mark.parametrize("prefilter", [True, False])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", range(6))
def test_each_transform(random, order, mode, prefilter):
    is_rough = order > 1 and prefilter and mode in ROUGH_MODES
    options = {"order": order, "mode": mode, "cval": 0.25, "prefilter": prefilter}
    options["tolerance"] = 3e-4 if is_rough else 1e-11
    image, series = random.random((17, 22)), random.random((9, 10, 13, 9))
    assert_as_scipy("map_coordinates", image, random.uniform(-30, 50, (2, 9, 11)), **options)
    assert_as_scipy("rotate", image, 31.7, **options)
    assert_as_scipy("rotate", series, -100.3, (3, 1), False, **options)
    assert_as_scipy("shift", series, (0.3, 0, -2.2, 1.4), **options)
    assert_as_scipy("shift", series, (0.3, 1, -2.2, 1.4), **options)
    assert_as_scipy("zoom", series, (17 / 9, 1, 7 / 13, 1), **options)
    mixing = np.eye(4)
    mixing[np.ix_([0, 2, 3], [0, 2, 3])] += random.normal(0, 0.2, (3, 3))
    assert_as_scipy("affine_transform", series, mixing, (0.1, 0, 1.2, -1), **options)
    assert_as_scipy("affine_transform", image, random.random((2, 1)), 1.3, (20,), **options)


@pytest.mark.filterwarnings("ignore:It is recommended")
@pytest.mark.parametrize("mode", MODES)
def test_nearest_breaks_ties_as_scipy_does(random, mode):
    labels, options = random.integers(0, 99, (6, 5), np.int32), {"order": 0, "mode": mode}
    assert_as_scipy("map_coordinates", labels, np.mgrid[-14:14:0.5, -14:14:0.5], **options)
    assert_as_scipy("affine_transform", labels, [[1, 0.5], [0.5, 1]], -6, (20, 20), **options)
    for size in range(1, 40):
        assert_as_scipy("zoom", labels, size / 5, grid_mode=size % 2 == 0, **options)


@pytest.mark.parametrize("dtype", ["uint8", "int8", ">i2", "uint32", "int64", "bool"])
def test_integers_round_and_saturate_as_scipys_do(random, dtype):
    photo = random.integers(-128, 128, (21, 18, 3)).astype(dtype)
    assert_as_scipy("shift", photo, (0.5, -0.5, 0), order=1, tolerance=0)
    if dtype != "bool":
        assert_as_scipy("rotate", photo, 13, tolerance=0)


def test_float32_stays_float32(random):
    volume = np.asfortranarray(random.random((12, 13, 14), np.float32))
    assert_as_scipy("zoom", volume, 1.7, mode="mirror", tolerance=3e-6)
    assert_as_scipy("spline_filter", volume, output=np.float32, tolerance=2e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_zoom_loses_its_last_slice_where_scipys_does(dtype):
    assert_as_scipy("zoom", np.ones((64, 3), dtype), 1.7, tolerance=1e-6)
    assert ndimage.zoom(np.ones((64, 3), dtype), 1.7, mode="mirror").min() > 0.99


@pytest.mark.parametrize("mode", MODES)
def test_filters_of_many_axes(random, mode):
    series = random.random((30, 1, 2 if mode not in ROUGH_MODES else 30, 31, 30))
    assert_as_scipy("spline_filter", series, 4, mode=mode, tolerance=1e-9)
    assert_as_scipy("spline_filter1d", series + 1j, 5, -2, complex, mode, tolerance=1e-9)


def test_a_filter_into_integers(random):
    assert_as_scipy("spline_filter", random.random((9, 11)) * 999, output=np.int32, tolerance=0)


def test_coordinates_of_a_series(random):
    series = random.random((7, 4, 8, 9))
    coordinates = random.uniform(0, 6, (4, 50))
    with pytest.raises(ValueError, match="interpolate in 4 axes"):
        ndimage.map_coordinates(series, coordinates)
    coordinates[1] = random.integers(0, 4, 50)
    assert_as_scipy("map_coordinates", series, coordinates)


def test_a_transform_that_mixes_four_axes_is_refused(random):
    with pytest.raises(ValueError, match=r"mixes the axes \[0, 1, 2, 3\]"):
        ndimage.affine_transform(np.ones((3,) * 4), random.random((4, 4)))


def test_the_output_may_be_the_input(random):
    image = random.random((9, 8))
    expected = scipy.ndimage.shift(image, 1.5)
    assert ndimage.shift(image, 1.5, image) is image
    np.testing.assert_allclose(image, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("shift", [1], {"order": 6}),
        ("shift", [1], {"mode": "zeros"}),
        ("shift", [(1, 2, 3)], {}),
        ("zoom", [2], {"output": np.zeros((3, 3))}),
        ("zoom", [-1], {}),
        ("rotate", [5, (0, 2)], {}),
        ("rotate", [5, (0, 0.5)], {}),
        ("map_coordinates", [np.zeros((3, 4))], {}),
        ("map_coordinates", [np.zeros((2, 4), complex)], {}),
        ("affine_transform", [np.ones((3, 3))], {}),
        ("affine_transform", [np.ones((3, 2))], {}),
        ("spline_filter", [1], {}),
        ("spline_filter1d", [3, 2], {}),
    ],
)
def test_errors_have_scipys_types(name, arguments, options):
    with pytest.raises((RuntimeError, TypeError, ValueError)) as theirs:
        getattr(scipy.ndimage, name)(np.ones((3, 3)), *arguments, **options)
    with pytest.raises(theirs.type):
        getattr(ndimage, name)(np.ones((3, 3)), *arguments, **options)
