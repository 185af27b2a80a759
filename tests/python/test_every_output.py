"""Every stored type, alone and nested, comes out of every output with its values."""

import decimal

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from stored_types import check_columns, every_column

import ramet

ROWS = every_column()


@pytest.fixture(scope="module", params=["log", "parquet", "arrow"])
def table(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("types")
    with ramet.open(folder, auto_maintain=False) as store:
        store.create_table("t", ROWS, key="id", format=request.param.replace("log", "parquet"))
        if request.param != "log":
            store.flush()
    with ramet.open(folder) as store:
        yield store["t"]


def through_file(table, name, format):
    path = f"{table.store.uri}.{format}"
    ramet.write_file(table.scan([name]), path, format)
    return ramet.read_file(path).read_all()[name].to_pylist()


ALL_ROWS = {
    "get": lambda t, name: [t.get(key, [name])[name] for key in range(3)],
    "get_many": lambda t, name: t.get_many(range(3), [name])[name].to_pylist(),
    "take": lambda t, name: t.take(range(3), [name])[name].to_pylist(),
    "scan": lambda t, name: [row[name] for row in t.scan([name]).to_pylist()],
    "diff": lambda t, name: t.diff(0, [name])[name].to_pylist(),
    "parquet file": lambda t, name: through_file(t, name, "parquet"),
    "arrow file": lambda t, name: through_file(t, name, "arrow"),
    "pandas": lambda t, name: t.scan([name]).to_pandas()[name],
    "polars": lambda t, name: t.scan([name]).to_polars()[name].to_list(),
}


@pytest.mark.parametrize("output", ALL_ROWS)
def test_outputs(table, output):
    check_columns(ROWS, lambda name: ALL_ROWS[output](table, name))


def test_lazy_polars_with_a_filter(table):
    frame = table.to_polars_lazy().filter(pl.col("id") > 0).collect()
    check_columns(ROWS, lambda name: frame[name].to_list(), slice(1, None))


@pytest.mark.parametrize("first", [0, 1])
def test_sql(table, first):
    where = "WHERE id > 0" if first else ""
    for relation in (
        table.store.sql(f"SELECT * FROM t {where}"),
        duckdb.connect().register("t", table).sql(f"SELECT * FROM t {where}"),
    ):
        got = relation.to_arrow_table()
        check_columns(ROWS, lambda n, got=got: got[n].to_pylist(), slice(first, None))


def test_a_notebook_shows_every_column(table):
    assert "a longer text than a view holds" in table._repr_html_()


def test_a_frame_that_came_out_goes_in_again(table, tmp_path):
    with ramet.open(tmp_path) as store:
        copy = store.create_table("t", table.scan().to_polars(), key="id")
        check_columns(ROWS, lambda name: copy.scan([name]).to_pandas()[name])


def test_a_decimal_that_sql_cannot_hold_fails_only_the_queries_that_read_it(tmp_path):
    wide = pa.array([decimal.Decimal(10**50), 1], pa.decimal256(60, 0))
    with ramet.open(tmp_path) as store:
        store.create_table("t", pa.table({"id": [1, 2], "wide": wide}), key="id")
        assert store.sql("SELECT sum(id) FROM t").fetchall() == [(3,)]
        assert store.sql("SELECT wide FROM t WHERE id = 2").fetchall() == [(1,)]
        with pytest.raises(Exception, match="column 'wide' has a value that decimal128"):
            store.sql("SELECT wide FROM t").fetchall()
        assert store["t"].schema.field("wide").type == wide.type


def test_sql_is_not_troubled_by_tables_that_it_does_not_name(tmp_path):
    with ramet.open(tmp_path) as store:
        for name in ("odd", "ODD", "t", 'two "words"'):
            store.create_table(name, [{"n": len(name)}])
        assert store.sql('SELECT * FROM T, "two ""words"""').fetchall() == [(1, 11)]
        with pytest.raises(ramet.InvalidError, match="cannot tell the tables"):
            store.sql("SELECT * FROM odd")
        store.drop_table("ODD")
        assert len(store.sql("SHOW TABLES").fetchall()) == 3


def test_pandas_does_not_round_integers_inside_containers(tmp_path):
    large = 2**60 + 1
    rows = [{"list": [large, None], "struct": {"n": large}}, {"list": [], "struct": {"n": None}}]
    with ramet.open(tmp_path) as store:
        frame = store.create_table("t", rows).scan().to_pandas()
    assert (int(frame["list"][0][0]), int(frame["struct"][0]["n"])) == (large, large)
