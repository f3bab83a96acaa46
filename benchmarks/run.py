"""Time gridwarp beside its peers. Nothing else should be running."""

from __future__ import annotations

import argparse
from pathlib import Path

import devices
import gpu
import steps
import torch
import workloads
from timing import THREADS, median_seconds

import gridwarp


def run_on_cpu(only: str, page: Path | None) -> None:
    # A run on a GPU needs none of the packages that these import.
    import report
    import sampling
    import warping

    groups = {
        "grid_sample": (workloads.SAMPLING, sampling.contenders),
        "warp": (warping.WARPS, warping.contenders),
        "embedding_bag": (workloads.BAGS, steps.bag_contenders),
    }
    results: dict[str, report.Timings] = {title: {} for title in groups}
    for title, (works, contenders) in groups.items():
        for work in works:
            if only in f"{title} {work.name}":
                print(f"timing {work.name}", flush=True)
                results[title][work.name] = median_seconds(contenders(work))
    print(f"\nTime as a multiple of gridwarp's.\n{report.text(results)}")
    if page:
        report.write(results, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of the names to run")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--write", type=Path, metavar="PAGE", help="put the results into this page")
    choice.add_argument("--device", default="cpu", help="such as cuda, rocm, metal or vulkan:1")
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    gridwarp.set_num_threads(THREADS)
    if arguments.device == "cpu":
        run_on_cpu(arguments.only, arguments.write)
    elif arguments.device.startswith(("cuda", "rocm")):
        raise SystemExit(0 if gpu.run(arguments.device, arguments.only, None) else 1)
    else:
        devices.run(arguments.device, arguments.only)


if __name__ == "__main__":
    main()
