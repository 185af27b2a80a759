"""Ordinary mistakes, which must be refused or come out right, and never lose anything quietly."""

import datetime
import io
from pathlib import Path

import numpy as np
import pytest
from cli_runner import INVALID

import ramet

pytestmark = pytest.mark.disk_only

ROWS = [{"id": 1, "n": 1234567890123456789, "photo": b"a"}, {"id": 2, "n": None, "photo": None}]


@pytest.fixture
def db(open_store):
    store = open_store()
    store.create_table("t", ROWS, key="id", blobs=["photo"])
    return store


def everything(table):
    return table.scan(table.schema.names).to_pylist()


def test_a_trip_through_pandas_keeps_large_integers_beside_nulls(db, open_store):
    db["t"].upsert(db["t"].scan().to_pandas())
    assert everything(open_store()["t"]) == ROWS


def test_a_copy_of_a_table_has_its_blob_columns(db, open_store, tmp_path):
    db.create_table("copy", db["t"], key="id")
    assert everything(open_store()["copy"]) == ROWS
    assert open_store()["copy"].get_blob(1, "photo") == b"a"
    ramet.write_file(db["t"], tmp_path / "t.parquet")
    assert ramet.read_file(tmp_path / "t.parquet").read_all().to_pylist() == ROWS


def test_sql_refuses_tables_whose_names_differ_only_in_case(db):
    db.create_table("T", [{"other": 1}])
    with pytest.raises(ramet.InvalidError, match="rename one"):
        db.sql('SELECT * FROM "t"')


def test_transactions_and_fixed_handles_remove_no_names(db, open_store):
    db.fork("side")
    db.tag("first")
    for handle in (db.transaction(), db.at(1)):
        for remove, name in [(handle.delete_branch, "side"), (handle.delete_tag, "first")]:
            with pytest.raises(ramet.InvalidError, match=r"transaction|read-only"):
                remove(name)
    for add in (db.transaction().tag, db.transaction().fork):
        with pytest.raises(ramet.InvalidError, match="transaction"):
            add("new")
    fresh = open_store()
    assert [ref["name"] for ref in fresh.branches() + fresh.tags()] == ["main", "side", "first"]


def test_a_time_before_the_first_commit_is_no_ref(db):
    with pytest.raises(ramet.NotFoundError, match="no commit yet"):
        db.restore(datetime.datetime(2020, 1, 1))


def test_an_upsert_needs_a_key(db, open_store):
    table = db.create_table("plain", [{"a": 1}])
    with pytest.raises(ramet.InvalidError, match="no key to upsert by"):
        table.upsert(table.scan().to_arrow())
    table.upsert([row | {"a": 2} for row in table.scan(["_id"]).to_pylist()])
    assert everything(open_store()["plain"]) == [{"a": 2}]


def test_a_dict_of_columns_makes_no_table(db):
    with pytest.raises(ramet.InvalidError, match="looks like columns"):
        db.create_table("c", {"id": [1, 2], "x": np.zeros(2)})


def test_odd_locations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    ramet.open("~/mine").close()
    with pytest.raises(ramet.InvalidError, match="s3://bucket/prefix"):
        ramet.open(Path("s3://bucket/store"))
    with pytest.raises(ramet.NotFoundError, match='only the branch "main"'):
        ramet.open("new", branch="dev")
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_a_merge_takes_a_handle(db, open_store):
    side = db.fork("side")
    side["t"].delete(keys=[2])
    db.merge(side)
    assert everything(open_store()["t"]) == ROWS[:1]


def test_a_fill_takes_paths_and_explains_bad_values(db, open_store, tmp_path):
    (tmp_path / "photo").write_bytes(b"from a file")
    db["t"].fill_column("photo", lambda rows: [tmp_path / "photo"] * len(rows), ["id"])
    assert open_store()["t"].get_blob(2, "photo") == b"from a file"
    with pytest.raises(ramet.InvalidError, match="column 'mixed'"):
        db["t"].fill_column("mixed", lambda rows: [1, "a"], ["id"])


@pytest.mark.parametrize("content", [io.BytesIO(b"abc"), Path("a.png"), np.arange(2000)])
def test_a_context_stores_no_description_in_place_of_content(tmp_path, content):
    with pytest.raises(ramet.InvalidError, match="pass its bytes"):
        ramet.Context.create(str(tmp_path / "memory")).add("user", content)


@pytest.mark.parametrize("dest", ["s", "s/ramet.json", "s/new/deeper.csv", "link/data.csv"])
def test_an_export_stays_out_of_the_store(cli, dest):
    ramet.open(cli.folder / "s").create_table("t", ROWS, key="id")
    (cli.folder / "link").symlink_to("s")
    assert "inside the store" in cli.error(INVALID, "export", "s", "t", dest, "--format", "csv")
    assert everything(ramet.open(cli.folder / "s")["t"]) == ROWS


def test_addresses_stay_text_and_spaced_digits_get_a_note(cli):
    (cli.folder / "in.csv").write_text("ip,n\n192.168.100.200,555 123 456\n172.217.160.142,7\n")
    assert b"spaces between the thousands" in cli.run("import", "s", "t", "in.csv").stderr
    assert cli.table().to_pylist()[0] == {"ip": "192.168.100.200", "n": 555123456}
