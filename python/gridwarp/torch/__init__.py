"""gridwarp inside PyTorch. Importing this registers the operators, and patches nothing."""

from gridwarp.torch import _attention_ops, _embedding_bag, _grid_sample, _pixels  # noqa: F401
from gridwarp.torch._module import EmbeddingBag
from gridwarp.torch._patch import Patch, patch
from gridwarp.torch._places import check_indices

__all__ = ["EmbeddingBag", "Patch", "check_indices", "patch"]
