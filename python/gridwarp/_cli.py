"""The `gridwarp` command."""

from __future__ import annotations

import argparse
import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gridwarp
from gridwarp import _warp_command
from gridwarp._check import check as check_devices
from gridwarp._files import write_whole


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

    lower = commands.add_parser("lower", help="write grid_sample as one TOSA CUSTOM operator")
    lower.add_argument("--input-shape", required=True, metavar="N,C,H,W", help="as in --layout")
    lower.add_argument("--output-size", required=True, metavar="H,W")
    lower.add_argument("--mode", default="linear", help="nearest, linear (the default) or cubic")
    _add_padding_options(lower)
    lower.add_argument("--align-corners", action="store_true")
    lower.add_argument("--layout", default="NCHW", help="NCHW (the default) or NHWC")
    lower.add_argument("--dtype", default="float32", help="float32 (the default) or float16")
    lower.add_argument("--grid-dtype", help="the same as --dtype by default")
    lower.add_argument("-o", "--output", required=True, type=Path, help="a .tosa or .mlir file")
    lower.set_defaults(command=_lower)

    warp = commands.add_parser("warp", help="warp a picture or an array by a flow or a matrix")
    warp.add_argument("image", type=Path, help="a PNG, JPEG, TIFF or .npy file")
    warp.add_argument(
        "-o", "--output", required=True, type=Path, help="a file of one of those kinds"
    )
    warp.add_argument(
        "--flow", type=Path, metavar="FILE", help=".flo or .npy: output to input, x first"
    )
    by_matrix = warp.add_mutually_exclusive_group()
    by_matrix.add_argument(
        "--matrix", type=Path, metavar="FILE", help="text or .npy: output to input, x first"
    )
    by_matrix.add_argument(
        "--rotate", type=float, metavar="DEGREES", help="counter-clockwise, about the centre"
    )
    warp.add_argument("--size", metavar="H,W", help="of the output; the image's by default")
    warp.add_argument(
        "--mode",
        help="nearest, linear, cubic, spline2 to spline5, or label; linear by default, but for an "
        ".npy of integers",
    )
    _add_padding_options(warp)
    warp.add_argument("--device", help="such as vulkan or cuda")
    warp.set_defaults(command=_warp)

    arguments = parser.parse_args(argv)
    try:
        status: int = arguments.command(arguments)
    except KeyboardInterrupt:
        return 130
    return status


def _add_padding_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--padding-mode",
        default="zeros",
        help="zeros (the default), border, reflection, mirror or wrap",
    )
    parser.add_argument(
        "--fill", default="0", metavar="V[,V...]", help="the value outside, or one for each channel"
    )


def _fill_of(text: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise ValueError(f"--fill is {text!r}, expected numbers with commas between") from None


def _sizes_of(text: str) -> list[Any]:
    """Any word that is not an integer is kept, as the name of a dynamic size."""
    words = re.split(r"\s*(?:,|(?<=\d)x(?=\d))\s*|\s+", text.strip(" ()[],"))
    return [int(word) if re.fullmatch(r"-?[0-9]+", word) else word for word in words]


def _lower(arguments: argparse.Namespace) -> int:
    # The converter goes by the name, too.
    if arguments.output.suffix not in (".tosa", ".mlir"):
        return _refuse(f"the output is {arguments.output}, expected a .tosa or .mlir file")
    try:
        custom = gridwarp.tosa.lower(
            _sizes_of(arguments.input_shape),
            _sizes_of(arguments.output_size),
            arguments.mode,
            arguments.padding_mode,
            arguments.align_corners,
            fill=_fill_of(arguments.fill),
            dtype=arguments.dtype,
            grid_dtype=arguments.grid_dtype,
            layout=arguments.layout,
        )
        is_text = arguments.output.suffix == ".mlir"
        write_whole(arguments.output, custom.to_mlir().encode() if is_text else custom.to_tosa())
    except (ValueError, TypeError, ImportError, OSError, gridwarp.DeviceError) as error:
        return _refuse(str(error))
    return 0


def _warp(arguments: argparse.Namespace) -> int:
    try:
        size = None if arguments.size is None else _sizes_of(arguments.size)
        _warp_command.run(arguments, _fill_of(arguments.fill), size)
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, TypeError, ImportError, MemoryError, gridwarp.DeviceError) as error:
        return _refuse(str(error) or "out of memory")
    return 0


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
    try:
        from gridwarp.torch._patch import require_support
        from gridwarp.torch._survey import run_script

        require_support()
    except (ImportError, RuntimeError) as error:  # PyTorch is too old
        return _refuse(str(error))
    run_script(arguments.script, arguments.arguments, arguments.compare)
    return 0


def _refuse(reason: str) -> int:
    print(f"gridwarp: {reason}", file=sys.stderr)
    return 2
