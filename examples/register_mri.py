"""Register a real MRI volume to a deformed copy of itself, with PyTorch's grid_sample and ours."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from nilearn.datasets import load_mni152_template
from torch import Tensor
from tqdm import trange

import gridwarp

Sampler = Callable[..., Tensor]


def knot_grid(count: int) -> Tensor:
    """Return the identity on a coarse lattice, as (1, 3, count, count, count)."""
    axes = torch.meshgrid(*[torch.linspace(-1, 1, count)] * 3, indexing="ij")
    return torch.stack(axes[::-1])[None]


def deform(sample: Sampler, volume: Tensor, knots: Tensor, identity: Tensor) -> Tensor:
    """Interpolate the knots to a position for every voxel, and read the volume there."""
    grid = sample(knots, identity, padding_mode="border", align_corners=True).movedim(1, -1)
    return sample(volume, grid, align_corners=True)


def register(
    name: str, sample: Sampler, moving: Tensor, fixed: Tensor, identity: Tensor, steps: int
) -> Tensor:
    knots = knot_grid(9).requires_grad_()
    optimizer = torch.optim.Adam([knots], lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    start = time.perf_counter()
    for _ in trange(steps, desc=name, leave=False):
        optimizer.zero_grad()
        F.mse_loss(deform(sample, moving, knots, identity), fixed).backward()
        optimizer.step()
        schedule.step()
    seconds = time.perf_counter() - start
    registered = deform(sample, moving, knots.detach(), identity)
    before, after = F.mse_loss(moving, fixed), F.mse_loss(registered, fixed)
    print(f"{name}: {seconds:.1f} s; mean squared error {before:.5f} before, {after:.5f} after")
    return registered


def draw(path: str, moving: Tensor, fixed: Tensor, registered: Tensor) -> None:
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    panels = {
        "moving": moving,
        "fixed": fixed,
        "difference before": (moving - fixed).abs(),
        "difference after": (registered - fixed).abs(),
    }
    for axes, (title, volume) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        axes.imshow(volume[0, 0, :, :, volume.shape[-1] // 2].rot90(), cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(path, dpi=90)
    print(f"wrote {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default="registration.png")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--millimetres", type=int, default=2, help="the size of a voxel")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    template = load_mni152_template(resolution=arguments.millimetres)
    moving = torch.from_numpy(template.get_fdata()).float().contiguous()[None, None]
    identity = F.affine_grid(torch.eye(3, 4)[None], list(moving.shape), align_corners=True)
    fixed = deform(
        gridwarp.grid_sample, moving, knot_grid(5) + 0.06 * torch.randn(1, 3, 5, 5, 5), identity
    )

    register("PyTorch", F.grid_sample, moving, fixed, identity, arguments.steps)
    registered = register(
        "gridwarp", gridwarp.grid_sample, moving, fixed, identity, arguments.steps
    )
    draw(arguments.output, moving, fixed, registered)


if __name__ == "__main__":
    main()
