"""`gridwarp warp`, from file to file."""

import signal
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from gridwarp._cli import main
from gridwarp._matrix_file import read_matrix

RANDOM = np.random.default_rng(0)
PHOTO = RANDOM.integers(0, 256, (6, 8, 3), np.uint8)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("photo.png")


def warp(line):
    assert main(["warp", *line.split()]) == 0


@pytest.fixture
def refusal(capsys, tmp_path):
    def run(line):
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        assert main(["warp", *line.split()]) == 2
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return run


def flo(flow):
    return b"PIEH" + struct.pack("<ii", *flow.shape[1::-1]) + flow.astype("<f4").tobytes()


def test_a_flow_and_a_matrix_are_x_first_and_map_output_to_input(tmp_path):
    flow = np.broadcast_to([2.0, 1.0], (6, 8, 2))
    np.save("flow.npy", flow)
    (tmp_path / "flow.flo").write_bytes(flo(flow))
    (tmp_path / "matrix.txt").write_text("1 0 2\n0 1 1\n")
    for option in "--flow flow.npy", "--flow flow.flo", "--matrix matrix.txt":
        warp(f"photo.png -o out.png {option} --fill 9")
        expected = np.pad(PHOTO[1:, 2:], ((0, 1), (0, 2), (0, 0)), constant_values=9)
        assert np.array_equal(Image.open("out.png"), expected)


def test_rotation_is_counter_clockwise():
    warp("photo.png -o out.npy --rotate 90 --size 8,6")
    assert np.array_equal(np.load("out.npy"), np.rot90(PHOTO))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_depth_and_alpha_survive_each_format(dtype, channels):
    pixels = RANDOM.integers(1, np.iinfo(dtype).max, (6, 8, channels), dtype).squeeze()
    imagecodecs.imwrite("in.png", pixels)
    warp("in.png -o turned.tif --rotate 180")
    assert np.array_equal(tifffile.imread("turned.tif"), pixels[::-1, ::-1])
    warp("turned.tif -o out.png --rotate 180")
    assert np.array_equal(imagecodecs.imread("out.png"), pixels)


def test_a_transparent_pixel_does_not_tint_its_neighbour(tmp_path):
    Image.fromarray(np.array([[[200, 0, 0, 254], [0, 255, 0, 0]]], np.uint8)).save("in.png")
    (tmp_path / "half.txt").write_text("1 0 0.5; 0 1 0")
    warp("in.png -o out.npy --matrix half.txt")
    assert np.load("out.npy")[0, 0].tolist() == [200, 0, 0, 127]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["in.jpg", "in.png", "in.tif"])
def test_exif_orientation(name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(PHOTO).save(name, exif=exif)
    warp(f"{name} -o out.npy --rotate 0")
    assert np.array_equal(np.load("out.npy"), ImageOps.exif_transpose(Image.open(name)))


def test_a_volume_of_labels(tmp_path, refusal):
    labels = RANDOM.integers(0, 5, (3, 4, 5))
    np.save("labels.npy", labels)
    np.savetxt(tmp_path / "matrix.csv", np.eye(4) + np.eye(4, k=3) * 0.25, delimiter=",")
    assert "mode must be given" in refusal("labels.npy -o out.npy --matrix matrix.csv")
    warp("labels.npy -o out.npy --matrix matrix.csv --mode label")
    assert np.array_equal(np.load("out.npy"), labels)


@pytest.mark.parametrize(
    "contents",
    [
        b"1 0.5 -2\n0 1 3",
        b"\xef\xbb\xbf1,0.5,-2\r\n0,1,3\r\n\r\n",
        "1\t0.5\t-2\r\n0\t1\t3\r\n".encode("utf-16"),
        b"1;0,5;-2\r\n0;1;3\r\n",
        b"M = [1 .5 -2; 0 1 3];  % from MATLAB",
        b"[[1, 5e-1, -2], [0, 1, 3]]",
        b"array([[ 1. ,  0.5, -2. ],\n       [ 0. ,  1. ,  3. ]], dtype=float32)",
        b"1, 0.5, -2, 0, 1, 3",
    ],
)
def test_ways_to_type_a_matrix(tmp_path, contents):
    (tmp_path / "matrix.txt").write_bytes(contents)
    assert read_matrix(tmp_path / "matrix.txt").tolist() == [[1, 0.5, -2], [0, 1, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no numbers"),
        ("1 0 0\n0 1", "rows of 3, 2"),
        ("1,0,0\n0,1", "rows of 3, 2"),
        ("1 0\n0 1", "2 x 2"),
        ("1 0 x\n0 1 0", "'x'"),
        ("1 0 1e999\n0 1 0", "not finite"),
        ("0,1,2\n1.0,0.0,0.0\n0.0,1.0,0.0", "numbers of the columns"),
        ("0,1,2\n1,0,0\n0,1,0", "numbers of the columns"),
        (",0,1,2\n0,1.0,0.0,0.0\n1,0.0,1.0,0.0", "numbers of the columns"),
        ("0,1.0,0.0,0.0\n1,0.0,1.0,0.0\n2,0.0,0.0,1.0", "numbers of the rows"),
        ("1,5 0 0\n0 1,5 0\n0 0 1,0", "decimal commas"),
        ("matrix(1, 0, 0, 1, 5, 7)", "SVG or CSS"),
        ("#Insight Transform File V1.0\nParameters: 1 0 0 1 5 7", "ITK"),
        ("1\n0\n0\n1\n5\n7", "world file"),
        ("1 0 0\n0 1 0\n5 7 1", "transpose"),
        pytest.param("1" * 60_000 + "x", "where a number should be", id="digits"),
        pytest.param("1\n1 2\n" * 10_000, "rows of 1, 2, 1, 2, 1, 2, 1, 2, ... n", id="ragged"),
        pytest.param("1 0 0\n0 1 0" + " " * 70_000, "64 KiB", id="large"),
    ],
)
def test_a_bad_matrix(tmp_path, refusal, text, message):
    (tmp_path / "matrix.txt").write_text(text)
    assert message in refusal("photo.png -o out.png --matrix matrix.txt")


def test_matrices_that_only_look_ambiguous(tmp_path):
    for text in "0 1 2\n1 0 0\n0 0 1", "0 1 2\n1 0 0", "1 0 0\n0 1 0\n0.001 0 1":
        (tmp_path / "matrix.txt").write_text(text)
        assert np.array_equal(read_matrix(tmp_path / "matrix.txt"), np.loadtxt("matrix.txt"))


def test_a_complex_matrix(refusal):
    np.save("matrix.npy", np.eye(3) * 1j)
    assert "holds complex128" in refusal("photo.png -o out.png --matrix matrix.npy")


def test_a_signal_during_the_write_leaves_nothing(tmp_path):
    program = """if True:
        import os, signal
        from gridwarp._cli import main
        os.replace = lambda *_: signal.raise_signal(signal.SIGTERM)
        main("warp photo.png -o out.png --rotate 1".split())"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["photo.png"]


@pytest.mark.parametrize("name", ["in.png", "in.jpg", "in.tif", "in.npy"])
def test_a_truncated_file(tmp_path, refusal, name):
    warp(f"photo.png -o {name} --rotate 0 --size 60,80 --padding-mode wrap")
    whole = (tmp_path / name).read_bytes()
    for length in 10, len(whole) // 2, len(whole) - 30:
        (tmp_path / name).write_bytes(whole[:length])
        assert f"{name} is truncated" in refusal(f"{name} -o out.png --rotate 1 --mode linear")


def test_a_header_that_claims_too_much(tmp_path, refusal):
    png = bytearray((tmp_path / "photo.png").read_bytes())
    png[16:24] = struct.pack(">II", 10**6, 10**6)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    assert "header claims" in refusal("huge.png -o out.png --rotate 1")
    (tmp_path / "huge.flo").write_bytes(b"PIEH" + struct.pack("<ii", 10**6, 10**6))
    assert "header claims" in refusal("photo.png -o out.png --flow huge.flo")
    with open("huge.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        )
    assert "truncated" in refusal("huge.npy -o out.npy --rotate 1")


def test_a_compressed_file_that_claims_more_rows_is_not_padded(tmp_path, refusal):
    tifffile.imwrite("in.tif", PHOTO, compression="zlib", rowsperstrip=2)
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        file.pages[0].tags["ImageLength"].overwrite(600)
    assert "header claims" in refusal("in.tif -o out.png --rotate 1")
    tifffile.imwrite("in.tif", PHOTO, compression="zlib", tile=(16, 16))
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        file.pages[0].tags["TileLength"].overwrite(2**30)
    assert "header claims" in refusal("in.tif -o out.png --rotate 1")
    Image.fromarray(PHOTO).save("in.jpg")
    jpeg = bytearray((tmp_path / "in.jpg").read_bytes())
    at = jpeg.index(b"\xff\xc0") + 5
    jpeg[at : at + 4] = struct.pack(">HH", 1000, 1000)
    (tmp_path / "in.jpg").write_bytes(jpeg)
    assert "header claims" in refusal("in.jpg -o out.png --rotate 1")


def test_unusual_tiff_colours_are_converted_or_refused(refusal):
    tifffile.imwrite("in.tif", np.array([[0, 1, 15]], np.uint8), bitspersample=4)
    warp("in.tif -o out.npy --rotate 0")
    assert np.load("out.npy").tolist() == [[0, 17, 255]]
    Image.fromarray(PHOTO).convert("YCbCr").save("in.tif")
    assert "YCBCR" in refusal("in.tif -o out.png --rotate 0")
    Image.fromarray(PHOTO).convert("P").convert("PA").save("in.tif")
    assert "PALETTE" in refusal("in.tif -o out.png --rotate 0")


def test_the_tiff_library_adds_no_lines_of_its_own(tmp_path, refusal, caplog):
    Image.fromarray(PHOTO).save("in.tif", compression="tiff_lzw")
    (tmp_path / "in.tif").write_bytes((tmp_path / "in.tif").read_bytes()[:50])
    assert "has no image" in refusal("in.tif -o out.png --rotate 0")
    assert not caplog.records


@pytest.mark.parametrize("size", ["a,b", "0,5", "5", "-1,4", f"{2**70},3"])
def test_a_bad_size(refusal, size):
    assert "--size is" in refusal(f"photo.png -o out.png --rotate 3 --size={size}")


@pytest.mark.parametrize("name", ["out.png", "out.jpg"])
def test_a_size_that_the_format_cannot_hold(refusal, name):
    assert f"{name} cannot" in refusal(f"photo.png -o {name} --rotate 3 --size 1,1000001")


def test_other_refusals(tmp_path, refusal):
    Image.fromarray(PHOTO).save("wrong.png", "GIF")
    assert "it is a GIF file" in refusal("wrong.png -o out.png --rotate 1")
    np.save("flow.npy", np.zeros((5, 8, 2)))
    assert "the flow has the size (5, 8)" in refusal("photo.png -o out.png --flow flow.npy")
    (tmp_path / "link.png").symlink_to("photo.png")
    assert "overwrite the input" in refusal("photo.png -o link.png --rotate 1")
    assert "overwrite the input" in refusal("photo.png -o flow.npy --flow flow.npy --size 5,8")
    assert "cannot hold 2 channels of float64" in refusal("flow.npy -o out.png --rotate 1")
    assert "No such file" in refusal("absent.png -o out.png --rotate 1")
    assert "--flow, --matrix or --rotate" in refusal("photo.png -o out.png")
