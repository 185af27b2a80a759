"""One logical write leaves the same table, whichever way it is given."""

import csv
import io
import json
import random

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_cli_files import shard

import ramet

# These names mean the same in a WebDataset as anywhere else.
KEY = "__key__"
SCHEMA = pa.schema({KEY: pa.string(), "cls": pa.int32(), "txt": pa.string(), "id": pa.float64()})
DEFAULTS = {"cls": None, "txt": None, "id": None, "inx": 7}
VALUES = {
    "cls": lambda rng: rng.randrange(-(2**31), 2**31),
    "txt": lambda rng: rng.choice(["007", "NA", 'a,"b"\nc', " 猫 ", "1.50", "2024-01-31", "true"]),
    "id": lambda rng: rng.choice([rng.random(), rng.randrange(9) / 8, 1e300, 1.234]),
    "inx": lambda rng: rng.randrange(2**63),
}


def make_parts(rng, keys):
    """A few lists of rows, each with its own columns in its own order."""
    parts = []
    while keys:
        columns = rng.sample(list(VALUES), rng.randint(1, len(VALUES)))
        count = rng.randint(1, 5)
        parts.append(
            [
                {KEY: key} | {c: None if rng.random() < 0.2 else VALUES[c](rng) for c in columns}
                for key in keys[:count]
            ]
        )
        keys = keys[count:]
    return parts


def arrow(part):
    return pa.Table.from_pylist(part)


def pandas(part):
    return pd.DataFrame(part, dtype=object)


def as_csv(part):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([part[0], *(row.values() for row in part)])
    return out.getvalue()


def as_parquet(part):
    out = io.BytesIO()
    pq.write_table(arrow(part), out)
    return out.getvalue()


def as_jsonl(part):
    return "".join(json.dumps(row) + "\n" for row in part)


def as_tar(part):
    cells = ((row[KEY], *cell) for row in part for cell in row.items() if cell[0] != KEY)
    return shard({f"{key}.{c}": ("" if v is None else str(v)).encode() for key, c, v in cells})


FRAMES = {"arrow": arrow, "pandas": pandas, "polars": pl.DataFrame}
FILES = {"csv": as_csv, "jsonl": as_jsonl, "json": json.dumps, "parquet": as_parquet, "tar": as_tar}


def ways(cli, parts, mode):
    """Functions that each give the whole write to a table."""
    rows = [row for part in parts for row in part]
    yield "dicts", lambda table: getattr(table, mode)(rows)
    for name, frame in FRAMES.items():
        yield name, lambda table, frame=frame: getattr(table, mode)(map(frame, parts))
    files = {
        kind: [cli.write(f"{mode}/{i:02}.{kind}", spell(part)) for i, part in enumerate(parts)]
        for kind, spell in FILES.items()
    }
    files["one file"] = [cli.write(f"{mode}.jsonl", as_jsonl(rows))]
    flags = ["--upsert"] if mode == "upsert" else []
    for kind, names in files.items():
        source = ramet.read([cli.folder / name for name in names])
        yield f"read {kind}", lambda table, source=source: getattr(table, mode)(source)
        yield (
            f"import {kind}",
            lambda table, n=names: cli.run("import", "s", table.name, *n, *flags),
        )


@pytest.mark.parametrize("seed", range(4))
def test_every_input_path_leaves_the_same_table(cli, seed):
    rng = random.Random(seed)
    db, model = ramet.open(cli.folder / "s", sync=False), {}
    keys = [f"k{n}" for n in range(18)]
    # An upsert changes some keys twice, though never within one part.
    writes = {
        "insert": make_parts(rng, keys[:12]),
        "upsert": make_parts(rng, rng.sample(keys, 14)) + make_parts(rng, rng.sample(keys, 8)),
    }
    for mode, parts in writes.items():
        for row in (row for part in parts for row in part):
            if row.get("txt", "") is None:
                row["txt"] = "none"  # A text file in a tar archive cannot be null.
            model[row[KEY]] = model.pop(row[KEY], DEFAULTS) | row
        for name, write in ways(cli, parts, mode):
            if mode == "insert":
                db.create_table(name, SCHEMA, key=KEY).add_column("inx", "int64", DEFAULTS["inx"])
            version = db.version
            write(db[name])
            with ramet.open(cli.folder / "s") as fresh:
                assert fresh[name].scan().to_pylist() == list(model.values()), (mode, name)
                assert fresh.version == version + 1, (mode, name)
