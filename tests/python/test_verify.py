"""Finding damage, and each way back from it that docs/recovery.md gives."""

import json
import random
import shutil
import subprocess
import threading
from datetime import timedelta

import pyarrow as pa
import pytest
from test_cleanup import purge

import ramet

SCHEMA = pa.schema([("id", pa.int64()), ("name", pa.string()), ("data", pa.binary())])
BLOBS = {"data": ramet.Blob(inline_bytes=100, packed_bytes=10_000)}
FIRST = [5, 1, 7, 2, 0, 3, 6, 4]
SECOND = [13, 9, 8, 14, 10, 12, 11, 15]


def row(key):
    """Has an inline, packed or dedicated payload, or a null."""
    size = (10, 600, 12_000, None)[key % 4]
    return {"id": key, "name": f"name {key}", "data": size and f"<{key:3}>".encode() * (size // 5)}


def rows(keys):
    return [row(key) for key in keys]


def read(store):
    return store["t"].scan(columns=SCHEMA.names).to_pylist()


def create(store, format="parquet"):
    table = store.create_table("t", SCHEMA, key="id", blobs=BLOBS, format=format)
    table.create_index("name")
    table.create_index("name", kind="text")
    return table


def flip(path, offset=None, bit=0):
    with path.open("r+b") as file:
        offset = path.stat().st_size // 2 if offset is None else offset
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1 << bit]))


def spoil(folder, pattern, text):
    """Flip a bit in the one file that holds `text`."""
    (path,) = (path for path in folder.glob(pattern) if text in path.read_bytes())
    flip(path, path.read_bytes().index(text))
    return path


def damage_of(store):
    with pytest.raises(ramet.CorruptError) as caught:
        store.verify()
    return caught.value.report


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def opened(folder):
    """Opens the local store, which maintenance then leaves as it is."""
    handles = []

    def opened(**options):
        handles.append(ramet.open(folder, auto_maintain=False, **options))
        return handles[-1]

    yield opened
    for handle in handles:
        handle.close()


def two_segments(store, folder, format="parquet"):
    """Versions 4 and 5 each fill a segment. Gives the files of the second."""
    table = create(store, format)
    table.insert(rows(FIRST))
    store.flush()
    before = set(folder.rglob("*"))
    table.insert(rows(SECOND))
    store.flush()
    table.delete(keys=[14])
    return sorted(set(folder.rglob("*")) - before)


@pytest.mark.disk_only  # On S3, files that are checked side by side may both read a payload.
def test_a_sound_store_has_each_file_read_once(open_store):
    store = open_store(auto_maintain=False)
    table = create(store)
    table.insert(rows(FIRST))
    store.flush()
    store.tag("first")

    def verify():
        before = ramet.io_stats()
        report = open_store().verify()
        after = ramet.io_stats()
        return report, after["blob_read_bytes"] - before["blob_read_bytes"]

    report, blob_bytes = verify()
    assert (report["files"], report["payloads"], report["problems"]) == (5, 4, [])
    assert blob_bytes == 2 * 600 + 2 * 12_000
    for number in range(10):
        store.fork(f"b{number}")["t"].delete(keys=[number % 8])
    assert verify()[0]["files"] == 5
    table.delete(keys=[0])
    store.compact()
    report, again = verify()
    assert (report["files"], report["payloads"], again) == (10, 4, blob_bytes)
    assert len(report["branches"]) == 11
    main = report["branches"][0]
    assert (main["name"], main["head_intact"], main["intact_version"]) == ("main", True, 5)


def test_every_shape_of_table_and_history_verifies(open_store):
    store = open_store(auto_maintain=False)
    assert store.verify()["branches"][0]["intact_version"] == 0
    count = 70_000
    store.create_table("counting", pa.table({"k": range(count)}), key="k")
    store.create_table("ascending", pa.table({"k": range(0, 3 * count, 3)}), key="k")
    store.create_table("keyless", pa.table({"v": range(5_000)}), format="arrow")
    pairs = pa.table(
        {"a": [f"a{i % 70}" for i in range(6_000)], "b": [i % 79 for i in range(6_000)]}
    )
    store.create_table("repeats", pairs.schema, key=["a", "b"]).upsert(pairs)
    table = create(store)
    table.insert(rows(FIRST))
    store.flush()
    table.fill_column("data", lambda batch: [b"x" * 500] * len(batch), inputs=["id"])
    store.tag("filled")
    side = store.fork("side")
    side["t"].insert(rows(SECOND))
    side.flush()
    side.fork("leaf")["t"].drop_column("data")
    store.merge("side")
    store.delete_branch("side")
    store.restore("filled")
    store.cleanup(timedelta(0), grace=timedelta(0))
    assert store.verify()["problems"] == []
    purge(store)
    assert all(branch["head_intact"] for branch in store.verify()["branches"])


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_any_flipped_bit_of_a_file_is_found_past_warm_caches(opened, folder, format):
    store = opened()
    two_segments(store, folder, format)
    read(store)
    seed = random.randrange(1 << 32)
    print("seed", seed)
    chance = random.Random(seed)
    for pattern in ("data/*", "index/*", "_blobs/*", "branches/*/checkpoints/*"):
        for path in folder.glob(pattern):
            size = path.stat().st_size
            for offset in (0, size - 1, *chance.sample(range(size), 12)):
                bit = chance.randrange(8)
                flip(path, offset, bit)
                named = {problem["file"] for problem in damage_of(store)["problems"]}
                assert named == {str(path.relative_to(folder))}, offset
                flip(path, offset, bit)
    assert store.verify()["problems"] == []


@pytest.mark.parametrize("harm", ["flip", "cut", "grow", "remove"])
@pytest.mark.parametrize("suffix", [".parquet", ".keys", ".btree", ".text", ".payloads"])
def test_a_flush_is_undone_when_its_file_is_damaged(opened, folder, tmp_path, suffix, harm):
    (path,) = (path for path in two_segments(opened(), folder) if path.suffix == suffix)
    stored = path.read_bytes()
    if harm == "flip":
        flip(path, len(stored) - 20)
    elif harm == "remove":
        path.unlink()
    else:
        path.write_bytes(stored[:-1] if harm == "cut" else stored + b"\0")
    store = opened()
    with pytest.raises(ramet.CorruptError, match='intact version of branch "main" is 5 ') as caught:
        store.verify()
    (problem,) = caught.value.report["problems"]
    assert problem["file"] == str(path.relative_to(folder))
    column = {".btree": "name", ".text": "name", ".payloads": "data"}.get(suffix)
    assert (problem["table"], problem["column"], problem["version"]) == ("t", column, 6)
    assert problem["rows"] == 7
    if suffix != ".parquet":
        assert problem["keys"] == [13, 9, 8, 10, 12, 11, 15]
    (main,) = caught.value.report["branches"]
    assert (main["head_intact"], main["intact_version"]) == (False, 5)
    assert main["intact_ref"] in str(caught.value)

    store.restore(main["intact_ref"])
    assert damage_of(store)["branches"][0]["head_intact"]
    purge(store)
    assert store.verify()["problems"] == []
    assert read(opened()) == rows(FIRST + SECOND)


def test_a_damaged_chunk_names_its_column_and_rows(opened, folder):
    store = opened()
    values = [f"{random.Random(key).random()}" for key in range(70_000)]
    values[69_000] = "Zq#7~needle!Kx@9"
    table = store.create_table(
        "t", pa.table({"id": range(70_000), "text": values}), key="id", format="arrow"
    )
    table.delete(keys=[65_537])
    spoil(folder, "data/*", b"Zq#7~needle!Kx@9")
    (problem,) = damage_of(store)["problems"]
    assert (problem["column"], problem["rows"]) == ("text", 70_000 - 65_536 - 1)
    assert problem["keys"] == [65_536, *range(65_538, 65_547)]

    table.drop_column("text")
    assert damage_of(store)["branches"][0]["head_intact"]
    purge(store)
    assert store.verify()["problems"] == []
    assert len(opened()["t"]) == 69_999


@pytest.mark.parametrize(("key", "flushed"), [(9, True), (10, True), (10, False)])
def test_a_damaged_payload_costs_only_its_row(opened, folder, key, flushed):
    store = opened()
    table = create(store)
    table.insert(rows(FIRST))
    table.insert(rows(SECOND))
    if flushed:
        store.flush()
    table.insert(row(20))
    path = spoil(folder, "_blobs/*", row(key)["data"])
    (problem,) = damage_of(store)["problems"]
    assert problem["file"] == f"_blobs/{path.name}"
    assert (problem["table"], problem["column"]) == ("t", "data")
    assert (problem["rows"], problem["keys"]) == (1, [key])

    table.delete(keys=problem["keys"])
    assert damage_of(store)["branches"][0]["head_intact"]
    purge(store)
    assert store.verify()["problems"] == []
    assert read(opened()) == rows(other for other in [*FIRST, *SECOND, 20] if other != key)


def test_composite_keys_are_named(opened, folder):
    store = opened()
    data = {"a": "x", "b": 2, "data": b"payload" * 2_000}
    store.create_table("t", data, key=["a", "b"], blobs=BLOBS)
    next(folder.glob("_blobs/*")).unlink()
    assert damage_of(store)["problems"][0]["keys"] == [["x", 2]]


def test_each_branch_has_its_own_newest_intact_version(opened, folder):
    store = opened()
    table = create(store)
    table.insert(row(2))
    store.fork("early")["t"].insert(row(6))
    table.insert(row(10))
    store.fork("late")["t"].insert(row(14))
    store.fork("idle")
    spoil(folder, "_blobs/*", row(10)["data"])
    found = {
        branch["name"]: (branch["head_intact"], branch["intact_version"])
        for branch in damage_of(store)["branches"]
    }
    assert found == {"main": (False, 4), "early": (True, 5), "late": (False, 4), "idle": (False, 4)}
    with pytest.raises(ramet.CorruptError, match=r'branch "early" is 5 \(its head'):
        store.branch("early").verify()


def test_what_only_a_tag_keeps_is_checked(opened, folder):
    store = opened()
    table = create(store)
    table.insert(row(2))
    store.tag("old")
    table.delete(keys=[2])
    purge(store)
    spoil(folder, "_blobs/*", row(2)["data"])
    report = damage_of(store)
    assert (report["problems"][0]["version"], report["problems"][0]["keys"]) == (4, [2])
    assert report["branches"][0]["head_intact"]
    store.delete_tag("old")
    assert store.verify()["problems"] == []


def test_a_store_may_have_no_intact_version(opened, folder):
    store = opened()
    create(store).insert(row(2))
    purge(store)
    spoil(folder, "_blobs/*", row(2)["data"])
    with pytest.raises(ramet.CorruptError, match='"main" has no intact version') as caught:
        store.verify()
    assert caught.value.report["branches"][0]["intact_ref"] is None


def test_a_file_from_a_backup_repairs_every_version(opened, folder, tmp_path):
    two_segments(opened(), folder)
    shutil.copytree(folder, tmp_path / "backup")
    for path in [*folder.glob("data/*"), *folder.glob("_blobs/*")]:
        path.unlink()
    for _ in range(2):  # The rows of a lost data file name their payloads once it is back.
        for problem in damage_of(opened())["problems"]:
            shutil.copyfile(tmp_path / "backup" / problem["file"], folder / problem["file"])
    assert opened().verify()["problems"] == []


def log_with_damage(opened, folder, checkpoint=False):
    """Versions 4 to 9 add a row each, and the record of version 7 is damaged."""
    with opened() as store:
        table = create(store)
        for key in range(6):
            table.insert(row(key), message=f"commit of {key}")
        if checkpoint:
            store.flush()
    return spoil(folder, "branches/*/log/*.log", b"commit of 3")


def test_the_versions_before_a_damaged_record_are_cloned(opened, folder, tmp_path):
    path = log_with_damage(opened, folder)
    with pytest.raises(ramet.CorruptError):
        opened()
    report = damage_of(opened(at=0))
    assert [problem["file"] for problem in report["problems"]] == [str(path.relative_to(folder))]
    (main,) = report["branches"]
    assert (main["head_intact"], main["intact_version"]) == (False, 6)
    with opened(at=main["intact_ref"]).clone(tmp_path / "rescued", deep=True) as rescued:
        rescued["t"].insert(row(50))
    with ramet.open(tmp_path / "rescued") as rescued:
        assert read(rescued) == rows([0, 1, 2, 50])
        assert rescued.verify()["problems"] == []


def test_the_command_gets_past_a_damaged_record(opened, folder, tmp_path, ramet_command):
    log_with_damage(opened, folder)
    done = subprocess.run([ramet_command, "verify", folder, "--json"], capture_output=True)
    assert done.returncode == 6
    ref = json.loads(done.stdout)["branches"][0]["intact_ref"]
    assert ref in done.stderr.decode()
    command = [ramet_command, "clone", folder, tmp_path / "rescued", "--deep", "--at", ref]
    subprocess.run(command, check=True, capture_output=True)
    with ramet.open(tmp_path / "rescued") as rescued:
        assert read(rescued) == rows([0, 1, 2])


def test_a_damaged_record_before_a_checkpoint_costs_only_history(opened, folder, tmp_path):
    log_with_damage(opened, folder, checkpoint=True)
    store = opened()
    (main,) = damage_of(store)["branches"]
    assert (main["head_intact"], main["intact_version"]) == (True, 9)
    assert read(store) == rows(range(6))
    with store.clone(tmp_path / "rescued", deep=True) as rescued:
        assert read(rescued) == rows(range(6))
        assert rescued.verify()["problems"] == []


def test_a_lost_log_is_found(opened, folder):
    with opened() as store:
        two_segments(store, folder)
    for path in folder.glob("branches/*/log/*"):
        path.unlink()
    report = damage_of(opened(at=0))
    assert report["branches"][0]["intact_version"] == 5
    assert read(opened(at=report["branches"][0]["intact_ref"])) == rows(FIRST + SECOND)


def test_a_damaged_checkpoint_is_removed(opened, folder):
    with opened() as store:
        two_segments(store, folder)
    flip(min(folder.glob("branches/*/checkpoints/*")))
    report = damage_of(opened())
    assert report["branches"][0]["head_intact"]
    (folder / report["problems"][0]["file"]).unlink()
    assert opened().verify()["problems"] == []
    assert read(opened()) == rows(key for key in FIRST + SECOND if key != 14)


def test_a_damaged_summary_is_removed(opened, folder):
    store = opened()
    store.tag("kept")
    (folder / "refs/summary").write_bytes(b"not what it was")
    assert [problem["file"] for problem in damage_of(store)["problems"]] == ["refs/summary"]
    (folder / "refs/summary").unlink()
    assert opened().verify()["problems"] == []
    assert [tag["name"] for tag in opened().tags()] == ["kept"]


def test_main_is_cloned_out_of_a_store_with_a_damaged_catalog(opened, folder, tmp_path):
    store = opened()
    create(store).insert(rows(FIRST))
    for name in ("one", "two", "three"):
        store.tag(f"tag {name}")
    path = spoil(folder, "refs/*.log", b"tag two")
    assert damage_of(store)["problems"][0]["file"] == f"refs/{path.name}"
    with pytest.raises(ramet.CorruptError):
        opened(at=0)

    (folder / "refs").rename(tmp_path / "damaged-refs")
    with opened(read_only=True).clone(tmp_path / "rescued", deep=True) as rescued:
        assert read(rescued) == rows(FIRST)
        assert rescued.verify()["problems"] == []


def test_a_damaged_identity_is_named(opened, folder):
    store = opened()
    flip(folder / "ramet.json", 50)
    assert damage_of(store)["problems"][0]["file"] == "ramet.json"


def test_open_takes_every_kind_of_ref(open_store, store_uri):
    with pytest.raises(ramet.NotFoundError):
        open_store(at=0)
    store = open_store()
    table = store.create_table("t", {"id": 1}, key="id")
    store.tag("one")
    table.insert({"id": 2})
    store.fork("side")["t"].insert({"id": 3})
    refs = [1, "one", "main", "side", "side@1", store.log()[0]["time"]]
    assert [len(open_store(at=ref)["t"]) for ref in refs] == [1, 1, 2, 3, 1, 2]
    assert len(open_store(branch="side", at=3)["t"]) == 3
    assert len(open_store(at="side@1").at("side")["t"]) == 3
    assert open_store(at=0).tables() == []
    with pytest.raises(ramet.NotFoundError, match='did you mean "one"'):
        open_store(at="onee")
    with pytest.raises(ramet.InvalidError):
        open_store(at=1)["t"].insert({"id": 4})


@pytest.mark.parametrize("stage", ["versions", "files"])
def test_a_cleanup_that_overtakes_it_raises_no_alarm(open_store, stage):
    store = open_store(auto_maintain=False)
    table = create(store)
    for key in range(12):
        table.insert(row(key))
        store.flush()
    store.fork("side")["t"].insert(row(50))
    store.tag("old")
    cleaned = []

    def clean():
        store.delete_branch("side")
        store.delete_tag("old")
        table.delete(where="id < 10")
        purge(store)
        cleaned.append(stage)

    def clean_once(now, done, total):
        if now == stage and not cleaned:
            thread = threading.Thread(target=clean)
            thread.start()
            thread.join()

    with ramet.progress(clean_once):
        report = open_store().verify()
    assert cleaned
    assert report["problems"] == []


def test_steady_writes_and_cleanups_raise_no_alarm(open_store):
    store = open_store()
    table = create(store)

    def churn():
        for number in range(25):
            table.upsert([row(4 * number + key) | {"id": key} for key in range(4)])
            purge(store)

    thread = threading.Thread(target=churn)
    thread.start()
    checker = open_store()
    try:
        while thread.is_alive():
            assert checker.verify()["problems"] == []
    finally:
        thread.join()
    assert read(open_store())[2]["data"] == row(98)["data"]
