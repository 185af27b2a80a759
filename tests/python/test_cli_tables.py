"""The command's update, alter, drop, history and sql, and its disk cache."""

import json
import os
import shutil

import pytest
from cli_runner import INVALID, NOT_FOUND, USAGE, Cli


@pytest.fixture(autouse=True)
def pets(cli):
    cli.load("id,name,age,fax\n1,Tom,3,x\n2,=Rex,5,y\n", "--key", "id", "--schema", "age:int8")


def test_update(cli):
    settings = ["--set", "age = age + 1", "--set", '"name"=fax', "--set", "fax = name || '='"]
    assert cli.json("update", "s", "t", "2", *settings)["rows"] == 1
    assert cli.table().to_pylist()[1] == {"id": 2, "name": "y", "age": 6, "fax": "=Rex="}
    cli.error(INVALID, "update", "s", "t", "--set", "age = age * 30", "--where", "true")
    cli.error(USAGE, "update", "s", "t", "--set", "age = 1")
    cli.error(USAGE, "update", "s", "t", "1", "--set", "age")
    cli.error(USAGE, "update", "s", "t", "1")
    assert cli.column("age") == [3, 6]


def test_alter_is_one_commit(cli):
    changes = ["--drop", "fax", "--rename", "name=pet", "--widen", "age:int32"]
    added = ["--add", "tags:list<string>", "--default", '["new"]']
    assert cli.json("alter", "s", "t", *changes, *added, "-m", "Tidy")["version"] == 2
    table = cli.table()
    assert table.to_pylist()[0] == {"id": 1, "pet": "Tom", "age": 3, "tags": ["new"]}
    assert str(table["age"].type) == "int32"
    cli.run("alter", "s", "t", "--add", "photo:binary", "--blob", "--name", "pets")
    assert cli.json("info", "s", "pets")["blobs"] == ["photo"]


@pytest.mark.parametrize(
    ("code", "options"),
    [
        (USAGE, []),
        (USAGE, ["--drop", "fax", "--rename", "name"]),
        (USAGE, ["--drop", "fax", "--add", "n:number"]),
        (USAGE, ["--drop", "fax", "--default", "1"]),
        (INVALID, ["--drop", "fax", "--add", "n:int8", "--default", "many"]),
        (INVALID, ["--drop", "fax", "--widen", "name:int8"]),
        (NOT_FOUND, ["--drop", "fax,absent"]),
    ],
)
def test_an_alter_that_fails_changes_nothing(cli, code, options):
    cli.error(code, "alter", "s", "t", *options)
    assert cli.column("fax") == ["x", "y"]


def test_drop(cli):
    cli.run("drop", "s", "t")
    cli.error(NOT_FOUND, "drop", "s", "t")
    assert cli.column("id", "--at", "1") == [1, 2]


def test_history(cli):
    cli.load("id,age\n1,4\n", "--upsert", "-m", "Birthday")
    rows = map(json.loads, cli.text("history", "s", "t", "1", "--json", "-c", "age").splitlines())
    changes = [(row["age"], row["_change"], row["_message"]) for row in rows]
    assert changes == [(3, "insert", None), (4, "update", "Birthday")]


def test_sql_prints_as_scan_does(cli):
    cli.run("delete", "s", "t", "2")
    options = ["--at", "1", "--format", "csv", "--guard-formulas", "--lock-timeout", "1m"]
    assert cli.text("sql", "s", "from t", *options) == cli.text("scan", "s", "t", *options)
    assert cli.text("sql", "s", "select max(age) as n from t") == "n\n3\n"
    assert "absent" in cli.error(INVALID, "sql", "s", "from absent")
    assert "Traceback" not in cli.error(NOT_FOUND, "sql", "nowhere", "select 1")


def test_sql_says_what_to_install(cli):
    alone = Cli(shutil.copy(cli.command, cli.folder / "alone"), cli.folder)
    message = alone.error(INVALID, "sql", "s", "from t", env=os.environ | {"PATH": str(cli.folder)})
    assert message.count("\n") == 1
    assert "pip install 'ramet[duckdb]'" in message


def test_disk_cache(cli, s3_uri):
    cli.write("in/a", os.urandom(1 << 20))
    cli.run("import", s3_uri, "t", "in")
    cat = ["cat", s3_uri, "t", "a", "data", "--disk-cache", "cache", "--disk-cache-bytes", "1GiB"]
    first = cli.run(*cat).stdout
    kept = sum(path.stat().st_size for path in (cli.folder / "cache").rglob("*") if path.is_file())
    assert kept >= 1 << 20
    assert first == cli.run(*cat).stdout == (cli.folder / "in/a").read_bytes()
