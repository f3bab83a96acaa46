"""What gridwarp expects of each private interface, so that a new PyTorch names what it broke."""

import ast
import multiprocessing
import os
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode
from versions import needs_patch

import gridwarp
from gridwarp import _core
from gridwarp._cli import main
from gridwarp.torch import _private

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_no_other_file_reaches_into_pytorch():
    """It follows names that start at `torch`, and so cannot see a tensor's own private methods."""
    found = set()
    for path in Path(gridwarp.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{each.name}" for each in node.names]
            elif isinstance(node, ast.Import):
                names = [each.name for each in node.names]
            else:
                names = [ast.unparse(node)] if isinstance(node, ast.Attribute) else []
            if any(n.startswith("torch.") and any(map(is_private, n.split("."))) for n in names):
                found.add(path.name)
    assert found == {"_private.py"}


def test_the_items_of_a_parameter_list():
    parameters = torch.nn.ParameterList([torch.ones(1), torch.zeros(2), torch.ones(3)])
    parameters[1] = torch.zeros(4)
    assert [len(each) for each in _private.items_of(parameters)] == [1, 4, 3]
    torch.nn.utils.parametrize.register_parametrization(parameters, "0", torch.nn.Sigmoid())
    assert _private.items_of(parameters)[0] < 1


def test_an_old_pytorch_gets_one_clear_error(run_python):
    program = """
        import sys, torch, gridwarp
        torch.__version__ = type(torch.__version__)("2.5.1")
        del sys.modules["torch._functorch.utils"].enable_single_level_autograd_function
        try:
            gridwarp.grid_sample(torch.ones(1, 1, 2), torch.zeros(1, 1, 1))
        except ImportError as error:
            print(error)
    """
    assert run_python(program) == "gridwarp needs PyTorch 2.6 or later, not 2.5.1"


def test_a_pytorch_too_old_for_the_patch_gets_one_clear_error(monkeypatch, capsys):
    monkeypatch.delattr(torch.library, "get_kernel", raising=False)
    with pytest.raises(RuntimeError, match=r"patch\(\) needs PyTorch 2.9 or later, not 2"):
        gridwarp.torch.patch()
    assert main(["run", __file__]) == 2
    assert "needs PyTorch 2.9" in capsys.readouterr().err


# The route of a call. `eager_route` is None for one that must go through the dispatcher.


def test_plain_tensors_are_not_dispatched():
    plain, parameter = torch.ones(2), torch.nn.Parameter(torch.ones(2))
    assert _core.eager_route((plain, None)) is False
    assert _core.eager_route((plain, parameter)) is True
    with torch.no_grad():
        assert _core.eager_route((plain, parameter)) is False


def routes_inside(watch):
    """The routes of a plain tensor, inside the function that `watch` calls."""
    plain, routes = torch.ones(2), []

    def function(tensor):
        routes.append(_core.eager_route((plain,)))
        return tensor.sum()

    watch(function)
    return routes


def test_are_functorch_transforms_active():
    assert routes_inside(lambda f: torch.func.grad(f)(torch.ones(2))) == [None]


def test_len_torch_dispatch_stack():
    with TorchDispatchMode():
        assert _core.eager_route(()) is None


def test_is_tracing():
    trace = getattr(torch.jit, "trace", torch.jit._trace.trace)
    assert routes_inside(lambda f: trace(f, torch.ones(2), check_trace=False)) == [None]


def test_current_level():
    assert not _private.has_tangents()
    with forward_ad.dual_level():
        assert _private.has_tangents()
        assert _core.eager_route(()) is None


def test_has_storage():
    escaped = []
    torch.func.vmap(lambda tensor: escaped.append(tensor) or tensor)(torch.ones(2, 2))
    assert _core.eager_route(tuple(escaped)) is None


def test_is_zerotensor():
    assert _core.eager_route((torch._efficientzerotensor(2),)) is None


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="this PyTorch has no CUDA")
def test_current_raw_stream():
    assert callable(torch._C._cuda_getCurrentRawStream)


def test_the_c_interface():
    assert _private._address_of("aoti_torch_get_dim")
    assert not _private._address_of("aoti_torch_no_such_function")
    assert ("CPU" in _core.native_keys()) == (torch.__version__ >= (2, 10))


def test_is_in_transform():
    assert not _private.is_in_transform()
    assert torch.func.vmap(lambda t: t * _private.is_in_transform())(torch.ones(1)) == 1


# Autograd


class Square(_private.BareFunction):
    @staticmethod
    def forward(ctx, tensor):
        ctx.save_for_backward(tensor)
        return tensor * tensor

    @staticmethod
    def backward(ctx, upstream):
        return 2 * ctx.saved_tensors[0] * upstream


def test_bare_function():
    tensor = torch.tensor(3.0, requires_grad=True)
    assert torch.autograd.grad(Square.apply(tensor), tensor) == (6,)


def test_redispatch():
    library = torch.library.Library("gridwarp_test", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    op = torch.ops.gridwarp_test.twice.default
    library.impl("twice", lambda x: 2 * x, "CPU")
    library.impl(
        "twice", lambda keys, x: _private.redispatch(op, keys, (x,)), "Autograd", with_keyset=True
    )
    result = op(torch.tensor(3.0, requires_grad=True))
    assert (result, result.requires_grad) == (6, False)
    assert [argument.name for argument in _private.schema_of(op).arguments] == ["x"]
    assert _private.has_kernel("gridwarp_test::twice", "CPU")
    assert not _private.has_kernel("gridwarp_test::twice", "CUDA")
    _private.destroy(library)
    assert not hasattr(torch.ops.gridwarp_test, "twice")


def parabola(position):
    """The square of the position in pixels, which cubic sampling gives nearly."""
    squares = torch.arange(9.0).square().view(1, 1, 9)
    return gridwarp.grid_sample(squares, position.view(1, 1, 1), "cubic").sum()


def second_derivative(position):
    position = position.clone().requires_grad_()
    (slope,) = torch.autograd.grad(parabola(position), position, create_graph=True)
    return torch.autograd.grad(slope, position)[0]


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(torch.func.grad, id="outer_levels"),
        pytest.param(torch.func.jacfwd, id="outer_tangents"),
    ],
)
def test_one_level_and(transform):
    position = torch.tensor(0.05)
    assert second_derivative(position) != 0
    torch.testing.assert_close(
        transform(transform(parabola))(position), second_derivative(position)
    )


def test_will_run():
    answers = []

    class Sum(torch.autograd.Function):
        @staticmethod
        def forward(_, first, second):
            return first + second

        @staticmethod
        def backward(ctx, upstream):
            answers.append([_private.will_run(node) for node, _ in ctx.next_functions])
            return upstream, upstream

    first, second = (torch.ones((), requires_grad=True) for _ in range(2))
    torch.autograd.grad(Sum.apply(first, second), second)
    Sum.apply(first, second).backward()
    assert answers == [[False, True], [True, True]]


def test_mark_coalesced_afterwards():
    table = torch.ones(5, 2, requires_grad=True)
    gridwarp.embedding_bag(torch.tensor([[3, 1, 3]]), table, sparse=True).sum().backward()
    assert table.grad.is_coalesced()


def test_heed_options_in_sharding():
    from torch.distributed.tensor import DTensor

    op = torch.ops.gridwarp.grid_sample.default
    _private.heed_options_in_sharding(op)
    assert DTensor._op_dispatcher.sharding_propagator.op_to_schema_info[op].static_argnum == 0


# The compiler


def test_forget_compiled_code():
    graphs = []
    compiled = torch.compile(
        lambda t: t + 1, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for _ in range(2):
        compiled(torch.ones(1))
    _private.forget_compiled_code()
    compiled(torch.ones(1))
    assert len(graphs) == 2


@needs_patch
def test_around_each_compilation(run_python):
    program = """
        import contextlib, torch
        from gridwarp.torch import _private
        state, seen = 1, []
        @contextlib.contextmanager
        def context():
            seen.append(state)
            yield
        _private.around_each_compilation(context, "__main__", "state")
        compiled = torch.compile(lambda t: t + 1, backend="eager")
        for state in (1, 1, 2, 1, 2):
            compiled(torch.ones(1))
        print(seen)
    """
    assert run_python(program) == "[1, 2]"


@needs_patch
def test_called_whole_by_inductor():
    from torch._inductor.decomposition import select_decomp_table
    from torch._inductor.lowering import lowerings

    op = torch.ops.aten.grid_sampler_2d.default
    with _private.called_whole_by_inductor(op):
        assert op not in select_decomp_table()
    assert op in select_decomp_table()
    assert op in lowerings


# multiprocessing


class Exit:
    def __reduce__(self):
        return os._exit, (7,)


def test_hand_to_spawned_processes():
    _private.hand_to_spawned_processes("test", Exit())
    process = multiprocessing.get_context("spawn").Process()
    _private.hand_to_spawned_processes("test", None)
    process.start()
    process.join()
    assert process.exitcode == 7
