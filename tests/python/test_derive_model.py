"""Random edits, forks, merges, restores and maintenance, also while a function runs. Every derived
cell that is not null must be the function of its row.

RAMET_MODEL_SEEDS=first:end runs other seeds.
"""

import contextlib
import os
import random
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import ramet

SEEDS = range(*map(int, os.environ.get("RAMET_MODEL_SEEDS", "0:4").split(":")))
INPUTS = {"d": ["a", "b"], "e": ["d"], "f": ["e", "c"]}
PADDING = np.random.default_rng(0).bytes(200 * 12_000)


def function(version, columns):
    """Few results are possible, so that new inputs often give the old one."""
    total = sum((i + 2) * pc.fill_null(c, 9).to_numpy() for i, c in enumerate(columns))
    return (total + int(version)) % 5


def check(store):
    table = store["t"]
    rows = table.scan([name for name in table.schema.names if name != "pad"]).to_arrow()
    assert len(set(rows["id"].to_pylist())) == len(rows)
    for derived in table.info()["derived"]:
        cells = rows[derived["column"]]
        right = function(derived["version"], [rows[name] for name in derived["inputs"]])
        assert pc.all(pc.equal(cells, right), min_count=0).as_py(), derived
        assert derived["left"] == cells.null_count


class Run:
    def __init__(self, seed, open_store):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.open = lambda: open_store(sync=False, auto_maintain=seed % 3 == 2)
        self.count = 12_000 if seed % 2 else 30
        self.main, self.branches, self.depth = self.open(), ["main"], 0
        data = self.values(np.arange(self.count), "abc")
        pad = pa.Array.from_buffers(pa.binary(200), self.count, [None, pa.py_buffer(PADDING)])
        form = "arrow" if seed % 4 > 1 else "parquet"
        self.main.create_table("t", data.append_column("pad", pad), key="id", format=form)

    def values(self, ids, names):
        return pa.table(
            {"id": ids} | {name: self.numbers.integers(0, 3, len(ids)) for name in names}
        )

    def ids(self):
        first = self.rng.randrange(self.count)
        many = np.arange(first // 2, first + self.count // 4, self.rng.randint(1, 3))
        return self.rng.choice([many, many[::-1].copy(), many[:3], many[-2:]])

    def where(self):
        first = self.rng.randrange(self.count)
        return self.rng.choice(["true", "a = 1", f"id > {first}", f"id = {first}", "id % 7 = 0"])

    def step(self, branch=None):
        branch = branch or self.rng.choice(self.branches)
        edits = [self.update, self.upsert, self.write_back, self.delete, self.maintain]
        others = [self.derive] * 5 + [self.merge] * 4 + [self.fork, self.restore, self.fill]
        action = self.rng.choice(edits + ([] if self.depth > 1 else [*others, self.transaction]))
        print("  " * self.depth, branch, action.__name__)
        self.depth += 1
        with self.main.branch(branch) as store:
            action(store)
            check(store)
        self.depth -= 1

    def update(self, store):
        store["t"].update({self.rng.choice("abc"): self.rng.randrange(3)}, where=self.where())

    def upsert(self, store):
        data = self.values(self.ids(), self.rng.sample("abc", self.rng.randint(1, 3)))
        way = self.rng.choice(["upsert", "upsert", "sync", "insert"])
        options = {"sync": {"where": "id % 11 = 0"}, "insert": {"on_conflict": "skip"}}
        getattr(store["t"], way)(data, **options.get(way, {}))

    def write_back(self, store):
        rows = store["t"].scan(where=self.where()).to_arrow()
        store["t"].upsert(rows.set_column(1, "a", pa.array(self.numbers.integers(0, 3, len(rows)))))

    def delete(self, store):
        store["t"].delete(keys=self.ids()[::5])

    def maintain(self, store):
        self.rng.choice([store.flush, store.compact])()
        if self.rng.random() < 0.3:
            store.cleanup(timedelta(0))

    def beside(self, store, compute):
        """`compute`, with other steps on the same branch during two of its calls."""
        calls = iter([self.rng.random() < 0.5, self.rng.random() < 0.5])

        def call(batch):
            if next(calls, False):
                self.step(store.branch_name)
            return compute(batch.columns)

        return call

    def fill(self, store):
        fill = self.beside(store, lambda columns: function(1, columns) % 3)
        store["t"].fill_column(self.rng.choice("ac"), fill, ["b"])

    def derive(self, store):
        known = {d["column"]: d["version"] for d in store["t"].info()["derived"]}
        name = self.rng.choice([n for n in INPUTS if n == "d" or INPUTS[n][0] in known])
        version = known.get(name, "1") if self.rng.random() < 0.85 else self.rng.choice("123")
        before = store.version
        try:
            store["t"].derive(
                name,
                self.beside(store, lambda columns: function(version, columns)),
                INPUTS[name],
                version,
                where=self.rng.choice([None, None, self.where()]),
                batch_size=self.count // 4,
                commit_seconds=self.rng.choice([0, 30]),
            )
        except ramet.ConflictError:
            assert store.version > before

    def transaction(self, store):
        with contextlib.suppress(ramet.ConflictError), store.transaction() as transaction:
            self.update(transaction)
            self.upsert(transaction)
            for derived in transaction["t"].info()["derived"][: self.rng.randrange(3)]:
                name, version = derived["column"], derived["version"]
                transaction["t"].derive(
                    name, lambda batch, v=version: function(v, batch.columns), INPUTS[name]
                )
            check(transaction)
            self.step(store.branch_name)

    def fork(self, store):
        if len(self.branches) < 3:
            self.branches.append(f"b{len(self.branches)}")
            store.fork(self.branches[-1]).close()

    def merge(self, store):
        self.fork(store)
        store.merge(self.rng.choice(self.branches), self.rng.choice(["ours", "theirs"]))

    def restore(self, store):
        with contextlib.suppress(ramet.ExpiredError):
            store.restore(self.rng.randint(max(1, store.version - 6), store.version))


@pytest.mark.parametrize(
    "seed",
    [
        *(pytest.param(seed, marks=pytest.mark.disk_only) for seed in SEEDS),
        *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1000, 1020)),
    ],
)
def test_derived_cells_are_never_stale(seed, open_store):
    run = Run(seed, open_store)
    for _ in range(40 if seed % 2 else 80):
        run.step()
    for branch in run.branches:
        check(run.open().branch(branch))
    assert run.main.verify()["problems"] == []
