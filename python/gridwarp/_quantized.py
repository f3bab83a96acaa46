"""Tables of 8 or 4 bits a value."""

from __future__ import annotations

import operator
import sys
from dataclasses import dataclass
from typing import Any

from gridwarp import _core
from gridwarp._arrays import as_plain, is_tensor, plain_reader_for
from gridwarp._options import type_name


@dataclass(frozen=True, eq=False)
class QuantizedTable:
    """A table in the packed layout of PyTorch and FBGEMM, for `embedding_bag` and `embedding_bags`.

    Args:
        data: uint8, with a row of codes, a scale and a bias for each row of the table. It is used
            in place, and not read until a lookup needs it.
        bits: 8 or 4.
    """

    data: Any
    bits: int

    def __post_init__(self) -> None:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            return  # the lookup checks it too
        object.__setattr__(self, "bits", _as_bits(self.bits))
        if not is_tensor(self.data):
            object.__setattr__(self, "data", as_plain("data", self.data))
        if type_name(self.data.dtype) != "uint8":
            raise TypeError(f"data has type {self.data.dtype}, expected uint8")
        columns_of(self.data, self.bits)

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and the columns of the table."""
        return self.data.shape[0], columns_of(self.data, self.bits)

    def dequantize(self) -> Any:
        """Return the values, as float32."""
        return _core.dequantize(plain_reader_for(self.data)("data", self.data), self.bits)


def quantize(weight: Any, bits: int) -> QuantizedTable:
    """Pack a table of finite numbers, into the same bytes as PyTorch does.

    Each row gets a scale and a bias of its own, which span its least and its greatest value.

    Args:
        weight: (R, D), an array or a tensor of a floating type, on the host.
        bits: 8, or 4 if D is even.
    """
    bits = _as_bits(bits)
    return QuantizedTable(_core.quantize(plain_reader_for(weight)("weight", weight), bits), bits)


def unpacked(table: Any) -> tuple[Any, int]:
    """Return a table's array, and its bits, which are 0 unless it is quantized."""
    return (table.data, table.bits) if isinstance(table, QuantizedTable) else (table, 0)


def columns_of(data: Any, bits: int) -> Any:
    """Return the width of what `unpacked` gives. The number of rows may be symbolic."""
    if not bits:
        return data.shape[1]
    shape = (0, int(data.shape[1])) if data.ndim == 2 else data.shape
    return _core.dequantized_shape(shape, bits)[1]


def _as_bits(bits: Any) -> int:
    if not hasattr(bits, "__index__"):
        raise TypeError(f"bits is {bits!r}, expected 8 or 4")
    if bits not in (8, 4):
        raise ValueError(f"bits is {bits}, expected 8 or 4")
    return operator.index(bits)
