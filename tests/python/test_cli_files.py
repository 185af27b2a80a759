"""Folders, shards, Parquet and Arrow in; files and folders out."""

import gzip
import io
import os
import resource
import subprocess
import tarfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from cli_runner import CONFLICT, CORRUPT, INVALID, NOT_FOUND, USAGE

STAMPS = Path("/usr/share/tuxpaint/stamps")


def files_under(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.skipif(not STAMPS.is_dir(), reason="tuxpaint-stamps-default is not installed")
def test_real_media_comes_back_unchanged(cli):
    count = sum(len(names) for _, _, names in os.walk(STAMPS))
    assert cli.json("import", "s", "t", STAMPS)["rows"] == count
    assert cli.json("export", "s", "t", "out")["files"] == count
    subprocess.run(["diff", "-r", STAMPS, cli.folder / "out"], check=True)


def test_folder_round_trip(cli):
    files = {".h": b"h", "a.PNG": b"", "a/b/猫\n.txt": b"x" * 5000, "a0": os.urandom(9 << 20)}
    for name, content in files.items():
        cli.write(f"in/{name}", content)
    os.utime(cli.folder / "in/a.PNG", (0, 1_700_000_000.25))
    cli.run("import", "s", "t", "in")

    table = cli.table()
    assert table.column_names == ["path", "size", "mtime", "mime", "data"]
    assert table["path"].to_pylist() == sorted(files)
    assert table.to_pylist()[1] == {
        "path": "a.PNG",
        "size": 0,
        "mtime": datetime.fromtimestamp(1_700_000_000.25, UTC),
        "mime": "image/png",
        "data": b"",
    }
    assert cli.run("cat", "s", "t", "a0", "data").stdout == files["a0"]
    cli.run("export", "s", "t", "out")
    assert files_under(cli.folder / "out") == files
    assert (cli.folder / "out/a.PNG").stat().st_mtime == 1_700_000_000.25


def test_what_a_folder_import_leaves_out(cli):
    folder = cli.folder / "in"
    cli.write("in/file", "f")
    (folder / "link").symlink_to(cli.folder / cli.write("outside", "o"))
    (folder / "loop").symlink_to(".")
    (folder / "empty").mkdir()
    os.mkfifo(folder / "pipe")
    notes = cli.run("import", "in/s", "t", "in").stderr.decode()
    for skipped in ("2 symbolic links", "1 special file", "1 empty folder"):
        assert skipped in notes
    assert cli.table(store="in/s")["path"].to_pylist() == ["file"]
    cli.run("import", "in/s", "t", "in", "--upsert", "--follow-links")
    assert cli.table(store="in/s")["data"].to_pylist() == [b"f", b"o"]
    assert "the store itself" in cli.error(INVALID, "import", "in/s", "t", "in/s")


def test_empty_folder_makes_an_empty_table(cli):
    (cli.folder / "in").mkdir()
    cli.run("import", "s", "t", "in")
    assert cli.json("info", "s", "t")["blobs"] == ["data"]


def test_input_that_cannot_be_read_makes_no_store(cli):
    cli.write(os.fsdecode(b"in/caf\xe9"), "x")
    assert r"caf\xe9 is not UTF-8" in cli.error(INVALID, "import", "s", "t", "in")
    assert "absent" in cli.error(NOT_FOUND, "import", "s", "t", "absent")
    assert "different kinds" in cli.error(USAGE, "import", "s", "t", "in", cli.write("a.csv", "a"))
    cli.error(NOT_FOUND, "import", "s", "t", "a.csv", "--branch", "other")
    assert not (cli.folder / "s").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,label\n.\\d\\b.png,2\n007,1\n"),
        ("metadata.jsonl", '{"label":2,"file_name":"d/b.png"}\n{"file_name":"007","label":1}'),
    ],
)
def test_media_folder(cli, name, content):
    for path, data in {"007": "a", "d/b.png": "b", "c.png": "c", name: content}.items():
        cli.write(f"in/{path}", data)
    cli.run("import", "s", "t", "in")
    assert cli.table("--columns", "path,label,data").to_pydict() == {
        "path": ["d/b.png", "007", "c.png"],
        "label": [2, 1, None],
        "data": [b"b", b"a", b"c"],
    }
    assert cli.json("import", "s", "plain", "in", "--format", "folder")["rows"] == 4


@pytest.mark.parametrize(
    ("metadata", "code", "cause"),
    [
        ("file_name\nabsent\n", NOT_FOUND, "line 2: cannot open in/absent"),
        ("file_name\n../secret\n", INVALID, "inside the folder"),
        ("file_name\nlink\n", INVALID, "outside the input's folder"),
        ("file_name\na\n./a\n", INVALID, 'line 3: file_name "a" comes twice'),
        ("name\na\n", INVALID, "--format folder"),
    ],
)
def test_bad_metadata(cli, metadata, code, cause):
    cli.write("in/a", "a")
    cli.write("in/metadata.csv", metadata)
    (cli.folder / "in/link").symlink_to(cli.folder / cli.write("secret", "s"))
    assert cause in cli.error(code, "import", "s", "t", "in")


def shard(members, mode="w", **options):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode, **options) as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return out.getvalue()


@pytest.mark.parametrize("flavour", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_webdataset(cli, flavour):
    key = "v1.0" * 30 + "/b"
    first = {"./a.JPG": b"\xff\xd8", "./._a.jpg": b"", "./a.cls": b"3\n", "./a.txt": b"12"}
    second = {f"{key}.seg.png": b"p" * 600, f"{key}.cls": b"4"}
    cli.write("0.tar", shard(first, format=flavour))
    cli.write("1.tgz", shard(second, "w:gz", format=flavour))
    cli.run("import", "s", "t", "0.tar", "1.tgz")
    assert cli.table("--columns", "__key__,cls,txt").to_pydict() == {
        "__key__": ["a", key],
        "cls": [3, 4],
        "txt": ["12", None],
    }
    cli.run("export", "s", "t", "out")
    assert files_under(cli.folder / "out") == {"a.jpg": b"\xff\xd8", f"{key}.seg.png": b"p" * 600}


def test_damaged_shards(cli):
    whole = shard({"a.bin": b"x" * 600, "b.bin": b"y"})
    assert "cut short" in cli.refusal(whole[:1000], name="a.tar")
    assert "cut short" in cli.refusal(whole[:1536], name="a.tar")
    assert "damaged" in cli.refusal(whole.replace(b"b.bin", b"c.bin"), name="a.tar")
    assert "a.txt is not UTF-8" in cli.refusal(shard({"a.txt": b"\xff"}), name="a.tar")


def test_shard_that_claims_a_huge_file(cli):
    info = tarfile.TarInfo("a.bin")
    info.size = 1 << 30
    for content in (info.tobuf(), gzip.compress(info.tobuf())):
        assert "larger than the whole" in cli.refusal(content, name="a.tar")


def test_blob_column_of_paths(cli):
    cli.write("in/a.png", "A")
    cli.write("other/b.png", "B")
    content = "id,image\n1,a.png\n2,\n3,../other/b.png\n"
    message = cli.refusal(content, "--blob", "image", name="in/list.csv")
    assert 'line 4: column "image"' in message
    assert "--allow-external" in message
    cli.load(content, "--blob", "image", "--allow-external", "other", name="in/list.csv")
    assert cli.column("image") == [b"A", None, b"B"]


def test_blob_columns_of_parquet(cli):
    cli.write("a.png", "A")
    data = {"id": [1, 2], "path": ["a.png", None], "raw": [b"", b"r"], "v": [[1.5], None]}
    pq.write_table(pa.table(data), cli.folder / "in.parquet")
    cli.run("import", "s", "t", "in.parquet", "--key", "id", "--blob", "path,raw")
    assert cli.table().to_pydict() == data | {"path": [b"A", None]}
    assert cli.json("info", "s", "t")["blobs"] == ["path", "raw"]


def with_null(values, kind=None):
    return pa.array([*values, None], kind)


PLAIN = pa.table(
    {
        "int": with_null([-(2**63), 0, 7]),
        "float": with_null([0.1, 1e300, float("-inf")]),
        "bool": with_null([True, False, True]),
        "text": with_null(['a,"b"\r\n', "", " \\N"]),
        "1": with_null(["1", "NA", "true"]),
        "day": with_null([date(1, 1, 1), date(1969, 12, 31), date(9999, 12, 31)]),
        "at": with_null([-1, 0, 1_700_000_000_123_000], pa.timestamp("us", "UTC")),
    }
)
RICH = pa.table(
    {
        "uint": with_null([2**64 - 1], pa.uint64()),
        "single": with_null([0.1], pa.float32()),
        "money": with_null([Decimal("-1.250")], pa.decimal128(9, 3)),
        "bytes": with_null([b"\0\xff\x10a"]),
        "clock": with_null([time(23, 59, 1, 5000)], pa.time32("ms")),
        "span": with_null([timedelta(seconds=-1.5)], pa.duration("us")),
        "berlin": with_null([1], pa.timestamp("ns", "Europe/Berlin")),
        "vector": pa.array([[0.1, -2], [3, 4]], pa.list_(pa.float32(), 2)),
        "small": with_null([[-3, 4]], pa.list_(pa.int16())),
        "nested": with_null([{"a": ["x", None], "b": date(2024, 1, 2)}]),
        "map": with_null([[(1, "a")]], pa.map_(pa.int32(), pa.string())),
    }
)


@pytest.mark.parametrize("extension", ["parquet", "arrow", "jsonl", "csv", "tsv"])
@pytest.mark.parametrize("table", [PLAIN, RICH], ids=["inferred", "declared"])
def test_export_imports_back_equal(cli, table, extension):
    pyarrow.feather.write_feather(table, cli.folder / "in.feather")
    cli.run("import", "s", "t", "in.feather")
    assert cli.json("export", "s", "t", f"out.{extension}") == {"rows": len(table)}
    options = []
    if table is RICH and extension not in ("parquet", "arrow"):
        options = ["--schema", ",".join(f"{field.name}: {field.type}" for field in table.schema)]
    cli.run("import", "back", "t", f"out.{extension}", *options)
    assert cli.table(store="back").equals(table)


def test_other_readers_take_exports(cli):
    pq.write_table(PLAIN, cli.folder / "in.parquet")
    cli.run("import", "s", "t", "-", stdin=(cli.folder / "in.parquet").read_bytes())
    cli.run("export", "s", "t", "out.parquet")
    cli.run("export", "s", "t", "out.arrow")
    assert pq.read_table(cli.folder / "out.parquet").equals(PLAIN)
    assert pa.ipc.open_file(cli.folder / "out.arrow").read_all().equals(PLAIN)


def test_guard_formulas(cli):
    cli.load('{"=a":"=1+1","n":-1}\n{"=a":" @x","n":2}\n', name="in.jsonl")
    guarded = cli.text("export", "s", "t", "-", "--format", "csv", "--guard-formulas")
    assert guarded == "'=a,n\n'=1+1,-1\n\"' @x\",2\n"


def load_payloads(cli, rows):
    cli.load(rows, "--key", "k", "--blob", "v", "--schema", "v:string", name="in.jsonl")


@pytest.mark.parametrize(
    "key", ["../x", "a/../../x", "@/x", "", ".", "a//x", r"x\u0000y", "link/x"]
)
def test_export_stays_inside_its_folder(cli, key):
    (cli.folder / "out").mkdir()
    (cli.folder / "out/link").symlink_to("..")
    load_payloads(cli, f'{{"k":"{key.replace("@", str(cli.folder))}","v":"data"}}')
    cli.error(INVALID, "export", "s", "t", "out")
    assert sorted(os.listdir(cli.folder)) == ["in.jsonl", "out", "s"]
    assert os.listdir(cli.folder / "out") == ["link"]


def test_export_replaces_a_link_and_refuses_two_files_of_one_name(cli):
    (cli.folder / "out").mkdir()
    (cli.folder / "out/1").symlink_to(cli.folder / cli.write("precious", "keep"))
    load_payloads(cli, '{"k":1,"n":"x","v":"a"}\n{"k":2,"n":"x","v":"b"}\n{"k":3}')
    cli.run("export", "s", "t", "out")
    assert files_under(cli.folder / "out") == {"1": b"a", "2": b"b"}
    assert (cli.folder / "precious").read_text() == "keep"
    assert '"x"' in cli.error(CONFLICT, "export", "s", "t", "out", "--name-column", "n")


def test_failed_export_keeps_the_old_file(cli):
    cli.load("a\n" + "some text\n" * 2000)
    cli.write("out/t.csv", "old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "cannot write out/t.csv" in cli.error(
        1, "export", "s", "t", "out/t.csv", preexec_fn=limit
    )
    assert files_under(cli.folder / "out") == {"t.csv": b"old"}
    assert "no blob column" in cli.error(INVALID, "export", "s", "t", "folder")
    assert "--format" in cli.error(USAGE, "export", "s", "t", "t.xlsx")


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read every file")
def test_unreadable_file_makes_no_store(cli):
    (cli.folder / cli.write("in/d/private", "x")).chmod(0)
    assert "cannot read d/private" in cli.error(1, "import", "s", "t", "in")
    assert not (cli.folder / "s").exists()


@pytest.mark.parametrize("name", ["in.parquet", "in.arrow"])
def test_a_truncated_file_is_named_and_changes_nothing(cli, name):
    cli.load("id\n1\n2\n")
    cli.run("export", "s", "t", name)
    whole = (cli.folder / name).read_bytes()
    for size in (len(whole) // 2, len(whole) - 1):
        assert name in cli.refusal(whole[:size], name=name, code=CORRUPT)
    assert cli.column("id") == [1, 2]
