"""Clones and `du` beside other handles: they harm nobody, and report what is so."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from test_cleanup import NOW, create, read, rows

import ramet


def beside(action):
    """Runs `action` on another thread at each progress report, so that it reports nothing."""

    def report(*_):
        with ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(action).result()

    return ramet.progress(report)


@pytest.mark.parametrize("deep", [False, True], ids=["shallow", "deep"])
def test_a_failed_clone_removes_only_its_own_files(tmp_path, deep):
    dest = tmp_path / "clone"
    strangers = [dest / name for name in ("data/x.parquet", "_blobs/y", "refs/z", "branches/w")]

    def intrude(*_):
        for path in strangers:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(b"theirs")
        raise TimeoutError

    with ramet.open(tmp_path / "source") as source:
        create(source).insert(rows(range(30), 0))
        with pytest.raises(TimeoutError), ramet.progress(intrude):
            source.clone(dest, deep=deep)
        assert source.pins() == []
    assert {path for path in dest.rglob("*") if path.is_file()} == set(strangers)


@pytest.mark.parametrize("deep", [False, True], ids=["shallow", "deep"])
def test_a_clone_gives_way_to_a_store_that_was_made_in_its_place(tmp_path, deep):
    """A creator that found the folder empty just before the claim writes its ramet.json later."""
    dest = tmp_path / "clone"
    ramet.open(tmp_path / "template").close()

    def move_in():
        if not (dest / "ramet.json").exists():
            (tmp_path / "template/ramet.json").rename(dest / "ramet.json")
            with ramet.open(dest) as theirs:
                create(theirs).insert(rows(range(30), 1))

    with ramet.open(tmp_path / "source") as source:
        create(source).insert(rows(range(30), 0))
        with beside(move_in), pytest.raises(ramet.ExistsError, match="another store"):
            source.clone(dest, deep=deep)
        assert source.pins() == []
    with ramet.open(dest) as theirs:
        assert read(theirs) == rows(range(30), 1)
        assert theirs.du()["pending_bytes"] == 0


def test_a_clone_writes_its_identity_once_and_last(open_s3, s3_uri, proxy):
    source = open_s3(via=proxy)
    source.create_table("t", pa.table({"id": range(5000)}), key="id")
    proxy.take_requests()
    source.clone(f"{s3_uri}-clone", deep=True).close()
    written = [r.path for r in proxy.take_requests() if r.method == "PUT" and "-clone/" in r.path]
    assert [path.endswith("/ramet.json") for path in written].count(True) == 1
    assert written[-1].endswith("/ramet.json")


@pytest.mark.parametrize("cleans", [False, True])
def test_du_counts_the_files_that_a_rewrite_makes_while_it_runs(open_store, cleans):
    store, rival = (open_store(auto_maintain=False) for _ in range(2))
    create(store).insert(rows(range(3), 0, 100))
    store.flush()
    pending = [rival]

    def rewrite():
        if pending:
            pending.pop()["t"].upsert(rows(range(3), 1, 100))
            rival.compact()
            if cleans:
                rival.cleanup(NOW)

    with beside(rewrite):
        usage = store.du()
    assert not pending
    assert usage["live_bytes"] == store.du()["live_bytes"] > 0
