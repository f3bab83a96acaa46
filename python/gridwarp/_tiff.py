"""TIFF files, by way of tifffile."""

from __future__ import annotations

import contextlib
import io
import logging
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from gridwarp._picture import (
    ALPHA,
    CENTIMETRE,
    DEFLATE_RATIO,
    INCH,
    NO_UNIT,
    ORIENTATION,
    UNSPECIFIED,
    Picture,
    Unsuitable,
    as_resolution,
    require_room,
)

_RATIOS = {"NONE": 1, "ADOBE_DEFLATE": DEFLATE_RATIO, "DEFLATE": DEFLATE_RATIO}
_ANY_RATIO = 1 << 16
# tifffile logs these, and goes on without the planes that it cannot find.
_LOST_PLANES = "TiffPages|ImageJ series|OME series"
_PER_CENTIMETRE = {CENTIMETRE: 1, 4: 10, 5: 10_000}  # millimetres and micrometres too
_IMAGEJ_KEYS = "unit", "yunit", "zunit", "spacing", "finterval", "fps", "mode", "min", "max"


def read(path: Path) -> Picture | None:
    """Return None if tifffile does not take it for a TIFF."""
    with _complaints() as complaints:
        try:
            file = tifffile.TiffFile(path)
        except tifffile.TiffFileError as error:
            if "not a TIFF" in str(error):
                return None
            raise
        with file:
            series = _only_series(file)
            _check_sizes(path, series)
            if lost := [each for each in complaints if re.search(_LOST_PLANES, each)]:
                raise ValueError(lost[0].split("> ", 1)[-1])
            return _read_series(file, series)


@contextlib.contextmanager
def _complaints() -> Iterator[list[str]]:
    """Collect what tifffile logs, which then is not printed."""
    messages: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            messages.append(record.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(collect)
    try:
        yield messages
    finally:
        logger.removeFilter(collect)


def _only_series(file: Any) -> Any:
    if not file.pages:
        raise ValueError("it has no image")
    page = file.pages[0]
    if len(file.pages) == 1 and not _may_have_planes_behind(page):
        # A plane that was taken out of a stack often keeps the description of all of it.
        return tifffile.TiffPageSeries([page], page.shape, page.dtype, page.axes)
    # tifffile takes any page of half the size for a preview, but only these two marks say so.
    levels = [level for each in file.series for level in each.levels]
    series = [
        each for each in levels if not (each.keyframe.is_reduced or each.keyframe.is_subifd)
    ] or levels
    if len(series) > 1:
        shapes = ", ".join(str(each.shape) for each in series[:3]) + ", ..." * (len(series) > 3)
        raise Unsuitable(f"it holds {len(series)} separate images, of the shapes {shapes}")
    return series[0]


def _may_have_planes_behind(page: Any) -> bool:
    """ImageJ gives a large stack one page, and puts the other planes right after the first."""
    if not page.is_contiguous or page.offset > page.dataoffsets[0]:
        return False
    return bool(page.parent.filehandle.size > page.dataoffsets[0] + page.nbytes + 1)


def _read_series(file: Any, series: Any) -> Picture:
    page = series.keyframe
    colours = _colours(series)
    try:
        pixels = series.asarray()
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, NotImplementedError) or "not supported" in str(error):
            raise Unsuitable(f"tifffile cannot decode it: {error}") from error
        raise
    pixels, stack = _as_planes(pixels, page, series.axes)
    extras = _extras(page, 3 if colours == "RGB" else 1)
    picture = Picture(
        pixels, stack, extras=extras, is_planar=page.shaped[0] > 1, **_metadata(file, page)
    )
    bits = page.bitspersample
    if pixels.dtype.kind in "ub" and (pixels.dtype == bool or bits < 8 * pixels.itemsize):
        picture = replace(picture, bits=bits)
    if colours == "PALETTE":
        indices = pixels.view(np.uint8) if pixels.dtype == bool else pixels
        # Some programs put colours of 8 bits there as they are.
        palette = page.colormap.T.astype(np.uint8 if page.colormap.max() < 256 else np.uint16)
        picture = replace(picture, pixels=indices, palette=palette, bits=None)
        if indices.max(initial=0) >= len(page.colormap.T) or indices.dtype.kind != "u":
            raise ValueError("its palette does not cover its pixels")
    else:
        picture = replace(picture, is_white_zero=colours == "MINISWHITE")
        picture = replace(picture, pixels=_as_shown(picture))
    return picture.upright(page.tags.valueof(ORIENTATION))


def _as_planes(pixels: NDArray[Any], page: Any, axes: str) -> tuple[NDArray[Any], str]:
    """Return them as (*stack, H, W), with any channels last, and the letters of the stack."""
    separate, _, height, width, adjacent = page.shaped
    planes = pixels.size // (separate * height * width * adjacent)
    # The series may call its last axes otherwise than its pages do, but its first are the stack.
    count = next(
        (n for n in range(pixels.ndim + 1) if math.prod(pixels.shape[:n]) == planes), pixels.ndim
    )
    sizes, stack = pixels.shape[:count], axes[:count]
    if math.prod(sizes) != planes or (separate > 1 and page.imagedepth > 1):
        raise Unsuitable(f"its axes are {axes}, in pages of {page.axes}")
    pixels = np.moveaxis(pixels.reshape(planes, separate, height, width, adjacent), 1, -1)
    channels = (separate * adjacent,) * (separate * adjacent > 1)
    return pixels.reshape(*sizes, height, width, *channels), stack


def _check_sizes(path: Path, series: Any) -> None:
    key = series.keyframe
    if not all(isinstance(size, int) for size in (*key.shape, *key.chunks)):
        raise ValueError("its size is not one number")
    if not isinstance(key.bitspersample, int):
        raise Unsuitable(f"its channels have different depths, of {key.bitspersample} bits")
    if key.dtype is None:
        raise Unsuitable(f"its samples of {key.bitspersample} bits are of no type of NumPy's")
    if key.size == 0:
        raise ValueError("it has no pixels")
    is_sparse = 0 in key.databytecounts
    ratio = _ANY_RATIO if is_sparse else _RATIOS.get(_name_of(key.compression), _ANY_RATIO)
    samples = max(series.size, math.prod(key.chunks))  # a tile may be larger than the image
    require_room(path, samples * key.bitspersample // 8, ratio)
    for page in series.pages:
        if page is None or page.parent is not key.parent:
            raise Unsuitable("some of its planes are in other files, or missing")
        # tifffile would make up the pieces that are missing.
        if (claimed := math.prod(key.chunked)) > len(page.dataoffsets):
            raise ValueError(
                f"its header claims {claimed} strips or tiles, but it has {len(page.dataoffsets)}"
            )
        require_room(path, max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))))


def _name_of(code: Any) -> str:
    return str(getattr(code, "name", f"of the unknown kind {code}"))


def _colours(series: Any) -> str:
    page = series.keyframe
    colours = _name_of(page.photometric)
    if colours == "YCBCR" and _name_of(page.compression) == "JPEG" and page.planarconfig == 1:
        colours = "RGB"  # once decoded
    if colours == "MINISWHITE" and "PhotometricInterpretation" not in page.tags:
        colours = "MINISBLACK"  # scientific programs leave the tag out
    counts = {"MINISBLACK": range(1, 1 << 16), "RGB": range(3, 1 << 16), "PALETTE": (1,)}
    if page.samplesperpixel not in {**counts, "MINISWHITE": (1,)}.get(colours, ()):
        raise Unsuitable(
            f"its colours are {colours} in {page.samplesperpixel} channels, and not grey, RGB or a "
            "plain palette"
        )
    if colours == "PALETTE" and not all(
        np.array_equal(each.aspage().colormap, page.colormap) for each in series.pages
    ):
        raise Unsuitable("its planes have different palettes")
    return colours


def _extras(page: Any, colours: int) -> tuple[int, ...]:
    count = page.samplesperpixel - colours
    if len(page.extrasamples) == count:
        return tuple(each if each <= ALPHA else UNSPECIFIED for each in map(int, page.extrasamples))
    # OpenCV leaves the tag out, and means alpha.
    return (ALPHA,) if (colours, count) == (3, 1) else (UNSPECIFIED,) * count


def _metadata(file: Any, page: Any) -> dict[str, Any]:
    ratios = [page.tags.valueof(name) for name in ("XResolution", "YResolution")]
    is_given = all(isinstance(each, tuple) and len(each) == 2 and each[1] for each in ratios)
    unit, profile = page.tags.valueof("ResolutionUnit", INCH), page.iccprofile
    scale = _PER_CENTIMETRE.get(unit, 1)
    resolution = [scale * each[0] / each[1] for each in ratios] if is_given else None
    imagej = file.imagej_metadata
    return {
        "profile": profile if isinstance(profile, bytes) else None,
        "resolution": as_resolution(resolution),
        "unit": CENTIMETRE if unit in _PER_CENTIMETRE else INCH if unit == INCH else NO_UNIT,
        "imagej": imagej and {key: _escaped(imagej[key]) for key in _IMAGEJ_KEYS if key in imagej},
    }


def _escaped(value: Any) -> str:
    """A description must be ASCII, and ImageJ reads Java's escapes."""
    return re.sub(r"[^ -~]", lambda match: f"\\u{ord(match[0]):04X}", str(value))


def _as_shown(picture: Picture) -> NDArray[Any]:
    """Make 0 black, and stretch fewer than 8 bits to 8."""
    pixels = picture.pixels
    if picture.bits is not None and picture.bits < 8:
        pixels = (pixels.astype(np.uint16) * 255 // (2**picture.bits - 1)).astype(np.uint8)
    return _inverted(pixels, picture.bits) if picture.is_white_zero else pixels


def _inverted(pixels: NDArray[Any], bits: int | None) -> NDArray[Any]:
    if pixels.dtype.kind != "u":  # only a TIFF can hold these, and it gets the tag again
        return pixels
    white = 2 ** (bits if bits and bits > 8 else 8 * pixels.itemsize) - 1
    inverted: NDArray[Any] = white - pixels.clip(max=white)
    return inverted


def _as_stored(picture: Picture) -> tuple[NDArray[Any], int | None]:
    """Undo `_as_shown`. Values that no longer fit the file's few bits get their whole type."""
    pixels, bits = picture.pixels, picture.bits
    if picture.is_white_zero:
        pixels = _inverted(pixels, bits)
    if bits is None or (bits == 1 and picture.channels > 1):
        return pixels, None
    largest = 2**bits - 1
    if bits > 8:
        return pixels, bits if pixels.max() <= largest else None
    few = ((pixels.astype(np.uint16) * largest + 254) // 255).astype(np.uint8)
    if not np.array_equal(few.astype(np.uint16) * 255 // largest, pixels):
        return pixels, None
    return (few.astype(bool), None) if bits == 1 else (few, bits)


def encode(picture: Picture) -> bytes:
    if picture.palette is not None and (
        picture.palette.shape[1] > 3 or len(picture.palette) > 1 << 16
    ):
        picture = picture.in_colours()
    channels, extras = picture.channels, picture.extras
    if picture.is_array:
        extras = (UNSPECIFIED,) * (0 if channels == 3 else channels - 1)
    pixels, bits = _as_stored(picture)
    pixels = pixels.reshape(pixels.shape[: len(picture.stack) + 2] + (channels,) * (channels > 1))
    grey = "miniswhite" if picture.is_white_zero else "minisblack"
    options: dict[str, Any] = {
        "photometric": "rgb" if channels - len(extras) == 3 else grey,
        "planarconfig": "contig" if channels > 1 else None,
        "extrasamples": extras or None,
        "bitspersample": bits,
        "iccprofile": picture.profile,
        "metadata": {"axes": picture.stack + "YX" + "S" * (channels > 1)},
    }
    if picture.is_planar and channels > 1:
        pixels = np.moveaxis(pixels, -1, -3)
        options |= {"planarconfig": "separate", "metadata": {"axes": picture.stack + "SYX"}}
    if picture.resolution:
        options |= {"resolution": picture.resolution, "resolutionunit": picture.unit}
    if (palette := picture.palette) is not None:
        pixels = pixels.astype(np.uint8 if len(palette) <= 256 else np.uint16)
        colormap = np.zeros((3, 1 << 8 * pixels.itemsize), np.uint16)
        colormap[:, : len(palette)] = palette.T * np.uint16(257 if palette.itemsize == 1 else 1)
        options |= {"photometric": "palette", "colormap": colormap}
    if picture.imagej is not None and _suits_imagej(picture, pixels):
        options["metadata"] |= picture.imagej
        options |= {"imagej": True, "planarconfig": None}
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def _suits_imagej(picture: Picture, pixels: NDArray[Any]) -> bool:
    is_grey = picture.channels == 1 and pixels.dtype.name in ("uint8", "uint16", "int16", "float32")
    is_rgb = picture.channels == 3 and pixels.dtype == np.uint8 and not picture.extras
    is_in_order = picture.stack == "".join(axis for axis in "TZC" if axis in picture.stack)
    is_plain = picture.bits is None and not picture.is_planar
    is_plain = is_plain and (picture.palette is None or pixels.dtype == np.uint8)
    return (is_grey or is_rgb) and is_in_order and is_plain
