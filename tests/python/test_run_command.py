"""`gridwarp run`."""

import re
import subprocess
import sys
import time

import pytest
import torch
from tolerance import assert_same_to_rounding
from versions import needs_patch

from gridwarp.torch import _compare

pytestmark = needs_patch


def run(folder, script, *options, arguments=()):
    (folder / "train.py").write_text(script)
    command = [sys.executable, "-m", "gridwarp", "run", *options, folder / "train.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def rows_of(done):
    """Those of the calls that ran on gridwarp, by the titles of their columns."""
    lines = [re.split(" {2,}", line) for line in done.stderr.splitlines()]
    titles = next(line for line in lines if line[0] == "call")
    return [dict(zip(titles, line, strict=True)) for line in lines if line[-1] == "gridwarp"]


SCRIPT = """
import sys, torch, torch.nn.functional as F
import neighbour
image = torch.randn(1, 2, 9, 9, requires_grad=True)
bag = torch.nn.EmbeddingBag(7, 3, mode="sum", sparse=True)
for count in (4, 5, 6):
    F.grid_sample(image, torch.rand(1, 4, 4, 2), align_corners=True).sum().backward()
    weights = torch.rand(count, requires_grad=True)
    bag(torch.arange(count), torch.tensor([0, 2]), weights).sum().backward()
try:
    F.grid_sample(image, torch.rand(1, 4, 4, 2).double(), align_corners=True)
except RuntimeError:
    pass
print(__name__, sys.argv[1:])
sys.exit(3)
"""


@pytest.mark.parametrize("compare", [[], ["--compare"]])
def test_a_script_runs_as_under_python_and_its_calls_are_counted(tmp_path, compare):
    (tmp_path / "neighbour.py").touch()
    done = run(tmp_path, SCRIPT, *compare, arguments=["--compare", "-x"])
    assert (done.returncode, done.stdout) == (3, "__main__ ['--compare', '-x']\n"), done.stderr
    assert "15 calls on gridwarp, 1 on PyTorch" in done.stderr
    assert "PyTorch (data type)" in done.stderr
    rows = rows_of(done)
    assert [row["count"] for row in rows] == ["3"] * 5
    if compare:
        assert all(row["speed-up"].endswith("x") for row in rows)
        differences = [float(row["largest difference"]) for row in rows]
        assert_same_to_rounding(torch.tensor(differences), torch.zeros(5))


def test_calls_under_the_scripts_own_patch_are_counted_by_both(tmp_path):
    script = """import torch, gridwarp
with gridwarp.torch.patch() as patch:
    torch.nn.EmbeddingBag(3, 2)(torch.tensor([[1]]))
print(patch.calls.total())"""
    done = run(tmp_path, script)
    assert (done.stdout, [row["count"] for row in rows_of(done)]) == ("1\n", ["1"])


def test_a_share_is_the_calls_time_over_the_runs(tmp_path):
    script = """
import time, torch
torch.nn.functional.grid_sample(torch.ones(1, 8, 9, 9), torch.zeros(1, 1500, 1500, 2), "bicubic")
time.sleep(1)
"""
    done = run(tmp_path, script)
    (row,) = rows_of(done)
    seconds = float(re.search(r"% of ([\d.]+) s", done.stderr)[1])
    share = float(row["total ms"]) / 10 / seconds
    assert float(row["share of run"].rstrip("%")) == pytest.approx(share, rel=0.1, abs=0.06)


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_workers_are_patched_and_counted(tmp_path, start):
    script = f"""
import torch
class Means(torch.utils.data.Dataset):
    def __len__(self):
        return 4
    def __getitem__(self, index):  # PyTorch's own sum overflows
        table = torch.full((2, 1), 60000.0).half()
        return torch.nn.functional.embedding_bag(torch.tensor([[0, 1]]), table).item()
if __name__ == "__main__":
    Means()[0]
    loader = torch.utils.data.DataLoader(Means(), num_workers=2, multiprocessing_context="{start}")
    print(set(map(float, loader)))
"""
    done = run(tmp_path, script)
    assert done.stdout == "{60000.0}\n", done.stderr
    assert [row["count"] for row in rows_of(done)] == ["5"]
    assert "Worker processes among them: 2." in done.stderr


def test_a_slope_at_a_whole_pixel_is_explained(tmp_path):
    script = """
import torch, torch.nn.functional as F
torch.manual_seed(0)
grid = F.affine_grid(torch.eye(2, 3)[None], (1, 1, 47, 61), False).requires_grad_()
F.grid_sample(torch.rand(1, 1, 47, 61), grid, align_corners=False).sum().backward()
"""
    done = run(tmp_path, script, "--compare")
    assert "within rounding of a whole or half pixel, where the slope jumps" in done.stderr
    assert all(float(row["largest difference"]) < 1e-3 for row in rows_of(done))


def test_waiting_for_a_core_does_not_count_in_a_speed_up(monkeypatch):
    clocks = {"perf_counter": 0.0, "thread_time": 0.0}
    for name in clocks:
        monkeypatch.setattr(time, name, lambda name=name: clocks[name])

    def kernel(working, waiting):
        def call(_):
            clocks["thread_time"] += working
            clocks["perf_counter"] += working + waiting

        return call

    arguments = {"input": torch.ones(1)}
    speed_up = _compare._speed_up(arguments, kernel(1e-4, 0), kernel(1e-3, 9e-3))
    assert speed_up == pytest.approx(10)


def test_a_missing_script_is_named():
    done = subprocess.run(
        [sys.executable, "-m", "gridwarp", "run", "absent.py"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (2, "gridwarp: there is no script 'absent.py'\n")
