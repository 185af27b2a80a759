"""Random operations on a store, compared with plain dictionaries.

A failing test's name has its seed, and its output lists the steps. RAMET_MODEL_SEEDS=first:end runs
other seeds.
"""

import itertools
import os
import random
from dataclasses import dataclass, field, replace
from datetime import timedelta

import pyarrow as pa
import pytest

import ramet

STEPS = 150
SEEDS = range(*map(int, os.environ.get("RAMET_MODEL_SEEDS", "0:24").split(":")))
INTEGERS = ["int8", "int16", "int32", "int64"]
TYPES = {name: pa.type_for_alias(name) for name in INTEGERS} | {
    "text": pa.string(),
    "list": pa.list_(pa.int64()),
    "blob": pa.binary(),
    "image": pa.struct({"bytes": pa.binary(), "path": pa.string()}),
    "clips": pa.list_(pa.struct({"frames": pa.large_list(pa.binary()), "n": pa.int8()})),
    "hidden": pa.binary(16),
}
VALUES = dict.fromkeys(INTEGERS, (0, 1, 2, -7, 100)) | {
    "text": ("", "a", "cat", "dög"),
    "list": ([], [1], [1, None, 3]),
    "blob": (b"", b"tiny", b"p" * 40, b"q" * 40, b"big" * 100),
}
VALUES["image"] = tuple(
    {"bytes": b, "path": p} for b in (None, *VALUES["blob"]) for p in ("a", None)
)
VALUES["clips"] = (
    [],
    [None, {"frames": [b"tiny", None, b""], "n": 1}],
    [{"frames": None, "n": None}, {"frames": [], "n": 2}, {"frames": [None], "n": 3}],
    [{"frames": list(VALUES["blob"]), "n": 4}, None, {"frames": [b"p" * 40], "n": 5}],
    [{"frames": list(VALUES["blob"]), "n": 4}, None, {"frames": [b"q" * 40], "n": 5}],
)
WITH_BLOBS = ("blob", "image", "clips")
BLOB = ramet.Blob(inline_bytes=8, packed_bytes=100)


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    default: object = None
    indexed: bool = False


@dataclass
class Table:
    """Columns and cells are keyed by id. Rows are in scan order, and never change in place."""

    name: str
    key: tuple
    columns: dict
    rows: dict = field(default_factory=dict)

    def cell(self, key, column_id, column):
        return self.rows.get(key, {}).get(column_id, column.default)

    def shown(self, key, columns):
        """The row as a read of `columns` gives it."""
        row = {column.name: self.cell(key, id_, column) for id_, column in columns.items()}
        return row | {columns[id_].name: part for id_, part in zip(self.key, key, strict=True)}

    def names(self):
        return [column.name for column in self.columns.values()]

    def value_ids(self):
        return [id_ for id_ in self.columns if id_ not in self.key]

    def write(self, key, cells):
        self.rows[key] = self.rows.pop(key, {}) | cells

    def keep_columns(self, columns):
        self.columns = columns
        self.rows = {
            key: {id_: value for id_, value in row.items() if id_ in columns}
            for key, row in self.rows.items()
        }


def copy_tables(tables):
    return {
        id_: replace(table, columns=dict(table.columns), rows=dict(table.rows))
        for id_, table in tables.items()
    }


@dataclass(eq=False)
class Commit:
    tables: dict
    parent: "Commit | None" = None
    source: "Commit | None" = None

    def __post_init__(self):
        self.version = self.parent.version + 1 if self.parent else 0
        self.absorbed = {self}.union(*(c.absorbed for c in (self.parent, self.source) if c))

    def lineage(self):
        return [*(self.parent.lineage() if self.parent else []), self]


def changes(old, new, keys=None):
    """What a diff gives, by key. Either table may be None."""
    old = old or replace(new, rows={})
    found = {}
    for key in old.rows | new.rows if keys is None else keys:
        before, after = (t.shown(key, new.columns) if key in t.rows else None for t in (old, new))
        if before != after:
            kind = "update" if before and after else "insert" if after else "delete"
            found[key] = (after or before) | {"_change": kind}
    return found


def tables_differ(old, new):
    if not (old and new):
        return old is not new
    return (old.name, old.columns) != (new.name, new.columns) or bool(changes(old, new))


class Merge:
    """The rules of a merge, over whole tables. Lists of states run ours, theirs, bases."""

    def __init__(self, ours, theirs, policy):
        common = ours.absorbed & theirs.absorbed
        older = set().union(*(commit.absorbed - {commit} for commit in common))
        states = [commit.tables for commit in (ours, theirs, *(common - older))]
        self.winner = int(policy == "theirs")
        self.conflicts = []
        changed = {
            id_
            for base in states[2:]
            for id_ in base | states[1]
            if tables_differ(base.get(id_), states[1].get(id_))
        }
        self.commits = bool(changed)
        self.tables = {}
        for id_, name in self.names(states, lambda s, b, i: tables_differ(b[i], s[i])).items():
            sides = [state.get(id_) for state in states]
            both = sides[0] and sides[1] and id_ in changed
            self.tables[id_] = replace(
                self.table(sides) if both else sides[0] or sides[1], name=name
            )

    def choose(self, kind, ours_changed, theirs_changed):
        if ours_changed and theirs_changed:
            self.conflicts.append(kind)
            return self.winner
        return int(theirs_changed)

    def names(self, states, item_changed):
        result = {}
        for id_ in states[0] | states[1]:
            names = [state[id_].name if id_ in state else None for state in states]
            changed = [any(base != name for base in names[2:]) for name in names[:2]]
            if names[0] == names[1]:
                changed = [False, False]
            kind = "rename"
            for side in (0, 1):
                if names[1 - side] is None and changed[1 - side]:
                    kind = "drop"
                    changed[side] = changed[side] or any(
                        item_changed(states[side], base, id_) for base in states[2:]
                    )
            result[id_] = names[self.choose(kind, *changed)]
        winning = {id_: item.name for id_, item in states[self.winner].items()}
        while clashes := [
            id_
            for id_, name in result.items()
            if name not in (None, winning.get(id_)) and list(result.values()).count(name) > 1
        ]:
            self.conflicts.append("name")
            result[clashes[0]] = winning.get(clashes[0])
        return {id_: name for id_, name in result.items() if name}

    def columns(self, sides):
        states = [table.columns if table else {} for table in sides]
        table_of = {id(state): table for state, table in zip(states, sides, strict=True)}

        def was_changed(side, base, id_):
            new, old = table_of[id(side)], table_of[id(base)]
            return side[id_] != base[id_] or any(
                new.cell(key, id_, side[id_]) != old.cell(key, id_, side[id_]) for key in new.rows
            )

        result = {}
        for id_, name in self.names(states, was_changed).items():
            known = [state[id_] for state in states if id_ in state]
            indexed = [state[id_].indexed for state in states[:2] if id_ in state]
            was_indexed = all(id_ in base and base[id_].indexed for base in states[2:])
            result[id_] = replace(
                known[0],
                name=name,
                type=max((column.type for column in known), key=list(TYPES).index),
                indexed=all(indexed) if was_indexed else any(indexed),
            )
        return result

    def row(self, sides, columns, key):
        def cell_changed(side, id_):
            value = side.cell(key, id_, columns[id_])
            return any(
                key not in base.rows or base.cell(key, id_, columns[id_]) != value
                for base in sides[2:]
            )

        def row_changed(side):
            if key not in side.rows:
                return any(key in base.rows for base in sides[2:])
            return any(cell_changed(side, id_) for id_ in columns if id_ in side.columns)

        if key not in sides[0].rows or key not in sides[1].rows:
            return sides[self.choose("delete", *map(row_changed, sides[:2]))].rows.get(key)
        row = {}
        for id_, column in columns.items():
            values = [side.cell(key, id_, column) for side in sides[:2] if id_ in side.columns]
            row[id_] = values[0]
            if values[0] != values[-1]:
                row[id_] = values[self.choose("cell", *(cell_changed(s, id_) for s in sides[:2]))]
        return row

    def table(self, sides):
        columns = self.columns(sides)
        sides = [side or replace(sides[0], rows={}) for side in sides]
        rows = {key: self.row(sides, columns, key) for key in sides[0].rows | sides[1].rows}
        table = replace(sides[0], rows={key: row for key, row in rows.items() if row is not None})
        table.keep_columns(columns)
        return table


def user_key(key):
    return key if len(key) > 1 else key[0]


def key_of(table, row):
    return tuple(row[table.columns[id_].name] for id_ in table.key)


def scan(store, table):
    return store[table.name].scan(table.names()).to_pylist()


def check(store, tables):
    assert store.tables() == sorted(table.name for table in tables.values())
    for table in tables.values():
        declared = [(c.name, TYPES[c.type]) for c in table.columns.values() if c.name != "_id"]
        assert [(f.name, f.type) for f in store[table.name].schema] == declared
        assert scan(store, table) == [table.shown(key, table.columns) for key in table.rows]


class Edits:
    """Writes, each made to a store handle and to a copy of the model's tables."""

    def __init__(self, run, store, tables):
        self.rng, self.ids = run.rng, run.ids
        self.store = store
        self.tables = copy_tables(tables)

    def make(self, *names):
        name = self.rng.choice(names) if self.tables else "create_table"
        if self.tables:
            self.table = self.rng.choice(list(self.tables.values()))
            self.handle = self.store[self.table.name]
        print(" ", name, self.table.name if self.tables else "")
        getattr(self, name)()

    def free_name(self, prefix, taken):
        """Few names are in use, so that branches give one name to different things."""
        return self.rng.choice(
            [n for i in range(len(taken) + 3) if (n := f"{prefix}{i}") not in taken]
        )

    def cells(self, ids):
        columns = self.table.columns
        return {id_: self.rng.choice([None, *VALUES[columns[id_].type]]) for id_ in ids}

    def some_columns(self):
        ids = self.table.value_ids()
        return self.rng.sample(ids, self.rng.randint(1, len(ids)))

    def named(self, cells):
        return {self.table.columns[id_].name: value for id_, value in cells.items()}

    def is_keyless(self):
        return self.table.columns[self.table.key[0]].name == "_id"

    def keys(self, count):
        if self.is_keyless():
            return self.rng.sample(list(self.table.rows), min(count, len(self.table.rows)))
        keys = [(self.rng.randrange(12), self.rng.choice("ab")) for _ in range(count)]
        return [key[: len(self.table.key)] for key in keys]

    def as_input(self, rows):
        rows = [
            self.named(dict(zip(self.table.key, key, strict=False)) | cells) for key, cells in rows
        ]
        if self.rng.random() < 0.5:
            return rows
        types = {c.name: TYPES[c.type] for c in self.table.columns.values()}
        return pa.Table.from_pylist(rows, pa.schema((name, types[name]) for name in rows[0]))

    def insert(self, keys=None):
        ids = self.some_columns()
        if self.is_keyless():
            rows = [((), self.cells(ids)) for _ in keys or range(self.rng.randint(1, 4))]
            self.handle.insert(self.as_input(rows))
            fresh = self.handle.scan(["_id"], offset=len(self.table.rows)).to_pylist()
            rows = [((new["_id"],), cells) for new, (_, cells) in zip(fresh, rows, strict=True)]
        else:
            keys = keys or self.keys(self.rng.randint(1, 4))
            rows = [(key, self.cells(ids)) for key in keys]
            if len(set(keys) - set(self.table.rows)) < len(keys):
                with pytest.raises(ramet.ExistsError):
                    self.handle.insert(self.as_input(rows))
                return
            self.handle.insert(self.as_input(rows))
        for key, cells in rows:
            self.table.write(key, cells)

    def load(self):
        """More rows than a log record takes."""
        first = next(self.ids) * 10_000
        self.insert([(first + i, "a")[: len(self.table.key)] for i in range(4200)])

    def upsert(self):
        ids = self.some_columns()
        if rows := [(key, self.cells(ids)) for key in self.keys(self.rng.randint(1, 5))]:
            self.handle.upsert(self.as_input(rows))
        for key, cells in rows:
            self.table.write(key, cells)

    def selection(self):
        table = self.table
        numbers = [id_ for id_ in table.value_ids() if table.columns[id_].type in INTEGERS]
        if numbers and self.rng.random() < 0.4:
            id_, wanted = self.rng.choice(numbers), self.rng.choice(VALUES["int8"])
            column = table.columns[id_]
            keys = [key for key in table.rows if table.cell(key, id_, column) == wanted]
            return {"where": f"{column.name} = ?", "params": [wanted]}, keys
        keys = self.keys(self.rng.randint(1, 3))
        return {"keys": [user_key(key) for key in keys]}, [key for key in table.rows if key in keys]

    def update(self):
        chosen, keys = self.selection()
        cells = self.cells(self.some_columns()[:2])
        assert self.handle.update(self.named(cells), **chosen).rows == len(keys)
        for key in keys:
            self.table.write(key, cells)

    def delete(self):
        chosen, keys = self.selection()
        assert self.handle.delete(**chosen).rows == len(keys)
        for key in keys:
            del self.table.rows[key]

    def create_table(self):
        keys = self.rng.choice(
            [[], [Column("k", "int32")], [Column("k", "int32"), Column("s", "text")]]
        )
        types = ["int8", "text", self.rng.choice(WITH_BLOBS), "int16"]
        values = [Column(f"c{i}", type_) for i, type_ in enumerate(types)]
        name = self.free_name("t", [table.name for table in self.tables.values()])
        self.store.create_table(
            name,
            pa.schema((column.name, TYPES[column.type]) for column in keys + values),
            key=[column.name for column in keys] or None,
            blobs={"c2": BLOB},
            format=self.rng.choice(["parquet", "arrow"]),
        )
        keys = keys or [Column("_id", "hidden")]
        columns = {next(self.ids): column for column in keys + values}
        self.tables[next(self.ids)] = Table(name, tuple(columns)[: len(keys)], columns)

    def drop_table(self):
        self.store.drop_table(self.table.name)
        self.tables = {id_: table for id_, table in self.tables.items() if table is not self.table}

    def rename_table(self):
        name = self.free_name("t", [table.name for table in self.tables.values()])
        self.store.rename_table(self.table.name, name)
        self.table.name = name

    def add_column(self):
        type_ = self.rng.choice(list(VALUES))
        default = self.rng.choice([None, VALUES[type_][1]])
        column = Column(self.free_name("c", self.table.names()), type_, default)
        self.handle.add_column(
            column.name, TYPES[type_], default, blob=type_ in WITH_BLOBS and BLOB
        )
        self.table.columns[next(self.ids)] = column

    def drop_column(self):
        if len(self.table.value_ids()) > 1:
            dropped = self.table.columns.pop(self.some_columns()[0])
            self.handle.drop_column(dropped.name)
            self.table.keep_columns(self.table.columns)

    def any_column(self):
        return self.rng.choice(
            [item for item in self.table.columns.items() if item[1].name != "_id"]
        )

    def rename_column(self):
        id_, column = self.any_column()
        self.table.columns[id_] = replace(column, name=self.free_name("c", self.table.names()))
        self.handle.rename_column(column.name, self.table.columns[id_].name)

    def widen_column(self):
        id_, column = self.any_column()
        if column.type in INTEGERS[:-1]:
            wider = INTEGERS[INTEGERS.index(column.type) + 1]
            self.handle.widen_column(column.name, TYPES[wider])
            self.table.columns[id_] = replace(column, type=wider)

    def toggle_index(self):
        id_, column = self.any_column()
        if column.type in INTEGERS:
            (self.handle.drop_index if column.indexed else self.handle.create_index)(column.name)
            self.table.columns[id_] = replace(column, indexed=not column.indexed)

    def fill_column(self):
        table = self.table
        if not table.rows:
            return
        _, source = self.any_column()
        id_ = self.rng.choice([*table.value_ids(), next(self.ids)])
        column = table.columns.get(id_) or Column(self.free_name("c", table.names()), "int16")

        def compute(value):
            return VALUES[column.type][len(str(value)) % 3]

        self.handle.fill_column(
            column.name,
            lambda batch: pa.array(map(compute, batch[0].to_pylist()), TYPES[column.type]),
            inputs=[source.name],
        )
        table.columns[id_] = column
        for key, row in table.rows.items():
            value = table.shown(key, table.columns)[source.name]
            table.rows[key] = row | {id_: compute(value)}


ROW_EDITS = ["insert", "upsert", "upsert", "update", "update", "delete"]
SCHEMA_EDITS = [
    *["add_column", "drop_column", "rename_column", "widen_column"] * 3,
    *["create_table", "drop_table", "rename_table"],
]
# These rewrite runs, so in a transaction they would conflict with a compaction beside it.
REWRITES = ["fill_column"] * 3 + ["toggle_index"] * 2


class Run:
    """One store, and for each of its branches the model's newest commit."""

    def __init__(self, seed, open_store):
        self.rng = random.Random(seed)
        self.ids = itertools.count(1)
        self.open = lambda: open_store(sync=False, auto_maintain=seed % 2 == 1)
        self.handles = {"main": self.open()}
        self.heads = {"main": Commit({})}
        self.tags = {}
        self.cleaned = False
        self.weights = {
            self.write_rows: 30,
            self.change_schema: [0, 4, 12][seed % 3],
            self.transaction: 4,
            self.load: 1 if seed % 8 == 7 else 0,
            self.maintain: 10,
            self.clean_up: 3 if seed % 5 == 4 else 0,
            self.reopen: 2,
            self.fork: 4,
            self.tag: 1,
            self.read_old: 3,
            self.merge: 16,
            self.restore: 3,
            self.diff: 6,
            self.history: 3,
        }

    def step(self):
        self.branch = self.rng.choice(list(self.heads))
        if self.branch not in self.handles:
            self.handles[self.branch] = self.handles["main"].branch(self.branch)
        self.store, self.head = self.handles[self.branch], self.heads[self.branch]
        (action,) = self.rng.choices(list(self.weights), list(self.weights.values()))
        print(f"{self.branch}@{self.head.version}", action.__name__)
        action()
        head = self.heads[self.branch]
        assert self.handles[self.branch].version == head.version
        check(self.handles[self.branch], head.tables)

    def commit(self, tables, source=None):
        """A write that changes nothing need not make a version."""
        if self.store.version != self.head.version:
            self.heads[self.branch] = Commit(tables, self.head, source)

    def edit(self, names):
        edits = Edits(self, self.store, self.head.tables)
        edits.make(*names)
        self.commit(edits.tables)
        check(self.store, edits.tables)

    def write_rows(self):
        self.edit(ROW_EDITS)

    def change_schema(self):
        self.edit(SCHEMA_EDITS + REWRITES)

    def load(self):
        self.weights[self.load] = 0
        self.edit(["load"])

    def transaction(self):
        with self.store.transaction() as transaction:
            edits = Edits(self, transaction, self.head.tables)
            for _ in range(self.rng.randint(2, 5)):
                schema = self.weights[self.change_schema] and self.rng.random() < 0.2
                edits.make(*(SCHEMA_EDITS if schema else ROW_EDITS))
                check(transaction, edits.tables)
            check(self.store, self.head.tables)
            if self.rng.random() < 0.3:
                self.store.compact()
        self.commit(edits.tables)
        check(self.store, edits.tables)

    def maintain(self):
        self.rng.choice([self.store.flush, self.store.compact])()

    def clean_up(self):
        """Leaves the heads, and what merging them takes."""
        self.store.repack()
        self.store.cleanup(older_than=timedelta(0))
        self.cleaned = True
        self.weights[self.history] = 0

    def reopen(self):
        for handle in self.handles.values():
            handle.close()
        self.handles = {"main": self.open()}
        self.handles[self.branch] = self.handles["main"].branch(self.branch)

    def any_ref(self, old=0.7):
        branch = self.rng.choice(list(self.heads))
        ref, commit = branch, self.heads[branch]
        if self.rng.random() < old and not self.cleaned:
            commit = self.rng.choice(commit.lineage()[-12:])
            ref, commit = self.rng.choice(
                [(f"{branch}@{commit.version}", commit), *self.tags.items()][:2]
            )
        print(" ", ref)
        return ref, commit

    def fork(self):
        if len(self.heads) < 4:
            name = f"b{len(self.heads)}"
            ref, commit = self.any_ref(old=0.3)
            self.handles[name] = self.store.fork(name, at=ref)
            self.heads[name] = commit

    def tag(self):
        name = f"tag{len(self.tags)}"
        self.store.tag(name)
        self.tags = {name: self.head} | self.tags

    def read_old(self):
        ref, commit = self.any_ref()
        with self.store.at(ref) as old:
            assert old.version == commit.version
            check(old, commit.tables)

    def restore(self):
        ref, commit = self.any_ref()
        self.store.restore(ref)
        self.commit(commit.tables, commit)
        check(self.store, commit.tables)

    def merge(self):
        ref, theirs = self.any_ref(old=0.15)
        policy = self.rng.choice(["error", "ours", "theirs"])
        merge = Merge(self.head, theirs, policy)
        print(" ", policy, merge.conflicts[:10])
        if merge.conflicts and policy == "error":
            with pytest.raises(ramet.ConflictError, match=f"has {len(merge.conflicts)} conflict"):
                self.store.merge(ref)
            return
        assert self.store.merge(ref, policy).version == self.head.version + merge.commits
        for table in merge.tables.values():
            # A merge does not promise an order for the rows that it brings.
            order = [key_of(table, row) for row in scan(self.store, table)]
            assert sorted(order) == sorted(table.rows)
            table.rows = {key: table.rows[key] for key in order}
        self.commit(merge.tables, theirs)

    def diff(self):
        ref, commit = self.any_ref()
        for id_, table in self.head.tables.items():
            rows = self.store[table.name].diff(ref, table.names()).to_pylist()
            expected = changes(commit.tables.get(id_), table)
            assert {key_of(table, row): row for row in rows} == expected
            assert len(rows) == len(expected)

    def history(self):
        for id_, table in self.head.tables.items():
            states = [commit.tables.get(id_) for commit in self.head.lineage()]
            keys = [key for state in states if state for key in itertools.islice(state.rows, 20)]
            if not keys:
                continue
            key = self.rng.choice(keys)
            expected = []
            for version, (old, new) in enumerate(itertools.pairwise(states), start=1):
                if (old or new) and (change := changes(old, new or replace(old, rows={}), [key])):
                    kind = change[key]["_change"]
                    shown = (old if kind == "delete" else new).shown(key, table.columns)
                    expected.append(shown | {"_change": kind, "_version": version})
            found = self.store[table.name].history(user_key(key), table.names())
            assert found.drop_columns(["_time", "_author", "_message"]).to_pylist() == expected


@pytest.mark.parametrize(
    "seed", [SEEDS[0], *(pytest.param(seed, marks=pytest.mark.disk_only) for seed in SEEDS[1:])]
)
def test_store_matches_model(seed, open_store):
    run = Run(seed, open_store)
    for _ in range(STEPS):
        run.step()
    run.reopen()
    for branch, head in run.heads.items():
        check(run.handles["main"].branch(branch), head.tables)
