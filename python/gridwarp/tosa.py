"""grid_sample as one TOSA CUSTOM operator with a Vulkan shader, for Arm's model converter."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gridwarp import _core
from gridwarp._options import sample_options

__all__ = ["DOMAIN", "OPERATOR_NAME", "CustomOperator", "Tensor", "lower", "validate_payload"]

DOMAIN = _core.TOSA_DOMAIN
OPERATOR_NAME = _core.TOSA_OPERATOR_NAME
_CHANNELS_LAST = {"NCHW": False, "NHWC": True, "NCDHW": False, "NDHWC": True}


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class CustomOperator:
    """The operands, the result, and the JSON for the operator's `implementation_attrs`."""

    inputs: tuple[Tensor, ...]
    output: Tensor
    payload: str = field(repr=False)
    _mlir: str = field(repr=False)

    def to_mlir(self) -> str:
        """Return a module with just this operator, as TOSA MLIR text."""
        return self._mlir

    def to_tosa(self) -> bytes:
        """Return that module as a TOSA 1.0 flatbuffer, by way of Arm's serializer."""
        try:
            import tosa_serializer as ts
        except ImportError as error:
            raise ImportError(
                "a .tosa file needs Arm's serializer: pip install 'gridwarp[tosa]'"
            ) from error

        types = {"float32": ts.DType.FP32, "float16": ts.DType.FP16}
        graph = ts.TosaSerializer(
            "", targetMajor=1, targetMinor=0, targetPatch=0, targetDraft=False
        )
        if hasattr(graph, "setExperimentalDevVersion"):
            graph.setExperimentalDevVersion()  # lets converters of other versions read it
        for name, shape, dtype in self.inputs:
            graph.addInputTensor(
                ts.TosaSerializerTensor(name, list(shape), types[dtype], data=None)
            )
        block = graph.currRegion.currBasicBlock
        name, shape, dtype = self.output
        block.addTensor(name, list(shape), types[dtype])
        attributes = ts.TosaSerializerAttribute()
        attributes.CustomAttribute(
            operator_name=OPERATOR_NAME,
            domain_name=DOMAIN,
            implementation_attrs=list(self.payload.encode()),
        )
        operands = [tensor.name for tensor in self.inputs]
        graph.addOperator(
            ts.Op.CUSTOM, inputs=operands, outputs=[name], attributes=attributes, location=None
        )
        graph.addOutputTensor(block.tensors[name])
        return bytes(graph.serialize())


def lower(
    input_shape: Sequence[int],
    output_size: Sequence[int],
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    fill: float | Sequence[float] = 0,
    dtype: Any = "float32",
    grid_dtype: Any = None,
    layout: str = "NCHW",
    grid_batch: int | None = None,
    grid_first: bool = False,
) -> CustomOperator:
    """Bake the shapes and options of one `grid_sample` into a CUSTOM operator.

    Args:
        input_shape: in the order of `layout`.
        output_size: the spatial sizes of the grid and of the output.
        dtype: of the input and the output: float32 or float16.
        grid_dtype: the same, if it is None.
        layout: of the input and the output: "NCHW" or "NHWC", for any number of spatial axes.
        grid_batch: the input's, if it is None. Either may be 1.
        grid_first: make the grid the first operand.
    """
    if layout not in _CHANNELS_LAST:
        raise ValueError(f"layout is {layout!r}, expected one of {', '.join(_CHANNELS_LAST)}")
    shape, size = _static("input_shape", input_shape), _static("output_size", output_size)
    if len(shape) != len(size) + 2:
        raise ValueError(f"input_shape is {shape}, expected two axes more than output_size {size}")
    batch = shape[:1] if grid_batch is None else _static("grid_batch", [grid_batch])
    inputs, output, payload, mlir = _core.lower_grid_sample(
        shape,
        (*batch, *size, len(size)),
        sample_options(mode, padding_mode, align_corners, fill),
        _name_of(dtype),
        _name_of(dtype if grid_dtype is None else grid_dtype),
        _CHANNELS_LAST[layout],
        bool(grid_first),
    )
    return CustomOperator(tuple(Tensor(*each) for each in inputs), Tensor(*output), payload, mlir)


def validate_payload(payload: str) -> None:
    """Raise a ValueError that names the field, if the JSON is malformed or misfits its shader."""
    _core.validate_payload(payload)


def _static(name: str, sizes: Sequence[Any]) -> tuple[int, ...]:
    if not all(isinstance(size, (int, np.integer)) for size in sizes):
        raise ValueError(f"{name} is {tuple(sizes)}, but a VGF cannot have dynamic shapes")
    if any(abs(int(size)) >= 2**63 for size in sizes):
        raise ValueError(f"{name} is {tuple(sizes)}, which overflows")
    return tuple(map(operator.index, sizes))


def _name_of(dtype: Any) -> str:
    return (np.dtype(dtype).name if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")
