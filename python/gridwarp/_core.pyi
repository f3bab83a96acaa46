from collections.abc import Sequence
from typing import Any

from gridwarp._options import SampleOptions

__version__: str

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
    fresh: bool,
    /,
) -> None: ...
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
