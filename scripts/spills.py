"""Fail if a GPU kernel for 32-bit or narrower data spills registers.

Usage: spills.py FOLDER ARCHITECTURE..., where FOLDER holds the logs that cmake/gpu.cmake keeps.
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

KERNEL = r"(?:Compiling entry function '|Function Name: )(\w+)"
SPILL = r"(\d+) bytes spill|GPRs Spill: (\d+)"


def main(folder: str, *architectures: str) -> int:
    logs = "".join(path.read_text() for path in Path(folder).glob("*.log"))
    _, *parts = re.split(KERNEL, logs)
    names = (
        subprocess.check_output(["c++filt", *parts[::2]], text=True).splitlines() if parts else []
    )
    builds = Counter(names)
    if len(builds) < 100 or min(builds.values()) < len(architectures):
        print(f"{folder} does not hold a report of each kernel for {', '.join(architectures)}")
        return 1
    spilling = [
        name
        for name, report in zip(names, parts[1::2], strict=True)
        if "double" not in name and any(int(a or b) for a, b in re.findall(SPILL, report))
    ]
    print(
        f"{len(builds)} kernels for {', '.join(architectures)}: {len(spilling)} spills",
        *spilling,
        sep="\n",
    )
    return 1 if spilling else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
