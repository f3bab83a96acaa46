"""The patch, `gridwarp run`, and PyTorch's own sample inputs."""

import contextlib
import itertools
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_same_to_rounding
from torch._subclasses import FakeTensorMode
from torch.nn.functional import grid_sample as imported_earlier
from torch.testing._internal.common_methods_invocations import op_db

import gridwarp
from gridwarp.torch import patch


def summed_gradient():
    """4096 on gridwarp. PyTorch sums in bfloat16, which gets stuck on the way."""
    pixel = torch.ones(1, 1, 1, 1, 1, dtype=torch.bfloat16, requires_grad=True)
    imported_earlier(
        pixel, torch.zeros(1, 16, 16, 16, 3).bfloat16(), align_corners=True
    ).sum().backward()
    return pixel.grad.item()


def test_the_patch_reaches_our_kernel_and_undoing_it_restores_theirs():
    theirs = summed_gradient()
    assert theirs != 4096
    with patch() as outer:
        inner = patch()
        assert summed_gradient() == 4096
        inner.undo()
        inner.undo()
        assert summed_gradient() == 4096
    assert summed_gradient() == theirs
    assert inner.calls == {"grid_sampler_3d": 1, "grid_sampler_3d_backward": 1}
    assert outer.calls.total() == 4
    assert not outer.fallbacks


def test_a_patch_lasts_without_a_reference_and_import_makes_none(run_python):
    program = """
        import gc, warnings, torch, gridwarp.torch
        warnings.simplefilter("error")
        def mean():
            table = torch.full((2, 1), 60000.0).half()
            return torch.nn.functional.embedding_bag(torch.tensor([[0, 1]]), table).item()
        before = mean()
        gridwarp.torch.patch()
        gc.collect()
        print(before, mean())
    """
    assert run_python(program) == "inf 60000.0"


def test_what_is_not_covered_goes_to_pytorch_and_is_counted():
    with patch() as active, pytest.raises(RuntimeError, match=r"(?i)expected|implemented"):
        F.grid_sample(torch.ones(1, 1, 2, 2), torch.ones(1, 1, 1, 2).double(), align_corners=True)
    assert active.fallbacks == {("grid_sampler_2d", "data type"): 1}
    assert not active.calls


def test_a_bad_index_is_still_a_runtime_error():
    with patch(), pytest.raises(RuntimeError, match="index 1 is 7"):
        F.embedding_bag(torch.tensor([[0, 7]]), torch.ones(2, 2))


def values_and_gradients(function, args, kwargs):
    def fresh(value):
        return (
            value.detach().clone().requires_grad_(value.is_floating_point())
            if torch.is_tensor(value)
            else value
        )

    args, kwargs = [fresh(a) for a in args], {key: fresh(value) for key, value in kwargs.items()}
    leaves = [t for t in (*args, *kwargs.values()) if torch.is_tensor(t) and t.requires_grad]
    output = function(*args, **kwargs)
    upstream = torch.randn(
        output.shape, dtype=output.dtype, generator=torch.Generator().manual_seed(0)
    )
    return output, leaves, [g.to_dense() for g in torch.autograd.grad(output, leaves, upstream)]


@pytest.mark.filterwarnings("ignore:Default grid_sample")
@pytest.mark.parametrize("patched", [False, True])
@pytest.mark.parametrize("name", ["grid_sample", "embedding_bag"])
def test_pytorchs_own_samples(name, patched):
    (info,) = [op for op in op_db if op.name == f"nn.functional.{name}"]
    samples = list(info.reference_inputs("cpu", torch.float64))
    assert len(samples) >= 18
    for sample in samples:
        args, kwargs = [sample.input, *sample.args], dict(sample.kwargs)
        if name == "embedding_bag":
            args[:2] = args[1::-1]  # the samples put the table first
        with patch() if patched else contextlib.nullcontext() as active:
            ours = values_and_gradients(getattr(F if patched else gridwarp, name), args, kwargs)
        assert not patched or (active.calls and not active.fallbacks)
        if kwargs.get("scale_grad_by_freq"):
            kwargs["sparse"] = False  # PyTorch has no sparse gradient then
        theirs = values_and_gradients(getattr(F, name), args, kwargs)
        assert_same_to_rounding(ours, theirs)


@pytest.mark.parametrize("name", ["_embedding_bag", "_embedding_bag_forward_only"])
def test_extra_bag_outputs_have_the_shapes_that_the_compiler_expects(name):
    op = getattr(torch.ops.aten, name)
    tables = [
        torch.ones(5, 3),
        torch.ones(5, 3).double(),
        torch.ones(5, 3).half(),
        torch.ones(3, 5).T,
    ]
    for table, mode, last, padding in itertools.product(tables, range(3), [False, True], [-1, 1]):
        tensors = table, torch.tensor([0, 1, 2, 4, 4]), torch.tensor([0, 2, 5], dtype=torch.int32)
        options = False, mode, False, None, last, padding
        with patch():
            ours = op(*tensors, *options)
        with FakeTensorMode() as fake:
            promised = op(*map(fake.from_tensor, tensors), *options)
        assert [t.shape for t in ours] == [t.shape for t in promised]
        assert [t.dtype for t in ours] == [t.dtype for t in op(*tensors, *options)]


@pytest.mark.parametrize("mode", range(3))
def test_the_dense_backward_that_compiled_graphs_call(mode):
    table, indices, offsets = (
        torch.randn(5, 3),
        torch.tensor([0, 1, 2, 4, 4]),
        torch.tensor([0, 0, 2, 5]),
    )
    output, *extras = torch.ops.aten._embedding_bag(
        table, indices, offsets, mode=mode, padding_idx=2
    )
    args = torch.randn_like(output), indices, *extras, 5, False, mode, None, 2
    with patch() as active:
        ours = torch.ops.aten._embedding_bag_dense_backward(*args)
    assert active.calls == {"_embedding_bag_dense_backward": 1}
    assert_same_to_rounding(ours, torch.ops.aten._embedding_bag_dense_backward(*args))


def test_a_compiled_model_under_the_patch():
    bag, indices = torch.nn.EmbeddingBag(9, 4), torch.randint(9, (3, 5))
    desired = torch.autograd.grad(bag(indices).sin().sum(), bag.weight)
    with patch() as active:
        loss = torch.compile(lambda: bag(indices).sin().sum(), fullgraph=True)()
        assert_same_to_rounding(torch.autograd.grad(loss, bag.weight), desired)
    assert active.calls == {"_embedding_bag": 1, "_embedding_bag_backward": 1}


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
def test_gridwarp_run(tmp_path, compare):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").touch()
    command = [
        sys.executable,
        "-m",
        "gridwarp",
        "run",
        *compare,
        tmp_path / "train.py",
        "--compare",
        "-x",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "__main__ ['--compare', '-x']\n"), done.stderr
    assert "15 calls on gridwarp, 1 on PyTorch" in done.stderr
    assert "PyTorch (data type)" in done.stderr
    rows = [line.split() for line in done.stderr.splitlines() if line.endswith("gridwarp")]
    assert [row[-5 if compare else -3] for row in rows] == ["3"] * 5
    if compare:
        assert all(row[-3].endswith("x") for row in rows)
        assert_same_to_rounding(torch.tensor([float(row[-2]) for row in rows]), torch.zeros(5))


def test_gridwarp_run_names_a_missing_script():
    done = subprocess.run(
        [sys.executable, "-m", "gridwarp", "run", "absent.py"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (2, "gridwarp: there is no script 'absent.py'\n")


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers(tmp_path, start):
    (tmp_path / "load.py").write_text(f"""
import gridwarp, torch, gridwarp.torch
class Warped(torch.utils.data.Dataset):
    def __len__(self):
        return 4
    def __getitem__(self, index):
        args = torch.full((1, 1, 8, 8), float(index)), torch.zeros(1, 400, 400, 2)
        with gridwarp.torch.patch():
            theirs = torch.nn.functional.grid_sample(*args, align_corners=True)
        return (gridwarp.grid_sample(*args) + theirs).max()
if __name__ == "__main__":
    Warped()[0]
    loader = torch.utils.data.DataLoader(
        Warped(), 4, num_workers=1, multiprocessing_context="{start}", timeout=120
    )
    print(next(iter(loader)).tolist())
""")
    done = subprocess.run([sys.executable, tmp_path / "load.py"], capture_output=True, text=True)
    assert done.stdout == "[0.0, 2.0, 4.0, 6.0]\n", done.stderr


@pytest.mark.parametrize("order", ["gridwarp, torch", "torch, gridwarp"])
def test_one_pool_of_threads_is_shared_with_pytorch(run_python, order):
    program = f"""
        import os, {order}
        torch.set_num_threads(4); gridwarp.set_num_threads(4)
        torch.ones(1 << 22).exp()
        threads = set(os.listdir("/proc/self/task"))
        for side in (90, 500):  # two tasks, and many
            gridwarp.grid_sample(torch.ones(1, 1, 8, 8), torch.zeros(1, side, side, 2))
            torch.ones(1 << 22).exp()
        print(threads == set(os.listdir("/proc/self/task")))
    """
    assert run_python(program) == "True"
