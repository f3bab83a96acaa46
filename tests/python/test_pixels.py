"""sample, warp and splat on NumPy arrays: peers, exactness, layouts and errors."""

import itertools
import sys

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage.data import stereo_motorcycle
from tolerance import assert_same_to_rounding

import gridwarp

SCIPY_MODES = {
    "zeros": "grid-constant",
    "border": "nearest",
    "reflection": "reflect",
    "mirror": "mirror",
    "wrap": "grid-wrap",
}
SIZES = [(23,), (11, 14), (6, 9, 7)]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def layout_of(size):
    return "DHW"[-len(size) :]


@pytest.mark.parametrize("padding", SCIPY_MODES)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_sample_is_map_coordinates(random, size, padding):
    image = random.normal(size=size)
    points = random.uniform(-2, 3, (5, 40, len(size))) * size
    expected = ndimage.map_coordinates(
        image, np.moveaxis(points, -1, 0), order=1, mode=SCIPY_MODES[padding], cval=7
    )
    options = {"padding_mode": padding, "fill": 7, "layout": layout_of(size)}
    assert_same_to_rounding(gridwarp.sample(image, points, indexing="ij", **options), expected)
    assert_same_to_rounding(
        gridwarp.sample(image, points[..., ::-1], indexing="xy", **options), expected
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("padding", SCIPY_MODES)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_warp_is_affine_transform(random, size, padding, dtype):
    rank, image = len(size), random.normal(size=size).astype(dtype)
    matrix = np.eye(rank, rank + 1) + random.normal(0, 0.5, (rank, rank + 1))
    shape = (*size[:-1], 300)
    expected = ndimage.affine_transform(
        image, matrix[:, :-1], matrix[:, -1], shape, order=1, mode=SCIPY_MODES[padding]
    )
    ours = gridwarp.warp(
        image,
        matrix=matrix,
        indexing="ij",
        shape=shape,
        padding_mode=padding,
        layout=layout_of(size),
    )
    assert_same_to_rounding(ours, expected)


@pytest.mark.parametrize(
    ("padding", "border"),
    [
        ("zeros", cv2.BORDER_CONSTANT),
        ("border", cv2.BORDER_REPLICATE),
        ("mirror", cv2.BORDER_REFLECT_101),
    ],
)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_pictures_are_within_one_level_of_opencv(random, channels, padding, border):
    picture = random.integers(0, 256, (97, 131, channels), np.uint8)
    flow = random.normal(0, 4, (97, 131, 2)).astype("f4")
    places = flow + np.stack(np.meshgrid(np.arange(131), np.arange(97)), -1).astype("f4")
    matrix = np.array([[0.9, 0.2, -4], [-0.1, 1.1, 3], [1e-3, -5e-4, 1]])
    options = {"indexing": "xy", "mode": "linear", "padding_mode": padding, "layout": "HWC"}
    remapped = cv2.remap(picture, places, None, cv2.INTER_LINEAR, borderMode=border)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    projected = cv2.warpPerspective(picture, matrix, (131, 97), flags=flags, borderMode=border)
    for ours, theirs in [
        (gridwarp.warp(picture, flow, **options), remapped),
        (gridwarp.sample(picture, places, **options), remapped),
        (gridwarp.warp(picture, matrix=matrix, **options), projected),
    ]:
        assert ours.dtype == np.uint8
        assert np.abs(ours.astype(int) - theirs.reshape(ours.shape)).max() <= 1


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("size", [(100_000,), (3, 100_000), (100_000, 3), (5, 6, 7)], ids=str)
def test_an_identity_changes_nothing(random, size, mode):
    image = random.normal(size=size).astype("f4")
    options = {"indexing": "ij", "mode": mode, "layout": layout_of(size)}
    assert np.array_equal(
        gridwarp.warp(image, np.zeros((*size, len(size)), "f4"), **options), image
    )
    assert np.array_equal(gridwarp.warp(image, matrix=np.eye(len(size) + 1), **options), image)


def test_a_small_shift_is_as_exact_far_along_an_axis():
    comb = (np.arange(100_000) % 2).astype("f4")
    shifted = gridwarp.warp(comb, np.full((100_000, 1), 2**-12, "f4"), indexing="xy", layout="W")
    assert (shifted[::2] == 2**-12).all()


def test_half_a_pixel_in_nearest_loses_only_the_edge_column():
    image = np.arange(1, 41).reshape(4, 10)
    shifted = gridwarp.warp(
        image, np.broadcast_to([0.5, 0], (4, 10, 2)), indexing="xy", mode="nearest", layout="HW"
    )
    assert np.array_equal(shifted, np.pad(image[:, 1:], ((0, 0), (0, 1))))


@pytest.mark.parametrize("shape", [(40,), (3, 40)])
def test_just_under_half_a_pixel_in_nearest_moves_nothing(shape):
    image = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    matrix = np.eye(len(shape) + 1, dtype="f4")
    matrix[:-1, -1] = np.nextafter(np.float32(0.5), np.float32(0))
    options = {"indexing": "xy", "mode": "nearest", "layout": layout_of(shape)}
    assert np.array_equal(gridwarp.warp(image, matrix=matrix, **options), image)


# Fixed point holds a matrix's positions up to 2^19, by adding 1.5 * 2^20 to them.
@pytest.mark.parametrize("far", [2**19 - 42, 2**19 - 20, 2**19 - 1, 2**19, 3 * 2**19])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_matrix_at_the_end_of_fixed_point(far, sign, mode, random):
    image = random.integers(0, 16, (5, 40)).astype("f4")

    def shifted(by, padding_mode):
        options = {"indexing": "xy", "mode": mode, "padding_mode": padding_mode, "layout": "HW"}
        return gridwarp.warp(image, matrix=[[1, 0, by + 0.25], [0, 1, 0]], **options)

    assert np.array_equal(shifted(sign * far, "wrap"), shifted(sign * far % 40, "wrap"))
    assert (shifted(sign * far, "border") == image[:, [-1 if sign > 0 else 0]]).all()
    assert not shifted(sign * far, "zeros").any()


def test_infinite_disparities_give_fill():
    _, right, disparity = stereo_motorcycle()
    flow = np.stack([-disparity, np.zeros_like(disparity)], -1)
    warped = gridwarp.warp(right.astype("f4"), flow, indexing="xy", fill=[1, 2, 3], layout="HWC")
    assert np.isinf(disparity).any()
    assert (warped[np.isinf(disparity)] == [1, 2, 3]).all()
    assert np.isfinite(warped).all()


def test_the_displacement_comes_before_the_matrix():
    moved = gridwarp.warp(np.arange(20.0), np.ones((4, 1)), [[3, 2]], indexing="xy", layout="W")
    assert moved.tolist() == [5, 8, 11, 14]


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "i8", "u8"])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_label_is_the_argmax_of_a_one_hot_warp(random, size, dtype):
    names = np.array([0, 3, 4, np.iinfo(dtype).max - 1, np.iinfo(dtype).max], dtype)
    classes = random.integers(0, 5, size)
    flow = random.integers(-12, 12, (*size, len(size))) / 4  # exact, and full of ties
    options = {"indexing": "ij", "padding_mode": "border"}
    one_hot = gridwarp.warp(np.eye(5)[classes], flow, layout=layout_of(size) + "C", **options)
    labels = gridwarp.warp(names[classes], flow, mode="label", layout=layout_of(size), **options)
    assert np.array_equal(labels, names[one_hot.argmax(-1)])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", SCIPY_MODES)
def test_splat_is_the_transpose_of_sample(random, mode, padding):
    image, values = random.normal(size=(2, 3, 7, 9)), random.normal(size=(2, 3, 4, 5, 6))
    points = random.uniform(-3, 12, (2, 4, 5, 6, 2))
    options = {"indexing": "xy", "mode": mode, "padding_mode": padding}
    assert_same_to_rounding(
        (gridwarp.splat(values, points, (7, 9), **options) * image).sum(),
        (gridwarp.sample(image, points, **options) * values).sum(),
    )


@pytest.mark.parametrize("layout", ["NHWC", "NCHW", "CNHW", "HWCN", "HWC", "CHW", "NHW", "HW"])
def test_layouts_name_the_same_work(random, layout):
    image, flow = random.normal(size=(2, 3, 7, 9)), random.normal(size=(2, 7, 9, 2))

    def arranged(array):
        kept = array[tuple(slice(None) if letter in layout else 0 for letter in "NC")]
        return np.einsum(
            f"{''.join(each for each in 'NCHW' if each in layout)}->{layout}", kept
        ).copy()

    own_flow = flow if "N" in layout else flow[0]
    for function in gridwarp.warp, gridwarp.sample:
        result = function(arranged(image), own_flow, indexing="xy", layout=layout)
        assert_same_to_rounding(result, arranged(function(image, flow, indexing="xy")))
    result = gridwarp.splat(arranged(image), own_flow, (4, 5), indexing="xy", layout=layout)
    assert_same_to_rounding(result, arranged(gridwarp.splat(image, flow, (4, 5), indexing="xy")))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_warp_keeps_the_memory_order(random, order):
    volume = random.normal(size=(5, 6, 7)).transpose(order)
    flow, matrix = (
        random.normal(size=(*volume.shape, 3)),
        np.eye(3, 4) + random.normal(0, 0.1, (3, 4)),
    )
    result = gridwarp.warp(volume, flow, matrix, indexing="ij", layout="DHW")
    assert result.strides == volume.strides
    assert_same_to_rounding(
        result, gridwarp.warp(volume.copy(), flow, matrix, indexing="ij", layout="DHW")
    )


def test_a_batch_of_matrices_shares_one_image_and_out_gives_the_size():
    out = np.empty((2, 1, 3))
    result = gridwarp.warp(
        np.arange(9.0)[None, None], matrix=[[[1, 0]], [[2, 1]]], indexing="xy", out=out
    )
    assert result is out
    assert out.tolist() == [[[0, 1, 2]], [[1, 3, 5]]]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("arguments", ["flow", "None, np.eye(4)", "flow, np.eye(4)"])
def test_a_large_warp_needs_next_to_no_memory(run_python, arguments):
    kilobytes = run_python(f"""
        import re, numpy as np, gridwarp
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        gridwarp.set_num_threads(2)
        volume, out = np.ones((2, 160, 192, 224), "f4")
        flow = np.ones((160, 192, 224, 3), "f4")
        before = peak()
        gridwarp.warp(volume, {arguments}, indexing="ij", layout="DHW", out=out)
        print(peak() - before)
    """)
    assert int(kilobytes) < 5000


IMAGE, FLOW = np.zeros((1, 1, 4, 5), "f4"), np.zeros((1, 4, 5, 2), "f4")


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"indexing": "yx"}, ValueError, "indexing"),
        ({"input": IMAGE.astype("u1")}, TypeError, "uint8, so mode must be given"),
        ({"shape": (4, 6)}, ValueError, r"displacement has the size \(4, 5\).*\(4, 6\)"),
        ({"shape": (4.5, 5)}, TypeError, "shape is"),
        ({"displacement": None}, ValueError, "a displacement, a matrix or both"),
        ({"displacement": FLOW.transpose(0, 3, 1, 2)}, ValueError, "a last axis of 2"),
        ({"displacement": FLOW.astype(int)}, TypeError, "displacement has type int64"),
        ({"matrix": np.eye(2)}, ValueError, r"matrix has shape \(2, 2\)"),
        ({"mode": "label", "fill": 0.5}, ValueError, "needs whole numbers"),
        ({"layout": "HWC"}, ValueError, "layout 'HWC' gives it 3 axes"),
        ({"layout": "HCW"}, ValueError, "side by side"),
        ({"out": IMAGE}, ValueError, "overlap"),
    ],
)
def test_a_bad_argument_is_named_in_one_line(changes, error, message):
    with pytest.raises(error, match=message) as raised:
        gridwarp.warp(**{"input": IMAGE, "displacement": FLOW, "indexing": "xy"} | changes)
    assert "\n" not in str(raised.value)


def test_indexing_has_no_default():
    with pytest.raises(TypeError, match="indexing"):
        gridwarp.warp(IMAGE, FLOW)


def test_errors_speak_of_the_arguments_as_they_were_given():
    image, points = np.zeros((3, 4), "f4"), np.zeros((3, 5, 2), "f4")
    with pytest.raises(ValueError, match=r"\(1, 3, 4, 2\), but layout 'HW' gives it 3 axes"):
        gridwarp.warp(image, np.zeros((1, 3, 4, 2)), indexing="xy", layout="HW")
    with pytest.raises(ValueError, match=r"shape is .* out of range"):
        gridwarp.warp(image, matrix=np.eye(3), indexing="xy", layout="HW", shape=(2**70, 3))
    with pytest.raises(ValueError, match="values has a batch of 2, but points has 3"):
        gridwarp.splat(np.zeros((2, 1, 5), "f4"), points, (3, 4), indexing="xy")
    with pytest.raises(TypeError, match="values has type bool"):
        gridwarp.splat(np.zeros((3, 1, 5), bool), points, (3, 4), indexing="xy")
