"""DuckDB, Polars, pandas and notebooks."""

import base64
import io
import math
import re
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

import ramet

pytestmark = pytest.mark.disk_only

col = pl.col

AWKWARD = pa.table(
    {
        "id": range(6),
        "n": pa.array([1, None, -3, 127, 0, 1], pa.int8()),
        "f": [math.nan, None, -0.0, 0.0, 1.5, math.inf],
        "g": pa.array([0.1, 0.2, None, math.nan, -1, 0.1], pa.float32()),
        "s": ["a", None, "", "it's", "a%b", "é"],
        "c": pa.array(["z", "a", None, "z", "m", "a"]).dictionary_encode(),
        "b": [True, False, None, True, False, None],
        "d": pa.array([0, 1, None, -1, 20000, 1], pa.date32()),
        "t": pa.array([0, 1, None, -1, 2, 1], pa.timestamp("s")),
        "z": pa.array([0, 1, None, -1, 2, 1], pa.timestamp("ms", "Europe/Paris")),
        "m": [Decimal("1.50"), None, Decimal("-2.25"), Decimal(0), Decimal(1), Decimal(2)],
        "r": [{"x": 1}, None, {"x": None}, {"x": 2}, {"x": 3}, {"x": 1}],
        'odd "name"?': [1, 2, 3, 4, 5, 6],
    }
)


@pytest.fixture
def db(open_store):
    return open_store(sync=False, auto_maintain=False)


@pytest.fixture
def awkward(db):
    table = db.create_table("awkward", AWKWARD, key="id")
    db.flush()
    return table


@pytest.fixture
def connection():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        yield connection


@pytest.fixture
def wide(db):
    """A table whose reads all reach the disk."""
    noise = np.random.default_rng(0).random((4, 200_000))
    rows = pa.table({"id": np.arange(200_000), **dict(zip("abcd", noise, strict=True))})
    table = db.create_table("wide", rows, key="id")
    db.flush()
    ramet.set_cache_size(0)
    return table


def bytes_read(query):
    before = ramet.io_stats()["data_read_bytes"]
    query()
    return ramet.io_stats()["data_read_bytes"] - before


def assert_pushes_down(everything, one_column, few_rows):
    whole = bytes_read(everything)
    assert 0 < bytes_read(one_column) < whole / 3
    assert 0 < bytes_read(few_rows) < whole / 20


def test_duckdb_answers_as_it_does_without_pushdown(awkward, connection):
    connection.register("source", AWKWARD)
    connection.execute("CREATE TABLE plain AS FROM source")
    for condition in [
        "n = 1",
        "n != 1",
        "n > 300",
        "n IS NULL",
        "n IN (1, 0, 127)",
        "n NOT IN (1, 127, 5)",
        "n < 0 OR s IS NULL",
        "n IN (1, NULL)",
        "f > 1",
        "f = 0",
        "f <= 0",
        "f = 'nan'",
        "NOT (f < 1)",
        "f IN (0, 1.5, 7)",
        "g = 0.1",
        "g < 0.2",
        "s = 'it''s'",
        "s >= 'a'",
        "s LIKE 'a%'",
        "c = 'z'",
        "c < 'n'",
        "b",
        "NOT b",
        "d BETWEEN '1970-01-01' AND '1970-01-02'",
        "t > '1970-01-01 00:00:00.5'",
        "z <= '1970-01-01 00:00:00.0015+00'",
        "m > 1.499",
        "m = 1.5",
        "r.x = 1",
        "r.x IS NULL",
        '"odd ""name""?" > 4',
    ]:
        query = f"SELECT id FROM {{}} WHERE {condition} ORDER BY id"
        expected = connection.sql(query.format("plain")).fetchall()
        assert connection.sql(query.format("awkward")).fetchall() == expected, condition


def test_pyarrow_filters_keep_pyarrows_meaning(awkward):
    n, f = pc.field("n"), pc.field("f")
    for expression in [
        ~(f > 1),
        ~(f <= 0),
        f != math.nan,
        f.is_null(nan_is_null=True),
        ~n.isin([1]),
        n.isin([1, None]),
        ~((n > 0) & (n - 1 > 5)),
        (n > 100) | (n - 1 == 0),
        pc.scalar(0) < n,
        pc.field(1) == 1,
    ]:
        found = awkward.scanner(["id"], expression).to_reader().read_all()
        assert found["id"].to_pylist() == AWKWARD.filter(expression)["id"].to_pylist(), expression


def test_pyarrow_cannot_mistake_a_table_for_an_empty_dataset(awkward):
    assert not hasattr(awkward, "to_table")
    with pytest.raises(OSError, match="scan"):
        ds.Scanner.from_dataset(awkward).to_table()
    assert pa.table(awkward).num_rows == 6


def test_duckdb_reads_only_what_it_needs(db, wide, connection):
    connection.register("wide", wide)
    for sql in (db.sql, connection.sql):
        assert_pushes_down(
            sql("SELECT sum(a + b + c + d) FROM wide").fetchall,
            sql("SELECT sum(a) FROM wide").fetchall,
            sql("SELECT sum(a + b + c + d) FROM wide WHERE id IN (7, 9, 500)").fetchall,
        )


def test_a_variable_is_pushed_into(wide, connection):
    by_name = wide  # noqa: F841
    whole = connection.sql("SELECT sum(a + b + c + d) FROM by_name")
    few = connection.sql("SELECT sum(a + b + c + d) FROM by_name WHERE id < 10")
    assert 0 < bytes_read(few.fetchall) < bytes_read(whole.fetchall) / 20


def test_sql_joins_repeats_and_is_fixed_to_one_version(db, awkward):
    db.create_table("my files", [{"id": 1, "data": b"abc"}], key="id", blobs=["data"])
    joined = db.sql("SELECT count(*) FROM awkward x JOIN awkward y USING (n)")
    awkward.delete(keys=[0])
    assert joined.aggregate("max(#1)").fetchall() == joined.fetchall() == [(7,)]
    query = 'SELECT octet_length(data) FROM "my files" JOIN awkward USING (id) WHERE id = ?'
    assert db.sql(query, [1]).fetchall() == [(3,)]
    copy = db.create_table("copy", db.sql("SELECT id FROM awkward"), key="id")
    assert len(copy) == 5


def test_polars_answers_as_it_does_without_pushdown(awkward):
    lazy, plain = awkward.to_polars_lazy(), pl.DataFrame(AWKWARD)
    for predicate in [
        col("n") == 1,
        col("n") > 0.5,
        col("n") == 300,
        col("n").is_null(),
        col("n").is_in([1, 127]),
        col("n").is_in([1, None], nulls_equal=True),
        ~col("n").is_in([1], nulls_equal=True),
        col("n").is_between(0, 127, closed="none"),
        ~col("n").is_between(0, 1, closed="left"),
        (col("n") < 0) | col("s").is_null(),
        ~((col("n") > 0) & (col("n") % 2 == 0)),
        (col("n") & col("id")) > 0,
        col("n") > col("id"),
        col("n") > col("n").mean(),
        col("n").ne_missing(1),
        col("f") > 1,
        col("f") == 0,
        col("f") == math.nan,
        col("f") < math.inf,
        col("g") == 0.1,
        col("g") > 0.1,
        col("s") >= "a",
        col("s").str.starts_with("a%"),
        ~col("s").str.starts_with("_"),
        col("c") == "z",
        col("c") < "n",
        col("b"),
        ~col("b"),
        col("d") <= date(1970, 1, 1),
        col("t") > datetime(1970, 1, 1, 0, 0, 0, 500_000),
        col("z").dt.convert_time_zone("UTC") > datetime(1970, 1, 1, tzinfo=UTC),
        col("m") > Decimal("1.499"),
        col("r").struct.field("x") == 1,
        col("r").struct.field("x").is_null(),
        col('odd "name"?') > 4,
    ]:
        found = lazy.filter(predicate).select("id").collect()
        assert found["id"].to_list() == plain.filter(predicate)["id"].to_list(), predicate


def test_lazy_polars_limits_joins_and_is_fixed_to_one_version(awkward):
    lazy = awkward.to_polars_lazy(["id", "n"])
    awkward.delete(keys=[0])
    assert lazy.head(3).filter(col("n") == 1).collect()["id"].to_list() == [0]
    assert lazy.filter(col("n") == 1).head(2).collect()["id"].to_list() == [0, 5]
    assert lazy.join(lazy, on="n").select(pl.len()).collect().item() == 7
    assert lazy.filter(col("id") > 99).collect().schema == {"id": pl.Int64, "n": pl.Int8}


def test_polars_reads_only_what_it_needs(wide):
    lazy = wide.to_polars_lazy()
    for few in (col("id").is_between(5, 9), col("id").is_in([7, 9]) & (col("a").sin() > 0)):
        assert_pushes_down(lazy.collect, lazy.select("a").collect, lazy.filter(few).collect)


def test_polars_frames_round_trip(db, open_store):
    frame = pl.DataFrame(
        {
            "id": [1, 2],
            "text": ["longer than twelve bytes", None],
            "category": pl.Series(["b", "a"], dtype=pl.Categorical),
            "level": pl.Series(["low", None], dtype=pl.Enum(["none", "low", "high"])),
            "when": pl.Series([1, None], dtype=pl.Datetime("ns", "Asia/Tokyo")),
            "vector": pl.Series([[1, 2], None], dtype=pl.Array(pl.Float32, 2)),
        }
    )
    db.create_table("t", frame, key="id").upsert(frame.lazy())
    for _ in ("logged", "flushed"):
        table = open_store()["t"]
        polars.testing.assert_frame_equal(table.scan().to_polars(), frame)
        polars.testing.assert_frame_equal(table.to_polars_lazy().collect(), frame)
        db.flush()


def test_pandas_frames_round_trip(db, open_store):
    frame = pd.DataFrame(
        {
            "id": [1, 2],
            "text": ["a", None],
            "count": pd.array([1, None], "Int64"),
            "level": pd.Categorical(["low", None], ["none", "low", "high"], ordered=True),
            "when": pd.to_datetime([1, None], utc=True).tz_convert("Asia/Tokyo"),
        }
    )
    db.create_table("t", frame, key="id")
    for _ in ("logged", "flushed"):
        pd.testing.assert_frame_equal(open_store()["t"].scan().to_pandas(), frame)
        db.flush()


def test_only_a_named_pandas_index_is_stored(db):
    frame = pd.DataFrame({"id": [5, 6, 8], "a": [1, 2, 3]})
    assert db.create_table("range", frame).schema.names == ["id", "a"]
    assert db.create_table("picked", frame.iloc[[2, 0, 1]]).schema.names == ["id", "a"]
    assert db.create_table("named", frame.set_index("id"), key="id").get(8) == {"id": 8, "a": 3}


def test_a_pandas_column_of_paths_is_ingested(db, tmp_path):
    (tmp_path / "file").write_bytes(b"content")
    frame = pd.DataFrame({"data": [tmp_path / "file", math.nan, b"raw"], "id": [1, 2, 3]})
    table = db.create_table("t", frame, key="id")
    assert table.get_blobs([1, 2, 3], "data") == [b"content", None, b"raw"]


def test_a_missing_extra_says_what_to_install(db, awkward, monkeypatch):
    calls = {
        "duckdb": lambda: db.sql("SELECT 1"),
        "polars": awkward.to_polars_lazy,
        "pandas": awkward.scan().to_pandas,
    }
    for name, call in calls.items():
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, name, None)
            with pytest.raises(ImportError, match=re.escape(f"pip install 'ramet[{name}]'")):
                call()


def embedded_images(page):
    return [base64.b64decode(data) for data in re.findall(r';base64,([^"]*)"', page)]


def test_the_notebook_view_escapes_all_text(db):
    markup = "<b title='x'>&"
    rows = [{markup: markup, "nested": {markup: [markup]}, "data": b"<svg></svg>"}] * 12
    page = db.create_table(markup, rows, blobs=["data"])._repr_html_()
    tags = set(re.findall(r"</?(\w+)", page))
    assert tags == {"table", "caption", "thead", "tbody", "tr", "th", "td", "br", "small", "i"}
    assert "&lt;b title=&#x27;x&#x27;&gt;&amp;: 12 rows" in page
    assert page.count("11 bytes") == 10


def test_the_notebook_view_shows_thumbnails(db, monkeypatch):
    image = pytest.importorskip("PIL.Image")
    photo = io.BytesIO()
    image.new("RGB", (960, 480), "red").save(photo, "jpeg")
    rows = [{"a": 1, "b": 1, "data": photo.getvalue()}, {"a": 1, "b": 2, "data": None}]
    table = db.create_table("t", rows, key=["a", "b"], blobs=["data"])
    (thumbnail,) = embedded_images(table._repr_html_())
    assert image.open(io.BytesIO(thumbnail)).size == (96, 48)
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert embedded_images(table._repr_html_()) == [photo.getvalue()]
