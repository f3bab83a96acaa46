"""Models through VgfPartitioner, under vgf_lowering."""

import base64
import json
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import vgf
from executorch.backends.arm._passes import arm_pass_manager
from executorch.backends.arm.vgf import VgfCompileSpec, VgfPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from tolerance import assert_meets, assert_same_to_rounding, exact_grid
from tosa import CustomAttribute, Op, TosaGraph

import gridwarp
from gridwarp import reference
from gridwarp.executorch import vgf_lowering


@pytest.fixture(autouse=True)
def _converter_on_the_path(monkeypatch):
    monkeypatch.setenv("MODEL_CONVERTER_PATH", str(vgf.tool("model-converter")))


class Calling(torch.nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, torch.nn.ModuleList(layers)

    def forward(self, first, second):
        return self.function(first, second, *self.layers)


def arguments(rank=2, dtype=torch.float32):
    generator = torch.Generator().manual_seed(3)
    image = torch.randn(2, 5, *[9, 12, 4][:rank], generator=generator).to(dtype)
    return image, exact_grid((2, *[20, 33, 3][:rank], rank), generator, dtype=dtype)


def custom_payloads(path):
    block = TosaGraph.TosaGraph.GetRootAs(path.read_bytes()).Regions(0).Blocks(0)
    payloads = []
    for node in map(block.Operators, range(block.OperatorsLength())):
        if node.Op() == Op.Op.CUSTOM:
            attribute = CustomAttribute.CustomAttribute()
            attribute.Init(node.Attribute().Bytes, node.Attribute().Pos)
            assert attribute.OperatorName().startswith(b"gridwarp.")
            payloads.append(attribute.ImplementationAttrsAsNumpy().tobytes().decode())
    return payloads


def with_our_shader(folder):
    """Return the folder's one VGF, whose TOSA graph must have exactly one CUSTOM operator."""
    (graph,), (path,) = folder.glob("*.tosa"), folder.glob("*.vgf")
    (payload,) = custom_payloads(graph)
    gridwarp.tosa.validate_payload(payload)
    model = vgf.Vgf(path)
    assert model.shader.read_bytes() == base64.b64decode(json.loads(payload)["shader_code"])
    return model


def lower(folder, module, tensors, layout=None, **export_options):
    program = torch.export.export(module.eval(), tensors, **export_options)
    partitioner = VgfPartitioner(VgfCompileSpec().dump_intermediate_artifacts_to(str(folder)))
    with vgf_lowering(partitioner, layout=layout):
        config = EdgeCompileConfig(_check_ir_validity=False)
        lowered = to_edge_transform_and_lower(
            program, partitioner=[partitioner], compile_config=config
        )
    assert "grid_sample" not in lowered.exported_program().graph_module.code
    model = with_our_shader(folder)
    assert model.shader.read_bytes() in lowered.to_executorch().buffer
    return model


@pytest.mark.parametrize(
    ("function", "rank", "dtype", "options"),
    [
        (F.grid_sample, 2, torch.float32, {"align_corners": False}),
        (F.grid_sample, 2, torch.float16, {"mode": "bicubic", "align_corners": True}),
        (F.grid_sample, 3, torch.float32, {"padding_mode": "reflection", "align_corners": True}),
        (gridwarp.grid_sample, 2, torch.float32, {"padding_mode": "wrap"}),
        (gridwarp.grid_sample, 3, torch.float32, {"mode": "nearest", "fill": [1, 2, 3, 4, 5]}),
    ],
)
def test_a_lone_call_computes_grid_sample(tmp_path, function, rank, dtype, options):
    image, grid = arguments(rank, dtype)
    model = lower(tmp_path, Calling(lambda x, g: function(x, g, **options)), (image, grid))
    output = model.run_on_plain_vulkan(image.numpy(), grid.numpy())
    assert_meets(output, reference.grid_sample(output, image, grid, **options).output)


def test_a_model_that_takes_the_grid_first(tmp_path):
    image, grid = arguments()
    model = lower(
        tmp_path, Calling(lambda g, x: F.grid_sample(x, g, align_corners=False)), (grid, image)
    )
    by_shape = {tuple(tensor.shape): tensor.numpy() for tensor in (image, grid)}
    shapes = [tuple(model.resources[slot["mrt_index"]]["shape"]) for slot in model.inputs]
    output = model.run_on_plain_vulkan(*map(by_shape.get, shapes))
    assert_meets(output, reference.grid_sample(output, image, grid).output)


def test_a_field_that_samples_itself_has_both_operands_bound(tmp_path):
    def compose(field, other):
        return F.grid_sample(field, field.permute(0, 2, 3, 1), align_corners=False) + other

    model = lower(
        tmp_path, Calling(compose), (torch.randn(1, 2, 5, 6), torch.randn(1, 2, 5, 6)), "NHWC"
    )
    assert sorted(
        slot["binding"] for slot in model.compute["descriptor_set_infos"][0]["bindings"]
    ) == [1, 2, 3]


@pytest.mark.parametrize("layout", [None, "NCHW"])
def test_a_convolution_on_each_side(tmp_path, layout):
    def between(image, grid, before, after):
        return after(F.grid_sample(before(image), grid, align_corners=False))

    torch.manual_seed(0)
    module = Calling(between, torch.nn.Conv2d(5, 6, 3), torch.nn.Conv2d(6, 2, 3))
    image, grid = arguments()
    model = lower(tmp_path, module, (image, grid), layout)
    assert [segment["type"] for segment in model.segments] == ["GRAPH", "COMPUTE", "GRAPH"]
    output = model.run_in_scenario_runner(image.numpy(), grid.numpy())
    assert_same_to_rounding(torch.from_numpy(output), module(image, grid).detach())


@pytest.mark.parametrize(
    ("tensors", "export_options", "reason"),
    [
        (arguments(dtype=torch.bfloat16), {}, "bfloat16"),
        (arguments(), {"dynamic_shapes": ({2: torch.export.Dim.DYNAMIC}, None)}, "dynamic shapes"),
    ],
)
def test_a_call_that_cannot_be_lowered_gets_no_shader(tmp_path, tensors, export_options, reason):
    with pytest.raises(Exception) as raised:  # noqa: PT011 (ExecuTorch wraps it in its own)
        lower(
            tmp_path,
            Calling(lambda x, g: F.grid_sample(x, g, align_corners=False)),
            tensors,
            **export_options,
        )
    error, messages = raised.value, []
    while error is not None:
        messages.append(str(error))
        error = error.__cause__
    assert any("gridwarp cannot lower" in text and reason in text for text in messages), messages
    assert not list(tmp_path.glob("*.vgf"))


def test_nothing_is_left_behind():
    partitioner = VgfPartitioner(VgfCompileSpec())
    claimed = set(partitioner._custom_partition_ops)
    with pytest.raises(KeyError), vgf_lowering(partitioner):
        raise KeyError
    assert partitioner._custom_partition_ops == claimed
    assert not any(
        each.before_passes for each in arm_pass_manager._registered_pass_insertions.values()
    )


def test_the_example(tmp_path):
    printed = vgf.run(
        sys.executable, Path(__file__).parents[2] / "examples/export_vgf.py", tmp_path
    )
    assert "model.pte" in printed
    assert len(with_our_shader(tmp_path).segments) == 3
