from __future__ import annotations

import torch
from torch import Tensor

from gridwarp._embedding_bag import embedding_bag


class EmbeddingBag(torch.nn.EmbeddingBag):
    """torch.nn.EmbeddingBag on gridwarp's kernels, with the same arguments and state."""

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            per_sample_weights,
            self.include_last_offset,
            self.padding_idx,
        )
