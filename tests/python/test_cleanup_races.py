"""Cleanup beside other work, and cut short. Progress reports give the moments."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from test_cleanup import NOW, create, overwrite, read, removed, rows

import ramet


class Stop(Exception):
    """Raised from a progress report."""


@pytest.fixture
def new_store(open_store, store_uri):
    """Gives a store with three overwrites behind it, and a function that opens it again."""
    numbers = itertools.count()

    def new_store():
        uri = f"{store_uri}{next(numbers)}"
        store = open_store(uri, auto_maintain=False, sync=False)
        create(store)
        for x in range(3):
            overwrite(store, x)
        return store, lambda **options: open_store(uri, auto_maintain=False, **options)

    return new_store


def clean_with(store, step, action):
    """Runs `action` at that progress report of a cleanup. False if there are not so many."""
    reports = itertools.count()

    def report(*_):
        if next(reports) == step:
            with ThreadPoolExecutor(1) as other_thread:
                other_thread.submit(action).result()

    with ramet.progress(report):
        store.cleanup(NOW)
    return next(reports) > step


def test_an_interrupted_cleanup_harms_nothing_and_the_next_finishes_it(new_store):
    def stop():
        raise Stop

    for step in itertools.count():
        store, reopen = new_store()
        store.tag("old", 2)
        try:
            clean_with(store, step, stop)
            break
        except Stop:
            fresh = reopen()
        assert read(fresh) == rows(range(30), 2)
        fresh.cleanup(NOW)
        assert read(fresh.at("old")) == rows(range(30), 0)
        fresh.delete_tag("old")
        fresh.cleanup(NOW)
        usage = fresh.du()
        assert usage["pending_bytes"] == usage["historical_bytes"] == 0
    assert step > 3


def fork_old(other):
    other.fork("old", 2)
    return "old", 0


def tag_old(other):
    other.tag("old", 2)
    return "old", 0


def restore_old(other):
    other.restore(2)
    return "main", 0


def overwrite_and_clean(other):
    overwrite(other, 3)
    other.cleanup(NOW)
    return "main", 3


@pytest.mark.parametrize("act", [fork_old, tag_old, restore_old, overwrite_and_clean])
def test_what_lands_during_a_cleanup_is_whole_or_refused(new_store, act):
    def landed_at(step):
        store, reopen = new_store()
        results = []

        def action():
            try:
                results.append(act(reopen()))
            except ramet.ExpiredError:
                results.append(None)

        if not clean_with(store, step, action):
            return None
        ref, x = results[0] or ("main", 2)
        assert read(reopen().at(ref)) == rows(range(30), x)
        return results[0] is not None

    landed = list(iter(map(landed_at, itertools.count()).__next__, None))
    assert landed[0]
    assert landed[-1] == (act is overwrite_and_clean)


def test_a_merge_that_lands_during_a_cleanup_keeps_its_base(new_store):
    def merges_twice(step):
        store, reopen = new_store()
        side = store.fork("side")
        side["t"].update({"x": 7}, keys=[0])
        side["t"].update({"x": 8}, keys=[0])

        def action():
            try:
                reopen().merge(f"side@{side.version - 1}")
            except ramet.ExpiredError:
                assert step > 0

        reached = clean_with(store, step, action)
        store["t"].update({"x": 9}, keys=[1])
        store.cleanup(NOW)
        store.merge("side")
        assert [row["x"] for row in read(reopen())[:3]] == [8, 9, 2]
        return reached

    assert len(list(itertools.takewhile(merges_twice, itertools.count()))) > 3


def test_a_writer_that_slept_through_a_cleanup_loses_nothing(new_store):
    store, reopen = new_store()
    sleeper = reopen()["t"]
    sleeper.insert(rows([100], 0))
    for x in (3, 4):
        overwrite(store, x)
        store.cleanup(NOW)
    sleeper.insert(rows([101], 0))
    assert read(reopen()) == rows(range(30), 4) + rows([100, 101], 0)


def test_a_borrowed_payload_that_was_cleaned_away_fails_the_commit(new_store):
    store, reopen = new_store()
    copies = [row | {"id": row["id"] + 100} for row in rows(range(30), 2)]
    transaction = reopen().transaction()
    transaction["t"].insert(copies)
    overwrite(store, 3)
    store.cleanup(NOW)
    with pytest.raises(ramet.ExpiredError, match="payload"):
        transaction.commit()
    assert read(reopen()) == rows(range(30), 3)


def test_a_paused_scan_gives_the_right_rows_or_says_that_they_expired(open_store, run_command):
    store = open_store(auto_maintain=False)
    table = store.create_table("t", pa.schema([("id", pa.int64()), ("x", pa.int64())]), key="id")
    for first in range(0, 200_000, 5000):
        table.insert(pa.table({"id": range(first, first + 5000), "x": [first] * 5000}))
    batches = iter(open_store()["t"].scan())
    seen = [next(batches)]
    table.update({"x": -1}, where="id >= 0")
    store.compact()
    report = json.loads(run_command("cleanup", store.uri, "--older-than", "0s", "--json"))
    assert removed(report, "segments") >= 40
    try:
        seen.extend(batches)
        expected = 200_000
    except ramet.ExpiredError:
        expected = sum(map(len, seen))
    found = pa.Table.from_batches(seen).to_pydict()
    assert found["id"] == list(range(expected))
    assert found["x"] == [key - key % 5000 for key in range(expected)]
