"""PyTorch's own sample inputs, directly and under the patch."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_meets, assert_same_to_rounding
from torch.testing._internal.common_methods_invocations import op_db
from versions import PYTORCH_SCALES_BY_FREQUENCY, needs_patch

import gridwarp
from gridwarp import reference
from gridwarp.torch import patch
from gridwarp.torch._patch import PADDINGS, SAMPLE_MODES


def upstream_for(output):
    return torch.randn(output.shape, dtype=output.dtype, generator=torch.Generator().manual_seed(0))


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
    upstream = upstream_for(output)
    return output, leaves, [g.to_dense() for g in torch.autograd.grad(output, leaves, upstream)]


def named(input, grid, mode, padding, align_corners):
    return input, grid, SAMPLE_MODES[mode], PADDINGS[padding], align_corners


def numbered_options(*args):
    return gridwarp.grid_sample(*named(*args))


# PyTorch's function and gridwarp's, by the name of the samples.
FUNCTIONS = {
    "nn.functional.grid_sample": (F.grid_sample, gridwarp.grid_sample),
    "nn.functional.embedding_bag": (F.embedding_bag, gridwarp.embedding_bag),
    "grid_sampler_2d": (torch.grid_sampler_2d, numbered_options),
    "grid_sampler_3d": (torch.grid_sampler_3d, numbered_options),
}
INFOS = {info.name: info for info in op_db if info.name in FUNCTIONS}


@pytest.mark.filterwarnings("ignore:Default grid_sample")
@pytest.mark.parametrize("patched", [False, pytest.param(True, marks=needs_patch)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", INFOS)
def test_pytorchs_own_samples(name, dtype, patched):
    info, (pytorchs, direct) = INFOS[name], FUNCTIONS[name]
    samples = [*info.sample_inputs("cpu", dtype), *info.reference_inputs("cpu", dtype)]
    assert len(samples) >= 36
    for sample in samples:
        args, kwargs = [sample.input, *sample.args], dict(sample.kwargs)
        if kwargs.get("scale_grad_by_freq") and not PYTORCH_SCALES_BY_FREQUENCY:
            kwargs["scale_grad_by_freq"] = False
        if pytorchs is F.embedding_bag:
            args[:2] = args[1::-1]  # the samples put the table first
        with patch() if patched else contextlib.nullcontext() as active:
            ours = values_and_gradients(pytorchs if patched else direct, args, kwargs)
        assert not patched or (active.calls and not active.fallbacks)
        if dtype == torch.float32 and pytorchs is not F.embedding_bag:
            # A slope's terms cancel, so PyTorch's own rounding exceeds its default tolerance.
            output, _, gradients = ours
            arguments = named(*args) if direct is numbered_options else args
            expected = reference.grid_sample(upstream_for(output), *arguments, **kwargs)
            for result, exact in zip((output, *gradients), expected, strict=True):
                assert_meets(result, exact)
            continue
        if kwargs.get("scale_grad_by_freq"):
            kwargs["sparse"] = False  # PyTorch has no sparse gradient then
        assert_same_to_rounding(ours, values_and_gradients(pytorchs, args, kwargs))
