"""Quantizes the tables of a model."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor

from gridwarp._embedding_bag import embedding_bag
from gridwarp._quantized import QuantizedTable, quantize
from gridwarp.torch._module import EmbeddingBag
from gridwarp.torch._tables_module import EmbeddingTables


class QuantizedEmbeddingBag(torch.nn.Module):
    """An EmbeddingBag for inference, on a `QuantizedTable` whose bytes are the buffer `weight`."""

    weight: Tensor

    def __init__(
        self,
        table: QuantizedTable,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("weight", torch.as_tensor(table.data))
        self.bits = table.bits
        self.num_embeddings, self.embedding_dim = table.shape
        self.mode, self.include_last_offset = mode, include_last_offset
        self.padding_idx = padding_idx

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return embedding_bag(
            input,
            QuantizedTable(self.weight, self.bits),
            offsets,
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, bits={self.bits}, mode={self.mode!r}"


def quantize_tables(model: torch.nn.Module, bits: int = 8) -> torch.nn.Module:
    """Return a copy of the model whose bags are pooled from quantized tables.

    It converts each EmbeddingBag, PyTorch's or gridwarp's, and each EmbeddingTables. A subclass
    with a `forward` of its own is left as it is.
    """
    replacements: dict[int, Any] = {}
    for name, module in model.named_modules():
        try:
            replacement = _quantized(module, bits)
        except ValueError as error:
            raise ValueError(f"{name or 'the model'}: {error}") from error
        if replacement is not None:
            replacements[id(module)] = replacement.train(module.training)
    # The copy takes these for modules that it has already copied.
    return copy.deepcopy(model, replacements)


def _quantized(module: Any, bits: int) -> torch.nn.Module | None:
    forward = type(module).forward
    if forward is EmbeddingTables.forward:
        tables = [
            QuantizedTable(weight.detach().clone(), own_bits)
            if own_bits
            else quantize(weight, bits)
            for weight, own_bits in zip(module.weights, module.bits, strict=True)
        ]
        return EmbeddingTables.from_pretrained(tables, mode=module.mode)
    if forward not in (torch.nn.EmbeddingBag.forward, EmbeddingBag.forward):
        return None
    weight = module.weight.detach()
    if module.max_norm is not None:  # each lookup would do this to the rows that it uses
        weight = weight.renorm(module.norm_type, 0, module.max_norm)
    return QuantizedEmbeddingBag(
        quantize(weight, bits),
        mode=module.mode,
        include_last_offset=module.include_last_offset,
        padding_idx=module.padding_idx,
    )
