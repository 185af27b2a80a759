"""SQL and Polars read the payloads that they return, and answer as if they had read all."""

import gc
import os
import random
import uuid
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import ramet

ROWS = 200
SIZE = 5000
PETS = pa.table(
    {
        "id": range(ROWS),
        "name": [None if key == 9 else f"pet {key} x" for key in range(ROWS)],
        "score": [key * 37 % ROWS / 2 for key in range(ROWS)],
        "tags": [["a", str(key)] for key in range(ROWS)],
        "shown": [{"id": -key} for key in range(ROWS)],
        "photo": [None if key == 8 else random.Random(key).randbytes(SIZE) for key in range(ROWS)],
    }
)
WANTED = pa.table({"id": [5, 150], "note": ["a", "b"]})


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with ramet.open(tmp_path_factory.mktemp("sql"), sync=False) as store:
        store.create_table("pets", PETS, key="id", blobs=["photo"])
        store.create_table("wanted", WANTED, key="id")
        store.flush()
        yield store


@pytest.fixture(scope="module")
def plain():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        yield connection.register("pets", PETS).register("wanted", WANTED)


def counting_payloads(read):
    before = ramet.io_stats()["blob_read_bytes"]
    result = read()
    return result, round((ramet.io_stats()["blob_read_bytes"] - before) / SIZE)


@pytest.mark.parametrize(
    ("query", "params", "payloads"),
    [
        ("SELECT * FROM pets WHERE name LIKE '%t 77 %'", None, 1),
        ("FROM PETS p WHERE regexp_matches(p.name, ?) AND score > ?", [" 7. ", 60], 4),
        ("SELECT md5(photo), $x FROM pets WHERE id % 100 = $Y", {"x": "it's", "y": 1}, 2),
        ("SELECT photo FROM pets WHERE '12' IN tags OR split_part(name, ' ', 2) = '3'", None, 2),
        ("SELECT photo FROM pets WHERE name LIKE '%none%'", None, 0),
        ("SELECT id FROM pets WHERE name LIKE '% 1_ %' AND octet_length(photo) > 1", None, 10),
        ("SELECT photo FROM pets WHERE photo IS NOT NULL AND name LIKE '% _ %'", None, 8),
        ("SELECT sum(octet_length(photo)) FROM pets WHERE id % 50 = 0 LIMIT 1", None, 4),
        ("SELECT * FROM pets WHERE id = ? AND name = 'pet 3 x'", [3], 1),
        ("SELECT * FROM pets LIMIT 3", None, 3),
        ("SELECT * FROM pets WHERE id % 2 = ? LIMIT ? OFFSET ?", [1, 3, 60], 3),
        ("SELECT * FROM pets ORDER BY score DESC LIMIT 3", None, 3),
        ("SELECT photo FROM pets ORDER BY name NULLS FIRST, id LIMIT 3 OFFSET 1", None, 3),
        ("SELECT photo FROM pets WHERE score = (SELECT max(score) FROM pets)", None, 1),
        (
            "SELECT note, photo FROM (FROM pets WHERE id IN (SELECT id FROM wanted))"
            " JOIN wanted USING (id) ORDER BY note",
            None,
            2,
        ),
        ("WITH few AS (FROM pets WHERE id % 2 = 0) SELECT photo FROM few WHERE id < 4", None, 2),
        ("SELECT photo FROM (FROM pets LIMIT 4 OFFSET 20) WHERE id > 22", None, 4),
        ("(FROM pets LIMIT 1) UNION ALL (FROM pets WHERE name LIKE '% 44 %')", None, 2),
        ("SELECT count(*) FROM (FROM pets WHERE name LIKE '%1%')", None, 0),
        # What may not be chosen beforehand.
        ("SELECT photo, -id AS id FROM pets ORDER BY id LIMIT 2", None, ROWS),
        ("SELECT * REPLACE (-id AS id) FROM pets ORDER BY id LIMIT 2", None, ROWS),
        ("SELECT shown.id, photo FROM pets ORDER BY id LIMIT 2", None, ROWS),
        ("SELECT shown.*, photo FROM pets ORDER BY id LIMIT 2", None, ROWS),
        ("FROM pets LIMIT 1; FROM pets WHERE id % 99 = 1", None, ROWS),
        ("SELECT score, photo FROM pets ORDER BY 1 DESC LIMIT 2", None, ROWS),
        ("SELECT score, photo FROM pets ORDER BY ALL DESC LIMIT 2", None, ROWS),
        ("SELECT DISTINCT octet_length(photo) FROM pets ORDER BY ALL LIMIT 2", None, ROWS),
        ("SELECT photo, count(*) OVER () FROM pets LIMIT 2", None, ROWS),
        ("SELECT geomean(octet_length(photo) + id)::INT FROM pets LIMIT 2", None, ROWS),
        ("SELECT photo, unnest(tags) FROM pets LIMIT 2 OFFSET 3", None, ROWS),
        ("SELECT photo FROM pets WHERE octet_length(photo) IS NULL LIMIT 1", None, ROWS),
        ("SELECT photo FROM pets LIMIT 2%", None, ROWS),
        ("SELECT photo, id + 1 AS next FROM pets WHERE next % 70 = 0", None, ROWS),
        ("SELECT (SELECT photo FROM pets WHERE name LIKE '% 5 %')", None, ROWS),
        (
            "FROM wanted w, LATERAL (SELECT photo FROM pets WHERE id + 1 = w.id) ORDER BY id",
            None,
            ROWS,
        ),
        ("WITH pets AS (SELECT 1 AS id, 'a' AS photo) FROM pets WHERE id % 2 = 1", None, 0),
    ],
)
def test_a_query_reads_only_the_payloads_that_it_needs(db, plain, query, params, payloads):
    expected = plain.sql(query, params=params)
    relation = db.sql(query, params)
    rows, read = counting_payloads(relation.fetchall)
    assert (relation.columns, rows) == (expected.columns, expected.fetchall())
    assert read <= payloads


def test_chance_is_drawn_once(db):
    query = "SELECT id, photo FROM pets WHERE id > 8 ORDER BY random() LIMIT 3"
    rows, read = counting_payloads(db.sql(query).fetchall)
    assert (len(rows), read) == (3, 3)
    assert all(photo == PETS["photo"][key].as_py() for key, photo in rows)
    # Drawn twice, a chance of 0.4 would keep about 32 rows. Either way, 50 is 4 deviations off.
    assert len(db.sql("SELECT photo FROM pets WHERE random() < 0.4").fetchall()) > 50


def test_a_query_fails_as_it_would_have_and_leaves_the_table_whole(db):
    with pytest.raises(duckdb.ConversionException):
        db.sql("SELECT photo FROM pets WHERE name::INT = 1").fetchall()
    few = db.sql("FROM pets LIMIT 2")
    assert few.query("few", "SELECT count(*) FROM pets, few").fetchall() == [(2 * ROWS,)]


def test_a_relation_lets_go_of_its_store(tmp_path):
    before = len(os.listdir("/proc/self/fd"))
    with ramet.open(tmp_path) as store:
        store.create_table("pets", PETS.slice(0, 3), key="id", blobs=["photo"])
        assert len(store.sql("FROM pets LIMIT 2").fetchall()) == 2
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) <= before


KEYS = {
    "hidden": {},
    "composite": {"a": [1, 1, 2, 2], "b": pa.array(["x", "y", "x", "y"], pa.string_view())},
    "nanoseconds": {"a": pa.array(range(4), pa.timestamp("ns", "UTC"))},
    "uuid": {"a": pa.array([uuid.UUID(int=i).bytes for i in range(4)], pa.uuid())},
    "decimal": {"a": [Decimal(i) / 4 for i in range(4)]},
    "date": {"a": pa.array(range(4), pa.date32())},
}


@pytest.mark.disk_only
@pytest.mark.parametrize("kind", KEYS)
def test_rows_are_found_again_by_any_key(open_store, kind):
    store = open_store(sync=False)
    rows = pa.table(KEYS[kind] | {name: PETS[name][:4] for name in ("name", "photo")})
    table = store.create_table("t", rows, key=list(KEYS[kind]) or None, blobs=["photo"])
    store.flush()
    lazy = table.to_polars_lazy(["name", "photo"]).filter(pl.col("name").str.contains(" 2 "))
    for read in (
        store.sql("SELECT photo FROM t WHERE name LIKE '% 2 %'").fetchall,
        lambda: lazy.select("photo").collect().rows(),
    ):
        assert counting_payloads(read) == ([(PETS["photo"][2].as_py(),)], 1)
