"""What the command line keeps of an image file."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# What a channel beyond the colours is, and the unit of a resolution, by TIFF's numbers.
UNSPECIFIED, MULTIPLIED_ALPHA, ALPHA = 0, 1, 2
NO_UNIT, INCH, CENTIMETRE = 1, 2, 3

ORIENTATION = 274  # the tag, in EXIF and TIFF alike
DEFLATE_RATIO = 1032  # the most bytes that one byte of it can stand for


class Unsuitable(ValueError):
    """The file is whole, but holds something that cannot be warped."""


@dataclass(frozen=True)
class Picture:
    pixels: NDArray[Any]  # (*stack, H, W), with or without channels last. 0 is black
    stack: str = ""  # a letter for each axis before the rows, such as "TZ"
    is_array: bool = False  # so nothing says what its axes or values mean
    extras: tuple[int, ...] = ()  # what each channel after the colours is
    palette: NDArray[Any] | None = None  # (count, 3 or 4): then the pixels are indices
    # How the file stored its values, so that one of the same format can do so again.
    bits: int | None = None  # if that is not the size of their type
    is_white_zero: bool = False
    is_planar: bool = False
    # Metadata
    profile: bytes | None = None
    resolution: tuple[float, float] | None = None  # pixels to a unit, x first
    unit: int = INCH
    png_colours: dict[str, Any] = field(default_factory=dict)  # gamma and the like
    imagej: dict[str, Any] | None = None

    @property
    def channels(self) -> int:
        return self.pixels.shape[-1] if self.pixels.ndim > len(self.stack) + 2 else 1

    @property
    def has_alpha(self) -> bool:
        """As the last channel, which the others are not multiplied by."""
        return self.extras[-1:] == (ALPHA,)

    @property
    def dpi(self) -> tuple[float, ...] | None:
        if self.resolution is None or self.unit == NO_UNIT:
            return None
        return tuple(each * (2.54 if self.unit == CENTIMETRE else 1) for each in self.resolution)

    def in_colours(self) -> Picture:
        if self.palette is None:
            return self
        colours = colours_of(self.palette)
        extras = (ALPHA,) * (colours.shape[1] - 3)
        return replace(self, pixels=colours[self.pixels], palette=None, extras=extras, bits=None)

    def upright(self, orientation: Any) -> Picture:
        pixels, resolution, rows = self.pixels, self.resolution, len(self.stack)
        if orientation in (5, 6, 7, 8):
            pixels, resolution = pixels.swapaxes(rows, rows + 1), resolution and resolution[::-1]
        flips = (3, 4, 7, 8), (2, 3, 6, 7)
        axes = [rows + axis for axis in (0, 1) if orientation in flips[axis]]
        pixels = np.ascontiguousarray(np.flip(pixels, tuple(axes)))
        return replace(self, pixels=pixels, resolution=resolution)


def colours_of(palette: NDArray[Any]) -> NDArray[Any]:
    """TIFF's palettes have 16 bits, but nearly all are made of 8, times 256 or 257."""
    if palette.dtype == np.uint8:
        return palette
    high, low = np.divmod(palette, 256)
    return high.astype(np.uint8) if ((low == 0) | (low == high)).all() else palette


def as_resolution(values: Any) -> tuple[float, float] | None:
    """Return None for what is absent or makes no sense."""
    pair = np.asarray(values or (), float)
    is_sound = pair.shape == (2,) and bool(((pair > 1e-9) & (pair < 2**31)).all())
    return (float(pair[0]), float(pair[1])) if is_sound else None


def require_room(path: Path, claimed: int, ratio: int = 1) -> None:
    """`ratio` is the most bytes of pixels that one byte of the file can stand for."""
    if claimed > (size := path.stat().st_size) * ratio:
        raise ValueError(f"its header claims {claimed} bytes, which a file of {size} cannot hold")
