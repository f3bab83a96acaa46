"""`gridwarp check`: holds each device to the reference."""

from __future__ import annotations

import sys

from gridwarp import _core
from gridwarp._runtime import find_devices


def check(device: str | None, full: bool) -> bool:
    """Print the failures and a table. Return whether all passed."""
    found, reasons = find_devices()
    if device is not None:
        device = _core.full_device_name(device)
        if device not in found:
            kind = device.partition(":")[0]
            _core.device_names(kind)  # raises the reason, unless only the index is wrong
            raise _core.DeviceError(f"there is no {device} among {', '.join(found)}")
        found, reasons = {device: found[device]}, {}
    counts = {name: _run(name, full) for name in found}
    rows = [("device", "name", "result")]
    rows += [
        (name, found[name], f"{good} passed, {bad} failed") for name, (good, bad) in counts.items()
    ]
    rows += [(kind, "-", f"not run: {reason}") for kind, reason in reasons.items()]
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    for row in rows:
        print(row[0].ljust(widths[0]), row[1].ljust(widths[1]), row[2], sep="  ")
    return not any(bad for _, bad in counts.values())


def _run(device: str, full: bool) -> tuple[int, int]:
    cases = _core.cases("all" if full else "pairs", device)
    print(
        f"{len(cases)} cases on {', '.join(dict.fromkeys(_core.target_names(device)))}", flush=True
    )
    failed = 0
    for done, case in enumerate(cases):
        if sys.stderr.isatty():
            print(f"{done}/{len(cases)}", end="\r", file=sys.stderr)
        try:
            failures = case.run(device)
        except _core.DeviceError as error:
            failures = [str(error)]
        if failures:
            failed += 1
            print(f"FAILED {case.name}", *failures, sep="\n  ", flush=True)
    return len(cases) - failed, failed
