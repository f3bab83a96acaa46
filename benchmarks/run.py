"""Time gridwarp beside its peers. Nothing else should be running."""

from __future__ import annotations

import argparse
from pathlib import Path

import devices
import gpu
import steps
import workloads
from timing import THREAD_COUNTS, THREADS, median_seconds, seconds_in_bursts, use_threads


def run_on_cpu(only: str, page: Path | None) -> None:
    # A run on a GPU needs none of the packages that these import.
    import pictures
    import report
    import sampling
    import splines
    import warping

    groups = {
        "grid_sample": (workloads.SAMPLING, sampling.contenders, median_seconds),
        "warp": (warping.WARPS, warping.contenders, median_seconds),
        report.SWEEP: (pictures.PICTURES, pictures.contenders, seconds_in_bursts),
        report.SPLINES: (splines.TRANSFORMS, splines.contenders, median_seconds),
        "embedding_bag": (workloads.BAGS, steps.bag_contenders, median_seconds),
    }
    results: dict[str, list[report.Row]] = {title: [] for title in groups}
    for title, (works, contenders, measure) in groups.items():
        for work in (work for work in works if only in f"{title} {work.name}"):
            print(f"timing {work.name}:", end="", flush=True)
            seconds = {}
            for threads in THREAD_COUNTS:
                use_threads(threads)
                seconds[threads] = measure(contenders(work))
            row = report.Row(work, seconds)
            peer = {report.SWEEP: "OpenCV", report.SPLINES: "SimpleITK"}.get(title, "PyTorch")
            print(*(f" {row.ratio(peer, n):.2f}" for n in THREAD_COUNTS), f"against {peer}")
            results[title].append(row)
    print(f"\n{report.text(results)}")
    if page:
        report.write(results, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of the names to run")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--write", type=Path, metavar="PAGE", help="put the results into this page")
    choice.add_argument("--device", default="cpu", help="such as cuda, rocm, metal or vulkan:1")
    arguments = parser.parse_args()
    use_threads(THREADS)
    if arguments.device == "cpu":
        run_on_cpu(arguments.only, arguments.write)
    elif arguments.device.startswith(("cuda", "rocm")):
        raise SystemExit(0 if gpu.run(arguments.device, arguments.only, None) else 1)
    else:
        devices.run(arguments.device, arguments.only)


if __name__ == "__main__":
    main()
