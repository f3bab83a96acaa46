"""PNG and JPEG files. Pillow does all but decode and encode 16-bit colour, which it cuts to 8."""

from __future__ import annotations

import contextlib
import io
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin, UnidentifiedImageError

from gridwarp._picture import (
    ALPHA,
    DEFLATE_RATIO,
    MULTIPLIED_ALPHA,
    ORIENTATION,
    UNSPECIFIED,
    Picture,
    Unsuitable,
    as_resolution,
    colours_of,
    require_room,
)

_JPEG_RATIO = 512  # pixels to a byte: a block of 64 takes at least one bit
_LONGEST_SIDE = {"PNG": 1_000_000, "JPEG": 65_500}  # that libpng and libjpeg take
_MOST_DPI = {"PNG": 10**8, "JPEG": 65_535}
# Pillow's names for the chunks that say what a PNG's colours are, in place of a profile.
_COLOUR_CHUNKS = {"gamma": b"gAMA", "chromaticity": b"cHRM", "srgb": b"sRGB"}
_PNG_HEADER_BYTES = 33  # the signature and the first chunk, after which metadata may stand


def open_with_pillow(path: Path, formats: list[str] | None) -> Any:
    """Return None if the file is of none of those formats."""
    Image.MAX_IMAGE_PIXELS = None  # the claim is held to the file's size instead
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # a profile may be large
    try:
        return Image.open(path, formats=formats)
    except UnidentifiedImageError:
        return None


def read(path: Path, image: Any) -> Picture:
    fields = _read_png(path, image) if image.format == "PNG" else _read_jpeg(path, image)
    # A profile for ink would be wrong for the colours that are made of it.
    profile = None if image.mode == "CMYK" else image.info.get("icc_profile")
    picture = Picture(**fields, profile=profile, resolution=as_resolution(image.info.get("dpi")))
    orientation = None
    with contextlib.suppress(SyntaxError, struct.error):  # Pillow's errors for EXIF that is junk
        orientation = image.getexif().get(ORIENTATION)
    return picture.upright(orientation)


def _read_jpeg(path: Path, image: Any) -> dict[str, Any]:
    require_room(path, math.prod(image.size), _JPEG_RATIO)
    return {"pixels": np.asarray(image if image.mode == "L" else image.convert("RGB"))}


def _read_png(path: Path, image: Any) -> dict[str, Any]:
    if image.n_frames > 1:
        raise Unsuitable(
            f"it is an animated PNG of {image.n_frames} frames; save it as a TIFF stack"
        )
    least_bits = 1 if image.mode in ("1", "L", "P") else 8 * len(image.getbands())
    require_room(path, math.prod(image.size) * least_bits // 8, DEFLATE_RATIO)
    fields = {"png_colours": {key: image.info[key] for key in _COLOUR_CHUNKS if key in image.info}}
    if image.mode == "P":
        indices = np.asarray(image)
        mode = "RGBA" if "transparency" in image.info else "RGB"
        image.apply_transparency()
        palette = np.array(image.getpalette(mode), np.uint8).reshape(-1, len(mode))
        if (missing := int(indices.max()) + 1 - len(palette)) > 0:  # decoders show these as black
            palette = np.vstack([palette, np.array([[0, 0, 0, 255][: len(mode)]] * missing, "u1")])
        return {**fields, "pixels": indices, "palette": palette}
    pixels = imagecodecs.png_decode(path.read_bytes())
    extras = (ALPHA,) if pixels.ndim == 3 and pixels.shape[2] in (2, 4) else ()
    return {**fields, "pixels": pixels, "extras": extras, "bits": 1 if image.mode == "1" else None}


def encode(picture: Picture, path: Path, kind: str) -> bytes:
    palette = None if picture.palette is None else colours_of(picture.palette)
    if kind == "JPEG" and palette is not None and palette.dtype != np.uint8:
        picture = replace(picture, palette=(palette >> 8).astype(np.uint8))
    if kind == "JPEG" or palette is None or len(palette) > 256 or palette.dtype != np.uint8:
        picture, palette = picture.in_colours(), None
    _require_fit(picture, path, kind)
    pixels = picture.pixels
    pixels = np.ascontiguousarray(
        pixels.reshape(pixels.shape[:2]) if picture.channels == 1 else pixels
    )
    options: dict[str, Any] = {"icc_profile": picture.profile}
    if picture.dpi and max(picture.dpi) <= _MOST_DPI[kind]:
        options["dpi"] = picture.dpi
    if kind == "JPEG":
        return _saved(Image.fromarray(pixels), "JPEG", quality=95, **options)
    options["pnginfo"] = _colour_chunks(picture.png_colours)
    if palette is not None:
        image = Image.fromarray(pixels.astype(np.uint8))
        image.putpalette(palette.tobytes(), "RGBA"[: palette.shape[1]])
        return _saved(image, "PNG", **options)
    if picture.bits == 1 and pixels.ndim == 2 and np.isin(pixels, (0, 255)).all():
        return _saved(Image.fromarray(pixels > 0), "PNG", **options)
    return _png_of(pixels, options)


def _saved(image: Any, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def _colour_chunks(colours: dict[str, Any]) -> Any:
    info = PngImagePlugin.PngInfo()
    for key, value in colours.items():
        numbers = np.uint8(value) if key == "srgb" else np.round(np.multiply(value, 1e5))
        info.add(_COLOUR_CHUNKS[key], np.array(numbers, "u1" if key == "srgb" else ">u4").tobytes())
    return info


def _png_of(pixels: NDArray[Any], options: dict[str, Any]) -> bytes:
    """imagecodecs writes any depth but no metadata, so that comes from a PNG of Pillow's."""
    contents, file = imagecodecs.png_encode(pixels), io.BytesIO()
    file.write(contents[:_PNG_HEADER_BYTES])
    for name, data, _checksum in PngImagePlugin.getchunks(Image.new("L", (1, 1)), **options):
        if name not in (b"IHDR", b"IDAT", b"IEND"):
            PngImagePlugin.putchunk(file, name, data)
    file.write(contents[_PNG_HEADER_BYTES:])
    return file.getvalue()


def _require_fit(picture: Picture, path: Path, kind: str) -> None:
    pixels, channels = picture.pixels, picture.channels
    types, counts = (("uint8", "uint16"), (1, 2, 3, 4)) if kind == "PNG" else (("uint8",), (1, 3))
    what = None
    if picture.stack:
        what = "a volume or a stack of planes"
    elif picture.palette is None and (pixels.dtype.name not in types or channels not in counts):
        what = (
            f"{channels} channels of {pixels.dtype.name}"
            + ", one of them alpha" * picture.has_alpha
        )
    elif channels in (2, 4) and picture.extras[-1:] == (MULTIPLIED_ALPHA,):
        what = "colours multiplied by alpha"
    elif channels == 4 and picture.extras == (UNSPECIFIED,):
        what = "RGB with a fourth channel that is not alpha"
    elif max(pixels.shape[:2]) > _LONGEST_SIDE[kind]:
        what = f"a side of over {_LONGEST_SIDE[kind]} pixels"
    if what:
        raise ValueError(f"{path} cannot hold {what}; write .tif or .npy")
