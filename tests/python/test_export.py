"""Tables out: filtered, in shards, as a WebDataset or a media folder, to a disk or S3."""

import json
import os
import random
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_runner import CONFLICT, USAGE
from test_cli_files import files_under, shard

import ramet

PNG = b"\x89PNG"
ROWS = [
    {
        "id": n,
        "caption": f"cat {n}",
        "image": PNG + random.Random(n).randbytes(1000 + 300 * (n % 7)),
        "split": "test" if n % 4 == 0 else "train",
    }
    for n in range(60)
]


@pytest.fixture
def table(tmp_path):
    with ramet.open(tmp_path / "s") as db:
        yield db.create_table("t", ROWS, key="id", blobs="image")


def members(path):
    with tarfile.open(path) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


@pytest.mark.parametrize("format", ["parquet", "arrow", "jsonl", "csv"])
def test_shards_read_back(table, back_end, format):
    dest = f"{back_end.root}/out"
    options = {"shard_bytes": 20_000, **back_end.options}
    report = table.export(dest, format, where="id < ?", params=[50], **options)
    assert report["rows"] == 50
    assert 5 <= report["files"] <= 9
    source = ramet.read(dest, format, schema="image:binary", **back_end.options)
    assert source.read_all().sort_by("id").to_pylist() == ROWS[:50]
    with pytest.raises(ramet.ExistsError, match="mix old and new"):
        table.export(dest, format, **options)


@pytest.mark.parametrize("format", ["jsonl", "csv", "tar"])
def test_shards_keep_to_their_size(table, tmp_path, format):
    report = table.export(tmp_path / "out", format, shard_bytes=20_000)
    sizes = {name: len(content) for name, content in files_under(tmp_path / "out").items()}
    assert (report["files"], report["bytes"]) == (len(sizes), sum(sizes.values()))
    assert 14_000 < sizes[f"train-00000.{format}"] <= max(sizes.values()) <= 20_000


def test_a_file_on_s3(table, s3_back_end):
    dest = f"{s3_back_end.root}/d/t.parquet"
    table.export(dest, columns=["id"], where="id = 1", **s3_back_end.options)
    assert ramet.read(dest, **s3_back_end.options).read_all().to_pylist() == [{"id": 1}]


@pytest.mark.parametrize("root", ["memory://exports/d", "file://{}"])
def test_other_locations(table, tmp_path, root):
    dest = f"{root.format(tmp_path)}/out"
    table.export(dest, columns=["id"], where="id = 1", shard_bytes=100)
    assert ramet.read(f"{dest}/*.parquet").read_all().to_pylist() == [{"id": 1}]


def test_an_export_stays_out_of_its_store(open_store, store_uri):
    table = open_store().create_table("t", [{"n": 1}])
    with pytest.raises(ramet.InvalidError, match="inside the store"):
        table.export(f"{store_uri}/t.csv")


def test_the_command_exports_shards(table, cli):
    report = cli.json("export", "s", "t", "out", "--shard-bytes", "0.03MB", "--where", "id % 4 = 1")
    assert sorted(os.listdir(cli.folder / "out")) == ["train-00000.parquet"]
    assert (report["rows"], report["files"]) == (15, 1)
    assert pq.read_table(cli.folder / "out").column_names == ["id", "caption", "image"]
    cli.error(CONFLICT, "export", "s", "t", "out", "--shard-bytes", "1k")
    cli.error(USAGE, "export", "s", "t", "other", "--shard-bytes", "much")
    cli.error(USAGE, "export", "s", "t", "other", "--shard-bytes", "1G", "--format", "media")


def test_no_rows_give_one_empty_shard(table, tmp_path):
    table.export(tmp_path / "out", where="id < 0", shard_bytes=1)
    assert pq.read_table(tmp_path / "out/part-00000.parquet") == table.schema.empty_table()


@pytest.mark.parametrize("split", ["../x", None])
def test_a_split_that_cannot_name_a_file_stays_a_column(table, tmp_path, split):
    table.update({"split": split}, keys=[1])
    with pytest.warns(UserWarning, match="stays in the rows"):
        table.export(tmp_path / "out", shard_bytes=1 << 20)
    assert split in pq.read_table(tmp_path / "out/part-00000.parquet")["split"].to_pylist()


def test_a_failed_export_leaves_no_shards(table, tmp_path):
    table.update({"caption": "../x"}, keys=[59])
    with pytest.raises(ramet.InvalidError, match="cannot name a sample"):
        table.export(tmp_path / "out", "tar", shard_bytes=9000, name_column="caption")
    assert os.listdir(tmp_path / "out") == []


def test_a_webdataset_comes_back_as_it_went_in(cli):
    files = {
        "d/猫.jpg": b"J",
        "d/猫.cls": b"3",
        "d/猫.json": b'{"a": 1}',
        "b" * 200 + ".seg.npy": b"",
    }
    cli.load(shard(files), name="in.tar")
    cli.run("export", "s", "t", "out.tar")
    assert members(cli.folder / "out.tar") == files


def test_any_table_makes_a_webdataset(tmp_path):
    media = [{"bytes": b"1", "path": "x.jpg"}, None, {"bytes": PNG, "path": None}]
    rows = [{"k": "v1.2/a.png", "n": 0.1, "v": PNG, "frames": media}, {"k": "b"}]
    db = ramet.open(tmp_path / "s")
    db.create_table("t", rows, key="k", blobs="v").export(tmp_path / "t.tar")
    found = members(tmp_path / "t.tar")
    assert json.loads(found.pop("v1.2/a%2Epng.json")) == rows[0] | {
        "v": "v.png",
        "frames": [
            {"bytes": "frames.0.jpg", "path": "x.jpg"},
            None,
            {"bytes": "frames.2.png", "path": None},
        ],
    }
    assert json.loads(found.pop("b.json")) == {"k": "b", "n": None, "v": None, "frames": None}
    names = {"v.png": PNG, "frames.0.jpg": b"1", "frames.2.png": PNG}
    assert found == {f"v1.2/a%2Epng.{name}": content for name, content in names.items()}


def test_a_media_folder_has_its_captions(table, back_end):
    dest = f"{back_end.root}/out"
    table.update({"image": None}, keys=[1])
    with pytest.warns(UserWarning, match="left out 1 row"):
        assert table.export(dest, "media", where="id < 6", **back_end.options)["rows"] == 5
    back = ramet.read(dest, "media", **back_end.options).read_all().sort_by("id")
    kept = [ROWS[n] for n in (0, 2, 3, 4, 5)]
    assert back["path"].to_pylist() == [f"{row['split']}/{row['id']}.png" for row in kept]
    assert back.rename_columns({"data": "image"}).select(list(ROWS[0])).to_pylist() == kept


def test_a_media_folder_comes_back_as_it_went_in(cli):
    files = {
        "train/a.png": b"A",
        "train/metadata.jsonl": b'{"file_name":"a.png","Size":1}\n{"file_name":"d/7","Size":2}\n',
        "train/d/7": b"B",
    }
    for name, content in files.items():
        cli.write(f"in/{name}", content)
    cli.run("import", "s", "t", "in", "--format", "media")
    cli.run("export", "s", "t", "out", "--format", "media")
    assert files_under(cli.folder / "out") == files


def test_a_transaction_exports_its_own_writes(table, tmp_path):
    with table.store.transaction() as transaction:
        transaction["t"].delete(where="id > 0")
        transaction["t"].export(tmp_path / "t.arrow", columns="id")
    assert pa.ipc.open_file(tmp_path / "t.arrow").read_all().to_pydict() == {"id": [0]}
