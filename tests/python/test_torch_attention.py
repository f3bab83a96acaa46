"""deformable_attention from Python: arguments, derivatives, and PyTorch's ways of running it."""

import io
import math
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from tolerance import assert_meets, assert_same_to_rounding
from torch.autograd import gradcheck, gradgradcheck
from versions import needs_dynamo_onnx, needs_torch

import gridwarp
from gridwarp import deformable_attention, deformable_attention_backward, reference

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)


class Attention(torch.nn.Module):
    def __init__(self, shapes=((3, 4), (2, 1)), counts=None):
        super().__init__()
        self.shapes, self.counts = shapes, counts

    def forward(self, value, locations, weights):
        return deformable_attention(
            value, self.shapes, locations, weights, points_per_level=self.counts
        )

    def arguments(self, batch=2, queries=3, dtype=torch.float32):
        samples = (sum(self.counts),) if self.counts else (len(self.shapes), 2)
        value = torch.randn(batch, sum(map(math.prod, self.shapes)), 2, 3)
        locations = torch.rand(batch, queries, 2, *samples, len(self.shapes[0])) * 1.4 - 0.2
        tensors = value, locations, torch.randn(locations.shape[:-1])
        return tuple(tensor.to(dtype).requires_grad_() for tensor in tensors)

    def assert_right(self, run, arguments):
        value, locations, weights = arguments
        output = run(*arguments)
        upstream = torch.randn_like(output)
        expected = reference.deformable_attention(
            upstream, value, self.shapes, locations, weights, points_per_level=self.counts
        )
        results = output, *torch.autograd.grad(output, arguments, upstream)
        for result, like, exact in zip(results, (value, *arguments), expected, strict=True):
            assert result.dtype == like.dtype
            assert_meets(result, exact)


MODELS = {
    "plain": Attention(),
    "uneven": Attention([(2, 3), (1, 2), (2, 2)], [3, 0, 1]),
    "volume": Attention([(2, 3, 2), (1, 2, 1)]),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@each_model
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_tensors_meet_the_reference(model, dtype):
    model.assert_right(model, model.arguments(dtype=dtype))


def test_numpy_arrays_with_each_gradient_alone():
    model = MODELS["plain"]
    value, locations, weights = (each.detach().numpy() for each in model.arguments())
    arguments = value.astype(">f4"), np.array(model.shapes), np.asfortranarray(locations), weights
    output = deformable_attention(*arguments)
    expected = reference.deformable_attention(output, *arguments)
    assert_meets(output, expected.output)
    names = ["need_value", "need_locations", "need_weights"]
    for index, name in enumerate(names):
        needs = {each: each == name for each in names}
        gradients = deformable_attention_backward(output, *arguments, **needs)
        assert [each is not None for each in gradients] == list(needs.values())
        assert_meets(gradients[index], expected[1 + index])


@pytest.mark.parametrize(
    "shapes",
    [
        torch.tensor([[3, 4], [2, 1]]),
        np.array([[3, 4], [2, 1]], np.uint8),
        [torch.Size([3, 4]), (np.int64(2), torch.tensor(1))],
    ],
)
def test_shapes_in_any_form(shapes):
    arguments = MODELS["plain"].arguments()
    assert torch.equal(Attention(shapes)(*arguments), MODELS["plain"](*arguments))


@pytest.mark.parametrize("home", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("model", "error", "text"),
    [
        (Attention([(3, 4), (2, 2)]), ValueError, "shapes adds up to 16 pixels"),
        (Attention([(7, 2), (0, 5)]), ValueError, "shapes has the empty level"),
        (Attention([(7, 2)]), ValueError, "locations has shape"),
        (Attention([]), ValueError, "shapes is empty"),
        (Attention([(3, 4), (2,)]), ValueError, "all pairs or all triples"),
        (Attention([(3, 4), (2, 2**62)]), ValueError, "shapes has .* overflows"),
        (Attention([12, 2]), TypeError, "a level of shapes is 12"),
        (Attention(torch.tensor([[3.0, 4], [2, 1]])), TypeError, "shapes has 3.0"),
        (Attention(counts=[]), ValueError, "points_per_level is empty"),
        (Attention(counts=2), TypeError, "points_per_level is 2"),
        (Attention(counts=[2, 2]), ValueError, "the sum of points_per_level"),
    ],
)
def test_an_error_names_the_argument(model, error, text, home):
    with pytest.raises(error, match=text):
        model(*(each.to(home) for each in MODELS["plain"].arguments()))


def test_a_size_beyond_64_bits():
    with pytest.raises(ValueError, match=f"shapes has {2**70}, which overflows"):
        Attention([(3, 4), (2, 2**70)])(*MODELS["plain"].arguments())


def test_arrays_and_tensors_do_not_mix():
    model = MODELS["plain"]
    value, locations, weights = (each.detach() for each in model.arguments())
    with pytest.raises(TypeError, match="weights is a ndarray"):
        model(value, locations, weights.numpy())
    with pytest.raises(TypeError, match="locations is a Tensor"):
        model(value.numpy(), locations, weights.numpy())


@pytest.mark.parametrize(("batch", "queries"), [(2, 0), (0, 3)])
def test_nothing_to_do(batch, queries):
    model = MODELS["plain"]
    arguments = model.arguments(batch, queries)
    output = model(*arguments)
    assert output.shape == (batch, queries, 6)
    gradients = torch.autograd.grad(output.sum(), arguments, create_graph=True)
    gradients += torch.autograd.grad(sum(each.sum() for each in gradients), arguments)
    assert_same_to_rounding(gradients, tuple(map(torch.zeros_like, arguments * 2)))


def test_backward_keeps_only_the_arguments():
    model = MODELS["plain"]
    arguments, saved = model.arguments(), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        model(*arguments)
    assert [each.data_ptr() for each in saved] == [each.data_ptr() for each in arguments]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory in Linux's units")
def test_no_scratch_holds_the_samples():
    """They would take 1 GB."""
    program = """if True:
        import resource, numpy as np, gridwarp
        value = np.ones((1, 64, 1, 512), "f4")
        locations = np.full((1, 2048, 1, 1, 256, 2), 0.5, "f4")
        arguments = value, [(8, 8)], locations, locations[..., 0]
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        output = gridwarp.deformable_attention(*arguments)
        gridwarp.deformable_attention_backward(output, *arguments)
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
    """
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 64


@each_model
def test_first_and_second_derivatives_in_both_modes(model):
    arguments = model.arguments(1, 2, torch.float64)
    assert gradcheck(model, arguments, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(model, arguments, check_fwd_over_rev=True, check_batched_grad=True)


def test_third_derivatives():
    model = MODELS["volume"]

    def gradients(*arguments):
        return torch.autograd.grad(model(*arguments).sin().sum(), arguments, create_graph=True)

    assert gradgradcheck(gradients, model.arguments(1, 1, torch.float64), fast_mode=True)


@each_model
def test_function_transforms(model):
    value, locations, weights = (each.detach() for each in model.arguments(dtype=torch.float64))

    def loss(points):
        return model(value, points, weights).square().sum()

    stack = torch.stack([locations, 1 - locations, locations / 2], 2)
    gradients = torch.func.vmap(torch.func.grad(loss), 2)(stack)
    for points, gradient in zip(stack.unbind(2), gradients, strict=True):
        assert_same_to_rounding(gradient, torch.autograd.functional.jacobian(loss, points))
    hessian = torch.autograd.functional.hessian(loss, locations)
    assert_same_to_rounding(torch.func.hessian(loss)(locations), hessian)
    assert_same_to_rounding(torch.func.jacfwd(torch.func.jacfwd(loss))(locations), hessian)


def test_autocast_keeps_each_type():
    model = MODELS["plain"]
    value, locations, weights = model.arguments()
    with torch.autocast("cpu"):
        model.assert_right(model, (value.bfloat16(), locations, weights.bfloat16()))


def test_the_registered_operators_pass_pytorchs_checks():
    model = MODELS["uneven"]
    arguments, options = model.arguments(), ([2, 3, 1, 2, 2, 2], 2, model.counts)
    torch.library.opcheck(torch.ops.gridwarp.deformable_attention, (*arguments, *options))
    upstream = model(*arguments).detach()
    backward = torch.ops.gridwarp.deformable_attention_backward
    torch.library.opcheck(backward, (upstream, *arguments, *options, True, False, True))


class FromMaps(torch.nn.Module):
    """As in a detector, `shapes` comes from the sizes of feature maps."""

    def forward(self, first, second, locations, weights):
        value = torch.cat([each.flatten(1, 2) for each in (first, second)], 1)
        return deformable_attention(
            value, [first.shape[1:3], second.shape[1:3]], locations, weights
        )

    @staticmethod
    def arguments(side):
        maps = torch.randn(2, side, side + 1, 2, 3), torch.randn(2, side + 2, side + 3, 2, 3)
        return *maps, *MODELS["plain"].arguments(queries=side + 4)[1:]


def test_inductor_with_dynamic_levels_compiles_once():
    model = FromMaps()
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for side, stance in (7, "default"), (12, "fail_on_recompile"):
        arguments = model.arguments(side)
        with torch.compiler.set_stance(stance):
            outputs = compiled(*arguments), model(*arguments)
        assert_same_to_rounding(*outputs)
        assert_same_to_rounding(*(torch.autograd.grad(o.sum(), arguments[2:]) for o in outputs))


@pytest.mark.parametrize("fullgraph", [False, pytest.param(True, marks=needs_torch(2, 10))])
def test_compiled_with_shapes_as_a_tensor(fullgraph):
    model = MODELS["plain"]
    with_tensor = Attention(torch.tensor(model.shapes))
    compiled = torch.compile(with_tensor, fullgraph=fullgraph, backend="aot_eager")
    model.assert_right(compiled, model.arguments())


@pytest.mark.parametrize("strict", [False, True])
def test_export_saves_and_loads_with_dynamic_levels(strict):
    model, auto = FromMaps(), torch.export.Dim.AUTO
    shapes = [{1: auto, 2: auto}] * 2 + [{1: auto}] * 2
    program = torch.export.export(model, model.arguments(7), dynamic_shapes=shapes, strict=strict)
    assert "gridwarp.deformable_attention" in str(program.graph)
    stored = io.BytesIO()
    torch.export.save(program, stored)
    arguments = model.arguments(12)
    assert torch.equal(torch.export.load(stored).module()(*arguments), model(*arguments))


def test_fx_records_the_call_whole():
    model = MODELS["uneven"]
    traced = torch.fx.symbolic_trace(model)
    assert gridwarp.deformable_attention in [node.target for node in traced.graph.nodes]
    model.assert_right(traced, model.arguments())


NAMES = ["value", "locations", "weights"]


def export_to_onnx(model, arguments, path, dynamo):
    keywords = {"input_names": NAMES, "dynamic_axes": {name: {0: "batch"} for name in NAMES}}
    torch.onnx.export(model.eval(), arguments, path, dynamo=dynamo, opset_version=20, **keywords)


@pytest.mark.parametrize("dynamo", [pytest.param(True, marks=needs_dynamo_onnx), False])
def test_onnx_export_checks_the_arguments(dynamo, tmp_path):
    arguments = MODELS["plain"].arguments()
    with pytest.raises(Exception, match="locations has shape"):
        export_to_onnx(Attention([(7, 2)]), arguments, tmp_path / "model.onnx", dynamo)


@each_model
@pytest.mark.parametrize("dynamo", [pytest.param(True, marks=needs_dynamo_onnx), False])
def test_onnx_export_with_a_dynamic_batch(model, dynamo, tmp_path):
    path = tmp_path / "model.onnx"
    export_to_onnx(model, model.arguments(), path, dynamo)
    arguments = [each.detach() for each in model.arguments(5)]
    feeds = {name: each.numpy() for name, each in zip(NAMES, arguments, strict=True)}
    (output,) = onnxruntime.InferenceSession(path).run(None, feeds)
    assert_same_to_rounding(torch.from_numpy(output), model(*arguments))
