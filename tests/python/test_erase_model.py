"""Random histories, erased from and compared with what they held before."""

import contextlib
import itertools
import os
import random
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from erasing import (
    SCHEMA,
    digests,
    key,
    marker,
    payload,
    people,
    person,
    stored_files,
    traces,
    versions,
    without,
)
from format_reader import Reader
from format_residue import files_of, history_of, holders

import ramet

PEOPLE = 40
SIZES = [40, 40, 40, 5000]


class History:
    """Does random things to the table that began as `people`, on any branch."""

    def __init__(self, store, seed):
        self.store, self.random, self.serial = store, random.Random(seed), itertools.count(1)
        people(store, format=self.random.choice(["parquet", "arrow"]))
        store.create_table("other", [{"k": 0, "file": bytes(5000)}], key="k", blobs=["file"])
        self.insert_many(store)

    def grow(self, steps):
        actions = [getattr(self, name) for name, weight in WEIGHTS.items() for _ in range(weight)]
        for _ in range(steps):
            name = self.random.choice([entry["name"] for entry in self.store.branches()])
            with contextlib.suppress(ramet.ConflictError, ramet.ExpiredError):
                self.random.choice(actions)(self.store.branch(name))

    def table(self, on):
        return on[next(name for name in on.tables() if name != "other")]

    def column(self, on, start):
        return next(name for name in self.table(on).schema.names if name.startswith(start))

    def rows(self, on, count):
        edit, owner = next(self.serial), self.column(on, "owner")
        rows = [person(n, edit, self.random.choice(SIZES)) for n in self.numbers(count)]
        return [{owner if k == "owner" else k: v for k, v in row.items()} for row in rows]

    def numbers(self, count):
        return self.random.sample(range(PEOPLE), count)

    def stage(self, on, count=3):
        table = self.table(on)
        fields = [field for field in table.schema if field.name.rstrip("_") in SCHEMA.names]
        return table.stage(pa.Table.from_pylist(self.rows(on, count), pa.schema(fields)))

    def upsert(self, on):
        self.table(on).upsert(self.rows(on, self.random.choice([1, 1, 4])), message="an edit")

    def insert_many(self, on):
        rows = self.rows(on, PEOPLE // 2)
        self.table(on).upsert(rows + rows[:2])

    def commit_tickets(self, on):
        self.table(on).commit_staged([self.stage(on) for _ in range(2)], "upsert")

    def update(self, on):
        self.table(on).update({"n": next(self.serial)}, keys=map(key, self.numbers(25)))

    def delete(self, on):
        self.table(on).delete(keys=map(key, self.numbers(3)))

    def transaction(self, on):
        with on.transaction() as transaction:
            self.upsert(transaction)
            self.delete(transaction)
            transaction["other"].upsert({"k": next(self.serial), "file": os.urandom(5000)})

    def derive(self, on):
        where = self.random.choice([None, "id < 'm8'"])
        self.table(on).derive(
            "upper", lambda b: [f"{n}!" for n in b["note"]], ["note"], where=where
        )

    def drop_derived(self, on):
        if "upper" in self.table(on).schema.names:
            self.table(on).drop_column("upper")

    def rename(self, on):
        name, owner = self.table(on).name, self.column(on, "owner")
        if self.random.random() < 0.5:
            on.rename_table(name, f"people{next(self.serial)}")
        else:
            self.table(on).rename_column(owner, owner + "_")

    def widen(self, on):
        if self.table(on).schema.field("n").type == pa.int32():
            self.table(on).widen_column("n", self.random.choice([pa.int64(), pa.float64()]))

    def index(self, on):
        kinds = {"n": "btree", "note": "text", "doc.title": "btree", "town": "btree", "v": "vector"}
        column = self.random.choice(list(kinds))
        with contextlib.suppress(ramet.InvalidError, ramet.ExistsError):
            self.table(on).create_index(column, kind=kinds[column])

    def fork(self, on):
        on.fork(f"branch{next(self.serial)}")

    def merge(self, on):
        other = self.random.choice(self.store.branches())["name"]
        with contextlib.suppress(ramet.InvalidError):
            on.merge(other, on_conflict=self.random.choice(["ours", "theirs"]))

    def delete_branch(self, on):
        if on.branch_name != "main":
            self.store.delete_branch(on.branch_name)

    def restore(self, on):
        versions = [commit["version"] for commit in on.log() if commit["version"] > 2]
        on.restore(self.random.choice(versions))

    def tag(self, on):
        on.tag(f"tag{next(self.serial)}")

    def flush(self, on):
        on.flush()

    def compact(self, on):
        on.compact()

    def repack(self, on):
        on.repack(full=True)

    def cleanup(self, on):
        if self.random.random() < 0.5:
            on.cleanup(timedelta(0))


WEIGHTS = {"upsert": 7, "flush": 3, "fork": 2, "merge": 3, "tag": 2, "index": 3, "derive": 2}
WEIGHTS |= dict.fromkeys(["insert_many", "commit_tickets", "stage", "update", "delete"], 1)
WEIGHTS |= dict.fromkeys(["transaction", "drop_derived", "rename", "widen", "delete_branch"], 1)
WEIGHTS |= dict.fromkeys(["restore", "compact", "repack", "cleanup"], 1)


def check_indexes(history, store):
    table = history.table(store)
    rows = table.scan(["id", "n", "note"], "n IS NOT NULL").to_pylist()
    for row in rows[:: len(rows) // 3 + 1]:
        assert table.get(row["id"], ["n"]) == {"n": row["n"]}
        assert table.count("n = ?", [row["n"]]) == sum(other["n"] == row["n"] for other in rows)
        found = table.search(text=row["note"].split()[-1], text_column="note", columns=["id"])
        assert found["id"].to_pylist() == [row["id"]]


def erase_and_compare(history, open_store, s3_server):
    store, numbers = history.store, history.numbers(history.random.choice([1, 1, 3, 25]))
    keys, name = {key(number) for number in numbers}, history.table(store).name
    before = versions(store)
    if history.random.random() < 0.5:
        store.erase(name, keys=keys)
    else:
        marks = ", ".join("?" * len(numbers))
        where = f"{history.column(store, 'owner')} IN ({marks})"
        report = store.erase(name, where=where, params=[marker(number) for number in numbers])
        listed = {*report["keys"], *report["ambiguous_keys"]}
        assert listed <= keys
        assert versions(store) == without(before, set(report["keys"]))
        assert without(before, listed) == without(before, keys)
        if set(report["keys"]) != keys:
            store.erase(name, keys=keys)
    fresh, expected = open_store(), without(before, keys)
    assert versions(fresh) == expected
    assert traces(store.uri, numbers, s3_server) == []
    assert fresh.verify()["problems"] == []
    for entry in fresh.branches():
        check_indexes(history, fresh.branch(entry["name"]))
    if not s3_server:
        reader = Reader(store.uri)
        for ref in [*reader.living(), *reader.tags]:
            tables = reader.tables(reader.state(ref))
            assert {name: table.to_pylist() for name, table in tables.items()} == expected[0][ref]


def run_history(open_store, seed, s3_server=None, steps=25):
    history = History(open_store(sync=False, auto_maintain=False), seed)
    for _ in range(2):
        history.grow(steps)
        erase_and_compare(history, open_store, s3_server)
    before = versions(history.store)[0]
    history.store.cleanup(timedelta(0), grace=timedelta(0))
    assert versions(open_store())[0].items() <= before.items()
    assert open_store().verify()["problems"] == []


@pytest.mark.disk_only
@pytest.mark.parametrize("seed", range(3))
def test_every_version_is_what_it_was_without_the_keys(open_store, seed):
    run_history(open_store, seed)


@pytest.mark.parametrize(
    ("seed", "steps"), [(100, 4), pytest.param(101, 30, marks=pytest.mark.long)]
)
def test_the_same_holds_on_s3(open_s3, s3_server, seed, steps):
    run_history(open_s3, seed, s3_server, steps)


@pytest.mark.long
@pytest.mark.disk_only
@pytest.mark.parametrize("seed", range(1000, 1000 + int(os.environ.get("RAMET_SEEDS", "100"))))
def test_many_longer_histories(open_store, seed):
    run_history(open_store, seed, steps=50)


def fill_every_kind_of_file(store):
    """Puts person 0 in each kind, and gives what stands for that person."""
    table = people(store, [person(0, size=5000), person(1, size=5000)])
    table.create_index("owner")
    table.create_index("note", kind="text")
    table.create_index("doc.title")
    for edit in range(1, 20):
        table.upsert(person(edit % 2, edit, 5000))
        store.tag(f"close{edit}")
    store.cleanup(timedelta(0))
    store.flush()
    batches = [[person(n) for n in range(first, 400, 40)] for first in range(40)]
    tickets = [table.stage(pa.Table.from_pylist(batch, SCHEMA)) for batch in batches]
    table.commit_staged(tickets, "upsert")
    table.upsert(person(0, 20))
    return [marker(0).encode(), *digests(payload(0, 18, 5000))]


def kind_of(name):
    return Path(name).suffix or Path(name).parent.name


def test_the_search_finds_each_kind_of_file_that_an_erasure_might_leave(tmp_path):
    with ramet.open(tmp_path / "store", sync=False, auto_maintain=False) as store:
        markers = fill_every_kind_of_file(store)
        before = files_of(tmp_path / "store")
        store.erase("people", keys=[key(0)])
    after = stored_files(tmp_path / "store")
    assert holders(after, markers) == []
    held = {kind_of(name): name for name in holders(before, markers)}
    kinds = ".log checkpoints trails .parquet .span .btree .text .index .payloads .blob"
    assert set(kinds.split()) <= held.keys()
    for name in held.values():
        assert holders({name: before[name]}, markers, history_of(before)) == [name]
