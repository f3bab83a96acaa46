"""PyTorch's own sample inputs, directly and under the patch."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_same_to_rounding
from torch.testing._internal.common_methods_invocations import op_db
from versions import PYTORCH_SCALES_BY_FREQUENCY, needs_patch

import gridwarp
from gridwarp.torch import patch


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
@pytest.mark.parametrize("patched", [False, pytest.param(True, marks=needs_patch)])
@pytest.mark.parametrize("name", ["grid_sample", "embedding_bag"])
def test_pytorchs_own_samples(name, patched):
    (info,) = [op for op in op_db if op.name == f"nn.functional.{name}"]
    samples = list(info.reference_inputs("cpu", torch.float64))
    assert len(samples) >= 18
    for sample in samples:
        args, kwargs = [sample.input, *sample.args], dict(sample.kwargs)
        if kwargs.get("scale_grad_by_freq") and not PYTORCH_SCALES_BY_FREQUENCY:
            kwargs["scale_grad_by_freq"] = False
        if name == "embedding_bag":
            args[:2] = args[1::-1]  # the samples put the table first
        with patch() if patched else contextlib.nullcontext() as active:
            ours = values_and_gradients(getattr(F if patched else gridwarp, name), args, kwargs)
        assert not patched or (active.calls and not active.fallbacks)
        if kwargs.get("scale_grad_by_freq"):
            kwargs["sparse"] = False  # PyTorch has no sparse gradient then
        theirs = values_and_gradients(getattr(F, name), args, kwargs)
        assert_same_to_rounding(ours, theirs)
