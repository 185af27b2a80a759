"""Random histories of a table "t", with all that a publication has to see through.

The released build runs this too, so it uses only what that has, unless `new` is set.
"""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa

import ramet

POINT = pa.struct({"x": pa.int32()})
WIDER = {
    pa.null(): [pa.string(), pa.int32()],
    pa.int8(): [pa.int32(), pa.float32()],
    pa.int32(): [pa.int64(), pa.float64()],
    pa.uint8(): [pa.int16(), pa.uint32()],
    pa.float32(): [pa.float64()],
    pa.string(): [pa.large_string()],
    pa.decimal128(5, 2): [pa.decimal128(20, 2), pa.decimal128(9, 4)],
    pa.list_(pa.int32()): [pa.list_(pa.int64()), pa.large_list(pa.int32())],
    POINT: [pa.struct({"x": pa.int64()}), pa.struct({"y": pa.string(), "x": pa.int32()})],
}
NATIVE = [pa.int8(), pa.int32(), pa.float32(), pa.string(), pa.decimal128(5, 2), POINT]
NATIVE += [pa.list_(pa.int32()), pa.timestamp("us", "UTC")]
FOREIGN = [pa.null(), pa.uint8(), pa.timestamp("ms", "Asia/Tokyo")]


class History:
    def __init__(self, store, seed, new=True):
        self.rng, self.new = random.Random(seed), new
        self.kinds = NATIVE + FOREIGN * (seed % 4 == 3)
        self.main = self.store = store
        self.forks = len(store.branches())
        if "t" not in store.tables():
            columns = {name: self.rng.choice(self.kinds) for name in "abc"}
            schema = pa.schema({"id": pa.int64()} | columns)
            store.create_table(
                "t", schema, key="id", format="arrow" if seed % 4 == 2 else "parquet"
            )
            self.load()
        self.steps = [self.upsert] * 4 + [self.delete] * 3 + [self.add, self.widen, self.fill] * 2
        self.steps += [self.load, self.update, self.drop, self.swap, self.reuse, self.merge]
        self.steps += [self.maintain, self.maintain, self.restore]

    @property
    def table(self):
        return self.store["t"]

    def advance(self):
        """Takes a few steps, and gives the table at the head or at a version."""
        for step in self.rng.choices(self.steps, k=self.rng.randint(1, 4)):
            print(step.__name__)
            step()
        return self.table.snapshot() if self.rng.random() < 0.4 else self.table

    def value(self, kind, nulls=0.15):
        number, types = self.rng.randrange(100), pa.types
        if types.is_null(kind) or self.rng.random() < nulls:
            return None
        if types.is_struct(kind):
            return {field.name: self.value(field.type) for field in kind}
        if types.is_nested(kind):
            return [self.value(kind.value_type) for _ in range(number % 3)]
        if types.is_timestamp(kind):
            return datetime(2020, 1, 1, tzinfo=UTC) + timedelta(seconds=number)
        if types.is_decimal(kind):
            return Decimal(number - 50) / 4
        return f"é{number}" if "string" in str(kind) else number

    def column(self, kind, count):
        pool = pa.array([self.value(kind) for _ in range(23)], kind)
        return pool.take([i % 23 for i in range(count)])

    def rows(self, keys):
        fields = [field for field in self.table.schema if field.name != "id"]
        return pa.table({"id": keys} | {f.name: self.column(f.type, len(keys)) for f in fields})

    def any_field(self):
        return self.rng.choice([field for field in self.table.schema if field.name != "id"])

    def free_name(self):
        return next((name for name in "abcdef" if name not in self.table.schema.names), None)

    def load(self):
        start = self.rng.randrange(300)
        self.table.upsert(self.rows(list(range(start, start + 200))))
        self.store.flush()

    def upsert(self):
        self.table.upsert(self.rows(self.rng.sample(range(500), self.rng.randint(1, 30))))

    def update(self):
        field = self.any_field()
        self.table.update({field.name: self.value(field.type)}, where=self.some_rows())

    def some_rows(self):
        start = self.rng.randrange(500)
        return self.rng.choice([f"id % 17 = {start % 17}", f"id BETWEEN {start} AND {start + 60}"])

    def delete(self):
        self.table.delete(where=self.some_rows())

    def add(self):
        kind = self.rng.choice(self.kinds)
        if name := self.free_name():
            self.table.add_column(name, kind, self.value(kind, nulls=0.6))

    def drop(self):
        if len(self.table.schema) > 3:
            self.table.drop_column(self.any_field().name)

    def reuse(self):
        name = self.any_field().name
        self.table.drop_column(name)
        self.table.add_column(name, self.rng.choice(self.kinds))

    def swap(self):
        first, second = self.rng.sample(self.table.schema.names[1:], 2)
        for old, new in [(first, "spare"), (second, first), ("spare", second)]:
            self.table.rename_column(old, new)

    def widen(self):
        field = self.any_field()
        if field.type in WIDER and (self.new or field.type not in (POINT, pa.null())):
            self.table.widen_column(field.name, self.rng.choice(WIDER[field.type]))

    def fill(self):
        field = self.any_field()
        self.table.fill_column(field.name, lambda rows: self.column(field.type, len(rows)), ["id"])

    def merge(self):
        self.forks += 1
        self.store = self.main.fork(f"b{self.forks}")
        for step in self.rng.choices(
            [self.upsert, self.delete, self.add, self.load, self.fill], k=2
        ):
            step()
        self.store = self.main
        self.upsert()
        self.main.merge(f"b{self.forks}", on_conflict="theirs")

    def restore(self):
        try:
            self.store.restore(self.rng.randint(max(1, self.store.version - 6), self.store.version))
        except ramet.ExpiredError:
            return
        if "spare" in self.table.schema.names or len(self.table.schema) < 3:
            self.store.restore(self.store.version - 1)

    def maintain(self):
        self.rng.choice([self.store.flush, self.store.compact])()
        if self.rng.random() < 0.5:
            self.store.cleanup(timedelta(0), grace=timedelta(0))
