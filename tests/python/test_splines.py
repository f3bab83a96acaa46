"""Splines, cutoffs and types in sample, warp and splat."""

import numpy as np
import pytest
import scipy.ndimage
import torch

import gridwarp

SCIPY_MODES = {
    "zeros": "grid-constant",
    "border": "nearest",
    "reflection": "reflect",
    "mirror": "mirror",
    "wrap": "grid-wrap",
}
NUMPY_MODES = dict(
    zip(SCIPY_MODES, ["constant", "edge", "symmetric", "reflect", "wrap"], strict=True)
)
SPLINES = ["spline2", "spline3", "spline4", "spline5"]
INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
ROW = {"indexing": "ij", "layout": "W"}
PLANE = {"indexing": "ij", "layout": "HW"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def at(*positions):
    return np.array(positions, np.float32)[:, None]


@pytest.mark.parametrize("padding", SCIPY_MODES)
@pytest.mark.parametrize("mode", SPLINES)
@pytest.mark.parametrize("shape", [(1,), (2,), (37,), (3, 14), (5, 1, 6)])
def test_a_spline_is_that_of_the_extended_array(random, shape, mode, padding):
    image, points = random.normal(size=shape), random.uniform(-9, 16, (200, len(shape)))
    fill = {"constant_values": 0.5} if padding == "zeros" else {}
    extended = np.pad(image, 60, NUMPY_MODES[padding], **fill)
    expected = scipy.ndimage.map_coordinates(extended, points.T + 60, order=int(mode[-1]))
    options = {"mode": mode, "padding_mode": padding, "fill": 0.5, "layout": "DHW"[-len(shape) :]}
    for dtype, tolerance in (np.float64, 1e-12), (np.float32, 3e-5):
        found = gridwarp.sample(image.astype(dtype), points.astype(dtype), indexing="ij", **options)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("length", [70_000, 40_000])
@pytest.mark.parametrize("lines", [1, 5])
def test_a_long_line_passes_through_its_values(random, lines, length):
    signal = random.normal(size=(1, lines, length))
    same = gridwarp.warp(signal, matrix=[[1, 0]], indexing="ij", mode="spline4")
    np.testing.assert_allclose(same, signal, rtol=0, atol=1e-13)


@pytest.mark.parametrize("padding", SCIPY_MODES)
def test_without_the_prefilter_the_array_is_a_control_grid(random, padding):
    grid, points = random.normal(size=(6, 7)), random.uniform(-4, 10, (99, 2))
    found = gridwarp.sample(
        grid, points, mode="spline3", padding_mode=padding, prefilter=False, **PLANE
    )
    expected = scipy.ndimage.map_coordinates(
        grid, points.T, mode=SCIPY_MODES[padding], prefilter=False
    )
    np.testing.assert_allclose(found, expected, atol=1e-14)


@pytest.mark.parametrize("padding", SCIPY_MODES)
@pytest.mark.parametrize("mode", SPLINES)
def test_splat_is_the_transpose(random, mode, padding):
    image, points = random.normal(size=(7, 2)), random.uniform(-5, 9, (50, 2))
    values, options = random.normal(size=50), {"mode": mode, "padding_mode": padding, **PLANE}
    spread = gridwarp.splat(values, points, image.shape, **options)
    assert (spread * image).sum() == pytest.approx(
        values @ gridwarp.sample(image, points, **options), abs=1e-12
    )


@pytest.mark.parametrize(
    ("mode", "padding", "cutoff"),
    [
        ("spline2", "border", None),
        ("spline3", "zeros", None),
        ("spline5", "mirror", "center"),
        ("linear", "wrap", "edge"),
    ],
)
def test_all_derivatives(mode, padding, cutoff):
    image = torch.randn(1, 2, 4, 3, dtype=torch.float64, requires_grad=True)
    flow = (torch.rand(1, 2, 3, 2, dtype=torch.float64) * 2 - 1).requires_grad_()
    matrix = torch.tensor(
        [[1.1, 0.2, 0.1], [-0.1, 0.9, 0.3]], dtype=torch.float64, requires_grad=True
    )

    def warp(*tensors):
        options = {"mode": mode, "padding_mode": padding, "cutoff": cutoff, "fill": 2}
        return gridwarp.warp(*tensors, indexing="xy", **options)

    assert torch.autograd.gradcheck(warp, (image, flow, matrix), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(warp, (image, flow, matrix), check_fwd_over_rev=True)


def test_numpy_callers_get_the_same_gradients():
    image, points = (
        torch.randn(1, 2, 5, 6).requires_grad_(),
        (torch.rand(1, 9, 2) * 7).requires_grad_(),
    )
    options = {"indexing": "xy", "mode": "spline3", "cutoff": "edge", "padding_mode": "mirror"}
    upstream = torch.randn(1, 2, 9)
    expected = torch.autograd.grad(
        gridwarp.sample(image, points, **options), (image, points), upstream
    )
    arrays = (each.detach().numpy() for each in (upstream, image, points))
    for found, tensor in zip(gridwarp.sample_backward(*arrays, **options), expected, strict=True):
        np.testing.assert_array_equal(found, tensor)


@pytest.mark.parametrize("mode", ["nearest", "linear", "spline3"])
@pytest.mark.parametrize(("cutoff", "within"), [("center", [3, 4]), ("edge", [1, 2, 3, 4, 5])])
def test_a_cutoff_gives_exactly_the_fill_and_no_gradient(mode, cutoff, within):
    row = torch.tensor([10.0, 20, 30], requires_grad=True)
    points = torch.from_numpy(
        at(-0.75, -0.5, -1e-30, 0, 2, 2.25, 2.5, np.nan, np.inf)
    ).requires_grad_()
    options = {"mode": mode, "padding_mode": "border", **ROW}
    found = gridwarp.sample(row, points, cutoff=cutoff, fill=np.nan, **options)
    assert found.isfinite().nonzero().flatten().tolist() == within
    expected = gridwarp.sample(row, points, **options)[within]
    torch.testing.assert_close(found[within], expected)
    torch.testing.assert_close(
        torch.autograd.grad(found.sum(), (row, points)),
        torch.autograd.grad(expected.sum(), (row, points)),
    )


def test_the_rows_of_the_manual():
    row, points = np.float32([10, 20, 30]), at(-0.75, -0.5, -0.25, 2, 2.25, 2.5)
    for padding, cutoff, expected in [
        ("zeros", None, [2.5, 5, 7.5, 30, 22.5, 15]),
        ("border", "edge", [0, 10, 10, 30, 30, 0]),
        ("mirror", "center", [0, 0, 0, 30, 0, 0]),
    ]:
        assert (
            gridwarp.sample(row, points, padding_mode=padding, cutoff=cutoff, **ROW).tolist()
            == expected
        )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_every_integer_type_is_interpolated(dtype):
    top = min(int(np.iinfo(dtype).max), 2**53)
    row = np.array([top - 8, top], dtype)
    assert gridwarp.sample(row, at(0.25, 0.5), mode="linear", **ROW).tolist() == [top - 6, top - 4]
    ends = np.array([np.iinfo(dtype).min] * 2 + [np.iinfo(dtype).max] * 2, dtype)
    overshoots = gridwarp.sample(ends, at(0.75, 2.25), mode="cubic", padding_mode="border", **ROW)
    assert overshoots.tolist() == ends[1:3].tolist()


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize(("mode", "middle"), [("nearest", 2), ("linear", 1.5), ("spline3", 1.5)])
def test_dtype_is_that_of_the_result(wrap, mode, middle):
    row, points = wrap(np.int16([1, 2])), wrap(at(0.5, 7))
    options = {"mode": mode, "padding_mode": "mirror", "cutoff": "edge", "fill": np.nan, **ROW}
    for dtype in points.dtype, "float32", np.float32:
        found = gridwarp.sample(row, points, dtype=dtype, **options)
        assert found.dtype == points.dtype
        np.testing.assert_allclose(found, [middle, np.nan], rtol=1e-6)


def test_points_get_a_gradient_through_integer_data():
    points = torch.tensor([[0.5]], requires_grad=True)
    row = torch.tensor([3, 10], dtype=torch.int32)
    value = gridwarp.sample(row, points, mode="linear", dtype=torch.float32, **ROW)
    (slope,) = torch.autograd.grad(value.square().sum(), points, create_graph=True)
    assert (slope.item(), torch.autograd.grad(slope.sum(), points)[0].item()) == (91, 98)


def test_a_mask_can_be_made_soft():
    mask = np.array([True, False])
    assert gridwarp.sample(mask, at(0.25), mode="linear", dtype="float32", **ROW) == 0.75
    with pytest.raises(TypeError, match=r"bool.*dtype"):
        gridwarp.sample(mask, at(0.25), mode="linear", **ROW)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_points_may_be_integers(dtype):
    image = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert gridwarp.sample(image, np.array([[2, 1], [0, 3], [9, 0]], dtype), **PLANE).tolist() == [
        9,
        3,
        0,
    ]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_labels_may_be_whole_floats(dtype):
    row, options = np.array([-3, -7, 0, -0.0, 5], dtype), {"mode": "label", **ROW}
    assert gridwarp.sample(row, at(0.25, 0.5, 2.5, 3.75), **options).tolist() == [-3, -7, 0, 5]
    converted = gridwarp.sample(row, at(0.5, 4), dtype=np.int8, **options)
    assert (converted.dtype, converted.tolist()) == (np.int8, [-7, 5])
    for wrong in 0.5, np.nan, np.inf:
        row[4] = wrong
        with pytest.raises(ValueError, match="whole numbers"):
            gridwarp.sample(row, at(0), **options)


def test_a_wider_type_makes_room_for_the_label_outside():
    found = gridwarp.sample(
        np.uint8([10, 20]), at(-3, 0.75), mode="label", dtype="i2", fill=-1, **ROW
    )
    assert found.tolist() == [-1, 20]
    with pytest.raises(ValueError, match="whole numbers"):
        gridwarp.sample(np.ones(2), at(0), mode="label", fill=0.5, **ROW)


def test_integer_points_have_no_gradient():
    to_row, to_points = gridwarp.sample_backward(np.ones(1), np.ones(2), np.array([[1]]), **ROW)
    assert (to_row.tolist(), to_points) == ([0, 1], None)


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_complex_data_is_its_two_parts(random, wrap):
    parts = random.normal(size=(2, 1, 3, 5, 6)).astype(np.float32)
    image, points = parts[0] + 1j * parts[1], random.uniform(-2, 7, (1, 20, 2)).astype(np.float32)
    options = {"indexing": "xy", "mode": "spline3"}
    real, imaginary = (gridwarp.sample(parts[at], points, fill=at + 2, **options) for at in (0, 1))
    out = wrap(np.empty((1, 3, 20), np.complex64))
    assert gridwarp.sample(wrap(image), wrap(points), fill=2 + 3j, out=out, **options) is out
    np.testing.assert_array_equal(out, real + 1j * imaginary)
    wide = gridwarp.warp(wrap(image), matrix=np.eye(3), dtype=np.complex128, **options)
    assert np.asarray(wide).dtype == np.complex128
    np.testing.assert_allclose(wide, image, atol=1e-12)
    spread = np.asarray(gridwarp.splat(out, wrap(points), (5, 6), **options))
    np.testing.assert_array_equal(spread.imag, gridwarp.splat(imaginary, points, (5, 6), **options))


def test_complex_tensors_have_gradients():
    image = torch.randn(1, 1, 3, 4, dtype=torch.complex128, requires_grad=True)
    points = (torch.rand(1, 5, 2, dtype=torch.float64) * 2).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda x, p: gridwarp.sample(x.conj(), p, indexing="xy", mode="cubic"), (image, points)
    )


class Resize(torch.nn.Module):
    def forward(self, image, flow):
        options = {"mode": "spline3", "padding_mode": "mirror", "cutoff": "edge"}
        return gridwarp.warp(image, flow, indexing="xy", dtype=torch.float64, **options)


def test_the_options_survive_compiling_exporting_and_mapping():
    image, flow = torch.randn(2, 1, 6, 7), torch.randn(2, 6, 7, 2)
    expected = Resize()(image, flow)
    for run in (
        torch.compile(Resize(), fullgraph=True, backend="aot_eager"),
        torch.export.export(Resize(), (image, flow)).module(),
        lambda *tensors: torch.vmap(Resize())(*(each[:, None] for each in tensors))[:, 0],
    ):
        torch.testing.assert_close(run(image, flow), expected)


def test_a_call_in_the_first_form_of_the_operator_still_runs():
    import gridwarp.torch  # noqa: F401 (registers it)

    image, points = torch.tensor([[[1.0, 3]]]), torch.tensor([[[0.5]]])
    arguments = image, points, None, None, None, "linear", "zeros", "xy", [0.0], False, [0, 1, 2]
    for device in (), (None,), ("cpu",):
        assert torch.ops.gridwarp.resample(*arguments, *device).item() == 2


@pytest.mark.parametrize(
    ("error", "text", "options"),
    [
        (ValueError, "cutoff is 'centre'", {"cutoff": "centre"}),
        (TypeError, "prefilter is 'no'", {"prefilter": "no"}),
        (TypeError, "dtype is complex64", {"dtype": np.complex64}),
        (ValueError, "result's type uint8", {"dtype": np.uint8, "fill": np.nan}),
        (TypeError, "expected float64", {"dtype": float, "out": np.zeros(1, np.float32)}),
        (ValueError, "spline6", {"mode": "spline6"}),
        (ValueError, "do not have mode 'spline3'", {"mode": "spline3", "device": "vulkan"}),
        (
            ValueError,
            "do not have mode 'spline2'",
            {"mode": "spline2", "device": "vulkan", "prefilter": False},
        ),
    ],
)
def test_errors(error, text, options):
    with pytest.raises(error, match=text):
        gridwarp.sample(np.ones(4, np.float32), at(1), **ROW, **options)


def test_grid_sample_has_no_splines():
    with pytest.raises(ValueError, match="'spline3' is for sample and warp"):
        gridwarp.grid_sample(np.ones((1, 1, 4)), np.zeros((1, 1, 1)), "spline3")
