from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from gridwarp import _core
from gridwarp._embedding_bags import read_tables
from gridwarp._options import TablesOptions, tables_options
from gridwarp._quantized import QuantizedTable
from gridwarp.torch import _private
from gridwarp.torch._embedding_bags import embedding_bags, uncompiled
from gridwarp.torch._tensors import is_eager, require_tensor
from gridwarp.torch._update import Step, UpdateInBackward

_Tables = TypeVar("_Tables", bound="EmbeddingTables")


class EmbeddingTables(torch.nn.Module):
    """Many tables, which `gridwarp.embedding_bags` pools in one call.

    Args:
        shapes: the rows and the columns of each table. Their values start from N(0, 1).
        mode: "sum", "mean" or "max".
        optimizer: "sgd", "adagrad" or "rowwise_adagrad". Backward then updates each row that a bag
            uses, and leaves no `.grad`. With None, the tables are ordinary parameters.
        lr: that optimizer's learning rate.
        eps: what both kinds of Adagrad add to the root of their sums.
        sparse: with no optimizer, give the tables sparse gradients.

    Attributes:
        weights: the tables. A quantized one is its bytes.
        lr: it may be changed at any time, and is in the state dict.
        is_replicated: whether other processes of torch.distributed may have the same tables. They
            would drift apart, so an optimizer is refused there until this is set to False.
    """

    def __init__(
        self,
        shapes: Iterable[tuple[int, int]],
        *,
        mode: str = "sum",
        optimizer: str | None = None,
        lr: float = 0.01,
        eps: float = 1e-10,
        sparse: bool = False,
    ) -> None:
        super().__init__()
        if optimizer is not None:
            _core.check_optimizer(str(optimizer))
        self.mode, self.optimizer, self.lr, self.eps = mode, optimizer, lr, eps
        self.sparse, self.is_replicated = sparse, True
        self._check_rates()
        self._adopt([torch.randn(shape) for shape in shapes])

    @classmethod
    def from_pretrained(
        cls: type[_Tables], tables: Iterable[Tensor | QuantizedTable], **options: Any
    ) -> _Tables:
        """Make a module that shares these tables' memory. Those of a floating type are trained."""
        module = cls([(0, 0)], **options)
        module._adopt(tables)
        return module

    def forward(
        self, input: Tensor, offsets: Tensor, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        tables, bags = _private.items_of(self.weights), (input, offsets, per_sample_weights)
        options = tables_options(self.mode, self.bits, self.sparse)
        if self.optimizer and torch.is_grad_enabled() and any(t.requires_grad for t in tables):
            return cast("Tensor", uncompiled(self._train)(options, *bags, *tables))
        return cast("Tensor", embedding_bags(tables, bags, options))

    def get_extra_state(self) -> Tensor:
        # Not a buffer, which a change of the module's type would round.
        rates = [float(self.lr), float(self.eps)] if self.optimizer else []
        return torch.tensor(rates, dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Any) -> None:
        if len(state):
            self.lr, self.eps = state.tolist()

    def extra_repr(self) -> str:
        training = f", optimizer={self.optimizer!r}, lr={self.lr}" if self.optimizer else ""
        return f"mode={self.mode!r}{training}"

    def _adopt(self, tables: Any) -> None:
        weights, (_, self.bits, _) = read_tables(tables, self.mode, False)
        self.weights = torch.nn.ParameterList()
        self.sums = _private.WideBuffers()  # Adagrad's, under the number of each table
        for index, (given, bits) in enumerate(zip(weights, self.bits, strict=True)):
            weight = torch.as_tensor(given) if bits else given
            if require_tensor(f"table {index}", weight).dim() != 2:
                raise ValueError(f"table {index} has shape {tuple(weight.shape)}, expected 2 axes")
            if not bits and not weight.is_floating_point():
                raise TypeError(f"table {index} has type {weight.dtype}, expected a floating type")
            self.weights.append(torch.nn.Parameter(weight.detach(), requires_grad=not bits))
            sums = None
            if self.optimizer not in (None, "sgd") and not bits:
                shape = weight.shape if self.optimizer == "adagrad" else weight.shape[:1]
                sums = weight.new_zeros(shape, dtype=torch.promote_types(weight.dtype, torch.float))
            self.sums.register_buffer(str(index), sums)
        for tensor in *self.weights, *self.sums.buffers():
            _move_to_huge_pages(tensor)

    def _train(self, options: TablesOptions, *tensors: Any) -> Any:
        peers = torch.distributed
        is_shared = peers.is_available() and peers.is_initialized() and peers.get_world_size() > 1
        if is_shared and self.is_replicated:
            raise RuntimeError(
                "EmbeddingTables updates its tables in backward, from this process's batch alone, "
                "so replicas under DistributedDataParallel would drift apart. Use optimizer=None "
                "there, or set is_replicated = False if no other process has these tables"
            )
        for index, table in enumerate(tensors[3:]):
            if not table.is_leaf:
                raise RuntimeError(
                    f"table {index} is computed from other tensors, as by pruning, so an update of "
                    "it would be lost. Use optimizer=None"
                )
        return UpdateInBackward.apply(self._next_step, options, *tensors)

    def _next_step(self) -> Step:
        self._check_rates()
        states = [getattr(self.sums, str(index)) for index in range(len(self.bits))]
        return Step(str(self.optimizer), float(self.lr), float(self.eps), states)

    def _check_rates(self) -> None:
        for name, value in ("lr", self.lr), ("eps", self.eps):
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} is {value}, expected a finite number that is 0 or more")


def _move_to_huge_pages(tensor: Tensor) -> None:
    """Only memory from PyTorch's own allocator, since a mapped file would be read whole."""
    if tensor.is_cpu and tensor.is_contiguous() and is_eager((tensor,)):
        storage = tensor.untyped_storage()
        if storage.resizable() and not storage.is_shared():
            _core.move_to_huge_pages(tensor.data_ptr(), tensor.nbytes)
