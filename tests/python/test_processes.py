"""Several processes on one store: races, kill -9 and fork()."""

import multiprocessing
import os
import random
import signal
import threading
import time
import traceback

import pyarrow as pa
import pytest

import ramet

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
SCHEMA = pa.schema(
    [("writer", pa.int32()), ("n", pa.int32()), ("part", pa.int32()), ("v", pa.binary())]
)
KEY = ["writer", "n", "part"]


def run_all(target, count):
    processes = [FORK.Process(target=target, args=(index,)) for index in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
        process.kill()
    assert [process.exitcode for process in processes] == [0] * count


def test_processes_that_upsert_the_same_new_keys_make_one_row_each(open_store):
    schema = pa.schema([("id", pa.int64())] + [(f"by{i}", pa.bool_()) for i in range(3)])
    open_store().create_table("t", schema, key="id")
    start = FORK.Barrier(3)

    def upsert(index):
        with open_store() as store:
            for key in range(30):
                start.wait(60)
                store["t"].upsert({"id": key, f"by{index}": True})

    run_all(upsert, 3)
    wanted = [{"id": key, "by0": True, "by1": True, "by2": True} for key in range(30)]
    assert open_store()["t"].scan().to_pylist() == wanted


def test_children_read_and_write_whatever_the_parents_threads_were_doing(open_store):
    store = open_store()
    table = store.create_table("t", pa.table({"id": range(200_000), "x": range(200_000)}), key="id")
    ramet.set_cache_size(1 << 20)
    stop = threading.Event()

    def keep(action):
        while not stop.is_set():
            action()

    def child(_):
        assert table.get(77) == {"id": 77, "x": 77}
        assert table.count("x >= 100") == 199_900
        table.insert({"id": -os.getpid(), "x": 0})

    actions = [lambda: table.upsert({"id": 1, "x": 1}), lambda: table.count("x > 5"), store.compact]
    threads = [threading.Thread(target=keep, args=(action,)) for action in actions]
    for thread in threads:
        thread.start()
    try:
        for _ in range(5):
            run_all(child, 3)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert open_store()["t"].count("id < 0") == 15


def parts_of(n):
    """Most commits are small, some carry payloads, and a few go straight to a segment."""
    return 4200 if n % 41 == 40 else 1 + n % 3


def value_of(writer, n, part):
    return f"{writer}/{n}/{part};".encode() * (700 if n % 5 == 0 and part == 0 else 1)


def write_until_killed(path, writer, acknowledgements):
    """Commit n adds its rows to one table, and sets the writer's count in another."""
    store = ramet.open(path)
    rng = random.Random()
    n = (store["counts"].get(writer) or {"n": 0})["n"]
    while True:
        rows = [
            {"writer": writer, "n": n, "part": part, "v": value_of(writer, n, part)}
            for part in range(parts_of(n))
        ]
        with store.transaction() as tx:
            tx["rows"].insert(rows)
            n += 1
            tx["counts"].upsert({"writer": writer, "n": n})
        os.write(acknowledgements, n.to_bytes(4, "little"))
        if rng.random() < 0.2:
            rng.choice([store.flush, store.compact])()


def start_writer(path, writer):
    readable, writable = os.pipe()
    if not (pid := os.fork()):
        try:
            write_until_killed(path, writer, writable)
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(writable)
    return pid, readable


def check_writer(store, writer, acknowledged, checked):
    """Checks the commits since number `checked`, and gives how many there are."""
    count = (store["counts"].get(writer) or {"n": 0})["n"]
    assert acknowledged <= count <= max(acknowledged, checked) + 1
    rows = store["rows"].scan(["n", "part", "v"], "writer = ? AND n >= ?", [writer, checked])
    assert rows.to_pylist() == [
        {"n": n, "part": part, "v": value_of(writer, n, part)}
        for n in range(checked, count)
        for part in range(parts_of(n))
    ]
    return count


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("rounds", [40, pytest.param(500, marks=pytest.mark.long)])
def test_killed_writers_lose_no_acknowledged_commit_and_leave_no_partial_one(tmp_path, rounds):
    seed = int(os.environ.get("RAMET_TEST_SEED", "1"))
    print(f"RAMET_TEST_SEED={seed}")
    rng = random.Random(seed)
    with ramet.open(tmp_path) as store:
        store.create_table("rows", SCHEMA, key=KEY, blobs=["v"])
        store.create_table("counts", pa.schema(list(SCHEMA)[:2]), key="writer")
    counts = [0, 0, 0]
    for _ in range(rounds):
        writers = [start_writer(tmp_path, writer) for writer in range(len(counts))]
        for pid, _ in rng.sample(writers, len(writers)):
            time.sleep(rng.uniform(0, 0.04))
            os.kill(pid, signal.SIGKILL)
        assert [os.waitpid(pid, 0)[1] for pid, _ in writers] == [signal.SIGKILL] * len(writers)
        with ramet.open(tmp_path, read_only=True) as store:
            for writer, (_, readable) in enumerate(writers):
                with open(readable, "rb") as pipe:
                    acknowledged = int.from_bytes(pipe.read()[-4:], "little")
                counts[writer] = check_writer(store, writer, acknowledged, counts[writer])
    store = ramet.open(tmp_path)
    print(f"commits: {counts}; files: {len(list(tmp_path.glob('data/*')))}")
    assert [check_writer(store, writer, count, 0) for writer, count in enumerate(counts)] == counts
    assert min(counts) > 0
    store.verify()
