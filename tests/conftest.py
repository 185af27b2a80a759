"""Fixtures for the state of the whole process: its cache, its counters, and the command."""

import contextlib
import os
import subprocess

import pytest

import ramet


@pytest.fixture(autouse=True)
def empty_cache():
    """Each test starts with an empty content cache, and may change its size."""
    budget = ramet.cache_stats()["budget"]
    ramet.set_cache_size(0)
    ramet.set_cache_size(budget)
    yield
    ramet.set_cache_size(budget)


@pytest.fixture
def io_delta():
    """`with io_delta() as used:` fills `used` with what the block added to the I/O counters."""

    @contextlib.contextmanager
    def measure():
        before = ramet.io_stats()
        used = {}
        yield used
        used.update((name, count - before[name]) for name, count in ramet.io_stats().items())

    return measure


@pytest.fixture
def run_command(ramet_command, back_end):
    """Runs the command where it can reach the test's back end, and gives its output."""

    def run(*arguments):
        back_end.skip_unless_shared()
        command = [ramet_command, *map(str, arguments)]
        return subprocess.check_output(command, env=os.environ | back_end.environment)

    return run
