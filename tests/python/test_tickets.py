"""A ticket that is committed a second time, beside a cleanup."""

import shutil
from datetime import timedelta

import pytest

import ramet

NOW = timedelta(0)


def rows(ids):
    return [{"id": i, "data": bytes([i]) * 10_000} for i in ids]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def store(root):
    with ramet.open(root, auto_maintain=False, sync=False) as store:
        store.create_table("t", rows([0]), key="id", blobs=["data"])
        yield store


@pytest.fixture
def spent(store):
    """A ticket whose files only old versions refer to."""
    ticket = store["t"].stage(rows([1, 2]))
    store["t"].commit_staged([ticket])
    store["t"].delete(keys=[1, 2])
    store.compact()
    return ticket


def clean_up_to_the_barrier(store, root):
    """Leaves the store as it is while a cleanup has placed its barriers, and deleted nothing."""
    before = shutil.copytree(root, root.with_name("before"))
    store.cleanup(NOW)
    for old in before.rglob("*"):
        new = root / old.relative_to(before)
        if old.is_file() and not (new.exists() and new.stat().st_size):
            shutil.copy(old, new)


def assert_sound(root, ids):
    with ramet.open(root) as store:
        store.cleanup(NOW)
        assert store["t"].scan(["id", "data"]).to_pylist() == rows(ids)
        assert store.verify()["problems"] == []


def test_it_is_refused_while_the_cleanup_is_still_deleting(store, root, spent):
    clean_up_to_the_barrier(store, root)
    with pytest.raises(ramet.ExpiredError, match="stage the rows again"):
        store["t"].commit_staged([spent])
    assert_sound(root, [0])


def test_it_is_refused_once_the_cleanup_is_done(store, root, spent):
    store.cleanup(NOW)
    with pytest.raises(ramet.ExpiredError, match="stage the rows again"):
        store["t"].commit_staged([spent])
    assert_sound(root, [0])


def test_a_transaction_with_it_loses_to_a_cleanup(store, root, spent):
    with pytest.raises(ramet.ConflictError, match="cleanup"), store.transaction() as transaction:
        transaction["t"].commit_staged([spent])
        store.cleanup(NOW)
    assert_sound(root, [0])


def test_a_fresh_ticket_is_taken_beside_the_same_cleanup(store, root):
    fresh, other = store["t"].stage(rows([3])), store["t"].stage(rows([4]))
    store["t"].commit_staged([other])
    store["t"].delete(keys=[4])
    store.compact()
    clean_up_to_the_barrier(store, root)
    store["t"].commit_staged([fresh])
    assert_sound(root, [0, 3])
