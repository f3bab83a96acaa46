"""Time quantized tables and a click model's 26 tables, beside PyTorch, and FBGEMM if it is there.

FBGEMM loads only with the PyTorch that it was built for, so `make bench` gives it an environment.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from timing import THREAD_COUNTS, Call, median_seconds, use_threads
from torch import Tensor

import gridwarp

BAG_SIZES = [1] * 11 + [2, 2, 3, 3, 3, 5, 6, 6, 7, 8, 9, 10, 12, 27, 100]  # of each table
ROWS, COLUMNS, RATE = 100_000, 64, 1e-3
PEERS = ["PyTorch", "FBGEMM"] if importlib.util.find_spec("fbgemm_gpu") else ["PyTorch"]


def quantized(bits: int) -> dict[str, Call]:
    table = gridwarp.quantize(torch.randn(1_000_000, COLUMNS), bits)
    indices, offsets = torch.randint(1_000_000, (2048 * 100,)), torch.arange(2048) * 100
    name = f"embedding_bag_{'byte' if bits == 8 else '4bit'}_rowwise_offsets"
    return {
        "gridwarp": partial(gridwarp.embedding_bag, indices, table, offsets, mode="sum"),
        "PyTorch": partial(
            getattr(torch.ops.quantized, name), table.data.clone(), indices, offsets
        ),
    }


def clicks(batch: int, optimizer: str | None = None) -> dict[str, Call]:
    tables = [torch.randn(ROWS, COLUMNS) for _ in BAG_SIZES]
    # Rows are used about as often as Zipf's law says.
    indices = [
        (ROWS ** torch.rand(batch * size) - 1).long().clamp(max=ROWS - 1) for size in BAG_SIZES
    ]
    sizes = torch.tensor(BAG_SIZES).repeat_interleave(batch)
    joined = torch.cat(indices), F.pad(sizes.cumsum(0), (1, 0))
    upstream = torch.randn(batch, COLUMNS * len(tables))

    def stepping(look_up: Callable[[], Tensor], weights: Any, stepper: Any = None) -> Call:
        def call() -> Any:
            with torch.set_grad_enabled(optimizer is not None):
                pooled = look_up()
            if optimizer is None:
                return pooled
            pooled.backward(upstream)
            if stepper:
                stepper.step()
                stepper.zero_grad()
            return pooled, weights[-1][:8] - tables[-1][:8]

        return call

    ours = gridwarp.torch.EmbeddingTables.from_pretrained(
        map(torch.clone, tables), optimizer=optimizer, lr=RATE
    )
    calls = {"gridwarp": stepping(partial(ours, *joined), ours.weights)}
    if optimizer != "rowwise_adagrad":
        bags = [
            torch.nn.EmbeddingBag.from_pretrained(table.clone(), False, mode="sum", sparse=True)
            for table in tables
        ]
        weights, starts = (
            [each.weight for each in bags],
            [torch.arange(batch) * n for n in BAG_SIZES],
        )
        kind = torch.optim.Adagrad if optimizer == "adagrad" else torch.optim.SGD
        calls["PyTorch"] = stepping(
            lambda: torch.cat([m(*a) for m, *a in zip(bags, indices, starts, strict=True)], 1),
            weights,
            kind(weights, lr=RATE),
        )
    if "FBGEMM" in PEERS:
        batched = table_batched(tables, optimizer or "sgd")
        calls["FBGEMM"] = stepping(partial(batched, *joined), batched.split_embedding_weights())
    return calls


def table_batched(tables: list[Tensor], optimizer: str) -> Any:
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

    place = fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU
    module = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(*table.shape, *place) for table in tables],
        optimizer=getattr(fbgemm.OptimType, f"EXACT_{optimizer.upper()}"),
        learning_rate=RATE,
        eps=1e-10,
        stochastic_rounding=False,
    )
    for weight, table in zip(module.split_embedding_weights(), tables, strict=True):
        weight.copy_(table)
    return module


WORKLOADS = {
    "8 bits": partial(quantized, 8),
    "4 bits": partial(quantized, 4),
    "26 tables, batch 1": partial(clicks, 1),
    "26 tables, batch 128": partial(clicks, 128),
    "26 tables, batch 2,048": partial(clicks, 2048),
    "a step of SGD": partial(clicks, 2048, "sgd"),
    "a step of Adagrad": partial(clicks, 2048, "adagrad"),
    "a step of row-wise Adagrad": partial(clicks, 2048, "rowwise_adagrad"),
}


def main() -> None:
    on = [f"{count} thread{'s' * (count > 1)}" for count in THREAD_COUNTS]
    titles = [f"gridwarp, {n}, ms" for n in on] + [f"{peer}, {n}" for peer in PEERS for n in on]
    print(f"PyTorch {torch.__version__}\n\n| Workload | {' | '.join(titles)} |")
    print(f"|---|{'--:|' * len(titles)}")
    for name, make_calls in WORKLOADS.items():
        runs = []
        for count in THREAD_COUNTS:
            use_threads(count)
            torch.manual_seed(1)
            runs.append(median_seconds(make_calls(), 1))
        times = [f"{run['gridwarp'] * 1e3:.3g}" for run in runs]
        ratios = [
            f"{run[peer] / run['gridwarp']:.2f}" if peer in run else ""
            for peer in PEERS
            for run in runs
        ]
        print(f"| {' | '.join([name, *times, *ratios])} |", flush=True)


if __name__ == "__main__":
    main()
