"""Erasing: what is selected, what is reported, and what it means for everything else."""

import os
import pty
import re
import subprocess
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest
from cli_runner import CONFLICT, USAGE
from erasing import (
    SCHEMA,
    key,
    marker,
    payload,
    people,
    person,
    stored_files,
    traces,
    versions,
    without,
)
from format_columns import Input
from format_reader import Reader
from format_residue import files_of, footer_size, history_of, sidecar_entries

import ramet

NOW = timedelta(0)


@pytest.fixture
def store(tmp_path):
    with ramet.open(tmp_path / "store", sync=False, auto_maintain=False) as store:
        yield store


def erase_owner(store, number, table="people", **options):
    return store.erase(table, where="owner = ?", params=[marker(number)], **options)


def ids(table):
    return table.scan(["id"]).to_arrow()["id"].to_pylist()


def test_a_dry_run_tells_what_would_go_and_changes_nothing(store):
    table = people(store, [person(1)])
    store.tag("before")
    store.fork("early")
    table.insert([person(0, size=5000), person(2, size=5000)])
    store.flush()
    store.tag("with")
    store.fork("late")
    files = files_of(store.uri)
    with ramet.open(store.uri, read_only=True) as reader:
        plan = erase_owner(reader, 0, dry_run=True)
    assert files_of(store.uri) == files
    assert (plan["keys"], plan["branches"], plan["tags"]) == ([key(0)], ["main", "late"], ["with"])
    holding = sum(len(files[name]) for name in traces(store.uri, [0]) if "checkpoints" not in name)
    assert holding <= plan["bytes"] < sum(map(len, files.values()))
    done = erase_owner(store, 0, message="Request 7")
    assert done["bytes_written"] > 0
    assert done == plan | {"dry_run": False, "bytes_written": done["bytes_written"]}
    assert [(entry["message"], entry["finished"]) for entry in store.erasures()] == [
        ("Request 7", True)
    ]


def test_a_filter_that_selects_nothing_or_is_wrong_changes_nothing(store):
    people(store, [person(0)])
    files = files_of(store.uri)
    assert erase_owner(store, 1)["keys"] == []
    assert store.erase("people", keys=[])["keys"] == []
    with pytest.raises(ramet.Error, match='did you mean "owner"'):
        store.erase("people", where="ownr = 'x'")
    with pytest.raises(ramet.NotFoundError, match='did you mean "people"'):
        store.erase("poeple", keys=[key(0)])
    with pytest.raises(ramet.InvalidError, match='key column "id"'):
        store.erase("people", keys=[7])
    with pytest.raises(ramet.InvalidError, match="exactly one"):
        store.erase("people")
    with pytest.raises(ramet.InvalidError, match="fixed to version"):
        store.at(1).erase("people", keys=[key(0)])
    with store.transaction() as transaction, pytest.raises(ramet.InvalidError, match="transaction"):
        transaction.erase("people", keys=[key(0)])
    assert files_of(store.uri) == files


def test_a_filter_follows_columns_and_tables_by_their_ids(store):
    rows = [{"id": 1, "a": "x", "b": "y"}, {"id": 2, "a": "y", "b": "x"}]
    table = store.create_table("t", rows, key="id")
    table.update({"a": "gone", "b": "gone"}, where="true")
    for old, new in ["ac", "ba", "cb"]:
        table.rename_column(old, new)
    store.rename_table("t", "renamed")
    assert store.erase("t", where="a = 'x'", dry_run=True)["keys"] == [2]
    store.create_table("t", rows, key="id")
    assert store.erase("renamed", where="c = 'x'", dry_run=True)["keys"] == [1]
    assert store.erase("t", where="b = 'x'")["keys"] == [2]
    assert (ids(table), ids(store["t"])) == ([1, 2], [1])
    table.drop_column("a")
    table.add_column("a", pa.string())
    assert store.erase("renamed", where="a = 'x' OR b = 'x'", dry_run=True)["keys"] == [1]


def test_dropped_tables_and_columns_are_searched(store):
    people(store, [person(0), person(1)]).drop_column("owner")
    store.drop_table("people")
    store.create_table("people", [{"number": 1}], key="number")
    report = erase_owner(store, 0)
    assert (report["keys"], report["unreachable"]["tables"]) == ([key(0)], 1)
    assert traces(store.uri, [0]) == []


@pytest.mark.parametrize("expired", [False, True])
def test_a_key_that_branches_inserted_apart_is_left_to_keys(store, expired):
    table = store.create_table("t", [{"id": 1, "name": "Ada"}], key="id")
    side = store.fork("side")
    table.insert([{"id": 2, "name": "Ada"}, {"id": 3, "name": "Ada"}])
    side["t"].insert({"id": 2, "name": "Bo"})
    if expired:
        store.cleanup(NOW)
    else:
        side.merge("main", on_conflict="ours")
    report = store.erase("t", where="name = 'Ada'")
    assert (report["keys"], report["ambiguous_keys"]) == ([1, 3], [2])
    assert ids(store.branch("side")["t"]) == [2]
    store.erase("t", keys=[2])
    assert ids(table) == ids(store.branch("side")["t"]) == []


def test_a_deleted_row_that_has_expired_is_still_found(store):
    table = people(store, map(person, range(9)))
    store.flush()
    table.delete(keys=[key(0)])
    table.update({"owner": "somebody else"}, keys=[key(1)])
    store.cleanup(NOW)
    assert erase_owner(store, 0)["keys"] == [key(0)]
    assert traces(store.uri, [0]) == []
    assert erase_owner(store, 1)["ambiguous_keys"] == [key(1)]


def test_what_is_left_of_a_row_that_is_long_gone_goes_with_its_key(store):
    table = people(store)
    rows = [[person(n, size=5000) for n in range(first, 400, 40)] for first in range(40)]
    rows[0] = [person(n, size=5000) for n in (0, 40)]
    table.commit_staged([table.stage(pa.Table.from_pylist(part, SCHEMA)) for part in rows])
    table.delete(keys=[key(0)])
    store.compact()
    store.cleanup(NOW)
    assert ".blob" in "".join(traces(store.uri, [0]))
    before = versions(store)
    assert store.erase("people", keys=[key(0)])["keys"] == []
    assert traces(store.uri, [0]) == []
    assert versions(store) == before


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_no_dictionary_of_other_rows_keeps_a_value(store, format):
    towns = [person(n) | {"town": person(min(n, 1))["town"]} for n in range(20)]
    table = people(store, towns, format=format)
    store.flush()
    table.update({"n": 1}, keys=map(key, range(1, 20, 2)))
    table.update({"n": 2}, keys=map(key, range(2, 8)))
    store.flush()
    table.delete(keys=[key(0)])
    store.compact()
    store.erase("people", keys=[key(0)])
    assert traces(store.uri, [0]) == []


def test_the_report_names_what_it_cannot_reach(store, tmp_path):
    outside = tmp_path / "outside.bin"
    outside.write_bytes(b"mine")
    shared = {"photo": payload(7, 0, 600_000)}
    table = people(store, [person(0) | shared, person(1) | shared])
    table.insert(person(2) | {"photo": ramet.External(outside)})
    (tmp_path / "store" / "_blobs" / "notes.txt").write_text("mine")
    store.add_remote("backup", tmp_path / "backup")
    unreachable = store.erase("people", keys=[key(0), key(2)])["unreachable"]
    assert "deep clones" in unreachable.pop("notes")[0]
    assert unreachable == {
        "shared_payloads": 1,
        "external": [str(outside)],
        "clones": [],
        "remotes": [str(tmp_path / "backup")],
        "files": ["_blobs/notes.txt"],
        "tables": 0,
    }
    assert table.get_blob(key(1), "photo") == shared["photo"]


def test_other_handles_must_be_opened_again_and_this_one_goes_on(open_store):
    store = open_store()
    table = people(store, [person(0), person(1)])
    other, fork = open_store(), store.fork("side")
    tables = [other["people"], fork["people"]]
    transaction = other.transaction()
    transaction["people"].upsert(person(0, 1))
    store.erase("people", keys=[key(0)])
    calls = [transaction.commit, lambda: other.tag("late"), other.cleanup, fork.compact]
    calls += [lambda t=t: t.upsert(person(0, 2)) for t in tables]
    calls += [lambda t=t: t.get(key(0)) for t in tables]
    for call in calls:
        with pytest.raises(ramet.StorageError, match=r"rows were erased .* open the store again"):
            call()
    table.insert(person(2))
    assert ids(table) == ids(open_store()["people"]) == [key(1), key(2)]


def test_a_fixed_version_stops_too_and_no_descriptor_stays_open(store):
    table = people(store, map(person, range(30)))
    fixed = ramet.open(store.uri, at=2)["people"]
    counts = []
    for number in range(12):
        store.erase("people", keys=[key(number)])
        table.get(key(29))
        counts.append(len(os.listdir("/proc/self/fd")))
    with pytest.raises(ramet.StorageError, match="open the store again"):
        fixed.get(key(0))
    assert counts[-1] <= counts[2]
    assert len(os.listdir(f"{store.uri}/branches")) == 3  # The first era, the last and this one.


def test_tickets_from_before_are_gone_and_refused(store):
    table = people(store)
    ticket = table.stage(pa.Table.from_pylist([person(0, size=5000)], SCHEMA))
    store.erase("people", keys=[key(0)])
    assert traces(store.uri, [0]) == []
    with pytest.raises(ramet.ExpiredError, match=r"stage the rows again|erasure"):
        table.commit_staged([ticket])
    table.commit_staged([table.stage(pa.Table.from_pylist([person(1)], SCHEMA))])


def test_commit_ids_and_merge_bases_keep_working(store):
    table = people(store, map(person, range(4)))
    side = store.fork("side")
    side["people"].update({"n": 1}, keys=[key(0), key(1)])
    table.update({"note": "ours"}, keys=[key(0), key(1)])
    store.cleanup(NOW)
    base = store.merge_base("side")
    store.erase("people", keys=[key(0)])
    assert store.merge_base("side") == base
    store.merge("side")
    assert table.get(key(1), ["n", "note"]) == {"n": 1, "note": "ours"}
    assert table.get(key(0)) is None


def test_a_vector_index_is_built_again_without_the_row(store):
    vectors = np.random.default_rng(1).random((1500, 8), "float32")
    rows = pa.table({"id": range(1500), "v": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 8)})
    table = store.create_table("t", rows.schema, key="id")
    table.commit_staged([table.stage(rows[:700]), table.stage(rows[700:])])
    table.create_index("v", kind="vector")
    store.tag("release")
    store.erase("t", keys=[3])
    files = files_of(store.uri)
    (name,) = (name for name in files if name.endswith(".index"))
    header = Input(sidecar_entries(name, files[name], footer_size(name, history_of(files)))[0])
    assert (header.take(2), header.varint(), header.varint())[1:] == (8, 1499)
    released = store.at("release")["t"]
    for row in (2, 4, 699, 1499):
        assert released.search(vector=vectors[row], k=1)["id"].to_pylist() == [row]
    assert 3 not in released.search(vector=vectors[3])["id"].to_pylist()
    assert store.verify()["problems"] == []


@pytest.mark.parametrize("erased", [[0], [1500], [7, 2999], range(0, 3000, 7), range(1000, 2000)])
def test_columns_in_files_of_their_own_follow_their_rows(store, erased):
    table = store.create_table("t", pa.table({"id": range(3000), "a": range(3000)}), key="id")
    store.flush()
    for low in (0, 1000, 2000):
        where = f"id >= {low} AND id < {low + 1000}"
        table.derive("b", lambda batch: batch["a"], ["a"], where=where)
    table.update({"a": -1}, where="id % 2 = 0")
    table.delete(where="id % 100 = 1")
    before = versions(store)
    store.erase("t", keys=erased)
    assert versions(store) == without(before, set(erased))
    assert store.verify()["problems"] == []


def test_only_the_files_that_hold_the_row_are_written_again(store):
    table = store.create_table("t", [{"id": -1, "v": b""}], key="id", blobs=["v"])
    for number in range(120):
        table.upsert({"id": number % 100, "v": payload(number % 100, number, 200_000)})
        if number % 10 == 9:
            store.flush()
    root = next(os.scandir(f"{store.uri}/branches")).path
    logs = {entry.inode() for entry in os.scandir(f"{root}/log")}
    total = sum(map(len, files_of(store.uri).values()))
    for number in (55, 75):
        assert store.erase("t", keys=[number])["bytes_written"] < total / 5
    reader = Reader(store.uri)
    assert (
        len(logs & {entry.inode() for entry in os.scandir(reader.folder / reader.id / "log")}) > 3
    )
    assert len(reader.tables(reader.state_at(reader.id, 125))["t"]) == len(table) == 99
    assert traces(store.uri, [55, 75]) == store.verify()["problems"] == []
    store.cleanup(NOW)
    assert table.get_blob(10, "v") == payload(10, 110, 200_000)


@pytest.mark.parametrize("kind", [{}, {"lazy": True}], ids=["shallow", "lazy"])
def test_a_clone_that_reads_a_file_stands_in_the_way(store, tmp_path, kind):
    people(store, [person(0, size=5000), person(1, size=5000)])
    store.flush()
    with store.clone(tmp_path / "clone", **kind):
        pass
    files = files_of(store.uri)
    with pytest.raises(ramet.ConflictError, match=r"clone.*break_clones"):
        erase_owner(store, 0)
    assert files_of(store.uri) == files
    report = erase_owner(store, 0, break_clones=True)
    assert report["broken_clones"] == report["unreachable"]["clones"] == [str(tmp_path / "clone")]
    assert traces(store.uri, [0]) == []


def test_a_clone_that_reads_none_goes_on(store, tmp_path):
    table = people(store, [person(1, size=5000)])
    store.flush()
    clone = store.clone(tmp_path / "clone")
    table.insert(person(0, size=5000))
    store.flush()
    assert erase_owner(store, 0)["broken_clones"] == []
    assert clone["people"].get_blob(key(1), "photo") == payload(1, 0, 5000)


@pytest.mark.parametrize("kind", [{}, {"deep": True}, {"lazy": True}], ids=str)
def test_a_clone_erases_its_own_files_and_none_of_its_source(store, tmp_path, kind):
    people(store, [person(0, size=5000), person(1, size=5000)])
    store.flush()
    clone = store.clone(tmp_path / "clone", **kind)
    before, files = versions(clone), files_of(store.uri)
    unreachable = erase_owner(clone, 0)["unreachable"]
    assert files_of(store.uri) == files
    assert traces(clone.uri, [0]) == []
    assert versions(clone) == without(before, {key(0)})
    assert bool(unreachable["files"] or unreachable["remotes"]) == ("deep" not in kind)


def test_the_disk_cache_is_emptied(open_s3, s3_uri, s3_server, tmp_path):
    store = open_s3(disk_cache=tmp_path)
    table = people(store, [person(0, size=600_000), person(1)])
    assert table.get_blob(key(0), "photo") == payload(0, 0, 600_000)
    assert traces(tmp_path, [0])
    assert "old object versions" in "".join(erase_owner(store, 0)["unreachable"]["notes"])
    assert traces(tmp_path, [0]) == traces(s3_uri, [0], s3_server) == []
    logs = {name: data for name, data in stored_files(s3_uri, s3_server).items() if ".log" in name}
    assert not any(data for name, data in logs.items() if re.match("branches/[0-9a-f]{32}", name))


def test_a_context_erases_a_record_with_all_that_it_superseded(tmp_path):
    with ramet.Context(tmp_path / "memory", embedding_dim=2) as context:
        context.add("user", "other", external_id="other")
        context.add("user", f"first {marker(0)}", external_id=marker(0))
        context.snapshot("then")
        context.fork("idea").upsert("user", f"forked {marker(0)}", external_id=marker(0))
        context.update(external_id=marker(0), metadata={"about": marker(0)})
        context.add("user", f"nameless {marker(1)}")
        last = context.list()[-1]["id"]
        for _ in range(3):
            last = context.update(id=last, metadata={"about": marker(1)})["record"]["id"]
        context.delete(id=last)

        assert len(context.erase(external_id=marker(0), message="Asked to")) == 3
        assert traces(context.uri(), [0]) == []
        assert len(context.erase(id=last)) == 4
        assert traces(context.uri(), [1]) == []
        assert context.erase(id=last) == []
        assert [record["external_id"] for record in context.list()] == ["other"]
        context.add("user", "anew", external_id=marker(0))
        context.checkout("then")
        assert context.entries() == 1


def test_an_external_id_goes_with_the_last_record_that_has_it(tmp_path):
    with ramet.Context(tmp_path / "memory", embedding_dim=2) as context:
        first, second = (
            context.upsert("user", text, external_id=marker(0))["record"]["id"] for text in "ab"
        )
        assert context.erase(id=first) == [first]
        assert context.get(external_id=marker(0))["id"] == second
        context.delete(id=second)
        assert context.erase(id=second) == [second]
        assert traces(context.uri(), [0]) == []
        with pytest.raises(ramet.InvalidError, match="exactly one"):
            context.erase()


def answer(cli, reply, *arguments):
    ours, theirs = pty.openpty()
    os.write(ours, reply)
    command = [cli.command, "erase", *arguments]
    done = subprocess.run(command, cwd=cli.folder, stdin=theirs, capture_output=True, text=True)
    os.close(ours)
    os.close(theirs)
    return done


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        (pa.binary(), [b"\xab\xcd", b"abcd", b"q80="]),
        (pa.binary(), [b"", b"a", b"b"]),
        (pa.uuid(), [bytes([n] * 16) for n in range(3)]),
        (pa.timestamp("ns"), [10**18 + n for n in range(3)]),
        (pa.uint64(), [2**64 - n for n in range(1, 4)]),
    ],
)
@pytest.mark.parametrize("columns", [["id"], ["same", "id"]])
@pytest.mark.disk_only
def test_the_keys_of_a_report_name_the_same_rows(open_store, kind, keys, columns):
    store = open_store()
    rows = pa.table({"id": pa.array(keys, kind), "same": ["a"] * 3, "n": range(3)})
    store.create_table("t", rows, key=columns)
    store.erase("t", keys=store.erase("t", where="n = 0", dry_run=True)["keys"])
    assert open_store()["t"].scan(["n"]).to_pylist() == [{"n": 1}, {"n": 2}]


def test_the_command_takes_the_bytes_of_its_report(cli):
    cli.load("id,n\nq80=,0\nabcd,1\n", "--key", "id", "--schema", "id: binary, n: int64")
    (found,) = cli.json("erase", "s", "t", "--where", "n = 0", "--dry-run")["keys"]
    cli.run("erase", "s", "t", found["base64"], "--yes")
    assert cli.column("n") == [1]


def test_a_store_in_memory_is_erased_from(memory_back_end):
    store = ramet.open(memory_back_end.root)
    store.create_table("t", [{"id": 1}, {"id": 2}], key="id")
    store.flush()
    store.erase("t", keys=[1])
    assert store.erasures()[0]["finished"]
    assert ramet.open(memory_back_end.root).at(1)["t"].scan().to_pylist() == [{"id": 2}]


def test_the_command_asks_first(cli):
    cli.load("id,name\n1,Ada\n2,Bo\n3,Cy\n", "--key", "id")
    assert "--yes" in cli.error(USAGE, "erase", "s", "t", 1, stdin=b"y\n")
    assert "either keys or --where" in cli.error(USAGE, "erase", "s", "t")
    assert cli.json("erase", "s", "t", "--where", "name = 'Ada'", "--dry-run")["keys"] == [1]
    refused = answer(cli, b"\n", "s", "t", "1")
    assert refused.returncode != 0
    assert "Erase 1 key from all of history?" in refused.stderr
    assert cli.column("id") == [1, 2, 3]
    assert answer(cli, b"y\n", "s", "t", "1").returncode == 0
    cli.run("flush", "s")
    cli.run("clone", "s", "c")
    assert "break" in cli.error(CONFLICT, "erase", "s", "t", 2, "--yes")
    cli.run("erase", "s", "t", 2, "--yes", "--break-clones", "-m", "Request 9")
    assert cli.column("id", "--at", 1) == [3]
    assert [entry["message"] for entry in cli.json("erase", "s")] == ["", "Request 9"]
