from collections.abc import Callable, Sequence
from typing import Any

from gridwarp._bag_kernels import Bags
from gridwarp._options import BagOptions, SampleOptions
from gridwarp._places import Place

__version__: str
GROUP_SIZE: int
TOSA_DOMAIN: str
TOSA_OPERATOR_NAME: str

class DeviceError(RuntimeError): ...
class BagIndexError(IndexError, ValueError, RuntimeError): ...

class Case:
    @property
    def name(self) -> str: ...
    def run(self, device: str, /) -> list[str]: ...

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
    place: Place | None,
    /,
) -> Any: ...
def open_shortcut(
    plain_types: tuple[type, ...],
    watchers: tuple[Any, ...],
    is_grad_enabled: Any,
    forward_ad: Any,
    with_autograd: Any,
    /,
) -> None: ...
def try_grid_sample(
    input: Any, grid: Any, mode: Any, padding_mode: Any, align_corners: Any, /
) -> Any: ...
def try_grid_sample_arrays(
    input: Any,
    grid: Any,
    mode: Any,
    padding_mode: Any,
    align_corners: Any,
    fill: Any,
    out: Any,
    device: Any,
    /,
) -> Any: ...
def try_resample(
    input: Any,
    where: tuple[Any, ...],
    mode: Any,
    padding_mode: Any,
    fill: Any,
    layout: Any,
    layout_axes: Callable[[Any, Any], Any],
    out: Any,
    device: Any,
    /,
) -> Any: ...
def grid_sample_backward(
    grad_output: Any,
    input: Any,
    grid: Any,
    directions: tuple[Any, ...],
    grad_input: Any,
    grad_grid: Any,
    options: SampleOptions,
    place: Place | None,
    /,
) -> None: ...
def reference_grid_sample(
    input: Any, grid: Any, grad_output: Any, options: SampleOptions, /
) -> tuple[tuple[Any, Any], ...]: ...
def built_backends() -> list[str]: ...
def device_names(kind: str, /) -> list[str]: ...
def full_device_name(name: str, /) -> str: ...
def write_values(tensor: Any, values: Sequence[float], place: Any, /) -> None: ...

STRATEGIES: list[str]

class StrategyProbe:
    def force(self, name: str, /) -> None: ...
    @property
    def ran(self) -> list[str]: ...

def throw_if_fault(fault: int, /) -> None: ...
def shader_names() -> list[str]: ...
def msl_of(shader: int, first: int, second: int, third: int, /) -> str: ...
def cases(coverage: str, device: str, /) -> list[Case]: ...
def target_names(device: str, /) -> list[str]: ...
def embedding_bag_shape(
    weight: Sequence[int],
    input: Sequence[int],
    offsets: Sequence[int] | None,
    include_last_offset: bool,
    /,
) -> tuple[int, ...]: ...
def embedding_bag(
    weight: Any, bags: Bags, results: tuple[Any, ...], options: BagOptions, place: Place | None, /
) -> None: ...
def embedding_bag_backward(
    grad_output: Any,
    weight: Any,
    bags: Bags,
    max_indices: Any,
    results: tuple[Any, ...],
    options: BagOptions,
    place: Place | None,
    /,
) -> tuple[Any, Any, Any] | None: ...
def embedding_bag_renorm(
    weight: Any,
    bags: Bags,
    max_norm: float,
    norm_type: float,
    options: BagOptions,
    place: Place | None,
    /,
) -> None: ...
def reference_embedding_bag(
    weight: Any, bags: Bags, grad_output: Any, options: BagOptions, /
) -> tuple[tuple[Any, Any], ...]: ...
def lower_grid_sample(
    input_shape: Sequence[int],
    grid_shape: Sequence[int],
    options: SampleOptions,
    dtype: str,
    grid_dtype: str,
    channels_last: bool,
    grid_first: bool,
    /,
) -> tuple[Any, Any, str, str]: ...
def validate_payload(payload: str, /) -> None: ...
def resample_shape(
    input: Sequence[int], shapes: tuple[Any, ...], size: Sequence[int] | None, /
) -> tuple[int, ...]: ...
def resample(
    input: Any,
    map: tuple[Any, ...],
    out: Any,
    fresh: bool,
    options: tuple[Any, ...],
    place: Place | None,
    /,
) -> None: ...
def resample_backward(
    grad_output: Any,
    input: Any,
    map: tuple[Any, ...],
    results: tuple[Any, ...],
    options: tuple[Any, ...],
    place: Place | None,
    /,
) -> None: ...
def matrix_backward(
    grad_positions: Any, map: tuple[Any, ...], results: tuple[Any, ...], place: Place | None, /
) -> None: ...
def splat(
    values: Any, points: Any, out: Any, options: tuple[Any, ...], place: Place | None, /
) -> None: ...
def find_reach(
    part: tuple[Any, ...],
    map: tuple[Any, ...],
    cuts: Sequence[Sequence[int]],
    options: tuple[Any, ...],
    /,
) -> list[list[tuple[int, int]]]: ...
def warp_part(
    part: tuple[Any, ...],
    excerpt: Any,
    kept: Sequence[Sequence[tuple[int, int]]],
    map: tuple[Any, ...],
    out: Any,
    options: tuple[Any, ...],
    /,
) -> None: ...
def try_embedding_bag(weight: Any, bags: Bags, options: BagOptions, /) -> Any: ...
