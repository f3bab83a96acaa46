"""The examples, and every Python sample in the README and the docs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = {
    f"{page.name}-{index}": code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
}


def run_example(name, *arguments):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def errors_before_and_after(text):
    return [
        tuple(map(float, pair)) for pair in re.findall(r"([\d.]+) before, ([\d.]+) after", text)
    ]


def test_demo(tmp_path):
    ((before, after),) = errors_before_and_after(run_example("demo.py", tmp_path / "demo.png"))
    assert after < before / 2
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_registration(tmp_path):
    printed = run_example("register_mri.py", "--millimetres", "6", "-o", tmp_path / "mri.png")
    (before, theirs), (_, ours) = errors_before_and_after(printed)
    assert max(ours, theirs) < before / 10
    assert (tmp_path / "mri.png").exists()


def test_pooling_text():
    guessing, pooling = map(int, re.findall(r"(\d+)% right", run_example("pool_text.py")))
    assert pooling > guessing + 25


@pytest.mark.parametrize("code", SAMPLES.values(), ids=SAMPLES)
def test_a_sample_in_the_docs_runs_and_prints_what_it_says(code, run_python):
    assert run_python(code).splitlines() == re.findall(r"^ *print\(.*\)  # (.*)$", code, re.M)
