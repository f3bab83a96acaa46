"""All use of private interfaces. test_torch_private.py has a test for each.

Where a question cannot be asked, its stand-in picks the slower route that is always right.
"""

from __future__ import annotations

import ctypes
import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch.autograd import forward_ad

from gridwarp import _core

_C: Any = torch._C

if torch.__version__ < "2.6.0a0":
    raise ImportError(f"gridwarp needs PyTorch 2.6 or later, not {torch.__version__}")

# The route of a call

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
is_tracing = getattr(_C, "_is_tracing", lambda: False)


def _address_of(name: str) -> int:
    """Find a function of PyTorch's, in the libraries that its extension has loaded."""
    return ctypes.cast(getattr(_libraries, name, 0), ctypes.c_void_p).value or 0


_libraries = ctypes.CDLL(_C.__file__)
_core.open_torch(
    _address_of,
    module=torch,
    plain_types=PLAIN_TYPES,
    watchers=(
        getattr(_C, "_are_functorch_transforms_active", lambda: True),
        getattr(_C, "_len_torch_dispatch_stack", lambda: 1),
        is_tracing,
    ),
    has_storage=getattr(_C, "_has_storage", lambda _: False),
    is_zero_tensor=getattr(torch.Tensor, "_is_zerotensor", lambda _: True),
    forward_ad=forward_ad,  # for its `_current_level`
    current_stream=getattr(
        _C, "_cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream
    ),
    is_grad_enabled=torch.is_grad_enabled,
    is_deterministic=torch.are_deterministic_algorithms_enabled,
    empty_like=torch.empty_like,
    integer_reader=_address_of("_Z20THPUtils_unpackLongsP7_object"),
)


def has_tangents() -> bool:
    """Whether forward mode may be in use."""
    return forward_ad._current_level >= 0


def is_in_transform() -> bool:
    return _C._functorch.peek_interpreter_stack() is not None


# Autograd


class BareFunction(torch.autograd.function._SingleLevelFunction):
    """autograd.Function without its hand-over to torch.func, which also costs microseconds."""

    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)


def redispatch(op: Any, keys: Any, args: Sequence[Any]) -> Any:
    """Go on from an operator's autograd kernel."""
    with _C._AutoDispatchBelowAutograd():
        return op.redispatch(keys & _C._after_autograd_keyset, *args)


def one_level() -> AbstractContextManager[None]:
    """Allow a Function inside an autograd kernel, where torch.func has one level in hand."""
    return torch._functorch.utils.enable_single_level_autograd_function()


@contextmanager
def outer_levels() -> Iterator[None]:
    """Let the outer levels of torch.func record what that Function's forward does."""
    if not is_in_transform():
        yield
        return
    with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
        yield


@contextmanager
def outer_tangents(tensors: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Let a forward-mode rule be differentiated in forward mode again, as in jacfwd(jacfwd(f)).

    PyTorch runs the rule with forward mode off, so outer transforms would silently see zero. This
    turns it on, and gives the tensors without the tangents that the rule itself is handling.
    """
    if not is_in_transform():
        yield tensors
        return
    with forward_ad._set_fwd_grad_enabled(True):
        yield [t if t is None else forward_ad.unpack_dual(t, level=0).primal for t in tensors]


def will_run(node: Any) -> bool:
    """Whether this backward pass reaches the node, which `torch.autograd.grad` may leave out."""
    try:
        return bool(_C._will_engine_execute_node(node))
    except RuntimeError:  # for a leaf whose gradient torch.autograd.grad returns
        return True


def mark_coalesced_afterwards(node: Any) -> None:
    """PyTorch drops that mark when it stores a gradient in a leaf. Put it back if it is true."""

    def mark() -> None:
        gradient = node.variable.grad
        if gradient is not None and gradient.is_sparse and gradient.sparse_dim() == 1:
            rows = gradient._indices()[0]
            gradient._coalesced_(bool((rows[1:] > rows[:-1]).all()))

    if hasattr(node, "variable"):
        torch.autograd.Variable._execution_engine.queue_callback(mark)


# Modules


def items_of(parameters: torch.nn.ParameterList) -> tuple[Any, ...]:
    """Iterating over the list would take a microsecond for each."""
    stored: Any = parameters._parameters
    keys = [str(index) for index in range(len(parameters))]
    # A pruned or parametrized one is kept elsewhere.
    return tuple([stored[key] if key in stored else getattr(parameters, key) for key in keys])


class WideBuffers(torch.nn.Module):
    """Its buffers follow the model to any device, but not to a type of 16 bits."""

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        def convert(tensor: torch.Tensor) -> Any:
            converted = fn(tensor)
            return converted if converted.itemsize > 2 else tensor.to(converted.device, torch.float)

        return super()._apply(convert, recurse)  # type: ignore[no-untyped-call]


# The dispatcher


def schema_of(op: Any) -> Any:
    return op._schema


def has_kernel(name: str, key: str) -> bool:
    return bool(_C._dispatch_has_kernel_for_dispatch_key(name, key))


def destroy(library: torch.library.Library) -> None:
    """Dropping it would do too, but only once nothing else refers to it."""
    library._destroy()


def heed_options_in_sharding(op: Any) -> None:
    """DTensor would otherwise reuse one call's choice for another with other options."""
    from torch.distributed.tensor import DTensor, _op_schema

    infos = DTensor._op_dispatcher.sharding_propagator.op_to_schema_info
    infos[op] = _op_schema.RuntimeSchemaInfo(0, needs_pytree=True)


# The compiler

DYNAMO = "torch._dynamo"


def forget_compiled_code() -> None:
    """Unlike `torch.compiler.reset`, this leaves the results of CUDA graphs alive."""
    sys.modules[DYNAMO].reset_code_caches()


def around_each_compilation(
    context: Callable[[], AbstractContextManager[Any]], module: str, variable: str
) -> None:
    """Compile every graph in that context, and keep it only while the variable keeps its value."""
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.output_graph import OutputGraph
    from torch._dynamo.source import AttrSource

    compile_graph = OutputGraph.call_user_compiler

    def call_user_compiler(self: Any, *args: Any, **keywords: Any) -> Any:
        source = AttrSource(self.root_tx.import_source(module), variable)
        install_guard(source.make_guard(GuardBuilder.CONSTANT_MATCH))
        with context():
            return compile_graph(self, *args, **keywords)

    OutputGraph.call_user_compiler = call_user_compiler  # type: ignore[method-assign]


@contextmanager
def called_whole_by_inductor(op: Any) -> Iterator[None]:
    """Let Inductor call an operator through the dispatcher, where it would decompose it."""
    from torch._inductor import decomposition, lowering

    tables = decomposition.decompositions, decomposition.fast_random_decomps()
    taken = [(table, table.pop(op)) for table in tables if op in table]
    if op not in lowering.lowerings:  # this stays, since a backward graph is lowered later
        lowering.make_fallback(op, warn=False)
    try:
        yield
    finally:
        for table, rule in taken:
            table[op] = rule


# multiprocessing


def hand_to_spawned_processes(name: str, value: Any) -> None:
    """Each of them unpickles the value as it starts, and hands it on to its own. None ends that."""
    multiprocessing.current_process()._config[name] = value  # type: ignore[attr-defined]
