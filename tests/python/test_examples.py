"""The examples."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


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


def test_applying_transforms(tmp_path):
    run_example("apply_itk_transforms.py", "-o", tmp_path)
    assert (tmp_path / "slices.png").read_bytes().startswith(b"\x89PNG")


def test_pooling_text():
    guessing, pooling = map(int, re.findall(r"(\d+)% right", run_example("pool_text.py")))
    assert pooling > guessing + 25
