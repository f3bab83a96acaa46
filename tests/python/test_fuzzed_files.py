"""Damaged files get a result or a one-line error, and nothing else."""

import contextlib
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridwarp import _images
from gridwarp._matrix_file import read_matrix

PIXELS = np.arange(72, dtype=np.uint8).reshape(4, 6, 3)
EDITS = st.lists(
    st.tuples(st.integers(0, 300), st.integers(0, 4), st.binary(max_size=4)), min_size=1, max_size=3
)
WORDS = [
    *"0123456789.,;[]() \n\t-e#=",
    "1e999",
    "nan",
    "array(",
    "\ufeff",
    "\N{ARABIC-INDIC DIGIT ONE}",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzed")


def assert_read_or_refused(read, path):
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        try:
            result = read(path)
        except ValueError as error:
            result = str(error)
    assert printed.getvalue() == ""
    if isinstance(result, str):
        assert str(path) in result
        assert "\n" not in result


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".npy", ".flo"])
@given(edits=EDITS)
def test_pictures_and_flows(folder, suffix, edits):
    path = folder / f"file{suffix}"
    flow = b"PIEH" + np.array([3, 2], "<i4").tobytes() + bytes(48)
    contents = bytearray(
        flow if suffix == ".flo" else _images.encode(_images.Picture(PIXELS), path)
    )
    for at, length, replacement in edits:
        contents[at % len(contents) : at % len(contents) + length] = replacement
    path.write_bytes(contents)
    assert_read_or_refused(lambda path: _images.read(path, _images.PICTURES + _images.FLOWS), path)


@given(
    text=st.lists(st.sampled_from(WORDS), max_size=40).map("".join),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_matrices(folder, text, encoding):
    path = folder / "matrix.txt"
    path.write_text(text, encoding)
    assert_read_or_refused(read_matrix, path)
