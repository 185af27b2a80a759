"""The short cuts of a scan give what the long way does: DuckDB's answer on the same rows."""

import random
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import ramet
from ramet._scan import Query, Scan

pytestmark = pytest.mark.disk_only

ROWS = 70_000  # Two groups.
MODES = ["", "AIR", "REG AIR", "AIR ", "é", "DELIVER IN PERSON", "x" * 40 + "AIR"]
WORDS = ["special", "requests", "Special", "spe", "cial", "ts", "100%", "a_b", "sXeXiXl", "s"]
TERMS = [
    *("day = 77", "day < 40", "day > 40", "id % 1000 = 3", "id > 66000", "true", "late IS NULL"),
    *(f"mode = '{mode}'" for mode in MODES),
    *("mode != 'AIR'", "mode IS NULL", "mode IN ('AIR', 'é')", "mode > 'B'", "mode LIKE '%AIR'"),
    *("wide = 'REG AIR'", "wide LIKE '%E%I%'", "mode = wide", "length(mode) = 3", "flag = 'N'"),
    *("rate BETWEEN 0.05 AND 0.07", "rate < 0", "rate * 100 = day", "price > 400", "late = 'old'"),
    *("(mode = 'AIR' OR day = 3)", "NOT (rate = 0.01 AND mode = 'é')", "coalesce(mode, '') = ''"),
    *("note LIKE '%special%requests%'", "note NOT LIKE '%special%'", "note ILIKE '%SPECIAL_r%'"),
    *("note LIKE '%0!%%' ESCAPE '!'", "note LIKE '%a!_b s' ESCAPE '!'", "contains(note, 'ts spe')"),
    *("note LIKE '_pe%cial'", "note = 'special requests'", "note = 's'", "note ILIKE '%k s%'"),
]


def make_rows():
    rng = np.random.default_rng(1)

    def some(values, kind=None, nulls=0.1):
        places = pa.array(rng.integers(0, len(values), ROWS), mask=rng.random(ROWS) < nulls)
        return pa.array(values, kind).take(places)

    # Only the second group has the Kelvin sign, whose lower case is ASCII.
    last = pc.if_else(np.arange(ROWS) > 69_000, "\u212a s", some([str(n) for n in range(999)]))
    words = [some(WORDS, nulls=0.4) for _ in range(3)]
    cents = [Decimal(n) / 100 for n in range(-50_000, 50_000)]
    return pa.table(
        {
            "id": np.arange(ROWS) * 3,
            "day": some(range(100), pa.int32()),
            "mode": some(MODES),
            "wide": some(MODES),
            "flag": some(["A", "N", "R"], pa.large_string(), nulls=0),
            "rate": some(cents[49_998:50_010], pa.decimal128(9, 2)),
            "price": some(cents, pa.decimal128(15, 2)),
            "note": pc.binary_join_element_wise(
                *words, last, " ", null_handling="replace", null_replacement=""
            ),
        }
    )


@pytest.fixture(scope="module", params=["parquet", "arrow"])
def stored(request, tmp_path_factory):
    """A table with deletions, a default, a widening, a rename and a log; and its rows."""
    path, rows = tmp_path_factory.mktemp("paths") / "store", make_rows()
    rows = rows.set_column(7, "note", pc.utf8_trim(rows["note"], " "))
    with ramet.open(path, auto_maintain=False, sync=False) as db:
        first = rows.slice(0, ROWS - 100).rename_columns({"mode": "old"})
        table = db.create_table("t", first, key="id", format=request.param)
        table.rename_column("old", "mode")
        table.widen_column("wide", pa.large_string())
        table.add_column("late", pa.string(), "old")
        table.insert(rows.slice(ROWS - 100).append_column("late", pa.nulls(100, pa.string())))
        table.delete(where="id % 33 = 0")
    rows = rows.append_column("late", pa.array(["old"] * (ROWS - 100) + [None] * 100))
    with ramet.open(path, read_only=True) as db:
        yield db, rows.filter(rows["id"].to_numpy() % 33 != 0).cast(db["t"].schema)


@pytest.fixture(params=[0, 1 << 28], ids=["uncached", "cached"])
def cache(request):
    usual = ramet.cache_stats()["budget"]
    ramet.set_cache_size(0)
    ramet.set_cache_size(request.param)
    yield
    ramet.set_cache_size(usual)


def oracle(rows):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.register("given", rows).execute("CREATE TABLE t AS FROM given")
    return connection


@pytest.mark.usefixtures("cache")
def test_terms_in_any_order_keep_the_same_rows(stored):
    db, rows = stored
    peer, rng, ids = oracle(rows), random.Random(1), rows["id"].to_numpy()
    joined = [" AND ".join(rng.sample(TERMS, rng.randint(2, 4))) for _ in range(40)]
    for where in [*TERMS, *joined, *(f"day = 77 AND {term} AND day > 1" for term in TERMS)]:
        kept = peer.sql(f"SELECT id FROM t WHERE {where} ORDER BY id").to_arrow_table()["id"]
        columns = rng.sample(rows.column_names[1:], 2)
        expected = rows.select(["id", *columns]).take(np.searchsorted(ids, kept.to_numpy()))
        assert db["t"].scan(["id", *columns], where).to_arrow() == expected, where


@pytest.mark.usefixtures("cache")
def test_whole_rows_come_back_by_scan_and_by_key(stored):
    db, rows = stored
    places = np.random.default_rng(2).integers(0, len(rows), 50).tolist()
    some = rows.take([0, *places, len(rows) - 1]).to_pylist()
    for _ in range(2):
        assert [db["t"].get(row["id"]) for row in some * 2] == some * 2
        assert db["t"].scan().to_arrow() == rows


@pytest.mark.usefixtures("cache")
@pytest.mark.parametrize(
    "query",
    [
        "SELECT mode, flag, late, sum(rate), sum(price * rate), count(*) FROM t GROUP BY ALL",
        "SELECT wide, min(note), max(price), count(rate) FROM t WHERE day > 2 GROUP BY wide",
        "SELECT DISTINCT mode, rate FROM t WHERE day = 7",
        "SELECT mode, sum(price) FROM t WHERE day IN (1, 5) AND rate > 0 GROUP BY mode",
        "SELECT m, sum(r) FROM (SELECT mode m, rate r FROM t) WHERE m > 'B' AND r > 0 GROUP BY m",
        "SELECT count(*) FROM t WHERE mode != 'AIR' AND NOT day < 50",
        "SELECT DISTINCT * FROM t WHERE id < 99",
    ],
)
def test_sql_gives_the_same_values_and_types(stored, query):
    db, rows = stored
    ours, theirs = db.sql(query), oracle(rows).sql(query)
    assert ours.description == theirs.description
    assert sorted(map(repr, ours.fetchall())) == sorted(map(repr, theirs.fetchall()))


def test_compact_forms_hold_the_same_values(stored):
    db, rows = stored
    found = Scan(db["t"], Query(compact=["mode", "note", "rate", "price"])).to_arrow()
    found.validate(full=True)
    for name in "mode", "note":
        assert found[name].type == pa.dictionary(pa.int32(), pa.string())
        assert found[name].cast(pa.string()) == rows[name]
    for name in "rate", "price":
        assert found[name] == pc.multiply(rows[name], Decimal(100)).cast(pa.int64())
    with pytest.raises(ramet.InvalidError, match='"day" has no compact form'):
        Scan(db["t"], Query(compact=["day"])).to_arrow()


@pytest.mark.usefixtures("cache")
def test_later_terms_read_only_the_rows_that_are_left(open_store):
    rng, count = np.random.default_rng(3), 60_000
    rows = {"id": range(count), "day": rng.permutation(count), "x": rng.random(count)}
    db = open_store(auto_maintain=False)
    table = db.create_table("t", pa.table(rows), key="id")
    photos = [{"id": n, "day": n % 50, "photo": rng.bytes(20_000)} for n in range(100)]
    media = db.create_table("media", photos, key="id", blobs=["photo"])
    db.flush()

    def read_by(table, where, expected):
        ramet.set_cache_size(0)
        before = sum(n for name, n in ramet.io_stats().items() if name.endswith("read_bytes"))
        assert table.count(where) == expected
        return (
            sum(n for name, n in ramet.io_stats().items() if name.endswith("read_bytes")) - before
        )

    assert read_by(table, "day + 0 = 5 AND x < 2", 1) * 2 < read_by(
        table, "x < 2 AND day + 0 = 5", 1
    )
    some = read_by(media, "day % 10 = 0 AND photo != 'a'", 10)
    assert some * 5 < read_by(media, "photo != 'a' AND day % 10 = 0", 10)


@pytest.mark.parametrize("kind", [pa.int32(), pa.int64()], ids=str)
def test_deltas_of_every_width_add_up_from_any_row(open_store, kind):
    rng, count = np.random.default_rng(4), 3000
    columns = {"id": np.arange(count)}
    for width in range(34):
        for least in 0, -(2**width) // 3, 2**62 - 5:
            steps = rng.integers(0, 2**width, count) + least
            columns[f"{width} {least}"] = np.cumsum(steps).astype(str(kind))
    rows = pa.table(columns)
    db = open_store(auto_maintain=False)
    db.create_table("t", rows, key="id")
    db.flush()
    table = open_store(read_only=True)["t"]
    for first in 1, 2, 9, 70, 1031, 0:
        assert table.scan(offset=first).to_arrow() == rows.slice(first)
