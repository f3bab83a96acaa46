"""The `gridwarp` command."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
from collections.abc import Sequence

import gridwarp
from gridwarp._check import check as check_devices


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="gridwarp", description=gridwarp.__doc__)
    parser.add_argument("--version", action="version", version=gridwarp.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    info = commands.add_parser("info", help="show the back ends, instruction sets and threads")
    info.set_defaults(command=_info)

    check = commands.add_parser("check", help="hold every device here to the reference")
    check.add_argument("--full", action="store_true", help="all cases, not a pairwise subset")
    check.add_argument("--device", help="only this one, such as cuda, vulkan:1, metal or cpu")
    check.set_defaults(command=_check)

    run = commands.add_parser("run", help="run a PyTorch script on gridwarp, and list its calls")
    run.add_argument("--compare", action="store_true", help="time and check PyTorch's kernels too")
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")
    run.set_defaults(command=_run)

    arguments = parser.parse_args(argv)
    try:
        status: int = arguments.command(arguments)
    except KeyboardInterrupt:
        return 130
    return status


def _info(_: argparse.Namespace) -> int:
    try:
        facts = gridwarp.info()
    except ValueError as error:
        return _refuse(str(error))
    print(f"gridwarp {facts['version']}")
    print(f"back ends:        {', '.join(facts['backends'])}")
    print(f"instruction set:  {facts['isa']} (available: {', '.join(facts['available_isas'])})")
    print(f"threads:          {facts['threads']}")
    for device, name in facts["devices"].items():
        if device != "cpu":
            print(f"{device + ' is':18}{name}")
    for kind, reason in facts["unavailable"].items():
        print(f"{'no ' + kind + ':':18}{reason}")
    return 0


def _check(arguments: argparse.Namespace) -> int:
    try:
        return 0 if check_devices(arguments.device, arguments.full) else 1
    except (ValueError, gridwarp.DeviceError) as error:
        return _refuse(str(error))


def _run(arguments: argparse.Namespace) -> int:
    if not os.path.isfile(arguments.script):
        return _refuse(f"there is no script {arguments.script!r}")
    if importlib.util.find_spec("torch") is None:
        return _refuse("run needs PyTorch, which is not installed")
    from gridwarp.torch._survey import run_script

    run_script(arguments.script, arguments.arguments, arguments.compare)
    return 0


def _refuse(reason: str) -> int:
    print(f"gridwarp: {reason}", file=sys.stderr)
    return 2
