"""Fixtures that give each test a fresh store, on every back end."""

import contextlib
import functools
import os
import re
import shutil
import signal
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from cli_runner import Cli
from s3_server import Proxy, start_server

import ramet

BACK_ENDS = os.environ.get("RAMET_BACK_ENDS", "disk s3").split()
"""Each name needs a fixture `<name>_back_end` that gives a `BackEnd`."""


@dataclass
class BackEnd:
    """An empty place for one test's stores.

    `options` are the keywords that `ramet.open` needs there, and `environment` the same as
    variables, for the command and other child processes.
    """

    root: str
    options: dict = field(default_factory=dict)
    environment: dict = field(default_factory=dict)

    def skip_unless_shared(self):
        if self.root.startswith(("memory:", "obstore:")):
            pytest.skip("no other process reaches this back end")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    def is_wanted(item):
        back_end = item.callspec.params.get("back_end") if hasattr(item, "callspec") else None
        return back_end in (None, "disk") or not item.get_closest_marker("disk_only")

    items[:] = filter(is_wanted, items)


@pytest.fixture
def disk_back_end(tmp_path):
    return BackEnd(str(tmp_path))


@pytest.fixture(scope="session")
def s3_servers():
    with contextlib.ExitStack() as servers:
        yield functools.cache(lambda tls: servers.enter_context(start_server(tls)))


@pytest.fixture(scope="module")
def s3_server(request, s3_servers):
    """TLS costs a third more, so the tests that are not about S3 use it only with RAMET_TLS=1."""
    about_s3 = re.search("s3|storage|credentials|resources|processes|replaced", request.path.name)
    return s3_servers(bool(about_s3 or os.environ.get("RAMET_TLS")))


@pytest.fixture
def s3_back_end(s3_server, monkeypatch):
    # With these, even a handle that is opened without the options stays on loopback.
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    options = {"storage_options": s3_server.storage_options}
    return BackEnd(f"s3://{s3_server.make_bucket()}", options, s3_server.environment)


@pytest.fixture
def memory_back_end():
    root = f"memory://{uuid.uuid4()}"
    yield BackEnd(root)
    with contextlib.suppress(ramet.NotFoundError):
        ramet.remove_memory_store(root)


@pytest.fixture
def obstore_back_end():
    store = pytest.importorskip("obstore.store").MemoryStore()
    yield BackEnd(ramet.obstore_uri(store))


@pytest.fixture
def obstore_s3_back_end(s3_server, s3_back_end):
    store = s3_server.obstore(s3_back_end.root.removeprefix("s3://"))
    yield BackEnd(ramet.obstore_uri(store))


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


@pytest.fixture
def cli(ramet_command, tmp_path):
    return Cli(ramet_command, tmp_path)


@pytest.fixture
def s3_uri(s3_back_end):
    """A location on the S3 server that holds no store yet."""
    return f"{s3_back_end.root}/store"


@pytest.fixture
def proxy(s3_server):
    """Stands before the S3 server, and behaves until it is given faults."""
    with Proxy(s3_server) as proxy:
        yield proxy


@pytest.fixture
def open_s3(s3_uri, s3_server):
    """Like `open_store`, of `s3_uri`, on the server or `via` a proxy."""
    with contextlib.ExitStack() as handles:

        def open_s3(uri=s3_uri, via=s3_server, settings=None, **options):
            settings = via.storage_options | (settings or {})
            return handles.enter_context(ramet.open(uri, storage_options=settings, **options))

        yield open_s3
