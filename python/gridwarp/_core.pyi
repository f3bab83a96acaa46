from collections.abc import Callable, Sequence
from typing import Any

from gridwarp._options import AttentionOptions, BagOptions, Bags, SampleOptions, TablesOptions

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
    input: Any, grid: Any, directions: Any, options: SampleOptions, out: Any, /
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
    directions: Any,
    options: SampleOptions,
    need_input: bool,
    need_grid: bool,
    deterministic: bool,
    /,
) -> tuple[Any, Any]: ...
def reference_grid_sample(
    input: Any, grid: Any, grad_output: Any, options: SampleOptions, /
) -> tuple[tuple[Any, Any], ...]: ...
def built_backends() -> list[str]: ...
def device_names(kind: str, /) -> list[str]: ...
def full_device_name(name: str, /) -> str: ...
def write_values(tensor: Any, values: Sequence[float], /) -> None: ...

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
    weight: Any, bags: Bags, options: BagOptions, need_sizes: bool, need_winners: bool, /
) -> tuple[Any, Any, Any, Any]: ...
def embedding_bag_backward(
    grad_output: Any,
    weight: Any,
    bags: Bags,
    max_indices: Any,
    options: BagOptions,
    need_weight: bool,
    need_sample_weights: bool,
    /,
) -> tuple[Any, Any]: ...
def embedding_bag_renorm(
    weight: Any, bags: Bags, options: BagOptions, max_norm: float, norm_type: float, /
) -> None: ...
def reference_embedding_bag(
    weight: Any, bags: Bags, grad_output: Any, options: BagOptions, /
) -> tuple[tuple[Any, Any], ...]: ...
def quantize(weight: Any, bits: int, /) -> Any: ...
def dequantize(data: Any, bits: int, /) -> Any: ...
def dequantized_shape(data: Sequence[int], bits: int, /) -> tuple[int, ...]: ...
def check_optimizer(name: str, /) -> None: ...
def embedding_bags_shape(
    tables: tuple[Sequence[int], ...],
    input: Sequence[int],
    offsets: Sequence[int],
    options: TablesOptions,
    /,
) -> tuple[int, ...]: ...
def embedding_bags(tables: tuple[Any, ...], bags: Bags, options: TablesOptions, /) -> Any: ...
def embedding_bags_backward(
    grad_output: Any,
    tables: tuple[Any, ...],
    bags: Bags,
    options: TablesOptions,
    needs: Sequence[bool],
    need_sample_weights: bool,
    step: tuple[str, float, float, Sequence[Any]] | None,
    /,
) -> tuple[list[Any], Any]: ...
def deformable_attention_shape(
    value: Sequence[int],
    locations: Sequence[int],
    weights: Sequence[int],
    options: AttentionOptions,
    /,
) -> tuple[int, ...]: ...
def deformable_attention(
    value: Any, locations: Any, weights: Any, options: AttentionOptions, /
) -> Any: ...
def deformable_attention_backward(
    grad_output: Any,
    value: Any,
    locations: Any,
    weights: Any,
    options: AttentionOptions,
    need_value: bool,
    need_locations: bool,
    need_weights: bool,
    deterministic: bool,
    /,
) -> tuple[Any, Any, Any]: ...
def reference_deformable_attention(
    value: Any, locations: Any, weights: Any, grad_output: Any, options: AttentionOptions, /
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
    /,
) -> None: ...
def resample_backward(
    grad_output: Any,
    input: Any,
    map: tuple[Any, ...],
    results: tuple[Any, ...],
    options: tuple[Any, ...],
    deterministic: bool,
    /,
) -> None: ...
def matrix_backward(
    grad_positions: Any, map: tuple[Any, ...], results: tuple[Any, ...], device: str | None, /
) -> None: ...
def splat(values: Any, points: Any, out: Any, options: tuple[Any, ...], /) -> None: ...
def spline_filter(input: Any, out: Any, mode: str, padding_mode: str, /) -> None: ...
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

# For gridwarp.torch
STAND_INS: dict[str, str]

class NotCovered(Exception): ...

def open_torch(find: Callable[[str], int], /, **parts: Any) -> None: ...
def eager_route(tensors: tuple[Any, ...], /) -> bool | None: ...
def open_grid_sample(options_type: type, record: Any, is_autocast: Any, /) -> None: ...
def open_embedding_bag(options_type: type, record: Any, /) -> None: ...
def enter_grid_sample(
    input: Any, grid: Any, mode: Any, padding_mode: Any, align_corners: Any, /
) -> Any: ...
def enter_embedding_bag(weight: Any, bags: Bags, options: tuple[Any, ...], /) -> Any: ...
def enter_embedding_bags(tables: tuple[Any, ...], bags: Bags, options: TablesOptions, /) -> Any: ...
def set_gpu_kind(kind: str, /) -> None: ...
def note_sound_gpu(index: int, /) -> None: ...
def set_fault_word(index: int, address: int, /) -> None: ...
def set_probe(probe: StrategyProbe | None, /) -> StrategyProbe | None: ...
def run_stand_in(name: str, arguments: tuple[Any, ...], /) -> Any: ...
def native_keys() -> list[str]: ...
def register_native_kernels(key: str, names: Sequence[str], /) -> int: ...
def remove_native_kernels(library: int, /) -> None: ...
def take_native_counts() -> dict[str, int]: ...
def fail_native_call(error: BaseException, /) -> None: ...
