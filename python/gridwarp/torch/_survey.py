"""`gridwarp run`: runs a script under the patch, and reports on its calls."""

from __future__ import annotations

import contextlib
import runpy
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from gridwarp.torch._aten import BAG_MODES, PADDINGS, SAMPLE_MODES
from gridwarp.torch._patch import Kernel, Patch

_MOST_ROWS = 30
_COMPARED_RUNS = 3
_FAR = 1e4  # as a coordinate


@dataclass
class _Kind:
    calls: int = 0
    seconds: float = 0
    speed_up: float | None = None
    difference: float | None = None


class Survey(Patch):
    def __init__(self, compare: bool) -> None:
        self._compare = compare
        self._kinds: dict[tuple[str, str], _Kind] = {}  # by description, and reason for a fallback
        super().__init__()

    def _run(self, name: str, args: tuple[Any, ...], ours: Kernel, theirs: Kernel) -> Any:
        result, seconds = _timed(ours, args)
        kind = self._record(name, args, "", seconds)
        if self._compare and kind.calls == 1 and _is_safe_for_pytorch(name, args):
            with contextlib.suppress(RuntimeError):  # where PyTorch refuses the call
                kind.difference = _largest_difference(name, args, result, theirs(*args))
                their_time = min(_timed(theirs, args)[1] for _ in range(_COMPARED_RUNS))
                kind.speed_up = their_time / min(
                    _timed(ours, args)[1] for _ in range(_COMPARED_RUNS)
                )
        return result

    def _fall_back(self, name: str, args: tuple[Any, ...], reason: str, theirs: Kernel) -> Any:
        kind = self._record(name, args, reason, 0)  # first, since PyTorch may refuse it
        result, seconds = _timed(theirs, args)
        kind.seconds += seconds
        return result

    def _record(self, name: str, args: tuple[Any, ...], reason: str, seconds: float) -> _Kind:
        kind = self._kinds.setdefault((_describe(name, args, reason), reason), _Kind())
        kind.calls += 1
        kind.seconds += seconds
        return kind

    def report(self) -> str:
        if not self._kinds:
            return "gridwarp: no call reached PyTorch's kernels here; compiled ones may bypass them"
        ranked = sorted(self._kinds.items(), key=lambda item: -item[1].seconds)
        rows = [
            [
                "call",
                "count",
                "total ms",
                *["speed-up", "largest difference"] * self._compare,
                "ran on",
            ]
        ]
        for (description, reason), kind in ranked[:_MOST_ROWS]:
            compared = (
                ["-", "-"]
                if kind.speed_up is None
                else [f"{kind.speed_up:.1f}x", f"{kind.difference:.1e}"]
            )
            where = f"PyTorch ({reason})" if reason else "gridwarp"
            rows.append(
                [
                    description,
                    str(kind.calls),
                    f"{kind.seconds * 1e3:.1f}",
                    *compared * self._compare,
                    where,
                ]
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:]), row[-1]])
            for row in rows
        ]
        if len(ranked) > _MOST_ROWS:
            lines.append(f"and {len(ranked) - _MOST_ROWS} more kinds of call that took less time")
        lines.append(f"{self.calls.total()} calls on gridwarp, {self.fallbacks.total()} on PyTorch")
        return "\n".join(lines)


def run_script(path: str, arguments: Sequence[str], compare: bool) -> None:
    """Run a script as `python` would. Its exit status and its exceptions pass through."""
    sys.argv = [path, *arguments]
    sys.path.insert(0, str(Path(path).resolve().parent))
    survey = Survey(compare)
    try:
        runpy.run_path(path, run_name="__main__")
    finally:
        survey.undo()
        sys.stdout.flush()
        print(f"\n{survey.report()}", file=sys.stderr)


def _timed(kernel: Kernel, args: tuple[Any, ...]) -> tuple[Any, float]:
    start = _now(args[0].device)
    return kernel(*args), _now(args[0].device) - start


def _now(device: torch.device) -> float:
    """Return the time, once the device has done its work."""
    is_capturing = device.type == "cuda" and torch.cuda.is_current_stream_capturing()
    if device.type != "cpu" and not is_capturing:
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def _describe(name: str, args: tuple[Any, ...], reason: str) -> str:
    """Name a kind of call. The number of indices is left out, as it changes with every batch."""
    dtype = str(args[0].dtype).removeprefix("torch.")
    if name.startswith("cudnn"):
        return f"{name} {dtype} {tuple(args[0].shape)} {tuple(args[1].shape)}"
    if reason or name.startswith("grid_sampler"):
        tensors = [arg for arg in args if isinstance(arg, torch.Tensor)][-2:]
        words = [f"{tuple(t.shape)}" for t in tensors if "embedding" not in name]
        if not reason:
            mode, padding, align = args[3:6] if name.endswith("backward") else args[2:5]
            words += [SAMPLE_MODES[mode], PADDINGS[padding], *["align_corners"] * align]
        return " ".join([name, dtype, *words])
    position = {"_embedding_bag_backward": 8, "_embedding_bag_dense_backward": 7}.get(name)
    if position is None:
        position = 5 if name.endswith("backward") else 4
    mode = args[position] if position < len(args) else 0
    return f"{name.lstrip('_')} {dtype} {tuple(args[0].shape)} {BAG_MODES[mode]}"


def _is_safe_for_pytorch(name: str, args: tuple[Any, ...]) -> bool:
    """PyTorch's kernels can read or write out of bounds on some input that gridwarp defines."""
    if name.startswith("cudnn"):
        return bool((args[1].abs() < _FAR).all())
    if name.startswith("grid_sampler"):
        grid = args[2] if name.endswith("backward") else args[1]
        is_sound_type = grid.dtype in (torch.float32, torch.float64) or name.startswith(
            "grid_sampler_3d"
        )
        return is_sound_type and bool((grid.abs() < _FAR).all())
    if name == "_embedding_bag_dense_backward":
        return len(args[0]) > 0
    indices, offsets = args[2:4] if name.endswith("weights_backward") else args[1:3]
    if name.endswith("backward"):
        has_last_offset = len(offsets) > len(args[0])
    else:
        has_last_offset = len(args) > 7 and args[7]
    return len(offsets) > has_last_offset and (
        not has_last_offset or int(offsets[-1]) == len(indices)
    )


def _largest_difference(name: str, args: tuple[Any, ...], ours: Any, theirs: Any) -> float:
    pairs = list(zip(ours, theirs, strict=True)) if isinstance(ours, tuple) else [(ours, theirs)]
    needed = args[-1] if name.startswith("grid_sampler") and len(pairs) == 2 else [True]
    largest = 0.0
    for (mine, other), is_needed in zip(pairs, needed, strict=False):
        if not is_needed:
            continue
        if mine.is_sparse:
            gaps = (mine - other).coalesce().values()
        else:
            gaps = torch.where((mine == other) | (mine.isnan() & other.isnan()), 0, mine - other)
        if gaps.numel():
            largest = max(largest, float(gaps.abs().nan_to_num(float("inf"), float("inf")).max()))
    return largest
