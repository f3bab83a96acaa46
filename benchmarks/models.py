"""Time whole models with random weights, with and without the patch, eager and compiled.

Deformable DETR is also timed with deformable_attention in the place of its own.
"""

from __future__ import annotations

import argparse
import contextlib
import copy
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from timing import LARGEST_DIFFERENCE, THREADS, difference, use_threads
from torch import Tensor, nn

import gridwarp.torch

Call = Callable[[], Tensor]
Model = tuple[Callable[..., Tensor], tuple[Any, ...]]  # and its arguments

SECONDS = 20  # for each row
LEAST_TURNS = 7
TURN_SECONDS = 0.05  # a short call is repeated for this long


def raft() -> Model:
    from torchvision.models.optical_flow import raft_large

    model = raft_large().eval()
    return lambda *frames: model(*frames)[-1], tuple(torch.rand(2, 1, 3, 256, 320) * 2 - 1)


def detector(**backbone: Any) -> nn.Module:
    from transformers import DeformableDetrConfig, DeformableDetrModel, ResNetConfig

    config = ResNetConfig(out_features=["stage2", "stage3", "stage4"], **backbone)
    return DeformableDetrModel(DeformableDetrConfig(backbone_config=config)).eval()


def deformable_detr() -> Model:
    model = detector()
    return lambda image: model(image).last_hidden_state, (torch.randn(1, 3, 480, 640),)


class Recommender(nn.Module):
    """DLRM's plan: a table for each feature, the products of all pairs, and two small networks."""

    TABLES, ROWS, WIDTH, DENSE_FEATURES, BAG = 26, 100_000, 64, 13, 10

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(
            nn.EmbeddingBag(self.ROWS, self.WIDTH, mode="sum") for _ in range(self.TABLES)
        )
        self.bottom = nn.Sequential(
            nn.Linear(self.DENSE_FEATURES, 256), nn.ReLU(), nn.Linear(256, self.WIDTH)
        )
        self.top = nn.Sequential(
            nn.Linear((self.TABLES + 1) ** 2, 256), nn.ReLU(), nn.Linear(256, 1)
        )

    def forward(self, dense: Tensor, indices: list[Tensor], offsets: Tensor) -> Tensor:
        pooled = [table(own, offsets) for table, own in zip(self.tables, indices, strict=True)]
        features = torch.stack([self.bottom(dense), *pooled], 1)
        return self.top((features @ features.mT).flatten(1))


def recommender(batch: int) -> Model:
    model = Recommender().eval()
    indices = [torch.randint(model.ROWS, (batch * model.BAG,)) for _ in model.tables]
    dense = torch.randn(batch, model.DENSE_FEATURES)
    return model, (dense, indices, torch.arange(batch) * model.BAG)


MODELS = {
    "RAFT, 256 x 320": raft,
    "Deformable DETR, 480 x 640": deformable_detr,
    "recommender, batch 1": partial(recommender, 1),
    "recommender, batch 2,048": partial(recommender, 2048),
}


def take_turn(call: Call, context: Callable[[], Any] = contextlib.nullcontext) -> float:
    with context():
        start, count = time.perf_counter(), 0
        while (seconds := time.perf_counter() - start) < TURN_SECONDS:
            call()
            count += 1
    return seconds / count


def compare(theirs: Call, ours: Call, context: Callable[[], Any]) -> str:
    """Return the cells of a row. Our call runs in the context."""
    expected = theirs()
    with context():
        result = ours()
    if (distance := difference([result], [expected])) > LARGEST_DIFFERENCE:
        raise RuntimeError(f"gridwarp gives another result, off by {distance:.2g} in norm")
    turns: list[tuple[float, float]] = []
    end = time.perf_counter() + SECONDS
    while len(turns) < LEAST_TURNS or time.perf_counter() < end:
        turns.append((take_turn(theirs), take_turn(ours, context)))
    before, after = (statistics.median(times) * 1e3 for times in zip(*turns, strict=True))
    low, middle, high = statistics.quantiles([first / second for first, second in turns])
    return f"{before:.4g} | {after:.4g} | {middle:.2f} | {low:.2f} to {high:.2f}"


def under_the_patch(make: Callable[[], Model], is_compiled: bool) -> str:
    use_threads(THREADS)
    model, args = make()
    call = partial(torch.compile(model) if is_compiled else model, *args)
    with gridwarp.torch.patch() as patch:
        call()
    if not patch.calls or patch.fallbacks:
        raise RuntimeError(f"the patch took {patch.calls}, and left {patch.fallbacks}")
    return compare(call, call, gridwarp.torch.patch)


def with_fused_attention() -> str:
    def attend(value: Tensor, _: Tensor, shapes: Any, __: Tensor, *samples: Any) -> Tensor:
        return gridwarp.deformable_attention(value, shapes, *samples[:2])

    use_threads(1)
    stock = detector(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    fused, image = copy.deepcopy(stock), torch.randn(1, 3, 320, 320)
    for module in fused.modules():
        if type(module).__name__ == "MultiScaleDeformableAttention":
            module.forward = attend
    return compare(
        lambda: stock(image).last_hidden_state,
        lambda: fused(image).last_hidden_state,
        contextlib.nullcontext,
    )


ROWS = {
    f"{name}, {way}": partial(under_the_patch, make, way == "compiled")
    for name, make in MODELS.items()
    for way in ("eager", "compiled")
} | {"Deformable DETR, ResNet-18, 320 x 320, fused, 1 thread": with_fused_attention}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of the names to run")
    only = parser.parse_args().only
    torch.set_grad_enabled(False)
    print("| Model | PyTorch, ms | gridwarp, ms | Speed-up | Its quartiles |")
    print("|---|--:|--:|--:|--:|")
    for name, measure in ROWS.items():
        if only in name:
            torch.manual_seed(0)
            print(f"| {name} | {measure()} |", flush=True)


if __name__ == "__main__":
    main()
