"""Real images and sounds go from `datasets` and `webdataset` into a table, and back to them."""

import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from test_cli_files import STAMPS

import ramet

pytestmark = [
    pytest.mark.datasets,
    pytest.mark.skipif(not STAMPS.is_dir(), reason="tuxpaint-stamps-default is not installed"),
]
SPLITS = ("test", "train")


@pytest.fixture(scope="module")
def hf(tmp_path_factory):
    home = tmp_path_factory.mktemp("huggingface")
    os.environ.update(HF_HOME=str(home), HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    import datasets

    datasets.disable_progress_bars()
    return datasets


@pytest.fixture(scope="module")
def stamps():
    images = sorted(STAMPS.rglob("*.png"))
    kinds = sorted({path.relative_to(STAMPS).parts[0] for path in images})

    def media(path):
        return {"bytes": path.read_bytes(), "path": path.name} if path.exists() else None

    rows = [
        {
            "id": n,
            "image": media(path),
            "audio": media(path.with_suffix(".ogg")),
            "frames": [media(other) for other in images[n + 1 : n + 1 + n % 3]],
            "label": kinds.index(path.relative_to(STAMPS).parts[0]),
        }
        for n, path in enumerate(images)
    ]
    return kinds, {"test": rows[::5], "train": [row for row in rows if row["id"] % 5]}


def size_of(folder):
    return int(subprocess.check_output(["du", "-sb", folder]).split()[0])


def relabel(store, column, where):
    """Sets many labels to 0, and checks what that costs."""
    before = size_of(store)
    with ramet.open(store) as db:
        assert db["t"].update({column: 0}, where=where).rows > 100
        db.flush()
    growth = size_of(store) / before - 1
    print(f"the relabel grew {before} bytes by {growth:.3%}")
    assert growth < 0.02


def rows_of(dataset):
    return sorted(pa.table(dataset.data.table).to_pylist(), key=lambda row: row["id"])


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_datasets_reads_back_its_features(hf, stamps, cli, format):
    kinds, splits = stamps
    features = hf.Features(
        id=hf.Value("int64"),
        image=hf.Image(),
        audio=hf.Audio(),
        frames=hf.List(hf.Image()),
        label=hf.ClassLabel(names=kinds),
    )
    published = hf.DatasetDict(
        (split, hf.Dataset(pa.Table.from_pylist(rows, features.arrow_schema)))
        for split, rows in splits.items()
    )
    if format == "arrow":
        published.save_to_disk(cli.folder / "in", num_shards=dict.fromkeys(SPLITS, 2))
    for split, n in [(split, n) for split in SPLITS for n in range(2) if format == "parquet"]:
        name = cli.write(f"in/data/{split}-{n:05}-of-00002.parquet", "")
        published[split].shard(2, n).to_parquet(cli.folder / name)

    assert not cli.run("import", "s", "t", "in", "--format", format).stderr
    assert cli.json("info", "s", "t")["blobs"] == ["image.bytes", "audio.bytes", "frames.bytes"]
    relabel(cli.folder / "s", "label", "id % 2 = 1")
    assert cli.json("export", "s", "t", "out", "--shard-bytes", "10MB")["files"] > 2

    back = hf.load_dataset(str(cli.folder / "out"))
    assert sorted(back) == list(SPLITS)
    for split, rows in splits.items():
        assert back[split].features == features
        assert rows_of(back[split]) == [r | {"label": 0} if r["id"] % 2 else r for r in rows]
    assert back["train"].select_columns("image")[0]["image"].width > 0


def test_datasets_finds_splits_of_any_name(hf, tmp_path):
    rows = [
        {"id": n, "split": split} for n, split in enumerate(["train", "val", "test_ood", "null"])
    ]
    ramet.open(tmp_path / "s").create_table("t", rows).export(tmp_path / "out", shard_bytes=1000)
    back = hf.load_dataset(str(tmp_path / "out"))
    assert [row | {"split": split} for split in back for row in back[split]] == rows


def test_datasets_reads_a_media_folder(hf, stamps, tmp_path):
    rows = [
        {name: row[name] for name in ("id", "image", "label")} | {"split": split}
        for split in SPLITS
        for row in stamps[1][split][:20]
    ]
    table = ramet.open(tmp_path / "s").create_table("t", rows, blobs="image")
    table.export(tmp_path / "out", "media")
    back = hf.load_dataset("imagefolder", data_dir=tmp_path / "out")
    found = [
        (split, row["id"], row["label"], row["image_path"], Path(row["image"]["path"]).read_bytes())
        for split in SPLITS
        for row in rows_of(back[split])
    ]
    assert found == [
        (row["split"], row["id"], row["label"], row["image"]["path"], row["image"]["bytes"])
        for row in rows
    ]


def test_webdataset_reads_back_its_samples(stamps, cli):
    import webdataset

    def samples(folder, split):
        shards = sorted(map(str, (cli.folder / folder).glob(f"{split}-*.tar")))
        found = webdataset.WebDataset(shards, shardshuffle=False)
        skipped = ("__url__", "__local_path__")
        return {s["__key__"]: {k: v for k, v in s.items() if k not in skipped} for s in found}

    (cli.folder / "in").mkdir()
    for split, rows in stamps[1].items():
        pattern = str(cli.folder / f"in/{split}-%06d.tar")
        with webdataset.ShardWriter(pattern, maxcount=200, verbose=0) as writer:
            for row in rows:
                files = {"png": row["image"], "ogg": row["audio"]}
                files |= {f"frame{n}.png": frame for n, frame in enumerate(row["frames"])}
                writer.write(
                    {"__key__": f"{row['id']:06}", "cls": row["label"], "json": {"id": row["id"]}}
                    | {name: media["bytes"] for name, media in files.items() if media}
                )

    assert not cli.run("import", "s", "t", "in", "--format", "tar").stderr
    relabel(cli.folder / "s", "cls", "__key__ < '000400'")
    cli.run("export", "s", "t", "out", "--format", "tar", "--shard-bytes", "10MB")
    for split in SPLITS:
        expected = samples("in", split)
        assert len(expected) == len(stamps[1][split])
        assert samples("out", split) == {
            key: sample | {"cls": b"0"} if key < "000400" else sample
            for key, sample in expected.items()
        }
