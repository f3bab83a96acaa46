"""Turns timings into the tables and the chart of docs/performance.md."""

from __future__ import annotations

import itertools
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pictures
from matplotlib.figure import Figure
from timing import FLOOR, THREAD_COUNTS

import gridwarp

PACKAGES = {
    "PyTorch": "torch",
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
    "OpenCV": "opencv-python-headless",
    "SciPy": "scipy",
    "SimpleITK": "simpleitk",
}
SWEEP = "pictures"  # the group that is only summarised
SPLINES = "ndimage"  # which PyTorch does not have
LEGEND = (
    "A peer's column is its time as a multiple of gridwarp's on as many threads.\n"
    "PyTorch's `grid_sample` gives each thread whole items, so at a batch of 1 it uses one thread "
    "in both columns."
)


@dataclass(frozen=True)
class Row:
    work: Any
    seconds: dict[int, dict[str, float]]  # by threads, then by contender

    def ratio(self, peer: str, threads: int) -> float:
        return self.seconds[threads][peer] / self.seconds[threads]["gridwarp"]


def _on(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


def _markdown(header: Sequence[str], lines: Iterable[Sequence[str]], words: int = 1) -> str:
    """The first `words` columns are text, and the others numbers."""
    rule = ["---"] * words + ["--:"] * (len(header) - words)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *lines))


def _ratios(rows: Sequence[Row], peers: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Return the titles and each row's cells, for the columns that are not empty."""
    columns = [
        (peer, threads)
        for peer, threads in itertools.product(peers, THREAD_COUNTS)
        if any(peer in row.seconds[threads] for row in rows)
    ]
    cells = [
        [f"{row.ratio(peer, n):.2f}" if peer in row.seconds[n] else "" for peer, n in columns]
        for row in rows
    ]
    return [f"{peer}, {_on(threads)}" for peer, threads in columns], cells


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    peers = ", ".join(f"{name} {version(package)}" for name, package in PACKAGES.items())
    processor = model[1] if model else platform.machine()
    return f"{processor}, `{gridwarp.info()['isa']}` kernels.\n{peers}."


def _times(rows: Sequence[Row], peers: Sequence[str]) -> str:
    titles, cells = _ratios(rows, peers)
    header = ["Workload", "Shapes", *(f"gridwarp, {_on(n)}, ms" for n in THREAD_COUNTS), *titles]
    lines = [
        [
            row.work.name,
            row.work.shapes(),
            *(f"{row.seconds[n]['gridwarp'] * 1e3:.1f}" for n in THREAD_COUNTS),
            *ratios,
        ]
        for row, ratios in zip(rows, cells, strict=True)
    ]
    return _markdown(header, lines, 2)


def beside_scipy(rows: Sequence[Row]) -> str:
    return _times(rows, ["SciPy", "SimpleITK"])


def beside_pytorch(rows: Sequence[Row]) -> str:
    means = " and ".join(
        f"{geometric_mean(row.ratio('PyTorch', n) for row in rows):.1f} on {_on(n)}"
        for n in THREAD_COUNTS
    )
    return f"{_times(rows, ['PyTorch', FLOOR])}\n\nGeometric mean against PyTorch: {means}."


def beside_other_peers(rows: Sequence[Row]) -> str:
    titles, cells = _ratios(rows, [peer for peer in PACKAGES if peer != "PyTorch"])
    lines = [[row.work.name, *own] for row, own in zip(rows, cells, strict=True) if any(own)]
    return _markdown(["Workload", *titles], lines) if lines else ""


def sweep_summary(rows: Sequence[Row]) -> str:
    """All of the pictures, and then those with each size, type and so on."""
    subsets = {"all": rows}
    for level in itertools.chain(*pictures.FACTORS):
        subsets[level] = [row for row in rows if level in astuple(row.work)]

    def figures(subset: Sequence[Row], threads: int) -> list[str]:
        ratios = [row.ratio("OpenCV", threads) for row in subset]
        losses = sum(ratio < 1 for ratio in ratios)
        return [f"{geometric_mean(ratios):.2f}", str(losses), f"{min(ratios):.2f}"]

    def worst(threads: int) -> str:
        row = min(rows, key=lambda row: row.ratio("OpenCV", threads))
        return f"The worst on {_on(threads)} is {row.work.name}."

    header = ["Against OpenCV", "Calls"]
    for threads in THREAD_COUNTS:
        header += [f"Geometric mean, {_on(threads)}", "Losses", "Worst"]
    lines = [
        [name, str(len(subset)), *(cell for n in THREAD_COUNTS for cell in figures(subset, n))]
        for name, subset in subsets.items()
        if subset
    ]
    return "\n".join([_markdown(header, lines), "", *map(worst, THREAD_COUNTS)])


def text(groups: dict[str, list[Row]]) -> str:
    parts = [machine(), LEGEND]
    for title, rows in groups.items():
        special = {SWEEP: [sweep_summary], SPLINES: [beside_scipy]}
        tables = special.get(title, [beside_pytorch, beside_other_peers])
        parts += [f"### {title}", *(table(rows) for table in tables)] if rows else []
    return "\n\n".join(filter(None, parts))


def chart(rows: Sequence[Row]) -> Figure:
    figure = Figure(figsize=(8, 0.36 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    places, height = np.arange(len(rows)), 0.8 / len(THREAD_COUNTS)
    for index, threads in enumerate(THREAD_COUNTS):
        ratios = [row.ratio("PyTorch", threads) for row in rows]
        edges = places - 0.4 + index * height
        bars = axes.barh(edges, ratios, height, align="edge", label=_on(threads))
        axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(places, [row.work.name for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel("speed as a multiple of PyTorch's, which samples a batch of 1 on one thread")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right")
    return figure


def write(groups: dict[str, list[Row]], page: Path) -> None:
    start, end = "<!-- make bench: start -->", "<!-- make bench: end -->"
    before, rest = page.read_text().split(start)
    page.write_text(f"{before}{start}\n{text(groups)}\n{end}{rest.split(end)[1]}")
    rows = [row for title, rows in groups.items() if title not in (SWEEP, SPLINES) for row in rows]
    chart(rows).savefig(page.with_suffix(".png"), dpi=90)
