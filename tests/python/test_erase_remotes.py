"""Erasing at a hub, and what its copies then do."""

from datetime import timedelta

import pyarrow as pa
import pytest
from erasing import key, marker, people, person, tables_of, traces, versions, without

import ramet


@pytest.fixture
def copies(open_store, tmp_path):
    """A hub, with the commits of two copies, and those copies."""
    hub = open_store()
    people(hub, [person(number, size=5000) for number in range(6)])
    hub.flush()
    first, second = (hub.clone(tmp_path / name, track=True) for name in ("first", "second"))
    for edit, copy in enumerate([first, second], 1):
        copy.pull()
        copy["people"].upsert([person(0, edit, 5000), person(edit, edit)])
        copy.tag(f"release{edit}")
        copy.push()
    with first, second:
        yield hub, first, second


def refuses_transfers(copy):
    for transfer in (copy.fetch, copy.pull, copy.push):
        with pytest.raises(ramet.ConflictError, match="generation"):
            transfer()


@pytest.mark.parametrize("expired", [False, True])
def test_old_copies_are_refused_and_new_ones_have_all_history(copies, tmp_path, request, expired):
    hub, first, _ = copies
    server = request.getfixturevalue("s3_server") if hub.uri.startswith("s3:") else None
    if expired:
        hub.cleanup(timedelta(0))
    before = versions(hub)
    report = hub.erase("people", where="owner = ?", params=[marker(0)])
    assert (report["keys"], report["ambiguous_keys"]) == ([key(0)], [])
    assert versions(hub) == without(before, {key(0)})
    first["people"].upsert(person(0, 9))
    refuses_transfers(first)
    assert traces(hub.uri, [0], server) == hub.verify()["problems"] == []

    third, fourth = (hub.clone(tmp_path / name, track=True) for name in ("third", "fourth"))
    assert tables_of(third.at("release1")) == without(before, {key(0)})[0]["release1"]
    for number, copy in [(7, third), (8, fourth)]:
        copy["people"].insert(person(number))
        copy.pull()
        copy.push()
    third.pull()
    assert tables_of(third) == tables_of(hub)
    assert traces(third.uri, [0]) == third.verify()["problems"] == []


@pytest.mark.disk_only
def test_copies_that_erase_the_same_key_apart_are_still_refused(copies):
    hub, first, _ = copies
    for store in (hub, first):
        store.erase("people", keys=[key(0)])
        assert traces(store.uri, [0]) == []
    refuses_transfers(first)


@pytest.mark.disk_only
def test_erasing_a_key_that_was_never_there_cuts_no_copy_off(copies):
    hub, first, _ = copies
    hub.erase("people", keys=[key(77)])
    first["people"].insert(person(9))
    first.pull()
    first.push()
    assert tables_of(first) == tables_of(hub)


def test_unpushed_changes_are_carried_to_a_fresh_clone_without_the_erased_row(copies, tmp_path):
    hub, old, _ = copies
    old["people"].upsert([person(0, 9), person(7, size=600_000)])
    old["people"].update({"n": 50}, keys=[key(2)])
    old["people"].update({"note": "mine"}, keys=[key(3)])
    old["people"].delete(keys=[key(4)])
    hub["people"].update({"n": 33}, keys=[key(3)])
    hub.erase("people", keys=[key(0)])
    fresh = hub.clone(tmp_path / "fresh", track=True)
    with pytest.raises(ramet.ConflictError, match="conflict"):
        fresh.carry(old)
    fresh.carry(old, on_conflict="theirs")
    fresh.push()
    rows = {row["id"]: row for row in tables_of(hub)["people"]}
    assert rows.keys() == set(map(key, [1, 2, 3, 5, 7]))
    assert rows[key(2)] == person(2, 2) | {"n": 50}
    assert rows[key(3)] == person(3, size=5000) | {"n": 33, "note": "mine"}
    assert rows[key(7)] == person(7, size=600_000)
    assert [entry["name"] for entry in fresh.branches()] == ["main"]
    assert traces(fresh.uri, [0]) == []


@pytest.mark.disk_only
def test_changes_to_schemas_are_made_by_hand_before_they_are_carried(copies, tmp_path):
    hub, _, old = copies

    def change(store):
        store["people"].add_column("age", pa.int8())
        store.create_table("visits", pa.schema([("day", pa.int8())]))

    change(old)
    old["people"].update({"age": 5}, keys=[key(0), key(5)])
    old["visits"].insert({"day": 1})
    for store in (hub, old):
        store.erase("people", keys=[key(0)])
    fresh = hub.clone(tmp_path / "fresh", track=True)
    with pytest.raises(ramet.InvalidError, match=r'"people".*onto='):
        fresh.carry(old)
    change(fresh)
    fresh.carry(old, onto="main")
    assert tables_of(fresh) == tables_of(old)
