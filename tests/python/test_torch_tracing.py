"""Compilation, export, and PyTorch's other ways of running a model."""

import io

import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_same_to_rounding, exact_grid
from torch._subclasses import FakeTensorMode
from torch.utils.checkpoint import checkpoint
from versions import needs_dynamo_onnx, needs_torch

import gridwarp
import gridwarp.torch

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)


class Model(torch.nn.Module):
    def __init__(self, sample=gridwarp.grid_sample, bag=gridwarp.torch.EmbeddingBag, **options):
        super().__init__()
        torch.manual_seed(1)
        self.sample, self.bag = sample, bag(20, 3, **options)

    def forward(self, image, grid, indices, offsets):
        warped = self.sample(image.sin(), grid, padding_mode="border", align_corners=False)
        return warped * self.bag(indices, offsets)[:, :, None, None]


def pytorchs(**options):
    return Model(F.grid_sample, torch.nn.EmbeddingBag, **options)


def inputs(batch=2, side=5):
    generator = torch.Generator().manual_seed(side)
    image = torch.randn(batch, 3, side, side + 1, generator=generator).requires_grad_()
    grid = exact_grid((batch, side + 2, side + 3, 2), generator).requires_grad_()
    return (
        image,
        grid,
        torch.randint(20, (3 * batch + 1,), generator=generator),
        torch.arange(batch) * 3,
    )


def results(run, model, args):
    output = run(*args)
    return output, *(
        g.to_dense() for g in torch.autograd.grad(output.sum(), [*args[:2], *model.parameters()])
    )


def assert_like_pytorch(run, model, args, **options):
    theirs = pytorchs(**options)
    assert_same_to_rounding(results(run, model, args), results(theirs, theirs, args))


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def test_inductor_with_dynamic_shapes_compiles_once():
    model = Model(mode="max")
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    assert_like_pytorch(compiled, model, inputs(5, 20), mode="max")
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_like_pytorch(compiled, model, inputs(4, 17), mode="max")


@pytest.mark.parametrize(
    "options", [{"max_norm": 0.5}, {"padding_idx": 3, "mode": "sum"}, {"sparse": True}], ids=str
)
def test_compiled_bag_options(options):
    model = Model(**options)
    assert_like_pytorch(
        torch.compile(model, fullgraph=True, backend="aot_eager"), model, inputs(), **options
    )


def test_compiled_transforms():
    image, grid = (t.detach() for t in inputs()[:2])

    def both(grid):
        def sample(points):
            return gridwarp.grid_sample(image, points, "cubic", fill=[1, 2, 3])

        return torch.func.grad(lambda g: sample(g).sum())(grid), torch.func.jvp(
            sample, (grid,), (grid.cos(),)
        )

    assert_same_to_rounding(
        torch.compile(both, fullgraph=True, backend="aot_eager")(grid), both(grid)
    )


@needs_torch(2, 16)
def test_compiled_autograd_tells_calls_apart():
    with torch._dynamo.config.patch(compiled_autograd=True):
        backward = torch.compile(lambda loss: loss.backward(), backend="eager")
    for mode in "sum", "max":
        gradients = []
        for model, run in (
            (Model(mode=mode), backward),
            (pytorchs(mode=mode), torch.Tensor.backward),
        ):
            args = inputs()
            with torch._dynamo.config.patch(compiled_autograd=run is backward):
                run(model(*args).sum())
            gradients.append([each.grad for each in (*args[:2], *model.parameters())])
        assert_same_to_rounding(*gradients)


def test_compiling_can_be_the_first_use(run_python):
    program = """
        import torch, gridwarp
        sample = torch.compile(gridwarp.grid_sample, fullgraph=True, backend="aot_eager")
        print(sample(torch.ones(1, 1, 2), torch.zeros(1, 1, 1)).item())
    """
    assert run_python(program) == "1.0"


@pytest.mark.parametrize("strict", [False, True])
def test_export_saves_loads_and_trains(strict):
    auto = torch.export.Dim.AUTO
    shapes = ({0: auto, 2: auto, 3: auto}, {0: auto, 1: auto, 2: auto}, {0: auto}, {0: auto})
    program = torch.export.export(Model(), inputs(), dynamic_shapes=shapes, strict=strict)
    assert "gridwarp.grid_sample" in str(program.graph)
    stored = io.BytesIO()
    torch.export.save(program, stored)
    module = torch.export.load(stored).module()
    assert_like_pytorch(module, module, inputs(3, 8))


def test_jit_trace():
    model = Model()
    trace = getattr(torch.jit, "trace", torch.jit._trace.trace)  # private from PyTorch 2.16 on
    assert_like_pytorch(trace(model, inputs()), model, inputs(3, 8))


def run_as_onnx(model, args, dynamo):
    if dynamo:
        proto = torch.onnx.export(
            model.eval(), args, dynamo=True, opset_version=20, verbose=False
        ).model_proto
    else:
        stored = io.BytesIO()
        torch.onnx.export(model.eval(), args, stored, dynamo=False, opset_version=20)
        proto = onnx.load_from_string(stored.getvalue())
    assert ("", "GridSample") in [(node.domain, node.op_type) for node in proto.graph.node]
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    feeds = {
        spec.name: arg.detach().numpy()
        for spec, arg in zip(session.get_inputs(), args, strict=True)
    }
    return torch.from_numpy(session.run(None, feeds)[0])


@pytest.mark.parametrize("dynamo", [pytest.param(True, marks=needs_dynamo_onnx), False])
def test_onnx_export(dynamo):
    assert_same_to_rounding(run_as_onnx(Model(), inputs(), dynamo), Model()(*inputs()))


class Sampler(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.options = options

    def forward(self, image, grid):
        return gridwarp.grid_sample(image, grid, **self.options)


@needs_dynamo_onnx
def test_onnx_export_of_what_pytorch_lacks(generator):
    args = torch.randn(1, 2, 9), exact_grid((3, 7, 1), generator)
    model = Sampler(mode="cubic", padding_mode="constant", fill=[1, 2])
    assert_same_to_rounding(run_as_onnx(model, args, True), model(*args))
    with pytest.raises(Exception, match="GridSample has no padding_mode 'wrap'"):
        run_as_onnx(Sampler(padding_mode="wrap"), args, True)


@needs_dynamo_onnx
def test_onnx_export_with_a_huge_fill(generator):
    args = torch.randn(1, 2, 5, 9), exact_grid((1, 7, 7, 2), generator)
    model = Sampler(fill=-1e9)
    assert_same_to_rounding(run_as_onnx(model, args, True), model(*args))


@pytest.mark.parametrize("dynamic", ["image", "grid"])
def test_a_dynamic_batch_that_is_1_in_the_example_still_broadcasts(generator, dynamic):
    args = {"image": torch.randn(1, 2, 5, 9), "grid": exact_grid((1, 3, 4, 2), generator)}
    stored = io.BytesIO()
    keywords = {"input_names": list(args), "dynamic_axes": {dynamic: {0: "batch"}}}
    torch.onnx.export(
        Sampler(), tuple(args.values()), stored, dynamo=False, opset_version=20, **keywords
    )
    args[dynamic] = torch.cat([args[dynamic] / 2**item for item in range(5)])
    session = onnxruntime.InferenceSession(stored.getvalue())
    (output,) = session.run(None, {name: tensor.numpy() for name, tensor in args.items()})
    assert_same_to_rounding(torch.from_numpy(output), Sampler()(**args))


def test_meta_and_fake_tensors():
    model = Model()
    desired = [(t.shape, t.dtype) for t in results(model, model, inputs())]
    model = Model().to("meta")
    on_meta = [t.detach().to("meta").requires_grad_(t.requires_grad) for t in inputs()]
    assert [(t.shape, t.dtype) for t in results(model, model, on_meta)] == desired
    real = inputs()
    with FakeTensorMode() as mode:
        model = Model()
        assert [
            (t.shape, t.dtype) for t in results(model, model, list(map(mode.from_tensor, real)))
        ] == desired
    with pytest.raises(ValueError, match="last axis of 2"):
        gridwarp.grid_sample(on_meta[0], on_meta[1][..., :1])


def test_autocast_keeps_the_grid_exact():
    image, grid = inputs()[:2]
    with torch.autocast("cpu", torch.bfloat16):
        ours, theirs = (
            f(image.bfloat16(), grid, align_corners=True)
            for f in (gridwarp.grid_sample, F.grid_sample)
        )
    assert_same_to_rounding(ours, theirs)


def test_inference_mode():
    with torch.inference_mode():
        assert_same_to_rounding(Model(max_norm=1)(*inputs()), pytorchs(max_norm=1)(*inputs()))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    model, args = Model(), inputs()
    checkpoint(model, *args, use_reentrant=reentrant).sum().backward()
    assert_same_to_rounding(
        (args[0].grad, args[1].grad, model.bag.weight.grad), results(model, model, args)[1:]
    )


def test_a_tensor_subclass_keeps_its_type():
    class Tagged(torch.Tensor):
        pass

    image, grid = inputs()[:2]
    output = gridwarp.grid_sample(image.as_subclass(Tagged), grid)
    assert type(output) is Tagged
    assert torch.equal(output, gridwarp.grid_sample(image, grid))


def opcheck_calls():
    image, grid, indices, offsets = inputs()
    planar = grid.detach().movedim(-1, 1).contiguous().movedim(1, -1).requires_grad_()
    upstream, directions = (
        torch.randn(2, 3, 7, 8, requires_grad=True),
        torch.randn(1, *grid.shape, requires_grad=True),
    )
    table, weights = torch.randn(20, 4, requires_grad=True), torch.randn(7, requires_grad=True)
    pooled = torch.randn(2, 4, requires_grad=True)
    cubic, ops = ("cubic", "zeros", False, [0.5]), torch.ops.gridwarp
    return [
        (ops.grid_sample, (image, grid, None, *cubic)),
        (ops.grid_sample, (image[:1].detach(), planar, directions, *cubic)),
        (ops.grid_sample_backward, (upstream, image, planar, None, *cubic, True, True)),
        (ops.grid_sample_backward, (upstream, image, grid, directions, *cubic, False, True)),
        (
            ops.embedding_bag,
            (table, indices, offsets, weights, "mean", False, 3, False, False, False),
        ),
        (
            ops.embedding_bag,
            (table, indices.int(), offsets, None, "max", True, None, False, False, True),
        ),
        (
            ops.embedding_bag_backward,
            (
                pooled,
                table,
                indices,
                offsets,
                weights,
                None,
                "sum",
                False,
                None,
                True,
                False,
                True,
                True,
            ),
        ),
        (
            ops.embedding_bag_renorm_,
            (table.detach().clone(), indices, offsets, None, "sum", False, None, False, 1.0, 2.0),
        ),
    ]


@pytest.mark.parametrize("which", range(len(opcheck_calls())))
def test_opcheck(which):
    op, args = opcheck_calls()[which]
    assert set(torch.library.opcheck(op.default, args).values()) == {"SUCCESS"}
