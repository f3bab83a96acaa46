"""Reads and writes pictures and arrays for the command line. Pictures are (H, W) or (H, W, C)."""

from __future__ import annotations

import io
import logging
import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BY_SUFFIX = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".npy": "NumPy",
    ".flo": "Middlebury flow",
}
_BY_START = {
    b"\x89PNG": "PNG",
    b"\xff\xd8\xff": "JPEG",
    b"II*\0": "TIFF",
    b"MM\0*": "TIFF",
    b"II+\0": "TIFF",
    b"MM\0+": "TIFF",
    b"\x93NUMPY": "NumPy",
    b"PIEH": "Middlebury flow",
}
_ORIENTATION = 274  # the tag, in EXIF and TIFF alike
# The most bytes of pixels that one byte of a file can stand for.
_DEFLATE_RATIO, _JPEG_RATIO, _ANY_RATIO = 1032, 512, 1 << 16
_TIFF_RATIOS = {"NONE": 1, "ADOBE_DEFLATE": _DEFLATE_RATIO, "DEFLATE": _DEFLATE_RATIO}
_LONGEST_SIDE = {"PNG": 1_000_000, "JPEG": 65_500}  # that libpng and libjpeg take


@dataclass
class Picture:
    pixels: NDArray[Any]
    has_alpha: bool = False  # as the last channel, which the others are not multiplied by
    is_array: bool = False  # so nothing says what its axes or values mean


def format_for(path: Path, *allowed: str) -> str:
    kind = _BY_SUFFIX.get(path.suffix.lower())
    if kind is None or kind not in allowed:
        suffixes = ", ".join(suffix for suffix, name in _BY_SUFFIX.items() if name in allowed)
        raise ValueError(f"{path} has an unknown suffix, expected one of {suffixes}")
    return kind


PICTURES = ("PNG", "JPEG", "TIFF", "NumPy")
FLOWS = ("Middlebury flow", "NumPy")


def read(path: Path, allowed: tuple[str, ...]) -> Picture:
    kind = format_for(path, *allowed)
    with open(path, "rb") as file:
        start = file.read(8)
    found = next((name for magic, name in _BY_START.items() if start.startswith(magic)), None)
    if found != kind:
        raise ValueError(
            f"{path} is named as a {kind} file, but "
            + (f"holds {found}" if found else "is not one")
        )
    reader = {"PNG": _read_png, "JPEG": _read_jpeg, "TIFF": _read_tiff, "NumPy": _read_npy}.get(
        kind, _read_flo
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return reader(path)
    except ImportError as error:
        raise _needs_libraries(kind) from error
    except MemoryError:
        raise
    except Exception as error:  # each library has kinds of its own
        reason = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise ValueError(
            f"{path} is truncated or damaged, or an unusual {kind} file: {reason}"
        ) from error


def _needs_libraries(kind: str) -> ImportError:
    return ImportError(f"{kind} files need more packages: pip install 'gridwarp[images]'")


def _require_room(path: Path, claimed: int, ratio: int = 1) -> None:
    if claimed > (size := path.stat().st_size) * ratio:
        raise ValueError(f"its header claims {claimed} bytes, which a file of {size} cannot hold")


def _upright(pixels: NDArray[Any], orientation: Any) -> NDArray[Any]:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    rows, columns = (-1 if orientation in flips else 1 for flips in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(pixels[::rows, ::columns])


def _open_with_pillow(path: Path) -> Any:
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # the claim is held to the file's size instead
    return Image.open(path)


def _read_png(path: Path) -> Picture:
    import imagecodecs

    contents = path.read_bytes()
    with _open_with_pillow(path) as image:
        bits, colour = contents[24:26]
        _require_room(
            path,
            math.prod(image.size) * bits * {2: 3, 4: 2, 6: 4}.get(colour, 1) // 8,
            _DEFLATE_RATIO,
        )
        orientation = image.getexif().get(_ORIENTATION)
    pixels = imagecodecs.png_decode(contents)  # Pillow would cut 16-bit colour to 8
    return Picture(_upright(pixels, orientation), pixels.ndim == 3 and pixels.shape[2] in (2, 4))


def _read_jpeg(path: Path) -> Picture:
    with _open_with_pillow(path) as image:
        _require_room(path, math.prod(image.size), _JPEG_RATIO)
        pixels = np.asarray(image if image.mode == "L" else image.convert("RGB"))
        return Picture(_upright(pixels, image.getexif().get(_ORIENTATION)))


def _read_tiff(path: Path) -> Picture:
    import tifffile

    logging.getLogger("tifffile").disabled = True  # what matters is raised
    with tifffile.TiffFile(path) as file:
        if not file.pages:
            raise ValueError("it has no image")
        if len(file.pages) > 1:
            raise ValueError(f"it has {len(file.pages)} pages, expected 1; give a volume as .npy")
        page: Any = file.pages[0]
        _check_tiff_sizes(path, page)
        colours = _tiff_colours(page)
        pixels = page.asarray()
        pixels = np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels
        if colours == "PALETTE":
            pixels = (page.colormap.T[pixels] >> 8).astype(np.uint8)
        elif page.bitspersample < 8:
            pixels = (pixels.astype(np.uint16) * 255 // (2**page.bitspersample - 1)).astype(
                np.uint8
            )
        return Picture(
            _upright(pixels, page.tags.valueof(_ORIENTATION)), page.extrasamples[-1:] == (2,)
        )


def _check_tiff_sizes(path: Path, page: Any) -> None:
    if not all(isinstance(size, int) for size in (*page.shape, *page.chunks, page.bitspersample)):
        raise ValueError("its size or bit depth is not one number")
    # tifffile would make up the pieces that are missing.
    if (claimed := math.prod(page.chunked)) > len(page.dataoffsets):
        raise ValueError(
            f"its header claims {claimed} strips or tiles, but it has {len(page.dataoffsets)}"
        )
    _require_room(path, max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))))
    ratio = _TIFF_RATIOS.get(page.compression.name, _ANY_RATIO)
    samples = max(page.size, math.prod(page.chunks))  # a tile may be larger than the image
    _require_room(path, samples * page.bitspersample // 8, ratio)


def _tiff_colours(page: Any) -> str:
    colours: str = page.photometric.name
    if colours == "YCBCR" and page.compression.name == "JPEG":
        colours = "RGB"  # once decoded
    any_axes = ("YX", "YXS", "SYX")
    axes = {"MINISBLACK": any_axes, "RGB": any_axes, "PALETTE": ("YX",)}
    if page.axes not in axes.get(colours, ()):
        raise ValueError(f"its colours are {colours} on the axes {page.axes}")
    if page.extrasamples[-1:] == (1,):
        raise ValueError("its colours are multiplied by alpha already")
    return colours


def _read_npy(path: Path) -> Picture:
    # Mapped, so that NumPy holds the header to the file's size and allocates nothing.
    return Picture(np.load(path, mmap_mode="r"), is_array=True)


def _read_flo(path: Path) -> Picture:
    width, height = map(int, np.fromfile(path, "<i4", 2, offset=4))
    if min(width, height) < 1 or 12 + 8 * width * height != path.stat().st_size:
        raise ValueError(
            f"its header claims {width} x {height} vectors, but it has {path.stat().st_size} bytes"
        )
    return Picture(np.fromfile(path, "<f4", offset=12).reshape(height, width, 2), is_array=True)


def encode(picture: Picture, path: Path) -> bytes:
    """Return the contents of a file of that name. What the format cannot hold is an error."""
    kind, pixels, file = format_for(path, *PICTURES), picture.pixels, io.BytesIO()
    if kind == "NumPy":
        np.save(file, pixels)
        return file.getvalue()
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    types, counts = {"PNG": (("uint8", "uint16"), (1, 2, 3, 4)), "JPEG": (("uint8",), (1, 3))}.get(
        kind, ((pixels.dtype.name,), (channels,))
    )
    if pixels.dtype.name not in types or channels not in counts:
        what = (
            f"{channels} channels of {pixels.dtype.name}"
            + ", one of them alpha" * picture.has_alpha
        )
        raise ValueError(f"{path} cannot hold {what}; write .tif or .npy")
    if max(pixels.shape[:2]) > _LONGEST_SIDE.get(kind, math.inf):
        raise ValueError(
            f"{path} cannot hold a side of over {_LONGEST_SIDE[kind]} pixels; write .tif or .npy"
        )
    pixels = np.ascontiguousarray(pixels.reshape(pixels.shape[:2]) if channels == 1 else pixels)
    try:
        import imagecodecs
        import tifffile
        from PIL import Image
    except ImportError as error:
        raise _needs_libraries(kind) from error
    if kind == "PNG":
        return bytes(imagecodecs.png_encode(pixels))
    if kind == "JPEG":
        Image.fromarray(pixels).save(file, "JPEG", quality=95)
    else:
        colours = 3 if channels - picture.has_alpha == 3 else 1
        extras = [0] * (channels - colours - picture.has_alpha) + [2] * picture.has_alpha
        tifffile.imwrite(
            file,
            pixels,
            photometric="rgb" if colours == 3 else "minisblack",
            planarconfig="contig" if channels > 1 else None,
            extrasamples=extras or None,
        )
    return file.getvalue()
