"""The whole job, on a folder of labelled pictures: import, embed, fix, share, train and erase.

    pip install "ramet[iceberg,torch]" pillow
    python curate.py /usr/share/tuxpaint/stamps work

The folder is laid out as Hugging Face's and torchvision's image folders are: a picture's label is
the name of its folder. `work/hub` could as well be "s3://bucket/prefix".
"""

import io
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from pyiceberg.table import StaticTable
from torch.utils.data import DataLoader

import ramet
import ramet.torch


def pixels(picture: bytes, side: int = 8) -> np.ndarray:
    small = Image.open(io.BytesIO(picture)).convert("RGBA").convert("RGBa").resize((side, side))
    return np.asarray(small, np.float32).ravel() / 255


def embed(batch: pa.RecordBatch) -> np.ndarray:
    """A thumbnail is enough to find near duplicates. embed.py runs a neural model here."""
    vectors = np.stack([pixels(picture) for picture in batch["data"].to_pylist()])
    return vectors - vectors.mean(axis=1, keepdims=True)


folder, work = Path(sys.argv[1]), Path(sys.argv[2])

# Import, embed and index. After more rows come, the same `derive` computes only theirs.
db = ramet.open(work / "mine")
files = ramet.read(folder / "**/*.png", format="folder", label_folders=True)
pictures = db.create_table("pictures", files)
pictures.derive("vector", embed, inputs=["data"], version="thumbnail-8")
pictures.create_index("vector", kind="vector", metric="cosine")
print(len(pictures), "pictures")

# Share it, and let a colleague clone it without the payloads.
db.add_remote("origin", work / "hub")
db.push()
hub = ramet.open(work / "hub")
theirs = hub.clone(work / "theirs", lazy=True)

# Find near duplicates. On a branch, drop them and fix some labels.
rows = pictures.scan(["path", "vector"]).to_arrow()
paths = rows["path"].to_pylist()
near = pictures.search(rows["vector"], k=2, metric="cosine", columns=["path"]).to_pylist()
copies = [n["path"] for n in near if n["_distance"] < 0.001 and n["path"] > paths[n["_query"]]]
fix = db.fork("fix")["pictures"]
fix.delete(keys=copies, message="Drop near duplicates")
fix.update({"label": "birds"}, where="path LIKE '%/birds/%'", message="A bird is a bird")

# Review, merge, tag and push. The colleague pulls.
for change in fix.diff("main", ["label"], from_base=True, old=True).to_pylist():
    print(change["_change"], change["path"], change["_old"]["label"], "->", change["label"])
db.merge("fix")
db.tag("v1", message="First release")
db.push()
theirs.pull()

# Train on the release. The lazy clone fetches each picture once.
release = theirs.at("v1")["pictures"]
dataset = ramet.torch.Dataset(release, ["data"], transform=lambda row: pixels(row["data"], 32))
print(sum(len(batch) for batch in DataLoader(dataset, 64, shuffle=True)), "pictures in an epoch")

# Publish it to other engines.
print(len(StaticTable.from_metadata(pictures.to_iceberg()).scan().to_arrow()), "rows in Iceberg")

# A person asks to be forgotten. The history stays, without them. Each copy must now clone anew.
for store in (hub, db):
    report = store.erase("pictures", where="path LIKE '%/fireman%'", break_clones=True)
print("erased", *report["keys"])
print(len(db.at("v1")["pictures"]), "pictures are left in v1")
