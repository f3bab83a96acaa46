"""The benchmark must not time a wrong result."""

import importlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F


@pytest.fixture
def benchmarks(monkeypatch):
    """Imports one of their modules."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module


@pytest.fixture
def compare(benchmarks):
    return lambda ours, theirs: benchmarks("timing").check_agreement(
        {"gridwarp": ours, "PyTorch": theirs}
    )


ONES = torch.ones(1, 100)


def with_one(value):
    return ONES.index_fill(1, torch.tensor([7]), value)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ONES, with_one(torch.nan)),
        (with_one(torch.nan), with_one(torch.nan)),
        (ONES, with_one(torch.inf)),
        (ONES, with_one(2)),
        (ONES, ONES[0]),
        (ONES, None),
        (ONES, (ONES, ONES)),
        ((ONES, ONES), (ONES, with_one(torch.nan))),
        ((1e6 * ONES, ONES), (1e6 * ONES, with_one(2))),
    ],
)
def test_a_difference_on_either_side_fails(compare, first, second):
    for ours, theirs in (first, second), (second, first):
        with pytest.raises(RuntimeError, match="PyTorch gives another result"):
            compare(lambda result=ours: result, lambda result=theirs: result)


def test_rounding_passes(compare):
    compare(lambda: (ONES, 0 * ONES), lambda: (with_one(1.001).numpy(), 0 * ONES))
    compare(lambda: np.uint16([60000, 0]), lambda: np.uint16([59999, 1]))


def doubled_gradient(tensor):
    return 2 * tensor - tensor.detach()


@pytest.mark.parametrize("fault", ["output", "input", "grid"])
def test_a_training_step_shows_all_of_its_results(benchmarks, compare, fault):
    def faulty(image, grid, *rest, **options):
        image = doubled_gradient(image) if fault == "input" else image
        grid = doubled_gradient(grid) if fault == "grid" else grid
        return F.grid_sample(image, grid, *rest, **options) + (fault == "output")

    workloads = benchmarks("workloads")
    work = workloads.Sampling("", (1, 2, 5, 6), workloads.flow, gradients=workloads.BOTH)
    image, grid = work.tensors()
    step = partial(benchmarks("steps").sampling, work=work, image=image, grid=grid, upstream=image)
    compare(step(F.grid_sample), step(F.grid_sample))
    with pytest.raises(RuntimeError, match="another result"):
        compare(step(faulty), step(F.grid_sample))


@pytest.mark.parametrize("gradient", ["dense", "sparse"])
@pytest.mark.parametrize("fault", [doubled_gradient, lambda output: output + 1])
def test_a_step_on_bags_shows_all_of_its_results(benchmarks, compare, fault, gradient):
    work = benchmarks("workloads").Bags("", 9, 4, "sum", gradient=gradient, lengths=(2, 3))
    step = partial(benchmarks("steps").bags, work=work)
    compare(step(F.embedding_bag), step(F.embedding_bag))
    with pytest.raises(RuntimeError, match="another result"):
        compare(step(lambda *a, **k: fault(F.embedding_bag(*a, **k))), step(F.embedding_bag))
