from collections.abc import Sequence
from typing import Any

from gridwarp._bag_kernels import Bags
from gridwarp._options import BagOptions, SampleOptions

__version__: str

class BagIndexError(IndexError, ValueError, RuntimeError): ...

class Case:
    @property
    def name(self) -> str: ...
    def run(self) -> list[str]: ...

def set_num_threads(count: int) -> None: ...
def get_num_threads() -> int: ...
def default_isa() -> str: ...
def available_isas() -> list[str]: ...
def grid_sample_shape(input: Sequence[int], grid: Sequence[int], /) -> tuple[int, ...]: ...
def grid_sample(
    input: Any,
    grid: Any,
    directions: tuple[Any, ...],
    out: Any,
    options: SampleOptions,
    /,
) -> Any: ...
def open_shortcut(
    tensor_type: type,
    watchers: tuple[Any, ...],
    is_grad_enabled: Any,
    forward_ad: Any,
    with_autograd: Any,
    /,
) -> None: ...
def try_grid_sample(
    input: Any, grid: Any, mode: Any, padding_mode: Any, align_corners: Any, /
) -> Any: ...
def grid_sample_backward(
    grad_output: Any,
    input: Any,
    grid: Any,
    directions: tuple[Any, ...],
    grad_input: Any,
    grad_grid: Any,
    options: SampleOptions,
    /,
) -> None: ...
def reference_grid_sample(
    input: Any, grid: Any, grad_output: Any, options: SampleOptions, /
) -> tuple[tuple[Any, Any], ...]: ...
def cases(full: bool, /) -> list[Case]: ...
def target_names() -> list[str]: ...
def embedding_bag_shape(
    weight: Sequence[int],
    input: Sequence[int],
    offsets: Sequence[int] | None,
    include_last_offset: bool,
    /,
) -> tuple[int, ...]: ...
def embedding_bag(
    weight: Any, bags: Bags, results: tuple[Any, ...], options: BagOptions, /
) -> None: ...
def embedding_bag_backward(
    grad_output: Any,
    weight: Any,
    bags: Bags,
    max_indices: Any,
    results: tuple[Any, ...],
    options: BagOptions,
    /,
) -> tuple[Any, Any] | None: ...
def embedding_bag_renorm(
    weight: Any, bags: Bags, max_norm: float, norm_type: float, options: BagOptions, /
) -> None: ...
def reference_embedding_bag(
    weight: Any, bags: Bags, grad_output: Any, options: BagOptions, /
) -> tuple[tuple[Any, Any], ...]: ...
