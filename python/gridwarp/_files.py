"""Writes a file whole or not at all."""

from __future__ import annotations

import contextlib
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path


def write_whole(path: Path, contents: bytes) -> None:
    if path.exists() and not path.is_file() and not path.is_dir():
        path.write_bytes(contents)  # a pipe or a device, which must not be replaced
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with _exiting_on_signals():
            _write_and_rename(partial, target, contents)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error


def _write_and_rename(partial: Path, target: Path, contents: bytes) -> None:
    try:
        with open(partial, "xb") as file:
            file.write(contents)
        os.replace(partial, target)
    finally:
        if os.path.lexists(partial):
            partial.unlink()


@contextlib.contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Turn signals that would end the process at once into an exit, which cleans up.

    This is only for the write, since a handler would have to wait for a running kernel.
    """
    fatal = [
        each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) == signal.SIG_DFL
    ]
    taken = fatal if threading.current_thread() is threading.main_thread() else []
    for each in taken:
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for each in taken:
            signal.signal(each, signal.SIG_DFL)
