"""The life of a publication: its snapshots, costs, location, catalog and end."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import iceberg_readers as readers
import numpy as np
import pyarrow as pa
import pytest
import xxhash
from cli_runner import INVALID, NOT_FOUND
from format_columns import Input
from iceberg_readers import check, clean, sizes
from obstore.store import LocalStore
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from test_released import RELEASED, released

import ramet
from ramet import _iceberg

disk_only = pytest.mark.disk_only


def numbers(start, count, kind="int64"):
    keys = np.arange(start, start + count)
    noise = np.random.default_rng(start).integers(0, 2**31, count)
    return pa.table({"id": keys, "n": pa.array(noise, kind)})


@pytest.fixture
def store(open_store):
    return open_store(sync=False, auto_maintain=False)


@pytest.fixture
def table(store):
    return store.create_table("t", numbers(0, 20), key="id")


@pytest.fixture
def catalog(tmp_path, back_end):
    with SqlCatalog("c", uri=f"sqlite:///{tmp_path}/catalog.db", **readers.s3_properties()) as made:
        yield made


def own_files(store):
    return set(sizes(f"{store._uri}/published"))


def in_catalog(catalog, name="default.t", **scan):
    return readers.values(catalog.load_table(name).scan(**scan).to_arrow())


# Snapshots


def test_the_last_snapshots_outlive_compaction_and_cleanup(store, table):
    made = []
    for round_ in range(5):
        table.upsert(numbers(round_ * 7, 9))
        table.delete(keys=[round_])
        made.append((table.to_iceberg(keep=2), readers.scanned(table)))
        store.compact()
        clean(store)
    last = made[-1][0]
    assert last == f"{store._uri}/iceberg/main/t/metadata/v5.metadata.json"
    assert last.version == store.version
    iceberg = readers.load(last.location)
    assert iceberg.properties["gc.enabled"] == "false"
    assert [s.snapshot_id for s in iceberg.snapshots()] == [p.snapshot_id for p, _ in made[-2:]]
    for published, wanted in made[-2:]:
        check(published, wanted)
        assert readers.with_pyiceberg(last, snapshot_id=published.snapshot_id) == wanted
    with pytest.raises(FileNotFoundError):
        readers.load(made[-3][0])
    assert [pin["note"] for pin in store.pins()] == ["iceberg/main/t"] * 2
    store.verify()
    assert store.unpublish("t")["snapshots"] == 2
    assert store.pins() == []
    clean(store)
    usage = store.du()
    assert usage["published_bytes"] == usage["historical_bytes"] == 0
    with pytest.raises(ramet.NotFoundError, match="published nothing at"):
        store.unpublish("t")


@disk_only
def test_a_released_snapshot_leaves_no_file(store):
    table = store.create_table("t", numbers(0, 5000, "uint32"), key="id")
    table.delete(keys=[1])
    table.to_iceberg(keep=1)
    first = own_files(store)
    assert store.du()["published_bytes"] == sum(path.stat().st_size for path in first)
    table.upsert(numbers(0, 5000, "uint32"))
    check(table.to_iceberg(keep=1), table)
    assert not first & own_files(store)


@disk_only
def test_any_branch_tag_or_version(store, table):
    store.tag("first")
    wanted = readers.scanned(table)
    trial = store.fork("trial")
    trial["t"].delete(where="id < 5")
    table.insert(numbers(50, 3))
    version = store.version
    theirs, ours = trial["t"].to_iceberg(), table.to_iceberg()
    assert theirs.location.endswith("/iceberg/trial/t")
    check(store.at("first")["t"].to_iceberg(), wanted)
    check(store.at(1)["t"].to_iceberg(), wanted)
    check(ours, table)
    assert store.version == version
    wanted = readers.scanned(trial["t"])
    store.delete_branch("trial")
    clean(store)
    check(theirs, wanted)
    assert store.unpublish(location=theirs)["snapshots"] == 1


@disk_only
def test_an_empty_table_and_one_that_is_made_again(store, table):
    table.to_iceberg()
    table.delete(where="id >= 0")
    check(table.to_iceberg(), {"id": [], "n": []})
    store.drop_table("t")
    published = store.create_table("t", [{"id": "a"}]).to_iceberg()
    check(published.location, {"id": ["a"]})
    assert len(store.pins()) == len(readers.load(published).snapshots()) == 1
    assert len({path.parent for path in own_files(store)}) == 1
    store.drop_table("t")
    store.unpublish("t")
    assert not own_files(store)
    check(store.create_table("t", pa.schema({"x": pa.int8()})).to_iceberg(), {"x": []})


@disk_only
def test_a_change_of_type_that_iceberg_lacks_starts_its_history_anew(store):
    table = store.create_table("t", numbers(0, 20, "int32"), key="id")
    first, wanted = table.to_iceberg(), readers.scanned(table)
    table.widen_column("n", "float64")
    second = table.to_iceberg()
    assert len(readers.load(second).snapshots()) == 1
    assert readers.in_place(second) == [True]
    check(second, table)
    check(first, wanted)


@disk_only
def test_snapshots_tell_what_they_changed(table):
    first = table.to_iceberg()
    table.insert(numbers(20, 2))
    second = table.to_iceberg()
    table.delete(keys=[3])
    iceberg = readers.load(table.to_iceberg())
    summaries = [snapshot.summary for snapshot in iceberg.snapshots()]
    assert [s.operation.value for s in summaries] == ["append", "append", "overwrite"]
    assert [s["added-records"] for s in summaries] == ["20", "2", None]
    assert summaries[2]["total-position-deletes"] == "1"
    added = iceberg.incremental_append_scan(
        from_snapshot_id_exclusive=first.snapshot_id, to_snapshot_id_inclusive=second.snapshot_id
    )
    assert added.to_arrow()["id"].to_pylist() == [20, 21]


# Costs


def bytes_to_publish(table):
    before = sizes(table.store._uri)
    published = table.to_iceberg()
    after = sizes(table.store._uri)
    written = sum(size for path, size in after.items() if path not in before)
    assert published.bytes_written <= written
    return published, written


@disk_only
@pytest.mark.parametrize("rows", [1_000_000, pytest.param(10_000_000, marks=pytest.mark.long)])
def test_publishing_costs_what_changed(store, rows):
    table = store.create_table("t", numbers(0, rows), key="id")
    table.delete(keys=np.random.default_rng(1).choice(rows, rows // 100, replace=False))
    data = sum(sizes(f"{store._uri}/data").values())
    first, written = bytes_to_publish(table)
    assert all(readers.in_place(first))
    table.insert(numbers(rows, 100))
    second, more = bytes_to_publish(table)
    print(f"{data:,} bytes of segments; then {written:,} written; then {more:,}")
    assert written < 0.02 * data
    assert more < 50_000
    found = readers.pl.scan_iceberg(readers.load(second)).collect().to_arrow()
    assert found.cast(table.schema).equals(table.scan().to_arrow())


@disk_only
@pytest.mark.parametrize("why", ["type", "format", "default", "blob"])
def test_a_copy_is_made_once(store, tmp_path, why):
    rows = numbers(0, 50_000, "uint32" if why == "type" else "int64")
    rows = rows.append_column("data", pa.nulls(len(rows), pa.binary()))
    options = {"format": {"format": "arrow"}, "blob": {"blobs": ["data"]}}.get(why, {})
    table = store.create_table("t", rows, key="id", **options)
    if why == "default":
        table.add_column("seven", "int8", 7)
    table.delete(where="id % 1000 = 1")
    first = table.to_iceberg(keep=1)
    (copy,) = readers.data_files(first)
    assert first.bytes_written > 150_000
    table.delete(where="id % 1000 = 2")
    table.rename_column("n", "m")
    table.add_column("n", "string")
    table.insert({"id": -1})
    for location in (None, tmp_path / "elsewhere"):
        published = table.to_iceberg(location, keep=1)
        assert readers.data_files(published)[0] == copy
        assert published.bytes_written < 40_000
    assert readers.with_polars(published) == readers.values(
        table.scan(table.schema.names).to_arrow()
    )
    table.drop_column("m")
    first_file = readers.data_files(table.to_iceberg())[0]
    # Without the unsigned column, the table's own rewrite serves.
    assert "/data/" in first_file if why == "type" else first_file == copy
    # The copy lacks the rows that this brings back.
    store.restore(1)
    assert len(readers.with_polars(table.to_iceberg())["id"]) == len(rows)


@disk_only
def test_the_table_keeps_what_compaction_would_have_written(store):
    table = store.create_table("t", numbers(0, 5000), key="id")
    table.fill_column("twice", lambda rows: rows["id"].to_numpy() * 2, ["id"])
    table.insert({"id": -1})
    fixed = table.snapshot()
    assert readers.in_place(fixed.to_iceberg()) == [False, False]
    store.unpublish("t")
    published = table.to_iceberg()
    assert readers.in_place(published) == [True, True]
    assert published.bytes_written > 20_000
    check(published, fixed)
    assert table.info()["log_rows"] == 0
    assert all(path.suffix != ".parquet" for path in own_files(store))


# Locations and other stores


def test_a_location_holds_only_metadata(store, table, back_end, open_store):
    location = f"{back_end.root}/warehouse/t"
    table.to_iceberg(location)
    table.delete(keys=[1])
    published = table.to_iceberg(f"{location}/", keep=1)
    assert published == f"{location}/metadata/v2.metadata.json"
    check(location, table)
    if "://" not in location:
        names = {path.name for path in sizes(location)}
        assert names == {"v2.metadata.json", "version-hint.text", "ramet-store.text"}
    with pytest.raises(ramet.ExistsError, match='where table "t" is published'):
        store.create_table("u", numbers(0, 1)).to_iceberg(location)
    other = open_store(f"{back_end.root}/other")
    with pytest.raises(ramet.ExistsError, match="published by another store"):
        other.create_table("t", numbers(0, 1)).to_iceberg(location)
    with pytest.raises(ramet.NotFoundError):
        other.unpublish("t", location)
    check(location, table)
    store.unpublish("t", location)
    check(other["t"].to_iceberg(location), other["t"])


@disk_only
def test_mistakes_are_named_and_leave_nothing(store, table, tmp_path, open_store):
    (tmp_path / "theirs/metadata").mkdir(parents=True)
    (tmp_path / "theirs/metadata/v1.metadata.json").write_text("{}")
    for options, error, message in [
        ({"location": tmp_path / "theirs"}, ramet.ExistsError, "did not publish"),
        ({"location": f"{store._uri}/data"}, ramet.InvalidError, "must lie under"),
        ({"location": store._uri}, ramet.InvalidError, "must lie under"),
        ({"location": ""}, ramet.InvalidError, "empty"),
        ({"location": "memory://x"}, ramet.UnsupportedError, "only this process"),
        ({"keep": 0}, ramet.InvalidError, "keep"),
        ({"keep": 1001}, ramet.InvalidError, "at most 1000"),
        ({"name": "a.b"}, ramet.InvalidError, "needs catalog"),
        ({"catalog": 5}, TypeError, "catalog must be"),
        ({"columns": ["idd"]}, ramet.InvalidError, "did you mean"),
        ({"columns": ["id", "id"]}, ramet.InvalidError, "twice"),
        ({"columns": []}, ramet.InvalidError, "no column"),
    ]:
        with pytest.raises(error, match=message):
            table.to_iceberg(**options)
    with pytest.raises(ramet.InvalidError, match="read-only"):
        open_store(read_only=True)["t"].to_iceberg()
    with store.transaction() as transaction:
        transaction["t"].delete(keys=[1])
        with pytest.raises(ramet.InvalidError, match="until it commits"):
            transaction["t"].to_iceberg()
    assert not store.pins()
    assert not own_files(store)
    assert (tmp_path / "theirs/metadata/v1.metadata.json").read_text() == "{}"


def test_a_store_that_only_this_process_reaches_is_refused(memory_back_end, obstore_back_end):
    for back_end in (memory_back_end, obstore_back_end):
        refusal = pytest.raises(ramet.UnsupportedError, match="only this process knows")
        with ramet.open(f"{back_end.root}/s") as store, refusal:
            store.create_table("t", numbers(0, 1)).to_iceberg()


def test_readers_get_the_uris_of_another_cloud(tmp_path, monkeypatch):
    class Mapped(PyArrowFileIO):
        def new_input(self, location):
            assert location.startswith("gs://bucket/s/")
            return super().new_input(location.replace("gs://bucket/s", str(tmp_path)))

    monkeypatch.setattr("ramet._obstore.from_url", lambda *_: LocalStore(tmp_path))
    with ramet.open("gs://bucket/s") as store:
        table = store.create_table("t", numbers(0, 5000), key="id")
        table.delete(keys=[1])
        published = table.to_iceberg()
        iceberg = readers.load(published.replace("gs://bucket/s", str(tmp_path)))
        iceberg.io = Mapped()
        assert readers.values(iceberg.scan().to_arrow()) == readers.scanned(table)


@disk_only
def test_the_record_is_as_the_format_page_says(store):
    table = store.create_table("t", numbers(0, 5000, "uint32"), key="id")
    table.to_iceberg(keep=1)
    table.delete(keys=[1])
    published = table.to_iceberg(keep=1)
    _, table_id, sequence, attempt = store.pins()[0]["name"].split("-")
    path = Path(store._uri, "published", table_id, f"{attempt}.snapshot")
    data = path.read_bytes()
    assert xxhash.xxh3_128_digest(data[:-16])[::-1] == data[-16:]
    source = Input(data[:-16])

    def file():
        kind, name, rows, size = source.u8(), source.string(), source.varint(), source.varint()
        _ = source.varint(), source.take(32), source.u64(), source.varint()
        _ = source.bytes(), source.bytes()
        assert path.with_name(name).stat().st_size == size
        return kind, rows

    head = source.take(8), source.u64(), source.string(), source.bytes()
    assert head == (b"RAMETICE", published.snapshot_id, store._uri, b"")
    assert source.list(file) == [(1, 5000), (2, 1), (3, 0), (3, 0), (3, 0)]
    assert (source.string(), sequence) == (Path(published).read_text(), "2")
    source.finish()


@disk_only
def test_a_moved_store_publishes_its_new_place(store, table, tmp_path):
    table.insert(numbers(20, 5000))
    table.delete(keys=[30])
    table.to_iceberg()
    store.close()
    shutil.move(store._uri, tmp_path / "moved to")
    with ramet.open(tmp_path / "moved to") as moved:
        check(moved["t"].to_iceberg().location, moved["t"])
        assert len(moved.pins()) == 1


@disk_only
def test_clones_and_remotes_take_no_publication_but_can_make_their_own(store, tmp_path):
    rows = numbers(0, 5000).append_column("data", [[b"p" * 5000] + [None] * 4999])
    table = store.create_table("t", rows, key="id", blobs=["data"])
    table.to_iceberg()
    store.add_remote("hub", tmp_path / "hub")
    store.push("hub")
    copies = [store.clone(tmp_path / name, **{name: True}) for name in ("deep", "track", "lazy")]
    for copy in [*copies, store.clone(tmp_path / "shallow"), ramet.open(tmp_path / "hub")]:
        with copy:
            assert not own_files(copy)
            assert not copy.pins()
            check(copy["t"].to_iceberg(columns=["id", "n"]), table)
            if copy is copies[2]:
                with pytest.raises(ramet.UnsupportedError, match=r'lazy clone.*"data"'):
                    copy["t"].to_iceberg()
            else:
                blob = readers.with_polars(copy["t"].to_iceberg())["data"][0]
                assert readers.fetch(blob) == b"p" * 5000


@disk_only
@pytest.mark.skipif(not (RELEASED / "built").exists(), reason="the released commit is not built")
def test_the_released_build_keeps_a_publication_whole(store, table):
    table.delete(keys=[1])
    published, wanted = table.snapshot().to_iceberg(), readers.scanned(table)
    table.delete(keys=[2])
    flushed, later = table.to_iceberg(), readers.scanned(table)
    released(
        "from datetime import timedelta\n"
        "store = ramet.open(path); store['t'].delete(keys=[3]); store.compact()\n"
        "store.cleanup(timedelta(0), grace=timedelta(0)); store.verify()",
        store._uri,
    )
    check(published, wanted)
    check(flushed, later)


@disk_only
@pytest.mark.parametrize(
    "victim", ["rows-0.parquet", "deletes-0.parquet", "list.avro", ".snapshot"]
)
def test_verify_finds_a_lost_file_and_publishing_mends_it(store, victim):
    table = store.create_table("t", numbers(0, 5000, "uint32"), key="id")
    table.to_iceberg(keep=1)
    table.delete(keys=[1])
    table.to_iceberg(keep=1)
    (path,) = (path for path in own_files(store) if path.name.endswith(victim))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ramet.CorruptError) as caught:
        store.verify()
    assert path.name in json.dumps(caught.value.report, default=str)
    before = own_files(store)
    clean(store)
    assert own_files(store) == before
    check(table.to_iceberg(keep=1), table)
    store.verify()


# Races and crashes


@disk_only
def test_publishers_race_each_other_writers_and_cleanups(store, open_store, catalog):
    table = store.create_table("t", numbers(0, 5000, "uint32"), key="id")

    def work(worker):
        own = open_store(sync=False)
        for round_ in range(4):
            own["t"].delete(keys=[worker * 100 + round_])
            own["t"].to_iceberg(catalog=catalog, keep=2)
            own.cleanup(timedelta(0))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    location = f"{store._uri}/iceberg/main/t"
    check(location, table)
    assert in_catalog(catalog) == readers.scanned(table)
    assert readers.load(location).metadata.last_sequence_number == 12
    assert len(store.pins()) == 2
    store.verify()


@pytest.mark.parametrize("rival", ["publisher", "cleanup", "unpublish"])
def test_a_publisher_that_is_overtaken_starts_again(store, back_end, monkeypatch, rival):
    table = store.create_table("t", numbers(0, 20, "uint32"), key="id")
    lender = table.to_iceberg(f"{back_end.root}/lender")
    describe, plans = _iceberg.describe, []

    def overtake(plan, add):
        plans.append(plan)
        if len(plans) == 1:
            table.delete(keys=[1])
            {
                "publisher": table.to_iceberg,
                "cleanup": lambda: clean(store),
                "unpublish": lambda: store.unpublish(location=lender),
            }[rival]()
        return describe(plan, add)

    monkeypatch.setattr(_iceberg, "describe", overtake)
    published = table.to_iceberg()
    assert published.snapshot_id != plans[0]["snapshot"]
    check(published.location, table)
    assert store.cleanup(dry_run=True)["files_removed"] == 0


KILLED = """
import os, signal, sys, ramet
from ramet import _iceberg
describe = _iceberg.describe
def die(plan, add):
    describe(plan, add)
    os.kill(os.getpid(), signal.SIGKILL)
_iceberg.describe = die
ramet.open(sys.argv[1])["t"].to_iceberg()
"""


@disk_only
@pytest.mark.parametrize("heir", ["publisher", "cleanup"])
def test_what_a_killed_publisher_leaves_is_removed(store, heir):
    table = store.create_table("t", numbers(0, 20, "uint32"), key="id")
    published, wanted = table.to_iceberg(), readers.scanned(table)
    before = own_files(store)
    table.insert(numbers(20, 5, "uint32"))
    assert subprocess.run([sys.executable, "-c", KILLED, store._uri]).returncode == -signal.SIGKILL
    left = own_files(store) - before
    assert len(left) == 3
    check(published.location, wanted)
    store.cleanup(timedelta(0))
    assert left < own_files(store)
    if heir == "cleanup":
        foreseen = store.cleanup(grace=timedelta(0), dry_run=True)["bytes_removed"]
        assert store.cleanup(grace=timedelta(0))["bytes_removed"] == foreseen > 0
    else:
        check(table.to_iceberg(keep=1).location, table)
    assert not left & own_files(store)
    assert len(store.pins()) == 1


@disk_only
def test_a_publisher_that_stops_after_its_commit_harms_nobody(store, table):
    first, wanted = table.to_iceberg(keep=1), readers.scanned(table)
    table.delete(keys=[1])
    blocker = Path(first.replace("v1.", "v2."))
    blocker.mkdir()
    with pytest.raises(ramet.InDoubtError, match="publish again"):
        table.to_iceberg(keep=1)
    clean(store)
    check(first.location, wanted)
    blocker.rmdir()
    check(table.to_iceberg(keep=1).location, table)
    assert len(store.pins()) == 1


# Catalogs


def test_a_catalog_follows_publications(store, table, catalog):
    first, wanted = table.to_iceberg(catalog=catalog, name="lake.t"), readers.scanned(table)
    assert catalog.load_table("lake.t").metadata_location == first
    table.delete(where="id < 5")
    table.rename_column("n", "m")
    table.add_column("n", "string", "new")
    second = table.to_iceberg(catalog=catalog, name="lake.t")
    assert catalog.load_table("lake.t").current_snapshot().snapshot_id == second.snapshot_id
    assert in_catalog(catalog, "lake.t") == readers.scanned(table)
    assert in_catalog(catalog, "lake.t", snapshot_id=first.snapshot_id) == wanted
    store.unpublish("t", catalog=catalog, name="lake.t")
    assert catalog.list_tables("lake") == []


@disk_only
def test_a_catalog_that_fell_behind_catches_up(store, table, catalog):
    for round_, told in enumerate([True, False, False, True, False, False] + [True] * 7):
        table.delete(keys=[round_])
        table.rename_column(table.schema.names[1], f"n{round_ % 3}")
        published = table.to_iceberg(catalog=catalog if told else None, keep=2)
        if told:
            assert in_catalog(catalog) == readers.scanned(table)
    assert len(catalog.load_table("default.t").snapshots()) == 2
    assert len(os.listdir(f"{published.location}/metadata")) <= 7
    store.unpublish("t")
    table.to_iceberg(catalog=catalog)
    assert in_catalog(catalog) == readers.scanned(table)


@disk_only
def test_a_catalog_keeps_what_is_not_ours(store, table, catalog, tmp_path):
    catalog.create_namespace("default")
    theirs = catalog.create_table("default.t", table.schema, location=str(tmp_path / "theirs"))
    with pytest.raises(ramet.ExistsError, match=r"has default\.t for the table at"):
        table.to_iceberg(catalog=catalog)
    assert not store.pins()
    assert catalog.load_table("default.t").metadata == theirs.metadata
    table.to_iceberg(catalog=catalog, name="ours")
    catalog.load_table("default.ours").append(table.scan().to_arrow())
    with pytest.raises(ramet.InvalidError, match="another engine has written"):
        table.to_iceberg(catalog=catalog, name="ours")


# The command


@disk_only
def test_the_command(cli, catalog, tmp_path):
    cli.load("id,n\n1,a\n2,b\n", "--key", "id")
    done = cli.run("iceberg", "s", "t")
    check(done.stdout.decode().strip(), {"id": [1, 2], "n": ["a", "b"]})
    assert "Published version 1, and wrote " in done.stderr.decode()
    cli.run("delete", "s", "t", "1")
    variables = os.environ | {"PYICEBERG_CATALOG__C__URI": catalog.properties["uri"]}
    options = ["--at=1", "--keep=1", "-c", "n", "--location=out", "--catalog=c", "--name=a.b"]
    report = json.loads(cli.run("iceberg", "s", "t", *options, "--json", env=variables).stdout)
    assert (report["location"], report["version"]) == (str(tmp_path / "out"), 1)
    assert in_catalog(catalog, "a.b") == {"n": ["a", "b"]}
    variables["PYICEBERG_CATALOG__C__URI"] = f"sqlite:///{tmp_path}/absent/catalog.db"
    message = cli.error(1, "iceberg", "s", "t", "--catalog=c", env=variables)
    assert message.startswith("ramet: OperationalError")
    assert "number of snapshots" in cli.error(INVALID, "iceberg", "s", "t", "--keep", "x")
    assert cli.json("iceberg", "s", "t", "--delete")["snapshots"] == 1
    assert "published nothing" in cli.error(NOT_FOUND, "iceberg", "s", "t", "-d")
