"""Lets code from torch.compile reach the patch.

Inductor calls most of the patched operators through the dispatcher, but writes a 2D sampler of its
own. Under the patch it calls that one too. Such code is told from the other kind by a guard within
the process, and by a tag in the caches on disk.
"""

from __future__ import annotations

import importlib.abc
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from typing import Any

import torch

from gridwarp.torch import _private

is_patched = False  # what the guard reads
_has_been_patched = False


def set_patched(value: bool) -> None:
    global is_patched, _has_been_patched
    is_patched = value
    if _has_been_patched or not value:
        return
    _has_been_patched = True
    if _private.DYNAMO in sys.modules:
        _private.forget_compiled_code()  # which has no guard
        _join_dynamo()
    else:
        sys.meta_path.insert(0, _AfterDynamo())


def _join_dynamo() -> None:
    _private.around_each_compilation(_compiling, __name__, "is_patched")


@contextmanager
def _compiling() -> Iterator[None]:
    if not is_patched:
        yield
        return
    config: Any = torch.compiler.config
    with (
        config.patch(cache_key_tag=f"{config.cache_key_tag}+gridwarp"),
        _private.called_whole_by_inductor(torch.ops.aten.grid_sampler_2d.default),
    ):
        yield


class _AfterDynamo(importlib.abc.MetaPathFinder):
    """Waits for the program to import Dynamo, which takes seconds that others should not pay."""

    _is_searching = False

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != _private.DYNAMO or self._is_searching:
            return None
        self._is_searching = True
        spec: Any = importlib.util.find_spec(name)
        self._is_searching = False
        execute = spec.loader.exec_module

        def execute_and_join(module: Any) -> None:
            execute(module)
            _join_dynamo()

        spec.loader.exec_module = execute_and_join
        return spec  # type: ignore[no-any-return]
