"""torch.compile under the patch."""

import torch
from tolerance import assert_same_to_rounding
from versions import needs_patch

from gridwarp.torch import patch

pytestmark = needs_patch


def test_a_compiled_model_under_the_patch():
    bag, indices = torch.nn.EmbeddingBag(9, 4), torch.randint(9, (3, 5))
    desired = torch.autograd.grad(bag(indices).sin().sum(), bag.weight)
    with patch() as active:
        loss = torch.compile(lambda: bag(indices).sin().sum(), fullgraph=True)()
        assert_same_to_rounding(torch.autograd.grad(loss, bag.weight), desired)
    assert active.calls == {"_embedding_bag": 1, "_embedding_bag_backward": 1}


def test_2d_sampling_is_reached_and_differentiated():
    def loss(image, grid):
        return (
            torch.nn.functional.grid_sample(image.sin(), grid, align_corners=False).square().sum()
        )

    args = torch.randn(2, 3, 5, 6).requires_grad_(), torch.rand(2, 4, 7, 2).requires_grad_()
    desired = torch.autograd.grad(loss(*args), args)
    with patch() as active:
        actual = torch.autograd.grad(torch.compile(loss, fullgraph=True)(*args), args)
    assert_same_to_rounding(actual, desired)
    assert active.calls == {"grid_sampler_2d": 1, "grid_sampler_2d_backward": 1}


# Prints which sampler the compiled code runs: Inductor's own, or the operator.
PROGRAM = """
import os, sys, torch, gridwarp.torch
os.environ["TORCHINDUCTOR_CACHE_DIR"] = {cache!r}
def sample(image, grid):
    return torch.nn.functional.grid_sample(image, grid, align_corners=False)
def run():
    args = torch.ones(1, 1, 4, 4), torch.zeros(1, 3, 3, 2)
    compiled = torch.compile(sample)
    compiled(*args)
    with torch.profiler.profile() as profile:
        assert compiled(*args).sum() == 9
    print("operator" if any("grid_sampler" in e.name for e in profile.events()) else "inductor")
"""


def test_code_from_before_and_after_is_not_mixed_up(run_python, tmp_path):
    start = PROGRAM.format(cache=str(tmp_path))
    in_turns = "run()\nfor _ in range(2):\n    with gridwarp.torch.patch(): run()\n    run()"
    assert run_python(start + in_turns).split() == [*["inductor", "operator"] * 2, "inductor"]
    # These find both kinds of code in the cache on disk.
    patch_first = "gridwarp.torch.patch()\nassert 'torch._dynamo' not in sys.modules\nrun()"
    assert run_python(start + patch_first) == "operator"
    assert run_python(start + "run()") == "inductor"
