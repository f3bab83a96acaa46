"""Reads and writes pictures and arrays for the command line."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gridwarp._picture import Picture, Unsuitable

_BY_SUFFIX = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".npy": "NumPy",
    ".flo": "Middlebury flow",
}
PICTURES = ("PNG", "JPEG", "TIFF", "NumPy")
FLOWS = ("Middlebury flow", "NumPy")


def format_for(path: Path, *allowed: str) -> str:
    kind = _BY_SUFFIX.get(path.suffix.lower())
    if kind is None or kind not in allowed:
        suffixes = ", ".join(suffix for suffix, name in _BY_SUFFIX.items() if name in allowed)
        raise ValueError(f"{path} has an unknown suffix, expected one of {suffixes}")
    return kind


def read(path: Path, allowed: tuple[str, ...]) -> Picture:
    """An array or a flow goes by its suffix, and a picture by what the libraries find in it."""
    reader = {".npy": _read_npy, ".flo": _read_flo}.get(path.suffix.lower(), _read_picture)
    if reader is not _read_picture or "PNG" not in allowed:
        format_for(path, *allowed)
    path.open("rb").close()  # so that a missing file is not called a damaged one
    try:
        with warnings.catch_warnings(), _needing_libraries():
            warnings.simplefilter("ignore")
            picture = reader(path)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each library has kinds of its own
        reason = str(error).splitlines()[0][:200] if str(error) else type(error).__name__
        verdict = "cannot be used" if isinstance(error, Unsuitable) else "is truncated or damaged"
        raise ValueError(f"{path} {verdict}: {reason}") from error
    if picture is None:
        raise ValueError(
            f"{path} is truncated, damaged, or of a kind that the libraries do not open"
        )
    return picture


@contextlib.contextmanager
def _needing_libraries() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError("pictures need more packages: pip install 'gridwarp[images]'") from error


def _read_picture(path: Path) -> Picture | None:
    from gridwarp import _png_and_jpeg, _tiff

    if image := _png_and_jpeg.open_with_pillow(path, ["PNG", "JPEG"]):
        with image:
            return _png_and_jpeg.read(path, image)
    if picture := _tiff.read(path):
        return picture
    if image := _png_and_jpeg.open_with_pillow(path, None):
        with image:
            raise Unsuitable(f"it is a {image.format} file, and not a PNG, JPEG or TIFF")
    return None


def _read_npy(path: Path) -> Picture:
    # Mapped, so that NumPy holds the header to the file's size and allocates nothing.
    return Picture(np.lib.format.open_memmap(path, "r"), is_array=True)


def _read_flo(path: Path) -> Picture:
    ((tag, width, height),) = np.fromfile(path, "S4, <i4, <i4", 1).tolist()
    if tag != b"PIEH":
        raise Unsuitable("it is not a Middlebury flow")
    if min(width, height) < 1 or 12 + 8 * width * height != path.stat().st_size:
        raise ValueError(
            f"its header claims {width} x {height} vectors, but it has {path.stat().st_size} bytes"
        )
    return Picture(np.fromfile(path, "<f4", offset=12).reshape(height, width, 2), is_array=True)


def encode(picture: Picture, path: Path) -> bytes:
    """Return the contents of a file of that name. What the format cannot hold is an error."""
    kind = format_for(path, *PICTURES)
    if kind == "NumPy":
        file = io.BytesIO()
        np.save(file, picture.in_colours().pixels)
        return file.getvalue()
    with _needing_libraries():
        from gridwarp import _png_and_jpeg, _tiff
    return _tiff.encode(picture) if kind == "TIFF" else _png_and_jpeg.encode(picture, path, kind)
