"""Datasets as people publish them: shards, partitions, splits, archives, and inputs that drift."""

import bz2
import gzip
import io
import json
import lzma
import os
import random
import tarfile
import warnings
import zipfile
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_runner import CONFLICT, INVALID, NOT_FOUND, USAGE
from test_cli_files import shard

import ramet


def parquet(cli, name, data):
    out = io.BytesIO()
    pq.write_table(data if isinstance(data, pa.Table) else pa.table(data), out)
    return cli.write(name, out.getvalue())


def notes(cli, *arguments):
    return cli.run("import", "s", "t", *arguments).stderr.decode()


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


# What an upsert leaves out


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_an_upsert_keeps_what_its_input_never_mentioned(cli, kind):
    cli.load("id,score,label\n1,1.5,a\n2,2.5,b\n3,3.5,c\n", "--key", "id")
    if kind == "csv":
        files = [
            cli.write("a.csv", "id,score\n1,9\n3,\n"),
            cli.write("b.csv", "id,label\n2,z\n1,y\n"),
        ]
    elif kind == "parquet":
        files = [
            parquet(cli, "a.parquet", {"id": [1, 3], "score": [9.0, None]}),
            parquet(cli, "b.parquet", {"id": [2, 1], "label": ["z", "y"]}),
        ]
    else:
        rows = (
            '{"id":1,"score":9}\n{"id":3,"score":null}\n{"id":2,"label":"z"}\n{"id":1,"label":"y"}'
        )
        files = [cli.write("a.jsonl", rows)]
    assert cli.json("import", "s", "t", *files, "--upsert")["version"] == 2
    assert cli.table().to_pydict() == {
        "id": [3, 2, 1],
        "score": [None, 2.5, 9],
        "label": list("czy"),
    }


def test_an_upsert_keeps_the_files_and_labels_that_a_sample_lacks(cli):
    cli.load(shard({"a.jpg": b"A", "a.cls": b"1", "b.jpg": b"B", "b.cls": b"2"}), name="0.tar")
    cli.load(shard({"a.cls": b"5", "b.jpg": b"new"}), "--upsert", name="1.tar")
    assert cli.table().to_pydict() == {"__key__": ["a", "b"], "jpg": [b"A", b"new"], "cls": [5, 2]}


def test_an_upsert_keeps_the_labels_of_files_that_the_metadata_leaves_out(cli):
    for name, content in {"a": "A", "b": "B", "metadata.csv": "file_name,n\na,1\nb,2\n"}.items():
        cli.write(f"in/{name}", content)
    notes(cli, "in")
    cli.write("in/metadata.csv", "file_name,n\na,7\n")
    notes(cli, "in", "--upsert")
    assert cli.column("n") == [7, 2]


def test_a_row_that_lacks_a_column_gets_its_default(cli):
    cli.load("id\n1\n", "--key", "id")
    with ramet.open(cli.folder / "s") as db:
        db["t"].add_column("n", "int64", 7)
    cli.load('{"id":2,"n":null}\n{"id":3}', name="in.jsonl")
    assert cli.column("n") == [7, None, 7]


# Skipping and syncing


def test_skip_existing(cli):
    cli.load("id,n\n1,1\n", "--key", "id", "--skip-existing")
    cli.load("id,n\n1,5\n2,2\n2,6\n", "--skip-existing")
    assert cli.column("n") == [1, 2]
    cli.refusal("id\n1\n", "--skip-existing", "--upsert", code=USAGE)
    assert "--sync needs a table with a key" in cli.error(
        USAGE, "import", "s", "u", "in.csv", "--sync"
    )


def test_sync_under_a_filter(cli):
    cli.load("id,n,note\n1,1,a\n2,2,b\n3,3,c\n9,9,z\n", "--key", "id")
    cli.write("in.csv", "id,n\n1,1\n2,5\n4,4\n")
    sync = ["import", "s", "t", "in.csv", "--sync", "--where", "id < 9"]
    assert cli.json(*sync)["rows"] == 3
    assert cli.table().sort_by("id").to_pydict() == {
        "id": [1, 2, 4, 9],
        "n": [1, 5, 4, 9],
        "note": ["a", "b", None, "z"],
    }
    assert cli.json(*sync) == {"version": 2, "rows": 0, "id": None}
    cli.refusal("id\n1\n", "--where", "id < 9", code=USAGE)


def test_a_folder_is_read_again_only_where_it_changed(cli):
    for name in ("gone", "kept", "longer", "newer"):
        os.utime(cli.folder / cli.write(f"d/{name}", "old"), (0, 1000))
    notes(cli, "d", "--sync")
    (cli.folder / "d/gone").unlink()
    # "kept" shows that it is not read: its content differs, and its size and time do not.
    changes = {
        "added": ("new", 1),
        "kept": ("new", 1000),
        "longer": ("long", 1000),
        "newer": ("new", 2000),
    }
    for name, (content, time) in changes.items():
        os.utime(cli.folder / cli.write(f"d/{name}", content), (0, time))
    assert cli.json("import", "s", "t", "d", "--sync")["rows"] == 4
    expected = {"kept": b"old", "added": b"new", "longer": b"long", "newer": b"new"}
    assert dict(zip(cli.column("path"), cli.column("data"), strict=True)) == expected
    table = ramet.open(cli.folder / "s")["t"]
    assert table.sync(ramet.read(cli.folder / "d")).rows == 0
    cli.write("d/newer", "newest")
    cli.write("d/z", "z")
    assert table.insert(ramet.read(cli.folder / "d"), on_conflict="skip").rows == 1
    assert cli.column("data") == [*expected.values(), b"z"]


def test_a_sync_of_uneven_rows_that_take_several_windows(cli):
    cli.load("id,a,b\n" + "".join(f"{n},x,y\n" for n in range(8)), "--key", "id")
    long = "w" * (9 << 20)
    rows = [{"id": n, "ab"[n % 2]: long} for n in range(1, 6)] + [{"id": 6, "a": "x"}]
    cli.write("in.jsonl", "\n".join(map(json.dumps, rows)))
    assert cli.json("import", "s", "t", "in.jsonl", "--sync")["rows"] == 7
    assert cli.table().sort_by("id").to_pylist() == [{"a": "x", "b": "y"} | row for row in rows]


# Shards that drift


def test_shards_get_one_schema(cli):
    first = {"a": [None], "n": [1], "f": pa.array([0.5], pa.float32()), "s": [{"x": 1}]}
    second = {"new": [True], "s": [{"y": "b", "x": 2}], "f": [0.1], "n": [1.5], "a": ["text"]}
    notes(cli, parquet(cli, "0.parquet", first), parquet(cli, "1.parquet", second))
    assert cli.table().to_pydict() == {
        "a": [None, "text"],
        "n": [1, 1.5],
        "f": [0.5, 0.1],
        "s": [{"x": 1, "y": None}, {"x": 2, "y": "b"}],
        "new": [None, True],
    }


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ([1], ["a"], '1.parquet: column "n": no type'),
        ([2**53 + 1], [0.5], '0.parquet: column "n", row 0'),
    ],
)
def test_shards_that_no_type_holds(cli, first, second, cause):
    files = parquet(cli, "0.parquet", {"n": first}), parquet(cli, "1.parquet", {"n": second})
    assert cause in cli.error(INVALID, "import", "s", "t", *files)


@pytest.mark.parametrize(
    ("wrap", "kind"),
    [
        (lambda x: x, pa.float32()),
        (lambda x: [0.5, x], pa.list_(pa.float32())),
        (lambda x: {"v": x}, pa.struct({"v": pa.float32()})),
    ],
)
def test_a_table_does_not_round_a_shard_in_silence(cli, wrap, kind):
    notes(cli, parquet(cli, "0.parquet", {"f": pa.array([wrap(0.5)], kind)}))
    notes(cli, parquet(cli, "1.parquet", {"f": [wrap(0.25), None]}))
    lossy = parquet(cli, "2.parquet", {"f": [wrap(1.0), wrap(0.1)]})
    message = cli.error(INVALID, "import", "s", "t", lossy)
    assert 'column "f", row 1' in message
    assert "--evolve" in message
    notes(cli, lossy, "--schema", f"f:{kind}")
    notes(cli, lossy, "--evolve")
    rounded = pa.scalar(0.1, pa.float32()).as_py()
    assert cli.column("f") == [
        *(wrap(0.5), wrap(0.25), None),
        *(wrap(1.0), wrap(rounded), wrap(1.0), wrap(0.1)),
    ]


def test_a_shard_cannot_name_files_for_a_blob_column(cli):
    notes(cli, parquet(cli, "0.parquet", {"v": [b"a"]}), "--blob", "v")
    secret = str(cli.folder / cli.write("secret", "s"))
    cli.error(INVALID, "import", "s", "t", parquet(cli, "1.parquet", {"v": [{"file": secret}]}))


def test_evolve_adds_and_widens_in_one_commit(cli):
    cli.load(
        '{"id":1,"n":1,"m":1,"s":{"a":1}}',
        "--key",
        "id",
        "--schema",
        "n:int8,m:int8",
        name="in.json",
    )
    cli.write("a.png", "A")
    more = '{"id":2,"n":300,"m":2,"s":{"b":"x"},"image":"a.png","day":"2024-01-31"}'
    assert "--evolve" in cli.refusal(more, name="in.json")
    cli.load(more, "--evolve", "--blob", "image", name="in.json")
    table = cli.table()
    assert table.to_pylist() == [
        {"id": 1, "n": 1, "m": 1, "s": {"a": 1, "b": None}, "image": None, "day": None},
        {
            "id": 2,
            "n": 300,
            "m": 2,
            "s": {"a": None, "b": "x"},
            "image": b"A",
            "day": date(2024, 1, 31),
        },
    ]
    assert (table["n"].type, table["m"].type) == (pa.int64(), pa.int8())
    assert cli.json("info", "s", "t")["blobs"] == ["image"]
    assert cli.json("info", "s")["version"] == 2


EMPTY, FILLED = '{"n": null, "boxes": []}', '{"n": 5, "boxes": [{"w": 1}]}'


@pytest.mark.parametrize("later", [[], ["--evolve"]])
def test_columns_without_values_stay_open(cli, later):
    assert not cli.load(EMPTY, "--evolve", name="in.json")
    assert not cli.load(FILLED, *later, name="in.json")
    assert cli.table().to_pydict() == {"n": [None, 5], "boxes": [[], [{"w": 1}]]}


def test_columns_without_values_become_text_with_a_note(cli):
    assert cli.load(EMPTY, name="in.json").count("--evolve") == 2
    assert cli.load(FILLED, name="in.json").count("is text in the table") == 2
    assert cli.table().to_pydict() == {"n": [None, "5"], "boxes": [[], ['{"w":1}']]}


# What the paths say


@pytest.mark.parametrize(
    "source", [["d", "--format", "parquet"], ["d/*/*/*.parquet"], ["d/**/*.parquet"]]
)
def test_partitions_become_columns(cli, source):
    parquet(cli, "d/year=2023/city=S%C3%A3o%2FP/a.parquet", {"n": [1, 2]})
    parquet(cli, "d/year=2024/city=__HIVE_DEFAULT_PARTITION__/a.parquet", {"n": [3]})
    cli.write("d/_SUCCESS", "")
    cli.write("d/year=2023/city=x/.a.parquet.crc", "")
    notes(cli, *source)
    expected = {"n": [1, 2, 3], "year": [2023, 2023, 2024], "city": ["São/P", "São/P", None]}
    assert cli.table().to_pydict() == expected


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_partition_that_the_table_lacks(cli, kind):
    name = f"d/year=2023/a.{kind}"
    cli.write(name, "n\n2\n") if kind == "csv" else parquet(cli, name, {"n": [2]})
    cli.load("n\n1\n")
    assert 'no column "year"' in notes(cli, name)
    notes(cli, name, "--evolve")
    assert cli.table().to_pydict() == {"n": [1, 2, 2], "year": [None, None, 2023]}


def test_a_column_in_the_file_wins_over_its_partition(cli):
    notes(cli, parquet(cli, "n=5/a.parquet", {"n": [1]}), parquet(cli, "n=6/a.parquet", {"m": [2]}))
    assert cli.table().to_pydict() == {"n": [1, 6], "m": [None, 2]}


def test_splits_become_a_column(cli):
    names = ["extra-00000-of-00001", "test-00000-of-00001", "train-00000-of-00002"]
    files = [parquet(cli, f"d/data/{name}.parquet", {"n": [i]}) for i, name in enumerate(names)]
    cli.write("d/README.md", "card")
    assert not notes(cli, "d", "--format", "parquet")
    assert cli.table().to_pydict() == {"n": [0, 1, 2], "split": ["extra", "test", "train"]}
    assert "named for splits" in cli.run("import", "one", "t", *files).stderr.decode()
    assert cli.table(store="one").column_names == ["n"]
    assert "--format parquet" in cli.run("import", "plain", "t", "d").stderr.decode()
    assert len(cli.table(store="plain")) == 4


def test_a_folder_without_such_shards(cli):
    cli.write("d/a.png", "A")
    assert "without parquet files" in cli.error(NOT_FOUND, "import", "s", "t", "d", "-f", "parquet")
    assert "nothing matches" in cli.error(NOT_FOUND, "import", "s", "t", "d/*.csv")
    cli.write("d/_delta_log/0.json", "{}")
    assert "Delta" in cli.error(INVALID, "import", "s", "t", "d", "-f", "parquet")


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_metadata_in_the_folders_of_splits(cli, kind):
    for split, score in [("train", 0.5), ("test", 1.5)]:
        cli.write(f"d/{split}/a.png", split)
        name = f"d/{split}/metadata.{kind}"
        if kind == "parquet":
            parquet(cli, name, {"file_name": ["a.png"], "score": [score], "size": ["big"]})
        elif kind == "csv":
            cli.write(name, f"file_name,score,size\na.png,{score},big\n")
        else:
            cli.write(name, json.dumps({"file_name": "a.png", "score": score, "size": "big"}))
    assert "metadata_size" in notes(cli, "d", "--format", "media")
    assert cli.table("--columns", "path,split,score,size,metadata_size,data").to_pydict() == {
        "path": ["test/a.png", "train/a.png"],
        "split": ["test", "train"],
        "score": [1.5, 0.5],
        "size": [4, 5],
        "metadata_size": ["big", "big"],
        "data": [b"test", b"train"],
    }
    assert "--format media" in cli.run("import", "plain", "t", "d").stderr.decode()
    assert len(cli.table(store="plain")) == 4


def test_label_folders(cli):
    for name in ("loose.png", "train/007/a.png", "train/b.png", "val/cat/c.png"):
        cli.write(f"d/{name}", "x")
    notes(cli, "d", "--label-folders")
    assert cli.column("label") == [None, "007", None, "cat"]
    assert cli.column("split") == [None, "train", "train", "val"]
    cli.error(USAGE, "import", "s", "u", cli.write("a.csv", "n\n1\n"), "--label-folders")


def test_loose_files_group_by_their_stem(cli):
    for name, content in {"a.png": "A", "a.txt": "a cat", "a-1.png": "B", "x/a.png": "C"}.items():
        cli.write(f"d/{name}", content)
    notes(cli, "d", "--format", "tar")
    assert cli.table().to_pydict() == {
        "__key__": ["a-1", "a", "x/a"],
        "png": [b"B", b"A", b"C"],
        "txt": [None, "a cat", None],
    }


# Blobs within structs and lists

IMAGE = {"_type": "Image"}


@pytest.mark.parametrize(
    "frames",
    [[IMAGE], {"feature": IMAGE, "_type": "Sequence"}, {"feature": IMAGE, "_type": "List"}],
)
def test_media_features_become_blobs(cli, frames):
    media = {"bytes": b"A" * 5000, "path": "a.png"}
    rows = [{"id": 1, "image": media, "frames": [media, media | {"bytes": b"B"}], "other": media}]
    features = {"image": IMAGE, "frames": frames, "other": {"bytes": {"_type": "Value"}}}
    metadata = {b"huggingface": json.dumps({"info": {"features": features}}).encode()}
    name = parquet(cli, "d/0.parquet", pa.Table.from_pylist(rows, metadata=metadata))
    notes(cli, "d", "--format", "parquet", "--key", "id")
    assert cli.json("info", "s", "t")["blobs"] == ["image.bytes", "frames.bytes"]
    assert cli.text("cat", "s", "t", "1", "frames", "--index", "-1") == "B"
    assert cli.text("cat", "s", "t", "1", "image.bytes") == "A" * 5000
    assert cli.text("cat", "s", "t", "1", "image.path") == "a.png"
    cli.run("export", "s", "t", "out", "--shard-bytes", "1G")
    back = pq.read_table(cli.folder / "out")
    assert (back.to_pylist(), back.schema.metadata) == (rows, metadata)
    cli.run("export", "s", "t", "files")
    assert sorted(os.listdir(cli.folder / "files")) == [
        "1.frames.0.png",
        "1.frames.1.png",
        "1.image.png",
    ]

    assert "--blob image.bytes" in cli.run("import", "s", "plain", name).stderr.decode()
    assert cli.json("info", "s", "plain")["blobs"] == []
    cli.run("import", "s", "named", name, "--blob", "other")
    assert cli.json("info", "s", "named")["blobs"] == ["other.bytes"]
    table = ramet.open(cli.folder / "s").create_table("read", ramet.read(cli.folder / name))
    assert table.info()["blobs"] == ["image.bytes", "frames.bytes"]


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_a_list_of_paths(cli, kind):
    cli.write("a.png", "A")
    cli.write("b.png", "")
    rows = [{"frames": frames} for frames in (["a.png", None, "b.png"], [], None)]
    if kind == "parquet":
        name = parquet(cli, "in.parquet", pa.Table.from_pylist(rows))
    else:
        name = cli.write("in.jsonl", "\n".join(map(json.dumps, rows)))
    for _ in range(2):
        notes(cli, name, "--blob", "frames")
    assert cli.column("frames") == [[b"A", None, b""], [], None] * 2
    assert cli.json("info", "s", "t")["blobs"] == ["frames"]


# Compression and archives

CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "zip": lambda data: zipped({"rows.jsonl": data}),
}


@pytest.mark.parametrize("codec", CODECS)
def test_compressed_text(cli, codec):
    rows = b"".join(b'{"n":%d}\n' % (n * 7919) for n in range(20_000))
    packed = CODECS[codec](rows)
    name = f"in.jsonl.{codec}"
    for cut in (len(packed) // 2, len(packed) - 3):
        assert name in cli.refusal(packed[:cut], name=name)
    joined = packed if codec == "zip" else packed * 2
    cli.load(joined, name=name)
    assert cli.column("n") == [n * 7919 for n in range(20_000)] * (len(joined) // len(packed))


def test_a_zip_archive_is_a_folder(cli):
    members = {"猫.png": "A", "d/b.png": "", "metadata.csv": "file_name,n\n猫.png,1\n"}
    cli.load(zipped(members), name="in.zip")
    expected = {"path": ["猫.png", "d/b.png"], "n": [1, None], "data": [b"A", b""]}
    assert cli.table("--columns", "path,n,data").to_pydict() == expected
    assert "no path inside" in cli.refusal(zipped({"../a": "x", "b": "y"}), name="bad.zip")
    assert "workbook" in cli.refusal(zipped({"[Content_Types].xml": ""}), name="a.xlsx")


@pytest.mark.parametrize("mode", ["w", "w:xz"])
def test_hard_links_in_a_shard(cli, mode):
    cli.write("d/a.jpg", "same")
    os.link(cli.folder / "d/a.jpg", cli.folder / "d/b.jpg")
    with tarfile.open(cli.folder / "in.tar", mode) as tar:
        tar.add(cli.folder / "d", ".")
    notes(cli, "in.tar")
    assert cli.table().to_pydict() == {"__key__": ["a", "b"], "jpg": [b"same", b"same"]}


# Text


def test_stray_quotes(cli):
    content = 'id\ttext\n1\t"a\n2\tb\n3\tc"\n4\td\n'
    assert "--quote none" in cli.load(content, name="in.tsv")
    cli.run("import", "none", "t", "in.tsv", "--quote", "none")
    assert cli.table(store="none")["text"].to_pylist() == ['"a', "b", 'c"', "d"]


def test_quotes_that_a_backslash_marks(cli):
    content = 'id,text\n1,"say \\"hi\\", \\\\ ok"\n2,C:\\dir\n'
    assert "--escape" in cli.refusal(content)
    cli.load(content, "--escape", "\\")
    assert cli.column("text") == ['say "hi", \\ ok', "C:\\dir"]


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (['"10,200,300,400"'], [10200300400], "commas between the thousands"),
        (["3.9", "3.10"], [3.9, 3.1], "loses its last zero"),
        (["649686000000001631.440", "1.5"], ["649686000000001631.440", "1.5"], "would round"),
        (["9.90", "12.25"], [9.9, 12.25], None),
        (["0.30000000000000004", "1.000000000000000056e-01"], [0.1 + 0.2, 0.1], None),
    ],
)
def test_a_guess_that_may_be_wrong(cli, cells, values, note):
    said = cli.load("id,x\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert note in said if note else not said
    assert cli.column("x") == values


def test_floats_are_read_exactly(cli):
    rng = random.Random(1)
    reals = [rng.uniform(-1, 1) * 10 ** rng.randint(-8, 15) for _ in range(20_000)]
    reals += [2.0**power for power in range(-80, 80)]
    # Those that lie halfway between two doubles, or nearly so, have digits that no double holds.
    halves = [f"{2**49 + n}.{tail}" for n in range(50) for tail in ("0625", "0626", "1875", "1874")]
    assert not cli.load(
        "x\n" + "\n".join([*map(repr, reals), *(f"{x:.17g}" for x in reals if abs(x) < 1e15)])
    )
    assert "is rounded" in cli.load("x\n" + "\n".join(halves))
    assert cli.column("x") == [*reals, *(x for x in reals if abs(x) < 1e15), *map(float, halves)]


def test_digits_that_a_table_cannot_keep(cli):
    cli.load("x\n1.5\n")
    assert "is rounded" in cli.load("x\n649686000000001631.440\n")


@pytest.mark.parametrize("spelled", ['{"$oid":"5f%d"}', '"5f%d"'])
def test_a_mongodb_export(cli, spelled):
    assert "becomes the key" in cli.load(f'{{"_id":{spelled % 1},"n":1}}', name="in.json")
    cli.load(f'{{"_id":{spelled % 2},"n":2}}', name="in.json")
    assert cli.table().to_pydict() == {"_id": ["5f1", "5f2"], "n": [1, 2]}
    cli.refusal(f'{{"_id":{spelled % 2}}}', name="in.json", code=CONFLICT)


# From Python


def test_read_gives_what_the_command_imports(cli, open_store):
    cli.write("d/a.png", "A")
    cli.write("d/b/c.txt", os.urandom(5 << 20))
    notes(cli, "d")
    source = ramet.read(cli.folder / "d")
    assert pa.table(source) == source.read_all() == cli.table()
    open_store().create_table("t", source, message="files")
    table = open_store()["t"]
    assert table.scan(table.schema.names).to_arrow() == cli.table()
    assert (table.info()["key"], table.info()["blobs"]) == (["path"], ["data"])
    assert table.store.log()[0]["message"] == "files"
    with pytest.raises(ramet.ExistsError):
        open_store().create_table("t", source)


def test_a_table_reads_text_as_its_own_types(cli):
    path = cli.folder / cli.write("a.csv", "id;zip;price\n1;12345;1,50\n")
    types = {"zip": pa.string(), "price": pa.decimal128(5, 2)}
    db = ramet.open(cli.folder / "s")
    table = db.create_table("t", ramet.read(path, schema=types, key="id"))
    cli.write("a.csv", "id,zip,n\n1,67890,2\n")
    with pytest.raises(ramet.InvalidError, match="evolve=True adds it"):
        table.upsert(ramet.read(path))
    assert table.upsert(ramet.read(path), evolve=True).rows == 1
    assert cli.table().to_pylist() == [{"id": 1, "zip": "67890", "price": Decimal("1.5"), "n": 2}]


def test_notes_and_errors_name_python_arguments(cli):
    path = cli.folder / cli.write("a.csv", "day,x\n01/02/2024,--dates\n")
    with pytest.raises(
        ramet.InvalidError, match="dates='dmy' or dates='mdy' or schema='day:string'"
    ):
        ramet.read(path).read_all()
    with pytest.raises(ramet.InvalidError, match=r'dates= takes dmy.mdy.ymd, not "--key"'):
        ramet.read(path, dates="--key")
    with pytest.raises(ramet.NotFoundError):
        ramet.read(cli.folder / "absent")
    cli.write("a.csv", "Title\n\na,b\n1,2\n")
    with pytest.warns(UserWarning, match="header= sets another") as caught:
        ramet.read(path).read_all()
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert ramet.read(path, header=3).read_all().to_pylist() == [{"a": 1, "b": 2}]


def test_an_import_that_fails_leaves_its_transaction_as_it_was(cli):
    db = ramet.open(cli.folder / "s")
    good = ramet.read(cli.folder / cli.write("good.csv", "id\n1\n"), key="id")
    bad = ramet.read(cli.folder / cli.write("bad.csv", "id,n\n2,1\n2,2\n"), key="id")
    with db.transaction() as transaction:
        table = transaction.create_table("t", good)
        with pytest.raises(ramet.ExistsError):
            table.insert(bad, evolve=True)
        with pytest.raises(ramet.ExistsError):
            transaction.create_table("u", bad)
    assert ramet.open(cli.folder / "s").tables() == ["t"]
    assert cli.table().to_pydict() == {"id": [1]}


def test_sources_on_s3(cli, s3_server, s3_back_end):
    root = s3_back_end.root
    parquet(cli, "a.parquet", {"n": [1]})
    files = {
        "p/year=1/a.parquet": (cli.folder / "a.parquet").read_bytes(),
        "p/year=2/a.parquet": (cli.folder / "a.parquet").read_bytes(),
        "m/a.png": b"A",
        "m/d/b.png": b"",
        "m/metadata.csv": b"file_name,n\na.png,1\n",
        "m.csv.gz": gzip.compress(b"image\nm/a.png\n"),
    }
    for name, content in files.items():
        target = f"/{root.removeprefix('s3://')}/{name}".replace("=", "%3D")
        assert s3_server.request("PUT", target, content).status == 200

    def read(path, *arguments, **options):
        source = ramet.read(f"{root}/{path}", *arguments, **options, **s3_back_end.options)
        return source.read_all().to_pydict()

    assert read("p", "parquet") == read("p/*/a.parquet") == {"n": [1, 1], "year": [1, 2]}
    keys = {
        name: s3_server.storage_options[f"aws_{name}"]
        for name in ("access_key_id", "secret_access_key")
    }
    assert read("m.csv.gz", blobs="image", credentials=lambda: keys) == {"image": [b"A"]}
    with pytest.raises(ramet.NotFoundError):
        read("absent")
    notes(cli, f"{root}/m")
    expected = {"path": ["a.png", "d/b.png"], "n": [1, None], "data": [b"A", b""]}
    assert cli.table("--columns", "path,n,data").to_pydict() == expected
