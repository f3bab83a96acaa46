"""The MSL text that is shipped. Apple's compiler does not see it here."""

import pytest
import stand_ins

from gridwarp import _cli, _core


@pytest.mark.parametrize("shader", range(len(_core.shader_names())), ids=_core.shader_names())
def test_the_text_has_nothing_that_metal_refuses(shader):
    assert stand_ins.fault_in_msl(_core.msl_of(shader, 2, 2, 0)) is None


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
