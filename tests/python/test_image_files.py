"""Under the identity, `gridwarp warp` gives back the same picture, or says truly why it cannot."""

import importlib.util
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from gridwarp._cli import main

RANDOM = np.random.default_rng(0)
PHOTO = RANDOM.integers(0, 256, (6, 8, 3), np.uint8)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
CLASSES = [0, 0, 0, 128, 0, 0, 0, 128, 0]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("half.txt").write_text("1 0 0.5\n0 1 0")
    Path("left.txt").write_text("1 0 1\n0 1 0")
    Path("deeper.txt").write_text("1 0 0 0\n0 1 0 0\n0 0 1 1")


def warp(line):
    assert main(["warp", *line.split()]) == 0


@pytest.fixture
def refusal(capsys):
    def run(line):
        assert main(["warp", *line.split()]) == 2
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return run


def shown(path):
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))


def with_palette(indices, palette=CLASSES):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(palette)
    return image


@pytest.mark.parametrize("source", ["in.png", "in.tif"])
@pytest.mark.parametrize("target", ["out.png", "out.tif"])
@pytest.mark.parametrize("mode", ["label", "nearest"])
def test_the_indices_of_a_palette_are_the_data(source, target, mode):
    with_palette([[1, 2]]).save(source)
    warp(f"{source} -o {target} --matrix half.txt --mode {mode} --padding-mode border")
    result = Image.open(target)
    assert (result.mode, result.getpalette()[:9]) == ("P", CLASSES)
    assert set(np.asarray(result).flat) <= {1, 2}


def test_a_fill_is_a_colour_and_other_formats_get_colours():
    with_palette([[1, 2]]).save("in.png")
    for fill, index in ("128,0,0", 1), ("0", 0), ("9,8,7", 3):
        warp(f"in.png -o out.png --matrix left.txt --mode label --fill {fill}")
        assert np.asarray(Image.open("out.png")).tolist() == [[2, index]]
    assert shown("out.png")[0, 1].tolist() == [9, 8, 7, 255]
    warp("in.png -o out.npy --matrix left.txt --mode label --fill 9,8,7")
    assert np.load("out.npy").tolist() == [[[0, 128, 0], [9, 8, 7]]]
    warp("in.png -o out.npy --matrix half.txt")
    assert np.load("out.npy")[0, 0].tolist() == [64, 64, 0]


def test_a_full_palette_gives_way_to_a_new_colour():
    with_palette([[1, 2]], [value for value in range(256) for _ in range(3)]).save("in.png")
    warp("in.png -o out.png --matrix left.txt --mode nearest --fill 9,8,7")
    assert shown("out.png").tolist() == [[[2, 2, 2, 255], [9, 8, 7, 255]]]


PILLOW_FILES = {
    "transparent palette": lambda name: with_palette([[0, 1, 2]]).save(name, "PNG", transparency=1),
    "colour key": lambda name: Image.fromarray(PHOTO).save(
        name, "PNG", transparency=(*PHOTO[0, 0].tolist(),)
    ),
    "bilevel PNG": lambda name: Image.fromarray(PHOTO).convert("1").save(name, "PNG"),
    "fax": lambda name: (
        Image.fromarray(PHOTO).convert("1").save(name, "TIFF", compression="group4")
    ),
    "CMYK JPEG": lambda name: Image.fromarray(PHOTO).convert("CMYK").save(name, "JPEG"),
    "palette TIFF": lambda name: Image.fromarray(PHOTO).convert("P").save(name, "TIFF"),
    "white is zero": lambda name: tifffile.imwrite(name, PHOTO[..., 0], photometric="miniswhite"),
    "bilevel scan": lambda name: tifffile.imwrite(
        name, PHOTO[..., 0] > 99, photometric="miniswhite"
    ),
    "OpenCV's alpha": lambda name: Path(name).write_bytes(
        cv2.imencode(".tif", PHOTO.reshape(3, 12, 4)[:2, :2])[1]
    ),
}


@pytest.mark.parametrize("kind", PILLOW_FILES)
@pytest.mark.parametrize("target", ["out.png", "out.tif"])
@pytest.mark.parametrize("mode", ["linear", "nearest"])
def test_it_looks_the_same_whatever_the_file_is_called(kind, target, mode):
    PILLOW_FILES[kind]("in.jpg")
    warp(f"in.jpg -o {target} --rotate 0 --mode {mode}")
    assert np.array_equal(shown(target), shown("in.jpg"))


TIFFS = {
    "white is zero": (PHOTO[..., 0] * np.uint16(99), {"photometric": "miniswhite"}),
    "bilevel": (PHOTO[..., 0] > 99, {"photometric": "miniswhite"}),
    "4 bits": (PHOTO[..., 0] // 16, {"bitspersample": 4}),
    "12 bits": (PHOTO[..., 0] * np.uint16(16), {"bitspersample": 12}),
    "12-bit colour": (PHOTO * np.uint16(16), {"bitspersample": 12}),
    "not finite": (np.float32([[1, np.nan, 2], [np.inf, 3, 4]]), {}),
    "64 bits": (np.int64([[2**62 + 1, -3]]), {}),
    "complex": (PHOTO[..., 0] * np.complex64(1j), {}),
    "multiplied": (PHOTO.reshape(3, 12, 4), {"photometric": "rgb", "extrasamples": [1]}),
    "infrared": (PHOTO.reshape(3, 12, 4), {"photometric": "rgb", "extrasamples": [0]}),
    "bands": (PHOTO.reshape(4, 6, 6), {"photometric": "minisblack", "planarconfig": "contig"}),
    "pages": (PHOTO.reshape(6, 4, 6), {"photometric": "minisblack", "metadata": None}),
    "coloured pages": (PHOTO.reshape(2, 3, 8, 3), {"photometric": "rgb"}),
    "one directory": (PHOTO.reshape(6, 4, 6), {"imagej": True, "truncate": True}),
    "hyperstack": (PHOTO.reshape(2, 3, 2, 2, 6), {"imagej": True, "metadata": {"axes": "TZCYX"}}),
    "OME": (PHOTO.reshape(2, 6, 2, 6), {"ome": True, "metadata": {"axes": "CZYX"}}),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_a_tiff_keeps_its_values_and_their_meaning(kind):
    values, options = TIFFS[kind]
    tifffile.imwrite("in.tif", values, **options)
    warp("in.tif -o out.tif --rotate 0")
    with tifffile.TiffFile("in.tif") as before, tifffile.TiffFile("out.tif") as after:
        np.testing.assert_array_equal(after.asarray(), values, strict=True)
        assert (after.series[0].axes, after.is_imagej) == (before.series[0].axes, before.is_imagej)
        for tag in "photometric", "extrasamples", "bitspersample":
            assert getattr(after.pages[0], tag) == getattr(before.pages[0], tag)


def test_a_stack_is_warped_as_the_map_says(refusal):
    stack = RANDOM.integers(1, 999, (5, 2, 6, 7), np.uint16)
    metadata = {"axes": "ZCYX", "spacing": 2.5, "unit": "um"}
    tifffile.imwrite("in.tif", stack, imagej=True, resolution=(4, 4), metadata=metadata)
    warp("in.tif -o out.npy --matrix left.txt")
    assert np.array_equal(np.load("out.npy")[..., :-1], stack[..., 1:])
    warp("in.tif -o out.tif --matrix deeper.txt")
    with tifffile.TiffFile("out.tif") as file:
        assert np.array_equal(file.asarray()[:-1], stack[1:])
        assert (file.imagej_metadata["spacing"], file.pages[0].resolution) == (2.5, (4, 4))
    assert "cannot hold a volume or a stack" in refusal("in.tif -o out.png --rotate 0")


@pytest.mark.parametrize("options", [{"imagej": True, "truncate": True}, {"metadata": None}])
def test_a_stack_that_has_lost_planes(refusal, options):
    tifffile.imwrite("in.tif", np.ones((5, 60, 70), np.uint8), **options)
    Path("in.tif").write_bytes(Path("in.tif").read_bytes()[:10_000])
    assert "truncated or damaged" in refusal("in.tif -o out.tif --rotate 0")


def test_a_whole_file_is_not_called_damaged(refusal):
    photo = Image.fromarray(PHOTO)
    photo.save("moving.png", save_all=True, append_images=[photo.rotate(90)])
    photo.convert("CMYK").save("ink.tif")
    photo.save("two.tif", save_all=True, append_images=[photo.resize((5, 5))])
    for name, reason in ("moving.png", "2 frames"), ("ink.tif", "SEPARATED"), ("two.tif", "2 sep"):
        message = refusal(f"{name} -o out.tif --rotate 0")
        assert reason in message
        assert "damaged" not in message


def test_a_lone_sample_that_is_tagged_as_alpha():
    Image.fromarray(PHOTO[..., 0]).save("in.tif", tiffinfo={338: 2})
    warp("in.tif -o out.npy --matrix half.txt")
    assert np.load("out.npy").shape == (6, 8)


@pytest.mark.parametrize("source", ["in.png", "in.jpg", "in.tif"])
@pytest.mark.parametrize("target", ["out.png", "out.jpg", "out.tif"])
def test_the_profile_and_the_resolution_are_kept(source, target):
    Image.fromarray(PHOTO).save(source, icc_profile=PROFILE, dpi=(300, 150))
    warp(f"{source} -o {target} --rotate 3")
    info = Image.open(target).info
    assert info["icc_profile"] == PROFILE
    assert [round(each) for each in info["dpi"]] == [300, 150]


def test_16_bit_colour_keeps_them_too():
    deep = PHOTO * np.uint16(251)
    tifffile.imwrite("in.tif", deep, iccprofile=PROFILE, resolution=(100, 100), resolutionunit=3)
    warp("in.tif -o out.png --rotate 0")
    assert np.array_equal(imagecodecs.imread("out.png"), deep)
    info = Image.open("out.png").info
    assert (info["icc_profile"], info["dpi"]) == (PROFILE, (254, 254))


def test_a_png_keeps_its_gamma():
    info = PngImagePlugin.PngInfo()
    info.add(b"gAMA", (45455).to_bytes(4, "big"))
    Image.fromarray(PHOTO).save("in.png", pnginfo=info)
    warp("in.png -o out.png --rotate 3")
    assert Image.open("out.png").info["gamma"] == 0.45455


def shipped_files():
    folders = [
        Path(importlib.util.find_spec(name).origin).parent for name in ("skimage", "matplotlib")
    ]
    files = (path for folder in folders for path in sorted(folder.rglob("*")))
    return [path for path in files if path.suffix in (".png", ".jpg", ".tif")]


@pytest.mark.parametrize("path", shipped_files()[:120], ids=lambda path: path.name)
def test_files_that_packages_ship(path):
    target = "out.tif" if path.suffix == ".tif" else "out.png"
    assert main(["warp", str(path), "-o", target, "--rotate", "0"]) == 0
    read = tifffile.imread if path.suffix == ".tif" else shown
    assert np.array_equal(read(target), read(path))


@pytest.mark.parametrize("kind", ["imagej", "ome", "shaped"])
@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_plane_that_still_has_the_description_of_its_stack(kind, compression):
    stack = PHOTO.reshape(6, 4, 6)
    tifffile.imwrite("stack.tif", stack, **{kind: True})
    description = Image.open("stack.tif").tag_v2[270]
    Image.fromarray(stack[0]).save("in.tif", compression=compression, description=description)
    warp("in.tif -o out.npy --rotate 0")
    assert np.array_equal(np.load("out.npy"), stack[0])


def test_only_a_preview_is_left_out(refusal):
    large, small = (np.full((side, side), side, np.uint8) for side in (64, 32))
    Image.fromarray(large).save("two.tif", save_all=True, append_images=[Image.fromarray(small)])
    assert "2 separate images" in refusal("two.tif -o out.tif --rotate 0")
    for first, second in ({"subifds": 1}, {}), ({}, {"subfiletype": 1}):
        with tifffile.TiffWriter("in.tif") as file:
            file.write(large, **first)
            file.write(small[:20], **second)
        warp("in.tif -o out.npy --rotate 0")
        assert np.array_equal(np.load("out.npy"), large)


def test_unusual_but_whole_files():
    tiles = iter([np.ones((16, 16), np.uint8), None, None, None])
    tifffile.imwrite("sparse.tif", tiles, shape=(32, 32), dtype="u1", tile=(16, 16))
    Image.fromarray(PHOTO).save("junk.jpg", exif=b"Exif\0\0garbagegarbage", dpi=(72, 72))
    Image.fromarray(PHOTO).save("profile.png", icc_profile=PROFILE + bytes(2 << 20))
    description = b"ImageJ=1.53\nunit=\xb5m\n"
    tifffile.imwrite("micron.tif", PHOTO[..., 0], description=description, metadata=None)
    for name in "sparse.tif", "junk.jpg", "profile.png", "micron.tif":
        warp(f"{name} -o out.tif --rotate 0")
        expected = tifffile.imread(name) if name.endswith(".tif") else Image.open(name)
        assert np.array_equal(tifffile.imread("out.tif"), expected)
    with tifffile.TiffFile("out.tif") as file:
        assert file.imagej_metadata["unit"] == r"\u00B5m"


def test_a_lone_axis_is_the_depth_whatever_its_name():
    stack = PHOTO.reshape(6, 4, 6)
    tifffile.imwrite("in.tif", stack, imagej=True, truncate=True)
    warp("in.tif -o out.npy --matrix deeper.txt")
    assert np.array_equal(np.load("out.npy")[:-1], stack[1:])
