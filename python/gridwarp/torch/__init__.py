"""gridwarp inside PyTorch. Importing this registers the operators, and patches nothing."""

from gridwarp.torch import _attention_ops, _embedding_bag, _grid_sample, _pixels  # noqa: F401
from gridwarp.torch._module import EmbeddingBag
from gridwarp.torch._patch import Patch, patch
from gridwarp.torch._places import check_indices
from gridwarp.torch._quantize_model import QuantizedEmbeddingBag, quantize_tables
from gridwarp.torch._tables_module import EmbeddingTables

__all__ = [
    "EmbeddingBag",
    "EmbeddingTables",
    "Patch",
    "QuantizedEmbeddingBag",
    "check_indices",
    "patch",
    "quantize_tables",
]
