"""Every kind of edit, mixed at random with forks, merges, restores and maintenance, on a table with
nested blobs, a derived column and indexes. Reads, searches and diffs must agree with a model.

RAMET_MODEL_SEEDS=first:end runs other seeds.
"""

import os
import random
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

import ramet

SEEDS = range(*map(int, os.environ.get("RAMET_MODEL_SEEDS", "0:4").split(":")))
WORDS = ["ash", "birch", "cedar", "elm"]
PAYLOADS = [None, b"", b"small", b"x" * 70_000, b"y" * 70_000]
VECTORS = np.random.default_rng(0).random((6000, 64), "float32")
DOC = pa.struct({"a": pa.int64(), "image": pa.binary()})
TYPES = {"n": pa.int64(), "text": pa.string(), "doc": DOC, "frames": pa.list_(pa.binary())}
TYPES["tag"] = pa.binary()
CELLS = list(TYPES)
BLANK = dict.fromkeys(CELLS) | {"n": 7}


def tag_of(text, doc):
    return f"{text} {doc and doc['a']}".encode()


def edited(row, changes):
    new = row | changes
    stale = (new["text"], new["doc"]) != (row["text"], row["doc"])
    return new | {"tag": None} if stale else new


def merged(base, ours, theirs):
    """The rows of a merge that they win, with the derived cells left to chance."""
    rows = {}
    for key in ours.keys() | theirs.keys():
        old, our, their = (
            side.get(key) and side[key] | {"tag": None} for side in (base, ours, theirs)
        )
        row = our if their == old else their
        if old and our and their:
            row = {name: our[name] if their[name] == old[name] else their[name] for name in CELLS}
        if row:
            rows[key] = row
    return rows


class Run:
    def __init__(self, seed, open_store):
        self.rng, self.open = random.Random(seed), open_store
        self.count = 4200 if seed % 2 else 40
        self.store = open_store(sync=False, auto_maintain=seed % 3 == 2)
        self.rows = {key: BLANK | self.cells(CELLS[1:4]) for key in range(self.count)}
        data = self.arrow([{"id": key} | row for key, row in self.rows.items()], CELLS[1:])
        vectors = pa.FixedSizeListArray.from_arrays(VECTORS[: self.count].ravel(), 64)
        table = self.store.create_table(
            "t",
            data.append_column("vector", vectors),
            key="id",
            blobs=["doc.image", "frames", "tag"],
            format="arrow" if seed % 4 > 1 else "parquet",
        )
        table.add_column("n", "int64", 7)
        table.create_index("n")
        table.create_index("doc.a")
        table.create_index("text", "text")
        table.create_index("vector", "vector")
        self.derive(self.store)
        self.saved, self.names = [], iter(range(10**6))

    def payload(self):
        return self.rng.choices(PAYLOADS, [200, 20, 200, 1, 1])[0]

    def cells(self, names):
        rng = self.rng
        make = {
            "n": lambda: rng.choice([None, 1, 2, 7]),
            "text": lambda: rng.choice([None, *WORDS]),
            "doc": lambda: rng.choice([None, {"a": rng.randrange(3), "image": self.payload()}]),
            "frames": lambda: rng.choice([None, [], [self.payload(), self.payload()]]),
        }
        return {name: make[name]() for name in names}

    def arrow(self, rows, names):
        return pa.Table.from_pylist(
            rows, pa.schema({"id": pa.int64()} | {n: TYPES[n] for n in names})
        )

    def given(self):
        """Rows with some columns, and the same as data."""
        rng = self.rng
        keys = list(range(rng.randrange(self.count // 2), self.count + 9, rng.choice([1, 2, 9])))
        keys = rng.choice([keys, keys, keys[::-1], keys[:3], keys[-12:] * 2, [*range(self.count)]])
        names = rng.sample(CELLS[:4], rng.randint(1, 2))
        if len(keys) < 50 and rng.random() < 0.6:
            rows = [{"id": key} | self.cells(rng.sample(CELLS[:4], 1)) for key in keys[:9]]
            return rows, rows
        rows = [{"id": key} | self.cells(names) for key in keys]
        return rows, self.arrow(rows, names)

    def put(self, rows):
        given = {}
        for row in rows:
            given[row["id"]] = given.get(row["id"], {}) | row
        for key, row in given.items():
            self.rows[key] = edited(
                self.rows.get(key, BLANK), {n: row[n] for n in row if n != "id"}
            )

    def chosen(self):
        step, end = self.rng.choice([1, 2, 3, 50]), self.rng.choice([5, self.count // 2, 10**6])
        keys = [key for key in self.rows if key % step == 0 and key < end]
        return f"id % {step} = 0 AND id < {end}", keys

    def change(self, keys, changes):
        self.rows |= {key: edited(self.rows[key], changes(self.rows[key])) for key in keys}

    def upsert(self, store):
        rows, data = self.given()
        if isinstance(store, ramet.Transaction) or self.rng.random() < 0.7:
            store["t"].upsert(data)
        else:
            store["t"].commit_staged([store["t"].stage(data)], "upsert")
        self.put(rows)

    def insert_new(self, store):
        rows, data = self.given()
        store["t"].insert(data, on_conflict="skip")
        firsts = {row["id"]: row for row in reversed(rows) if row["id"] not in self.rows}
        self.put(firsts.values())

    def sync(self, store):
        (rows, data), (where, keys) = self.given(), self.chosen()
        store["t"].sync(data, f"{where} AND id % 5 = 1")
        for key in {key for key in keys if key % 5 == 1} - {row["id"] for row in rows}:
            del self.rows[key]
        self.put(rows)

    def update(self, store):
        (where, keys), values = self.chosen(), self.cells(self.rng.sample(CELLS[:4], 1))
        store["t"].update(values, where=where)
        self.change(keys, lambda row: values)

    def update_field(self, store):
        where, keys = self.chosen()
        store["t"].update(set={"doc.a": "coalesce(n, 0)", "n": "doc.a"}, where=where)
        self.change(
            keys,
            lambda row: {
                "doc": {"image": None} | (row["doc"] or {}) | {"a": row["n"] or 0},
                "n": row["doc"] and row["doc"]["a"],
            },
        )

    def delete(self, store):
        where, keys = self.chosen()
        store["t"].delete(where=f"{where} AND id % 7 = 0")
        self.rows = {k: row for k, row in self.rows.items() if k % 7} | {
            k: self.rows[k] for k in self.rows.keys() - set(keys)
        }

    def fill(self, store):
        word = self.rng.choice(WORDS)
        store["t"].fill_column(
            "text", lambda b: [word if n == 1 else None for n in b[0].to_pylist()], ["n"]
        )
        self.change(list(self.rows), lambda row: {"text": word if row["n"] == 1 else None})

    def derive(self, store):
        def tags(batch):
            return [tag_of(row["text"], row["doc"]) for row in batch.to_pylist()]

        where, keys = self.chosen()
        seconds = self.rng.choice([0, 30])
        store["t"].derive("tag", tags, ["text", "doc"], where=where, commit_seconds=seconds)
        self.change(keys, lambda row: {"tag": tag_of(row["text"], row["doc"])})

    def edit(self, store):
        kinds = [self.upsert, self.upsert, self.insert_new, self.sync, self.update, self.update]
        kinds += [self.update_field, self.delete, self.fill, self.derive, self.derive]
        self.rng.choice(kinds)(store)

    def transact(self, store):
        with store.transaction() as transaction:
            for _ in range(3):
                self.edit(transaction)
            self.check(transaction)

    def maintain(self, store):
        cleanup = lambda: store.cleanup(timedelta(0), grace=timedelta(0))  # noqa: E731
        self.rng.choice([store.flush, store.compact, store.repack, cleanup])()

    def save(self, store):
        self.saved.append((f"v{next(self.names)}", dict(self.rows)))
        store.tag(self.saved[-1][0])

    def restore(self, store):
        if self.saved:
            name, rows = self.rng.choice(self.saved)
            store.restore(name)
            self.rows = dict(rows)

    def diverge(self, store):
        """Edits two branches, and then merges the new one or takes its state."""
        base, name = dict(self.rows), f"b{next(self.names)}"
        branch, sides = store.fork(name), []
        for side in store, branch:
            self.rows = dict(base)
            for _ in range(self.rng.randint(1, 2)):
                self.edit(side)
            sides.append(self.rows)
        if self.rng.random() < 0.3:
            store.restore(name)
            return
        store.merge(name, "theirs")
        self.rows = merged(base, *sides)
        for key in store["t"].scan(["id"], "tag IS NOT NULL").to_arrow()["id"].to_pylist():
            self.rows[key]["tag"] = tag_of(self.rows[key]["text"], self.rows[key]["doc"])

    def check(self, store):
        table = store["t"]
        found = table.scan(["id", *CELLS]).to_arrow().to_pylist()
        assert len(found) == len(self.rows)
        assert [row for row in found if self.rows[row.pop("id")] != row][:3] == []
        rows = self.rows.values()
        assert table.count("n = 1") == sum(row["n"] == 1 for row in rows)
        assert table.count("doc.a = 2") == sum((row["doc"] or {}).get("a") == 2 for row in rows)
        hits = table.search(text="elm", k=10_000, columns=["id"])["id"].to_pylist()
        assert set(hits) == {key for key, row in self.rows.items() if row["text"] == "elm"}
        whole = table.scan(["id"], "vector IS NOT NULL").to_arrow()["id"].to_pylist()
        if probes := self.rng.sample(whole, min(len(whole), 8)):
            assert table.search(VECTORS[probes], k=1, columns=["id"])["id"].to_pylist() == probes

    def check_diff(self, store):
        name, old = self.rng.choice(self.saved)
        found = store["t"].diff(name, ["n"], old=True).to_pylist()
        changed = {
            key for key in old.keys() | self.rows.keys() if old.get(key) != self.rows.get(key)
        }
        assert {row["id"] for row in found if row["_changed"] != ["vector"]} == changed
        for row in found:
            if row["_change"] == "update":
                was, now = old[row["id"]], self.rows[row["id"]]
                assert set(row["_changed"]) - {"vector"} == {n for n in CELLS if was[n] != now[n]}

    def run(self, steps):
        self.save(self.store)
        kinds = [self.edit] * 5 + [self.transact, self.maintain, self.diverge] * 2
        for _ in range(steps):
            self.rng.choice([*kinds, self.save, self.restore])(self.store)
            self.check(self.store)
        fresh = self.open()
        self.check(fresh)
        self.check_diff(fresh)
        fresh.verify()


@pytest.mark.disk_only
@pytest.mark.parametrize("seed", SEEDS)
def test_edits_agree_with_a_model(open_store, seed):
    Run(seed, open_store).run(10 if seed % 2 else 40)
