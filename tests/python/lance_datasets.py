"""Writes the Lance datasets that the tests import. As a script it does so with any pylance."""

import random
import sys
from pathlib import Path

import lance
import pyarrow as pa

SIZES = [5, None, 0, 70_000, 80_000, 300_000, None, 90_000, 400_000]
PAYLOADS = [size if size is None else random.Random(size).randbytes(size) for size in SIZES]
OUTSIDE = b"0123456789"


def write_v2(dest, values=PAYLOADS, metadata=None, **options):
    """Inline, packed and dedicated blobs, over several fragments."""
    field = lance.blob_field("data", dedicated_size_threshold=200_000)
    schema = pa.schema([("id", pa.int64()), field], metadata)
    rows = pa.table([range(len(values)), lance.blob_array(values)], schema=schema)
    return lance.write_dataset(
        rows, str(dest), data_storage_version="2.2", max_rows_per_file=6, **options
    )


def write_all(folder):
    write_v2(folder / "v2")
    for version in ("2.0", "2.1"):
        field = pa.field("data", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
        schema = pa.schema([("id", pa.int64()), field])
        rows = pa.table([range(len(PAYLOADS)), PAYLOADS], schema=schema)
        lance.write_dataset(rows, str(folder / f"old-{version}"), data_storage_version=version)
    plain = pa.table({"id": range(len(PAYLOADS)), "data": PAYLOADS})
    lance.write_dataset(plain, str(folder / "plain"))
    outside = folder / "out side/object.bin"
    outside.parent.mkdir()
    outside.write_bytes(OUTSIDE)
    references = [
        lance.Blob.from_uri(outside.as_uri()),
        lance.Blob.from_uri(outside.as_uri(), position=2, size=3),
    ]
    write_v2(folder / "external", references, allow_external_blob_outside_bases=True)
    base = lance.DatasetBasePath(folder.as_uri(), name="outside")
    write_v2(folder / "based", references, initial_bases=[base])


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
    print(lance.__version__)
