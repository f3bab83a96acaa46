"""Reads a matrix that someone has typed, pasted or saved."""

from __future__ import annotations

import codecs
import contextlib
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwarp import _images

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_SHAPES = {6: (2, 3), 9: (3, 3), 12: (3, 4), 16: (4, 4)}


def read_matrix(path: Path) -> NDArray[np.float64]:
    matrix = (
        np.asarray(_images.read(path, ("NumPy",)).pixels, np.float64)
        if path.suffix.lower() == ".npy"
        else _parse(path)
    )
    if matrix.shape not in _SHAPES.values():
        found = " x ".join(map(str, matrix.shape))
        raise ValueError(
            f"{path} holds a {found} matrix, expected 2 x 3 or 3 x 3, "
            "or for a volume 3 x 4 or 4 x 4"
        )
    if not np.isfinite(matrix).all():
        raise ValueError(f"{path} holds a number that is not finite")
    return matrix


def _text_of(path: Path) -> str:
    contents = path.read_bytes()
    is_utf16 = contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return contents.decode("utf-16" if is_utf16 else "utf-8-sig", "replace").replace(
        "\N{MINUS SIGN}", "-"
    )


def _parse(path: Path) -> NDArray[Any]:
    lines = [re.sub(r"[#%].*|^\s*sep=.$", "", line) for line in _text_of(path).splitlines()]
    # What NumPy, PyTorch and MATLAB print around the numbers.
    text = re.sub(
        r"^\s*\w+\s*=|\b(np\.|torch\.)?(array|tensor|matrix)\(|dtype=[\w.]+|[\"'\x1a]",
        " ",
        "\n".join(lines),
    )
    rows = _rows_of(path, text, decimal_commas=False)
    if not _is_matrix(rows) and "." not in text:
        with contextlib.suppress(ValueError):
            other = _rows_of(path, text, decimal_commas=True)
            rows = other if _is_matrix(other) else rows
    if not rows:
        raise ValueError(f"{path} holds no numbers")
    if len({len(row) for row in rows}) > 1:
        raise ValueError(
            f"{path} has rows of {', '.join(str(len(row)) for row in rows)} numbers, expected "
            "equal ones"
        )
    matrix = np.array(rows)
    return matrix.reshape(_SHAPES.get(matrix.size, matrix.shape)) if len(rows) == 1 else matrix


def _is_matrix(rows: list[list[float]]) -> bool:
    if len(rows) == 1:
        return len(rows[0]) in _SHAPES
    return all((len(rows), len(row)) in _SHAPES.values() for row in rows)


def _rows_of(path: Path, text: str, decimal_commas: bool) -> list[list[float]]:
    """Semicolons part the cells of a spreadsheet's lines, and otherwise rows, as in MATLAB."""
    if decimal_commas:
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    cells = re.split(r"[;\n]", re.sub(r"[\[\](){}]", " ", text))
    parts_cells = all(len(re.findall(r"[^\s,]+", cell)) <= 1 for cell in cells)
    rows = []
    for line in re.split(r"[\n\])}]" if parts_cells else r"[\n;\])}]", text):
        words = re.findall(r"[^\s,;\[({]+", line)
        for word in words:
            if not re.fullmatch(_NUMBER, word):
                raise ValueError(f"{path} has {word[:20]!r} where a number should be")
        if words:
            rows.append([float(word) for word in words])
    return rows
