"""Time gridwarp beside its peers. Nothing else should be running."""

from __future__ import annotations

import argparse
from pathlib import Path

import bags
import report
import sampling
import torch
import workloads
from timing import THREADS, median_seconds

import gridwarp

GROUPS = {
    "grid_sample": (workloads.SAMPLING, sampling.contenders),
    "embedding_bag": (workloads.BAGS, bags.contenders),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of the names to run")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the results into this page")
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    gridwarp.set_num_threads(THREADS)

    results: dict[str, report.Timings] = {title: {} for title in GROUPS}
    for title, (works, contenders) in GROUPS.items():
        for work in works:
            if arguments.only in f"{title} {work.name}":
                print(f"timing {work.name}", flush=True)
                results[title][work.name] = median_seconds(contenders(work))
    print(f"\nTime as a multiple of gridwarp's.\n{report.text(results)}")
    if arguments.write:
        report.write(results, arguments.write)


if __name__ == "__main__":
    main()
