"""The MSL text that is shipped. Apple's compiler does not see it here."""

import re

import pytest
import stand_ins
import torch
import torch.nn.functional as F

import gridwarp
from gridwarp import _cli, _core, _places
from gridwarp.torch import _metal

# What SPIRV-Cross names by itself.
GENERATED = r"_\d+\w*|gl_\w+|spv\w+|main0|ResType\w*"


@pytest.mark.parametrize("shader", range(len(_core.shader_names())), ids=_core.shader_names())
def test_the_text_has_nothing_that_metal_refuses(shader):
    assert stand_ins.fault_in_msl(_core.msl_of(shader, 2, 2, 0)) is None


@pytest.mark.parametrize("shader", range(len(_core.shader_names())), ids=_core.shader_names())
def test_no_name_of_ours_can_clash_with_one_of_metal(shader):
    text = _core.msl_of(shader, 2, 2, 0)
    # Only these are at the level of Metal's own names: structs, constants and functions.
    declared = re.findall(r"^(?:struct|constant \w+) (\w+)|^\w[\w ]* (\w+)\(.*\)\n\{", text, re.M)
    names = {"".join(groups) for groups in declared}
    assert {"gw_Element", "gw_kVariant", "gw_parameter", "main0"} <= names
    assert {name for name in names if not re.fullmatch(rf"gw_\w+|{GENERATED}", name)} == set()


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("double sum = 0;", "double"),
        ("constant int n [[function_constant(0)]];", "function constant"),
        ("atomicAdd(cells.words[0], 1.0);", "GLSL name"),
        ("ivec4 pixel;", "GLSL name"),
        ("float x = uintBitsToFloat(bits);", "GLSL name"),
    ],
)
def test_that_check_notices(line, fault):
    assert stand_ins.fault_in_msl(_core.msl_of(0, 2, 2, 0) + line) == fault


@pytest.mark.usefixtures("msl_on_host")
def test_the_list_of_cases_through_the_launcher(capsys):
    assert _cli.main(["check", "--device", "mps", "--full"]) == 0, capsys.readouterr().out
    assert " passed, 0 failed" in capsys.readouterr().out


@pytest.mark.usefixtures("msl_on_host")
def test_the_check_at_first_use_reaches_each_shader_in_few_programs_and_copies(monkeypatch):
    programs, copies = [], []

    def spy(owner, name, seen):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: seen.append(given[0]) or real(*given))

    spy(_metal, "_kernel", programs)
    spy(_metal.Launcher, "write", copies)
    spy(_metal.Launcher, "read", copies)
    monkeypatch.setattr(_places, "_verdicts", {})
    _places.require_sound("metal:0")
    assert {program[0] for program in programs} == set(range(len(_core.shader_names())))
    assert len(set(programs)) <= 28
    assert len(copies) <= 100


@pytest.mark.usefixtures("msl_on_host")
def test_a_pytorch_that_cannot_compile_shaders_is_named(monkeypatch):
    monkeypatch.delattr(torch.mps, "compile_shader")
    assert "PyTorch 2.7" in gridwarp.info()["unavailable"]["metal"]


@pytest.mark.usefixtures("mps_on_host")
def test_fast_math_is_refused_by_name_and_the_patch_falls_back(monkeypatch):
    image, grid = torch.ones(1, 1, 2, 2), torch.zeros(1, 1, 1, 2)
    monkeypatch.setattr(_places, "_verdicts", {})
    monkeypatch.setenv("PYTORCH_MPS_FAST_MATH", "1")
    assert "PYTORCH_MPS_FAST_MATH" in gridwarp.info()["unavailable"]["metal"]
    with pytest.raises(gridwarp.DeviceError, match="PYTORCH_MPS_FAST_MATH is set"):
        gridwarp.grid_sample(image, grid)
    with gridwarp.torch.patch(), pytest.warns(UserWarning, match="PYTORCH_MPS_FAST_MATH"):
        assert F.grid_sample(image, grid, align_corners=False).item() == 1
    monkeypatch.setenv("PYTORCH_MPS_FAST_MATH", "0")
    assert gridwarp.grid_sample(image, grid).item() == 1
