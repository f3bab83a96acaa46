"""Reads a matrix that someone has typed, pasted or saved."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwarp import _images

MOST_BYTES = 64 << 10  # of a text file

_NUMBER = r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?"
_SHAPES = {6: (2, 3), 9: (3, 3), 12: (3, 4), 16: (4, 4)}
# Tools whose numbers are in another order or other units, and how their text starts.
_OTHER_TOOLS = {
    "SVG or CSS, which list a matrix column by column": r"(?<![\w.])matrix(3d)?\( *[-+.\d]",
    "ITK, whose transforms are in physical units": r"#Insight Transform File",
}

Rows = list[list[str]]


def read_matrix(path: Path) -> NDArray[np.float64]:
    matrix = (
        _images.read(path, ("NumPy",)).pixels if path.suffix.lower() == ".npy" else _parse(path)
    )
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{path} holds {matrix.dtype.name}, expected real numbers")
    if matrix.shape not in _SHAPES.values():
        found = " x ".join(map(str, matrix.shape))
        raise ValueError(
            f"{path} holds a {found} matrix, expected 2 x 3 or 3 x 3, "
            "or for a volume 3 x 4 or 4 x 4"
        )
    if not np.isfinite(matrix).all():
        raise ValueError(f"{path} holds a number that is not finite")
    return np.array(matrix, np.float64)


def _text_of(path: Path) -> str:
    with open(path, "rb") as file:
        contents = file.read(MOST_BYTES + 1)
    if len(contents) > MOST_BYTES:
        raise ValueError(f"{path} is larger than the {MOST_BYTES >> 10} KiB that a matrix may take")
    return contents.decode(json.detect_encoding(contents), "replace").replace("\N{MINUS SIGN}", "-")


def _parse(path: Path) -> NDArray[Any]:
    whole = _text_of(path)
    lines = [re.sub(r"[#%].*|^\s*sep=.$", "", line) for line in whole.splitlines()]
    for tool, pattern in _OTHER_TOOLS.items():
        if re.match(pattern, whole) or any(re.search(pattern, line) for line in lines):
            raise ValueError(f"{path} is from {tool}; write the rows of a matrix in pixels")
    # What NumPy, PyTorch and MATLAB print around the numbers.
    text = re.sub(
        r"^\s*\w+\s*=|\b(np\.|torch\.)?(array|tensor|matrix)\(|dtype=[\w.]+|[\"'\x1a]",
        " ",
        "\n".join(lines),
    )
    rows = _with_either_comma(path, text)
    if not rows:
        raise ValueError(f"{path} holds no numbers")
    _refuse_labels(path, rows)
    if len({len(row) for row in rows}) > 1:
        counts = ", ".join(str(len(row)) for row in rows[:8]) + ", ..." * (len(rows) > 8)
        raise ValueError(f"{path} has rows of {counts} numbers, expected equal ones")
    matrix = np.array([[float(word) for word in row] for row in rows])
    if len(rows) == 1:
        matrix = matrix.reshape(_SHAPES.get(matrix.size, matrix.shape))
    _refuse_other_orders(path, matrix)
    return matrix


def _with_either_comma(path: Path, text: str) -> Rows:
    """A comma parts numbers, unless only a decimal comma gives a matrix."""
    rows = other = _rows_of(path, text)
    if "." not in text:
        with contextlib.suppress(ValueError):
            other = _rows_of(path, re.sub(r"(?<=\d),(?=\d)", ".", text))
    if other == rows or not _is_matrix(other):
        return rows
    if _is_matrix(rows):
        raise ValueError(
            f"{path} is a matrix both with decimal commas and with commas between numbers; write "
            "decimal points"
        )
    return other


def _is_matrix(rows: Rows) -> bool:
    if len(rows) == 1:
        return len(rows[0]) in _SHAPES
    return all((len(rows), len(row)) in _SHAPES.values() for row in rows)


def _rows_of(path: Path, text: str) -> Rows:
    """Semicolons part the cells of a spreadsheet's lines, and otherwise rows, as in MATLAB."""
    cells = re.split(r"[;\n]", re.sub(r"[\[\](){}]", " ", text))
    parts_cells = all(len(re.findall(r"[^\s,]+", cell)) <= 1 for cell in cells)
    rows = []
    for line in re.split(r"[\n\])}]" if parts_cells else r"[\n;\])}]", text):
        words = re.findall(r"[^\s,;\[({]+", line)
        for word in words:
            if not re.fullmatch(_NUMBER, word):
                raise ValueError(f"{path} has {word[:20]!r} where a number should be")
        if words:
            rows.append(words)
    return rows


def _refuse_labels(path: Path, rows: Rows) -> None:
    """pandas numbers the columns and the rows, unless it is told not to."""

    def counts(words: list[str]) -> bool:
        return len(words) > 2 and words == [str(number) for number in range(len(words))]

    # A square matrix that ends in the row 0 ... 0 1 is whole, and so has no header.
    is_affine = _is_matrix(rows) and [float(word) for word in rows[-1]] == [0] * (len(rows) - 1) + [
        1
    ]
    has_decimals = any("." in word for row in rows for word in row)
    if len(rows) > 2 and counts(rows[0]) and not is_affine:
        which = "first row could be the numbers of the columns"
    elif has_decimals and counts([row[0] for row in rows]):
        which = "first column could be the numbers of the rows"
    else:
        return
    raise ValueError(
        f"{path} is ambiguous: its {which}, as pandas writes them. Save it with header=False and "
        "index=False, or write that 0 as 0.0"
    )


def _refuse_other_orders(path: Path, matrix: NDArray[Any]) -> None:
    if matrix.shape == (6, 1):
        raise ValueError(
            f"{path} has one number on each of six lines, like a world file, which lists a matrix "
            "column by column; write its two rows"
        )
    # As a perspective, a whole pixel in the last row would fold the picture up at its first pixels.
    is_square = matrix.shape in ((3, 3), (4, 4))
    has_no_shift = is_square and not matrix[:-1, -1].any() and matrix[-1, -1] == 1
    if has_no_shift and np.abs(matrix[-1, :-1]).max() >= 1:
        raise ValueError(
            f"{path} has its shift in the last row, as in MATLAB's affine2d; write its transpose"
        )
