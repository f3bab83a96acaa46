"""Writes a file whole or not at all."""

from __future__ import annotations

import os
import secrets
from pathlib import Path


def write_whole(path: Path, contents: bytes) -> None:
    if path.exists() and not path.is_file() and not path.is_dir():
        path.write_bytes(contents)  # a pipe or a device, which must not be replaced
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with open(partial, "xb") as file:
            file.write(contents)
        os.replace(partial, target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if os.path.lexists(partial):
            partial.unlink()
