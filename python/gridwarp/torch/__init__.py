"""gridwarp inside PyTorch. Importing this registers the operators, and patches nothing."""

from gridwarp.torch import _embedding_bag, _grid_sample  # noqa: F401
from gridwarp.torch._module import EmbeddingBag
from gridwarp.torch._patch import Patch, patch

__all__ = ["EmbeddingBag", "Patch", "patch"]
