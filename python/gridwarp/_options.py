"""Brings options into the plain form that the extension and PyTorch's tracers take."""

from __future__ import annotations

from typing import Any, NamedTuple


class SampleOptions(NamedTuple):
    mode: str
    padding_mode: str
    align_corners: bool
    fill: tuple[float, ...]  # one value, or one for each channel


NO_FILL = (0.0,)


def sample_options(mode: str, padding_mode: str, align_corners: Any, fill: Any) -> SampleOptions:
    if not isinstance(mode, str):
        raise TypeError(f"mode is {mode!r}, expected a name such as 'linear'")
    if not isinstance(padding_mode, str):
        raise TypeError(f"padding_mode is {padding_mode!r}, expected a name such as 'zeros'")
    if align_corners not in (None, False, True):
        raise TypeError(f"align_corners is {align_corners!r}, expected True, False or None")
    values = (float(fill),) if isinstance(fill, (int, float)) else _fill_values(fill)
    return SampleOptions(mode, padding_mode, bool(align_corners), values)


def _fill_values(fill: Any) -> tuple[float, ...]:
    values = fill.tolist() if hasattr(fill, "tolist") else fill
    if not isinstance(values, (list, tuple)):
        values = [values]
    if values and not any(isinstance(value, (str, bytes)) for value in values):
        try:
            return tuple(float(value) for value in values)
        except TypeError:
            pass
    raise TypeError(f"fill is {fill!r}, expected a number, or one for each channel")


def check_device(device: Any) -> None:
    if device is not None and str(device) != "cpu":
        raise ValueError(f"device is {device!r}, but this build has only the 'cpu' back end")
