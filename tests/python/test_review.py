"""Commit ids as refs, tag messages, and reviewing a branch before it is merged."""

import base64
import io
import os
import pty
import subprocess
import sys
from datetime import timedelta

import pyarrow as pa
import pytest
from cli_runner import CONFLICT

import ramet

pytestmark = pytest.mark.disk_only


@pytest.fixture
def db(open_store):
    db = open_store(sync=False)
    rows = [{"id": n, "label": f"l{n}", "score": n, "data": bytes([n]) * 5000} for n in range(4)]
    db.create_table("t", rows, key="id", blobs=["data"])
    return db


@pytest.fixture
def trial(db):
    trial = db.fork("trial")
    trial["t"].upsert([{"id": 1, "label": "new", "data": b"changed"}])
    trial["t"].insert({"id": 9, "label": "nine"})
    trial["t"].delete(keys=[2])
    db["t"].update({"score": 30}, where="id = 3")
    return trial


def test_a_commit_id_or_its_end_names_the_commit_on_any_branch(db, trial, open_store):
    for commit in trial.log():
        wanted = trial.at(commit["version"])["t"].scan().to_pylist()
        for ref in (commit["id"], commit["id"][-12:], commit["id"][-20:].upper()):
            assert db.at(ref)["t"].scan().to_pylist() == wanted
            assert open_store(at=ref).log(1)[0]["id"] == commit["id"]
    for ref in (commit["id"][:12], commit["id"][-11:] + "x", "0" * 11 + "7"):
        with pytest.raises(ramet.NotFoundError):
            db.at(ref)


def test_a_name_wins_over_an_id_and_a_tag_keeps_an_id_alive(db):
    first = db.log()[0]["id"]
    second = db["t"].delete(keys=[0]).id
    third = db["t"].delete(keys=[1]).id
    db.tag("kept", first)
    db.cleanup(older_than=timedelta(0))
    assert [len(db.at(ref)["t"]) for ref in (first, third)] == [4, 2]
    with pytest.raises(ramet.NotFoundError, match="no retained commit"):
        db.at(second)
    db.tag(first)
    assert len(db.at(first)["t"]) == 2


def test_a_tag_takes_a_message(db, open_store, cli):
    db.tag("a", message="Première")
    db.tag("b")
    cli.run("tag", db.uri, "c", "-m", "From the command")
    assert [t["message"] for t in open_store().tags()] == ["Première", None, "From the command"]


@pytest.mark.parametrize("flushed", [False, True])
def test_a_diff_from_the_base_has_old_values_and_changed_columns(db, trial, flushed):
    if flushed:
        trial.flush()
    assert 3 in trial["t"].diff("main")["id"].to_pylist()
    changes = trial["t"].diff("main", ["label"], from_base=True, old=True)
    changes.validate(full=True)
    assert [tuple(row.values()) for row in changes.to_pylist()] == [
        (1, "new", "update", {"id": 1, "label": "l1"}, ["label", "data"]),
        (9, "nine", "insert", None, []),
        (2, "l2", "delete", {"id": 2, "label": "l2"}, []),
    ]
    first = trial["t"].diff(trial.merge_base("main"), ["data"], old=True).to_pylist()[0]
    assert (first["data"], first["_old"]["data"]) == (b"changed", b"\1" * 5000)
    trial["t"].add_column("extra", pa.int8())
    trial["t"].drop_column("score")
    assert trial["t"].diff_stat("main", from_base=True) == {
        "inserted": 1,
        "updated": 1,
        "deleted": 1,
        "columns_added": ["extra"],
        "columns_dropped": ["score"],
        "columns_updated": {"label": 1, "data": 1},
    }


def test_old_values_stay_with_their_rows_across_batches(open_store):
    db = open_store(sync=False)
    sizes = [(1 << 20) if n % 250 == 0 else 1 for n in range(10_000)]
    rows = {"id": range(10_000), "v": [bytes([n % 251]) * size for n, size in enumerate(sizes)]}
    table = db.create_table("t", pa.table(rows), key="id", blobs=["v"])
    table.upsert(pa.table({"id": range(12_000), "v": [b"new"] * 12_000}))
    changes = table.diff(1, ["v"], old=True)
    assert changes["id"].num_chunks > 2
    olds = [old and old["v"] for old in changes.sort_by("id")["_old"].to_pylist()]
    assert olds == rows["v"] + [None] * 2000
    assert table.diff(0, old=True)["_old"].null_count == 12_000


def test_a_dry_run_writes_nothing_and_foretells_the_merge(db, trial, open_store, cli, tmp_path):
    trial["t"].upsert(pa.table({"id": range(3, 9000), "label": ["many"] * 8997}))
    trial.close()
    files = sorted(tmp_path.rglob("*"))
    foretold = open_store(read_only=True).merge("trial", dry_run=True)
    assert f"change {foretold.rows} rows" in cli.text("merge", db.uri, "trial", "--dry-run")
    assert (foretold.version, foretold.id) == (db.version, "")
    assert sorted(tmp_path.rglob("*")) == files
    other = db.fork("other")
    assert db.merge("trial").rows == foretold.rows == 8999
    other["t"].update({"label": "mine"}, where="id = 1")
    with pytest.raises(ramet.ConflictError) as caught:
        other.merge("trial", dry_run=True)
    assert [(c["key"], c["ours"], c["theirs"]) for c in caught.value.conflicts] == [
        (1, "mine", "new")
    ]
    cli.run("merge", db.uri, "trial", "-b", "other", "--dry-run", code=CONFLICT)


def test_a_terminal_shows_old_and_new(db, trial, cli):
    arguments = ["diff", db.uri, "t", "main", "-b", "trial", "--from-base"]
    assert "→" not in cli.text(*arguments) and "l1 → new" in cli.text(*arguments, "--old")
    assert cli.json(*arguments, "--stat")["updated"] == 1
    ours, theirs = pty.openpty()
    subprocess.run([cli.command, *arguments], stdout=theirs, check=True)
    assert "l1 → new" in os.read(ours, 4096).decode()
    os.close(ours), os.close(theirs)


def test_a_notebook_shows_the_images_of_scans_searches_and_diffs(open_store, monkeypatch):
    image = pytest.importorskip("PIL.Image")
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    shell = type("Shell", (), {"display_formatter": formatter})
    monkeypatch.setattr(sys.modules["IPython"], "get_ipython", shell)

    def png(red):
        image.new("RGB", (4, 4), (red, 0, 0)).save(file := io.BytesIO(), "png")
        return file.getvalue()

    def reds(value):
        html = formatter.format(value)[0]["text/html"]
        assert "<b>" not in html
        pictures = [base64.b64decode(part.split('"')[0]) for part in html.split("base64,")[1:]]
        return [image.open(io.BytesIO(data)).getpixel((0, 0))[0] for data in pictures]

    rows = [{"id": n, "text": f"<b> word{n}", "image": png(n)} for n in range(3)]
    table = open_store().create_table("t", rows, key="id", blobs=["image"])
    found = table.search(text="word1", text_column="text")
    assert reds(table.scan(where="id > 0")) == [1, 2] and reds(table.scan(["text"])) == []
    table.upsert({"id": 1, "image": png(100)})
    table.delete(keys=[2])
    assert reds(found) == [1]
    assert reds(table.diff(1)) == [100, 2] and reds(table.diff(1, old=True)) == [1, 100, 2]
    assert "text/html" not in formatter.format(pa.table({"a": [1]}))[0]
