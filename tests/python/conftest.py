"""Fixtures that give each test a fresh store, on every back end."""

import contextlib
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import ramet

BACK_ENDS = ["disk"]
"""Each name needs a fixture `<name>_back_end` that gives a `BackEnd`."""


@dataclass
class BackEnd:
    """An empty place for one test's stores, and the keywords that `ramet.open` needs there."""

    root: str
    options: dict = field(default_factory=dict)


@pytest.fixture
def disk_back_end(tmp_path):
    return BackEnd(str(tmp_path))


@pytest.fixture(params=BACK_ENDS)
def back_end(request):
    return request.getfixturevalue(f"{request.param}_back_end")


@pytest.fixture
def store_uri(back_end):
    """A location that holds no store yet. So does any that adds a suffix to it."""
    return f"{back_end.root}/store"


@pytest.fixture
def open_store(back_end, store_uri):
    """A function like `ramet.open`, of `store_uri` by default. Its handles close with the test."""
    with contextlib.ExitStack() as handles:

        def open_store(uri=store_uri, **options):
            return handles.enter_context(ramet.open(uri, **(back_end.options | options)))

        yield open_store


@pytest.fixture(scope="session")
def ramet_command():
    """The command: $RAMET_COMMAND, or else the one that was built or installed with the package."""
    built = Path(ramet._native.__file__).parents[2] / "ramet"
    command = os.environ.get("RAMET_COMMAND") or (
        built if built.is_file() else shutil.which("ramet")
    )
    if command is None:
        pytest.fail("the ramet command is not built; build it, or set RAMET_COMMAND")
    return os.path.abspath(command)
