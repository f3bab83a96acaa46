"""Fail if the machine code of a CUDA kernel is beyond the limits of its family.

Usage: kernel_limits.py OBJECT... Instructions and barriers are counted in the listing, on all of a
kernel's paths together, so they bound its size and not the work of one call.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from typing import NamedTuple


class Counts(NamedTuple):
    registers: int
    instructions: int
    barriers: int


# The first pattern that matches a kernel's name gives its limits. A call with a matrix passes one
# barrier. A tile has two for each chunk of channels, in one loop for each size of chunk.
LIMITS = {
    r"GatherPoints<": Counts(80, 1600, 1),
    r"GatherChannels<\w+, 2, (Nearest|Linear)>": Counts(64, 800, 1),
    r"GatherChannels<": Counts(128, 1600, 1),
    r"ScatterPoints<": Counts(80, 1700, 1),
    r"ScatterTiles<\w+, \d, \w+, 1>": Counts(80, 1500, 3),
    r"ScatterTiles<": Counts(80, 2400, 5),
    r"ScatterChannels<\w+, 2, (Nearest|Linear)>": Counts(64, 1100, 1),
    r"ScatterChannels<\w+, 3,": Counts(112, 1700, 1),
    r"ScatterChannels<": Counts(184, 2400, 1),
    r"CopyChannels<": Counts(32, 220, 0),
    r"Attend<float, 2": Counts(88, 1200, 0),
    r"Attend<float, 3": Counts(112, 1900, 0),
    r"AttendBackward<float, 2": Counts(120, 1900, 0),
    r"AttendBackward<float, 3": Counts(168, 3000, 0),
    r"Reduce<Sum, (float|Float16)": Counts(80, 5400, 3),
    r"Reduce<\w+, (float|B?Float16)": Counts(120, 8600, 3),
}
# Only these may have float64 instructions.
IN_FLOAT64 = r"\bdouble\b"

FLOAT64_INSTRUCTION = r"\b(?:D(?:ADD|MUL|FMA|SETP|MNMX)\b|[A-Z2]+[.\w]*\.F64|MUFU\.\w+64H)"
TOOLS = os.path.join(sysconfig.get_path("platlib"), "nvidia/cu13/bin")


def dump(option: str, path: str) -> str:
    variables = os.environ | {"PATH": TOOLS + os.pathsep + os.environ["PATH"]}
    listing = subprocess.check_output(["cuobjdump", option, path], env=variables)
    text = subprocess.check_output(["c++filt", "-p"], input=listing).decode()
    return re.sub(r"(\w+|\(anonymous namespace\))::", "", text)


def kernels(path: str) -> Iterator[tuple[str, Counts, int]]:
    """Yield the name, the counts and the float64 instructions of each kernel for each GPU."""
    registers = re.findall(r"Function entry<(.*?) ?>:\s+REG:(\d+)", dump("-res-usage", path))
    _, *parts = re.split(r"Function : entry<(.*?) ?>$", dump("-sass", path), flags=re.M)
    for name, listing in zip(parts[::2], parts[1::2], strict=True):
        code = "\n".join(re.findall(r"^ +/\*\w+\*/ +(?!NOP)(.*?);", listing, re.M))
        most = max(int(count) for each, count in registers if each == name)
        counts = Counts(most, code.count("\n") + 1, len(re.findall(r"\bBAR\.", code)))
        yield name, counts, len(re.findall(FLOAT64_INSTRUCTION, code))


def main(*paths: str) -> int:
    faults, worst = [], {}
    for name, counts, in_float64 in (kernel for path in paths for kernel in kernels(path)):
        if in_float64 and not re.search(IN_FLOAT64, name):
            faults.append(f"{name} has {in_float64} float64 instructions")
        if family := next((each for each in LIMITS if re.match(each, name)), None):
            worst[family] = Counts(*map(max, counts, worst.get(family, counts)))
            if any(count > limit for count, limit in zip(counts, LIMITS[family], strict=True)):
                faults.append(f"{name} has {counts}, beyond {LIMITS[family]}")
    faults += [f"no kernel matches {family}" for family in LIMITS if family not in worst]
    print(*(f"{family:44}{counts}" for family, counts in worst.items()), *faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
