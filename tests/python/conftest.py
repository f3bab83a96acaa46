import contextlib
import subprocess
import sys
import textwrap

import pytest
import torch

import gridwarp

with contextlib.suppress(ImportError):  # `make test-gpu` does without it
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, max_examples=200
    )
    settings.load_profile("seeded")


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


@pytest.fixture(autouse=True)
def _seeded_and_restored():
    torch.manual_seed(0)
    threads = gridwarp.get_num_threads()
    yield
    gridwarp.set_num_threads(threads)


@pytest.fixture
def run_python():
    """Run a program in a fresh interpreter, and return what it prints."""

    def run(program):
        command = [sys.executable, "-c", textwrap.dedent(program)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
