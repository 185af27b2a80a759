"""The binding among Python's machinery: callbacks, signals, threads, processes and references."""

import gc
import io
import multiprocessing
import operator
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import ramet

pytestmark = pytest.mark.disk_only

SCHEMA = pa.schema({"id": pa.int64(), "data": pa.binary()})


class OwnError(Exception):
    pass


@pytest.fixture
def db(open_store):
    return open_store(sync=False, auto_maintain=False)


@pytest.fixture
def table(db):
    table = db.create_table("t", SCHEMA, key="id", blobs=["data"])
    table.insert({"id": 0, "data": b"zero"})
    return table


def many_rows():
    return pa.table({"id": np.arange(1, 300_000)}).to_batches(10_000)


def test_an_exception_from_a_callback_comes_back_as_itself(db, table):
    error = OwnError()

    def fail(*_):
        raise error

    def batches():
        yield pa.record_batch({"id": [1], "data": [b"x"]})
        fail()

    class File:
        read = fail

    for call in (
        lambda: table.insert(batches()),
        lambda: table.insert(pa.RecordBatchReader.from_batches(SCHEMA, batches())),
        lambda: table.stage(batches()),
        lambda: db.create_table("new", batches()),
        lambda: table.insert({"id": 1, "data": File()}),
        lambda: table.fill_column("x", fail, ["id"]),
    ):
        with pytest.raises(OwnError) as caught:
            call()
        assert caught.value is error
    assert (db.version, len(table)) == (2, 1)


def test_a_file_that_gives_too_much_is_refused(table):
    class File:
        def read(self, size):
            return bytes(size + 1)

    with pytest.raises(ramet.InvalidError, match="gave"):
        table.insert({"id": 1, "data": File()})


def test_progress_is_reported_inside_the_block_only(table):
    reports = []
    with ramet.progress(lambda *report: reports.append(report)):
        table.insert(many_rows())
    assert reports
    assert all(stage and (total is None or done <= total) for stage, done, total in reports)
    reports.clear()
    table.upsert(many_rows())
    assert not reports


def test_an_exception_from_progress_stops_the_call(table):
    def stop(*_):
        raise OwnError

    with pytest.raises(OwnError), ramet.progress(stop):
        table.insert(many_rows())
    assert len(table) == 1


def test_ctrl_c_stops_a_call(table):
    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), ramet.progress(interrupt):
            table.insert(many_rows())
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(table) == 1


def test_errors_pickle_with_their_details():
    error = ramet.InDoubtError("lost")
    error.id = "abc"
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.id) == (ramet.InDoubtError, "lost", "abc")


def test_a_closed_store_and_its_tables_say_so(db, table):
    other = db.fork("other")
    db.close()
    db.close()
    assert db.closed
    assert "closed" in repr(table)
    for call in (
        db.tables,
        lambda: db["t"],
        lambda: table.get(0),
        lambda: table.insert(pa.table({"id": [1]})),
        lambda: pickle.dumps(db),
    ):
        with pytest.raises(ramet.InvalidError, match="closed"):
            call()
    assert other["t"].get(0) == {"id": 0}


def test_closing_lets_a_call_in_another_thread_finish(db, table, open_store):
    entered, closed = threading.Event(), threading.Event()

    class Slow(io.BytesIO):
        def read(self, size):
            entered.set()
            closed.wait()
            return super().read(size)

    with ThreadPoolExecutor() as pool:
        call = pool.submit(table.insert, {"id": 1, "data": Slow(b"late")})
        entered.wait()
        db.close()
        closed.set()
        assert call.result().rows == 1
    assert open_store()["t"].get_blob(1, "data") == b"late"


def test_threads_share_a_table(table, open_store):
    def work(key):
        table.insert({"id": key, "data": b"%d" % key})
        return table.get_blob(key, "data")

    keys = range(1, 400)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, keys)) == [b"%d" % key for key in keys]
    assert len(open_store()["t"]) == 400


def test_a_branch_pickles_as_its_head_and_a_snapshot_as_its_version(db, table):
    trial = db.fork("trial")["t"]
    pickles = pickle.dumps([trial, trial.snapshot(), trial.scan(), db.at()])
    trial.insert({"id": 1})
    head, fixed, scan, store = pickle.loads(pickles)
    assert (len(head), len(fixed), scan.count(), store.version) == (2, 1, 1, 2)
    assert head.store.branch_name == "trial"
    assert head.insert({"id": 2}).version == 4


def test_a_transaction_does_not_pickle(db, table):
    with db.transaction() as tx:
        for thing in (tx, tx["t"], tx["t"].scan()):
            with pytest.raises(ramet.InvalidError, match="transaction"):
                pickle.dumps(thing)


def test_parts_are_read_in_spawned_processes(table):
    table.insert([{"id": key} for key in range(1, 100)])
    parts = table.scan().parts(3)
    table.delete(where="id > 0")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        tables = list(pool.map(operator.methodcaller("to_arrow"), parts))
    assert pa.concat_tables(tables)["id"].to_pylist() == list(range(100))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_handles_work_in_a_child_forked_amid_calls(open_store):
    table = open_store(sync=False).create_table("t", pa.table(many_rows()[0]), key="id")
    done = threading.Event()

    def churn():
        while not done.is_set():
            table.upsert({"id": 1})
            table.get(77)

    def child(key):
        assert table.get(5) == {"id": 5}
        assert table.scan(where="id BETWEEN 1 AND 10").to_arrow().num_rows == 10
        table.insert({"id": key})

    with ThreadPoolExecutor() as pool:
        churning = pool.submit(churn)
        try:
            for key in range(-10, 0):
                process = multiprocessing.get_context("fork").Process(
                    target=child, args=[key], daemon=True
                )
                process.start()
                process.join(60)
                assert process.exitcode == 0
        finally:
            done.set()
        churning.result()
    assert table.count("id < 0") == 10


def test_the_interpreter_exits_cleanly_with_everything_open(table, store_uri, back_end):
    script = f"""
import threading, ramet
table = ramet.open({store_uri!r}, sync=False, **{back_end.options!r})["t"]
def churn():
    while True:
        table.upsert({{"id": 1}})
threading.Thread(target=churn, daemon=True).start()
left_open = table.open_blob(0, "data"), iter(table.scan()), table.store.transaction()
next(left_open[1])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (result.returncode, result.stderr) == (0, b"")


def test_the_credentials_function_is_released_with_the_store(open_store):
    def credentials():
        return {"access_key_id": "dummy", "secret_access_key": "dummy"}

    db = open_store(credentials=credentials, auto_maintain=False)
    held = sys.getrefcount(credentials)
    db.close()
    assert sys.getrefcount(credentials) < held


def test_calls_leak_nothing(db):
    vector = np.ones(4, "float32")
    row = {
        "id": "a key",
        "when": datetime.now(UTC),
        "price": Decimal("1.5"),
        "tags": ["a tag"],
        "vector": vector,
        "data": b"a payload",
    }
    table = db.create_table("mixed", row, key="id", blobs=["data"])
    batch = pa.record_batch({"id": ["another"]})

    def exercise():
        table.upsert(row)
        table.upsert(row | {"data": io.BytesIO(b"a file")})
        table.upsert(batch)
        table.get(row["id"])
        table.get_blobs([row["id"]], "data")
        table.open_blob(row["id"], "data").read()
        table.scan(where="id = ?", params=[row["id"]]).to_arrow()
        table.scan().__arrow_c_stream__()
        table.info()
        for bad in (row, row | {"data": object()}):
            with pytest.raises(ramet.Error):
                table.insert(bad)

    def measure(rounds):
        for _ in range(rounds):
            exercise()
        sys._clear_type_cache()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], [sys.getrefcount(v) for v in row.values()]

    tracemalloc.start()
    try:
        memory, references = measure(100)
        later_memory, later_references = measure(500)
    finally:
        tracemalloc.stop()
    assert later_references == references
    assert later_memory - memory < 500 * 16


def test_arrow_input_is_released_also_when_the_store_is_closed(db, table):
    keys = np.arange(1, 100)
    alive = weakref.ref(keys)
    table.insert(pa.table({"id": keys}))
    db.close()
    with pytest.raises(ramet.InvalidError):
        table.insert(pa.table({"id": keys}))
    del keys
    gc.collect()
    assert alive() is None
