"""Turns timings into the tables and the chart of docs/performance.md."""

from __future__ import annotations

import platform
import re
import statistics
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure
from timing import FLOOR, THREADS

import gridwarp

Timings = dict[str, dict[str, float]]  # workload, then contender, then seconds

PACKAGES = {
    "PyTorch": "torch",
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
    "OpenCV": "opencv-python-headless",
    "SciPy": "scipy",
}


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    peers = ", ".join(f"{name} {version(package)}" for name, package in PACKAGES.items())
    processor = model[1] if model else platform.machine()
    return f"{processor}, `{gridwarp.info()['isa']}` kernels, {THREADS} threads.\n{peers}."


def table(timings: Timings) -> str:
    peers = [name for name in (*PACKAGES, FLOOR) if any(name in row for row in timings.values())]
    lines = [["Workload", "gridwarp, ms", *peers], ["---", *["--:"] * (len(peers) + 1)]]
    for workload, row in timings.items():
        ratios = [f"{row[name] / row['gridwarp']:.2f}" if name in row else "" for name in peers]
        lines.append([workload, f"{row['gridwarp'] * 1e3:.1f}", *ratios])
    mean = statistics.geometric_mean(row["PyTorch"] / row["gridwarp"] for row in timings.values())
    rows = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return f"{rows}\n\nGeometric mean against PyTorch: {mean:.1f}."


def text(groups: dict[str, Timings]) -> str:
    sections = [f"### {title}\n\n{table(timings)}" for title, timings in groups.items() if timings]
    return "\n\n".join([machine(), *sections])


def write(groups: dict[str, Timings], page: Path) -> None:
    start, end = "<!-- make bench: start -->", "<!-- make bench: end -->"
    before, rest = page.read_text().split(start)
    page.write_text(f"{before}{start}\n{text(groups)}\n{end}{rest.split(end)[1]}")

    rows = {name: row for timings in groups.values() for name, row in timings.items()}
    figure = Figure(figsize=(8, 0.26 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(rows), [row["PyTorch"] / row["gridwarp"] for row in rows.values()])
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel(f"speed as a multiple of PyTorch's, both on {THREADS} threads")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(page.with_suffix(".png"), dpi=90)
