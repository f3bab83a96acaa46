"""From `gridwarp lower` through Arm's converter to a run of what the VGF holds."""

import base64
import itertools
import json
import re
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import vgf
from tolerance import assert_agree, assert_meets, exact_grid

import gridwarp
from gridwarp import _cli, reference, tosa

OPTION_SETS = list(
    itertools.product(
        ["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"], [False, True]
    )
)


def arguments(shape, size, dtype=torch.float32, grid_dtype=None):
    generator = torch.Generator().manual_seed(7)
    grid = exact_grid((shape[0], *size, len(size)), generator, dtype=grid_dtype or dtype)
    return torch.randn(shape, generator=generator).to(dtype), grid


def converted(tmp_path, custom):
    (tmp_path / "op.tosa").write_bytes(custom.to_tosa())
    model = vgf.convert(tmp_path / "op.tosa")
    payload = json.loads(custom.payload)
    assert model.shader.read_bytes() == base64.b64decode(payload["shader_code"])
    assert model.compute["dispatch_shape"] == payload["workgroup_sizes"]
    return model


def assert_right(output, image, grid, *options):
    theirs = F.grid_sample(image.float(), grid.float(), *options).to(image.dtype)
    assert_agree(output, theirs, reference.grid_sample(theirs, image, grid, *options).output)


@pytest.mark.parametrize("options", OPTION_SETS, ids=str)
@pytest.mark.parametrize(
    ("shape", "size"), [((2, 5, 9, 12), (20, 33)), ((2, 5, 4, 6, 7), (3, 11, 5))], ids=["2d", "3d"]
)
def test_every_option_set_matches_pytorch(tmp_path, shape, size, options):
    image, grid = arguments(shape, size)
    model = converted(tmp_path, tosa.lower(shape, size, *options))
    assert_right(model.run_on_plain_vulkan(image.numpy(), grid.numpy()), image, grid, *options)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    "types", list(itertools.product([torch.float16, torch.float32], repeat=2)), ids=str
)
@pytest.mark.parametrize(
    ("shape", "size"),
    [((2, 5, 9, 12), (20, 33)), ((1, 3, 5, 3, 7), (3, 11, 5))],
    ids=["even", "odd"],
)
def test_layouts_and_types(tmp_path, shape, size, types, layout):
    image, grid = arguments(shape, size, *types)
    axis = -1 if layout == "NHWC" else 1
    laid_out = image.movedim(1, axis).contiguous()
    model = converted(
        tmp_path,
        tosa.lower(laid_out.shape, size, dtype=types[0], grid_dtype=types[1], layout=layout),
    )
    output = torch.from_numpy(model.run_on_plain_vulkan(laid_out.numpy(), grid.numpy()))
    assert_right(output.movedim(axis, 1), image, grid, "bilinear", "zeros", False)


@pytest.mark.parametrize(
    ("shape", "size", "options"),
    [
        ((2, 5, 9), (70,), {"padding_mode": "wrap"}),
        ((2, 3, 9, 4), (7, 5), {"fill": [1, -2, 3]}),
        ((3, 700, 2, 3), (4, 5), {"mode": "nearest", "fill": 8}),
        ((1, 1, 5, 5), (2100, 2001), {"mode": "nearest", "padding_mode": "mirror"}),
    ],
    ids=["1d", "fills", "many channels", "more than 65535 groups"],
)
def test_what_pytorch_does_not_have(tmp_path, shape, size, options):
    image, grid = (tensor.numpy() for tensor in arguments(shape, size))
    output = converted(tmp_path, tosa.lower(shape, size, **options)).run_on_plain_vulkan(
        image, grid
    )
    if options.get("mode") == "nearest":
        assert (output == gridwarp.grid_sample(image, grid, **options)).all()
    else:
        assert_meets(output, reference.grid_sample(output, image, grid, **options).output)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((2, 5, 9, 12), torch.float32),
        ((2, 5, 9, 12), torch.float16),
        ((1, 5, 9, 11), torch.float16),
    ],
)
def test_scenario_runner_agrees(tmp_path, shape, dtype):
    options = "bicubic", "reflection", True
    image, grid = arguments(shape, (21, 33), dtype)
    model = converted(tmp_path, tosa.lower(shape, (21, 33), *options, dtype=dtype))
    assert_right(model.run_in_scenario_runner(image.numpy(), grid.numpy()), image, grid, *options)


@pytest.mark.parametrize("name", ["op.tosa", "op.mlir"])
def test_the_command(tmp_path, name):
    line = "lower --input-shape 1,3,20,33 --output-size 20,33 --mode nearest --padding-mode border"
    vgf.run(
        sys.executable, "-m", "gridwarp", *line.split(), "--align-corners", "-o", tmp_path / name
    )
    image, grid = arguments((1, 3, 20, 33), (20, 33))
    output = vgf.convert(tmp_path / name).run_on_plain_vulkan(image.numpy(), grid.numpy())
    assert_right(output, image, grid, "nearest", "border", True)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("--input-shape=-1,3,4,4 --output-size 2,2", "dynamic shape"),
        ("--input-shape N,3,4,4 --output-size 2,2", "dynamic shape"),
        ("--input-shape 1,3,4,4 --output-size 0,2", "empty shape"),
        ("--input-shape 1,3,4,4 --output-size 2", "two axes more"),
        ("--input-shape 1,3,4,4 --output-size 2,2 --dtype float64", "expected float32 or float16"),
        ("--input-shape 1,3,4,4 --output-size 2,2 --mode area", "mode is 'area'"),
        ("--input-shape 1,3,4,4 --output-size 2,2 -o absent/op.tosa", "cannot write"),
        ("--input-shape 1,3,4,4 --output-size 2,2 -o op.vgf", ".tosa or .mlir"),
    ],
)
def test_a_refusal_gives_the_reason_and_leaves_the_file(
    tmp_path, monkeypatch, capsys, line, reason
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "op.tosa").write_text("before")
    assert _cli.main(["lower", "-o", "op.tosa", *line.split()]) == 2
    assert reason in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


def test_the_commands_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/tosa.md").read_text()
    lower, convert = (
        line.split() for line in re.findall(r"^(?:gridwarp|model-converter) .*", page, re.M)
    )
    assert _cli.main(lower[1:]) == 0
    vgf.run(vgf.tool(convert[0]), *convert[1:])
    assert len(vgf.Vgf(tmp_path / "op.vgf").segments) == 1
