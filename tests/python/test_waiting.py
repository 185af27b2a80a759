"""A writer that is stopped inside a commit, and the others, who wait for it."""

import contextlib
import fcntl
import os
import select
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pyarrow as pa
import pytest

import ramet

PATIENCE = 20  # Seconds after which a test takes a child to hang.


@pytest.fixture
def folder(tmp_path):
    with ramet.open(tmp_path / "s") as store:
        store.create_table("t", [{"id": 1, "x": 1}, {"id": 2, "x": 2}], key="id")
    return tmp_path / "s"


def locks_of(folder):
    return [*folder.glob("branches/*/log/lock"), folder / "refs" / "lock"]


@contextlib.contextmanager
def holding(paths):
    with contextlib.ExitStack() as files:
        for path in paths:
            fcntl.flock(files.enter_context(path.open("ab")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


@contextlib.contextmanager
def running(*command):
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    with process:
        try:
            yield process
        finally:
            process.kill()


def next_line(pipe):
    assert select.select([pipe], [], [], PATIENCE)[0], "the child says nothing"
    return pipe.readline().decode()


def script(folder, code):
    start = (
        "import signal, sys, ramet; signal.signal(signal.SIGINT, signal.default_int_handler);"
        " t = ramet.open(sys.argv[1], sync=False, auto_maintain=False)['t']\n"
    )
    return sys.executable, "-c", start + code, folder


@pytest.fixture
def stopped_writer(folder):
    """A process that got SIGSTOP while it held the lock of main."""
    code = "print(flush=True)\nwhile True: t.upsert({'id': 1, 'x': 1})"
    with running(*script(folder, code)) as writer:
        next_line(writer.stdout)
        while True:
            writer.send_signal(signal.SIGSTOP)
            os.waitpid(writer.pid, os.WUNTRACED)
            try:
                with holding(locks_of(folder)):
                    pass
            except BlockingIOError:
                break
            writer.send_signal(signal.SIGCONT)
            time.sleep(0.001)
        yield writer


def keys_in(folder):
    with ramet.open(folder) as store:
        return sorted(store["t"].scan(["id"]).to_arrow()["id"].to_pylist())


def test_python_and_the_command_say_that_they_wait_and_hear_ctrl_c(folder, stopped_writer, cli):
    with (
        running(*script(folder, "t.insert({'id': 3})")) as python,
        running(cli.command, "delete", folder, "t", "--where", "id = 2") as command,
    ):
        for waiter in (python, command):
            assert "waiting for " in (line := next_line(waiter.stderr))
            assert f"which is writing to {folder}" in line
            waiter.send_signal(signal.SIGINT)
            assert waiter.wait(PATIENCE) != 0
        assert b"KeyboardInterrupt" in python.stderr.read()
    assert keys_in(folder) == [1, 2]


@pytest.mark.parametrize("ending", [signal.SIGCONT, signal.SIGKILL])
def test_the_wait_ends_when_the_writer_goes_on_or_dies(folder, stopped_writer, ending):
    with ramet.open(folder, lock_timeout=None) as store, ThreadPoolExecutor(1) as pool:
        write = pool.submit(store["t"].insert, {"id": 3})
        time.sleep(0.1)
        waited = not write.done()
        stopped_writer.send_signal(ending)
        write.result(PATIENCE)
    assert waited
    assert keys_in(folder) == [1, 2, 3]


def test_every_thread_of_a_handle_times_out_and_names_the_process(folder, stopped_writer):
    with ramet.open(folder, lock_timeout=0.2) as store, ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(store["t"].insert, {"id": key}) for key in range(3, 7)]
        errors = [write.exception(PATIENCE) for write in writes]
    # It may have been stopped in the instant between taking the lock and signing it.
    whom = (f"waiting for process {stopped_writer.pid},", "waiting for another writer,")
    for error in errors:
        assert isinstance(error, ramet.StorageError)
        assert any(name in str(error) for name in whom)
    assert keys_in(folder) == [1, 2]


def commit_a_transaction(store):
    with store.transaction() as transaction:
        transaction["t"].insert({"id": 3})


WRITES = {
    "insert": lambda store: store["t"].insert({"id": 3}),
    "load": lambda store: store["t"].insert(pa.table({"id": range(3, 9000)})),
    "update": lambda store: store["t"].update({"x": 0}, where="x > 0"),
    "delete": lambda store: store["t"].delete(keys=[1]),
    "fill": lambda store: store["t"].fill_column("y", lambda batch: batch["x"], ["x"]),
    "transaction": commit_a_transaction,
    "drop_table": lambda store: store.drop_table("t"),
    "restore": lambda store: store.restore(1),
    "merge": lambda store: store.merge("side"),
    "flush": lambda store: store.flush(),
    "compact": lambda store: store.compact(),
    "cleanup": lambda store: store.cleanup(older_than=timedelta(0)),
    "fork": lambda store: store.fork("other"),
    "tag": lambda store: store.tag("v"),
    "delete_branch": lambda store: store.delete_branch("side"),
}


def state_of(folder):
    with ramet.open(folder) as store:
        data = [path for path in folder.glob("data/**/*") if path.is_file()]
        return store.log(), store.branches(), store.tags(), store["t"].scan().to_pylist(), data


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_that_times_out_changes_nothing_and_can_be_repeated(folder, write):
    with ramet.open(folder, lock_timeout=timedelta(milliseconds=20), auto_maintain=False) as store:
        store["t"].upsert({"id": 2, "x": 5})
        store.fork("side")["t"].insert({"id": 0})
        before = state_of(folder)
        with holding(locks_of(folder)), pytest.raises(ramet.StorageError, match="timed out after"):
            write(store)
        assert state_of(folder) == before
        write(store)


def test_the_command_has_a_timeout(folder, cli):
    with holding(locks_of(folder)):
        arguments = ["delete", folder, "t", "--where", "id = 2", "--lock-timeout", "0.05s"]
        with running(cli.command, *arguments) as command:
            assert command.wait(PATIENCE) != 0
            assert b"timed out after" in command.stderr.read()
    assert keys_in(folder) == [1, 2]


def test_closing_gives_up_maintenance_that_waits(folder):
    store = ramet.open(folder)
    with ThreadPoolExecutor(1) as pool:
        store["t"].insert([{"id": key, "x": key} for key in range(3, 4000)])
        while store.version % 256:  # The commit at a round position starts a flush.
            store["t"].upsert({"id": 1, "x": 1})
        with contextlib.ExitStack() as held:
            for path in locks_of(folder):
                fcntl.flock(held.enter_context(path.open("ab")), fcntl.LOCK_EX)
            pool.submit(store.close).result(PATIENCE)
    assert keys_in(folder) == list(range(1, 4000))


@pytest.mark.parametrize("timeout", [-1, "5", float("nan")])
def test_a_timeout_that_is_no_duration_is_refused(folder, timeout):
    with pytest.raises((ramet.InvalidError, TypeError), match="lock_timeout"):
        ramet.open(folder, lock_timeout=timeout)
