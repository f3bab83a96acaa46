"""`gridwarp run`: runs a script under the patch, and reports on its calls and its workers'."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import runpy
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from gridwarp.torch import _private
from gridwarp.torch._compare import Comparison, compare, timed
from gridwarp.torch._patch import (
    BAG_MODES,
    PADDINGS,
    SAMPLE_MODES,
    Arguments,
    Kernel,
    Patch,
    run_stand_in,
)

_MOST_ROWS = 30
_LINE_BYTES = 1024  # of a kind of call in a process's file


@dataclass
class _Kind:
    description: str
    reason: str  # for a fallback
    calls: int = 0
    seconds: float = 0
    comparing_seconds: float = 0
    comparison: Comparison | None = None


class Survey(Patch):
    """Each process keeps a file in `folder` up to date, since workers often end without notice."""

    _sees_each_call = True

    def __init__(self, folder: str, compares: bool) -> None:
        self._folder, self._compares = folder, compares
        self._start_file()
        os.register_at_fork(after_in_child=self._start_file)
        super().__init__()

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned process starts a survey of its own."""
        return Survey, (self._folder, self._compares)

    def _start_file(self) -> None:
        self._kinds: dict[tuple[str, str], tuple[int, _Kind]] = {}  # with the line of each
        self._lines = itertools.count()
        self._file: int | None = None

    def _run(self, name: str, arguments: Arguments, theirs: Kernel) -> Any:
        ours = partial(run_stand_in, name)
        result, seconds = timed(ours, arguments)
        kind = self._count(name, arguments, "")
        kind.seconds += seconds
        if self._compares and kind.calls == 1:
            start = time.perf_counter()
            kind.comparison = compare(name, arguments, ours, theirs)
            kind.comparing_seconds = time.perf_counter() - start
        self._save(kind)
        return result

    def _fall_back(self, name: str, arguments: Arguments, reason: str, theirs: Kernel) -> Any:
        kind = self._count(name, arguments, reason)
        try:
            result, seconds = timed(theirs, arguments)
            kind.seconds += seconds
            return result
        finally:  # PyTorch may refuse it
            self._save(kind)

    def _count(self, name: str, arguments: Arguments, reason: str) -> _Kind:
        key = _describe(name, arguments, reason), reason
        if key not in self._kinds:
            self._kinds.setdefault(key, (next(self._lines), _Kind(*key)))
        _, kind = self._kinds[key]
        kind.calls += 1
        return kind

    def _save(self, kind: _Kind) -> None:
        line, _ = self._kinds[kind.description, kind.reason]
        text = json.dumps(vars(kind)).ljust(_LINE_BYTES - 1) + "\n"
        with contextlib.suppress(FileNotFoundError):  # a worker has outlived the report
            if self._file is None:
                self._file, _ = tempfile.mkstemp(prefix=f"{os.getpid()}-", dir=self._folder)
            os.pwrite(self._file, text.encode(), line * _LINE_BYTES)


def run_script(path: str, arguments: Sequence[str], compares: bool) -> None:
    """Run a script as `python` would. Its exit status and its exceptions pass through."""
    sys.argv = [path, *arguments]
    sys.path.insert(0, str(Path(path).resolve().parent))
    folder, owner = tempfile.mkdtemp(prefix="gridwarp-"), os.getpid()
    survey = Survey(folder, compares)
    _private.hand_to_spawned_processes("gridwarp", survey)
    start = time.perf_counter()
    try:
        runpy.run_path(path, run_name="__main__")
    finally:
        seconds = time.perf_counter() - start
        if os.getpid() == owner:  # the child of a bare fork comes by here too
            _private.hand_to_spawned_processes("gridwarp", None)
            survey.undo()
            files = list(Path(folder).iterdir())
            own = [file for file in files if file.name.startswith(f"{owner}-")]
            seconds -= sum(kind.comparing_seconds for kind in _read(own))
            sys.stdout.flush()
            print(f"\n{_report(_read(files), seconds, compares)}", file=sys.stderr)
            if workers := len(files) - len(own):
                print(f"Worker processes among them: {workers}.", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)


def _read(files: Sequence[Path]) -> list[_Kind]:
    """Add up the files' kinds of call, and put the slowest first."""
    totals: dict[tuple[str, str], _Kind] = {}
    for file in files:
        # A line that another thread has yet to write is a hole in the file.
        for line in file.read_text().replace("\0", "").splitlines():
            kind = _Kind(**json.loads(line))
            total = totals.setdefault(
                (kind.description, kind.reason), _Kind(kind.description, kind.reason)
            )
            total.calls += kind.calls
            total.seconds += kind.seconds
            total.comparing_seconds += kind.comparing_seconds
            if kind.comparison is not None:
                total.comparison = Comparison(*kind.comparison)
    return sorted(totals.values(), key=lambda kind: -kind.seconds)


def _report(kinds: Sequence[_Kind], seconds: float, compares: bool) -> str:
    if not kinds:
        return "gridwarp: no call of grid_sample or embedding_bag reached PyTorch's kernels"
    rows = [["call", "share of run", "count", "total ms"]]
    rows[0] += [*["speed-up", "largest difference"] * compares, "ran on"]
    notes = []
    for kind in kinds[:_MOST_ROWS]:
        row = [kind.description, f"{kind.seconds / seconds:.1%}", str(kind.calls)]
        row.append(f"{kind.seconds * 1e3:.1f}")
        if kind.comparison is not None:
            speed_up, difference, remark = kind.comparison
            row += [f"{speed_up:.1f}x", f"{difference:.1e}"]
            notes += [f"{kind.description}: {remark}"] if remark else []
        elif compares:
            row += ["-", "-"]
        rows.append([*row, f"PyTorch ({kind.reason})" if kind.reason else "gridwarp"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:]), row[-1]])
        for row in rows
    ]
    if len(kinds) > _MOST_ROWS:
        lines.append(f"and {len(kinds) - _MOST_ROWS} more kinds of call that took less time")
    theirs = sum(kind.calls for kind in kinds if kind.reason)
    ours = sum(kind.calls for kind in kinds) - theirs
    share = sum(kind.seconds for kind in kinds) / seconds
    total = f"{ours} calls on gridwarp, {theirs} on PyTorch: {share:.1%} of {seconds:.1f} s."
    return "\n".join([*lines, *notes, total])


def _describe(name: str, arguments: Arguments, reason: str) -> str:
    """Name a kind of call. The number of indices is left out, as it changes with every batch."""
    first: Tensor = next(iter(arguments.values()))
    words = [name.lstrip("_"), str(first.dtype).removeprefix("torch.")]
    if "grid" in arguments:
        image = arguments.get("input", first)
        words += [str(tuple(image.shape)), str(tuple(arguments["grid"].shape))]
    elif not reason:
        words += [str(tuple(first.shape)), BAG_MODES[arguments["mode"]]]
    if "padding_mode" in arguments and not reason:
        words += [
            SAMPLE_MODES[arguments["interpolation_mode"]],
            PADDINGS[arguments["padding_mode"]],
        ]
        words += ["align_corners"] * arguments["align_corners"]
    return " ".join(words)
