"""The patch, in eager code."""

import gc
import itertools
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_same_to_rounding
from torch._subclasses import FakeTensorMode
from torch.nn.functional import grid_sample as imported_earlier
from versions import needs_c_interface, needs_patch

from gridwarp import BagIndexError
from gridwarp.torch import patch

pytestmark = needs_patch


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


@pytest.mark.parametrize("call", [F.embedding_bag, torch.ops.aten._embedding_bag])
def test_a_bad_index_keeps_its_type_of_error(call):
    indices, table = torch.tensor([0, 7]), torch.ones(2, 2)
    arguments = (indices, table) if call is F.embedding_bag else (table, indices)
    with patch(), pytest.raises(BagIndexError, match="index 1 is 7"):
        call(*arguments, torch.tensor([0]))


def test_an_error_of_pytorchs_keeps_its_type():
    integers = torch.ones(1, 1, 2, 2, dtype=torch.int64)
    with pytest.raises(RuntimeError) as theirs:
        F.grid_sample(integers, integers, align_corners=True)
    with patch(), pytest.raises(theirs.type, match="not implemented for 'Long'"):
        F.grid_sample(integers, integers, align_corners=True)


def test_an_error_in_backward_keeps_its_type():
    indices, table = torch.tensor([[0, 1]]), torch.ones(2, 2, requires_grad=True)
    with patch():
        output = F.embedding_bag(indices, table)
        indices.numpy()[0, 1] = 7
        with pytest.raises(BagIndexError, match="index 1 is 7"):
            output.sum().backward()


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


def train_both():
    """Returns the tensors that the calls took and made."""
    image, grid = (torch.rand(1, 3, 3, 2, requires_grad=True) for _ in range(2))
    table, weights = torch.ones(4, 2, requires_grad=True), torch.ones(1, 3, requires_grad=True)
    indices = torch.tensor([[0, 3, 3]])
    outputs = [F.grid_sample(image, grid, align_corners=True)]
    outputs.append(F.embedding_bag(indices, table, mode="sum", per_sample_weights=weights))
    outputs.append(F.embedding_bag(indices, table, sparse=True))
    leaves = image, grid, table, weights
    gradients = torch.autograd.grad(sum(output.sum() for output in outputs), leaves)
    return [indices, *leaves, *outputs, *gradients]


@needs_c_interface
def test_a_native_call_runs_none_of_our_python():
    files = set()
    with patch() as active:
        sys.setprofile(lambda frame, *_: files.add(frame.f_globals["__name__"]))
        try:
            train_both()
        finally:
            sys.setprofile(None)
    assert active.calls.total() == 7
    assert "torch.nn.functional" in files
    assert not [name for name in files if name.startswith("gridwarp")]


def test_no_tensor_outlives_its_call():
    with patch():
        storages = [weakref.ref(tensor.untyped_storage()) for tensor in train_both()]
        image, grid = torch.ones(1, 1, 2, 2), torch.ones(1, 1, 1, 2).double()
        with pytest.raises(RuntimeError):
            F.grid_sample(image, grid, align_corners=True)
        storages += [weakref.ref(image.untyped_storage()), weakref.ref(grid.untyped_storage())]
        del image, grid
    gc.collect()
    assert [storage() for storage in storages] == [None] * len(storages)


def test_calls_from_many_threads_are_all_counted():
    with patch() as active, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: train_both(), range(200)))
    assert (active.calls.total(), active.fallbacks.total()) == (1400, 0)
