"""What a write costs among many tables, and on S3 beside other writers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pyarrow as pa
import pytest
from s3_server import Reply

import ramet

ROWS = 10_000


def checkpoint_bytes_of_upserts(path, tables):
    schema = pa.schema([("id", pa.int64()), ("x", pa.int64())])
    with ramet.open(path, sync=False) as store:
        with store.transaction() as transaction:
            for index in range(tables):
                transaction.create_table(f"t{index}", schema, key="id")
        store.flush()
    before = ramet.io_stats()["checkpoint_write_bytes"]
    for turn in range(12):  # Closing waits for the checkpoints that are due.
        with ramet.open(path, sync=False) as store:
            table = store["t7"]
            for x in range(256):
                table.upsert({"id": 0, "x": turn * 256 + x})
    with ramet.open(path) as store:
        assert store["t7"].scan().to_pylist() == [{"id": 0, "x": 12 * 256 - 1}]
    return ramet.io_stats()["checkpoint_write_bytes"] - before


def test_checkpoints_cost_a_commit_no_more_among_ten_times_the_tables(tmp_path):
    few, many = (checkpoint_bytes_of_upserts(tmp_path / str(n), n) for n in (300, 3000))
    assert 0 < many <= 3 * few


@pytest.fixture
def tables(open_s3, proxy):
    """One table of a store on S3: through the proxy, and straight."""
    rows = pa.table({name: range(ROWS) for name in ("id", "x", "y")})
    other = open_s3(auto_maintain=False).create_table("t", rows, key="id")
    return open_s3(via=proxy, auto_maintain=False)["t"], other


def overtake(proxy, write, times):
    """Lets `write(number)` take the position of that many commits that come through the proxy.

    It is blind to the line of waiting writers, as an earlier release is.
    """
    numbers = iter(range(times))

    def rule(request, forward):
        if request.method == "PUT" and "/waiting-" in request.path:
            return Reply(200, [("ETag", '"0"')], b"")
        is_commit = request.method == "PUT" and request.path.endswith(".log")
        if is_commit and (number := next(numbers, None)) is not None:
            write(number)
        return forward()

    proxy.rule = rule
    proxy.take_requests()


def segments_written(requests):
    return {r.path for r in requests if r.method == "PUT" and r.path.endswith(".parquet")}


def column(store, name):
    rows = store["t"].scan(["id", name]).to_arrow()
    return dict(zip(rows["id"].to_pylist(), rows[name].to_pylist(), strict=True))


def test_rows_that_a_filter_does_not_take_never_make_it_start_again(open_s3, proxy, tables):
    table, other = tables
    overtake(proxy, lambda number: other.upsert({"id": -number - 1, "x": -1, "y": 7}), 6)
    assert table.update({"y": 0}, where="x >= 0").rows == ROWS
    assert len(segments_written(proxy.take_requests())) == 1
    assert column(open_s3(), "y") == dict.fromkeys(range(ROWS), 0) | dict.fromkeys(range(-6, 0), 7)


@pytest.mark.parametrize(
    ("write", "wanted"),
    [
        (lambda other: other.insert({"id": -1, "x": 1, "y": 7}), {-1: 0}),
        (lambda other: other.upsert({"id": 5, "x": -1, "y": 7}), {5: 7}),
    ],
    ids=["enters", "leaves"],
)
def test_a_row_that_enters_or_leaves_it_does_so_once(open_s3, proxy, tables, write, wanted):
    table, other = tables
    overtake(proxy, lambda _: write(other), 1)
    table.update({"y": 0}, where="x >= 0")
    assert len(segments_written(proxy.take_requests())) == 2
    assert column(open_s3(), "y") == dict.fromkeys(range(ROWS), 0) | wanted


def test_a_write_that_is_always_overtaken_gives_up_and_leaves_nothing(open_s3, proxy, tables):
    table, other = tables
    overtake(proxy, lambda number: other.upsert({"id": 5, "y": -number}), 20)
    with pytest.raises(ramet.ConflictError, match=r"overtook this write 4 times.*key 5"):
        table.update({"y": 0}, where="x >= 0")
    assert len(segments_written(proxy.take_requests())) == 4
    assert column(open_s3(), "y") == {key: key for key in range(ROWS)} | {5: -3}
    assert open_s3().cleanup(grace=timedelta(0), dry_run=True)["files_removed"] == 0


def test_a_steady_writer_of_the_same_rows_cannot_starve_it(open_s3, proxy, tables):
    table, other = tables
    proxy.latency = 0.025
    stop = threading.Event()

    def keep_writing():
        for count in range(1, 2000):
            other.upsert({"id": 5, "x": count})
            if stop.wait(0.01):
                return count
        return None

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(keep_writing)
        try:
            table.update({"y": 0}, where="x >= 0")
        finally:
            stop.set()
    assert len(segments_written(proxy.take_requests())) <= 4
    assert column(open_s3(), "y") == dict.fromkeys(range(ROWS), 0)
    assert column(open_s3(), "x")[5] == writing.result()
