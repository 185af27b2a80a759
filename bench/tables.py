"""Loads, scans, lookups and upserts on 2 million mixed rows."""

import functools
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import data
import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Result, cache_size, clear, compare, evict, race, size_of, warm

import ramet

COUNT = 2_000_000


@functools.cache
def rows() -> pa.Table:
    return data.mixed_rows(COUNT)


def columns_of(table: pa.Table) -> list[pa.ChunkedArray]:
    return table.cast(rows().schema).columns


def load_ramet(path: Path, key: str = "id") -> None:
    with ramet.open(path) as store:
        store.create_table("t", rows(), key=key)


def load_lance(path: Path) -> lance.LanceDataset:
    dataset = lance.write_dataset(rows(), path)
    dataset.create_scalar_index("id", "BTREE")
    return lance.dataset(path)


def load(folder: Path) -> Iterator[Result]:
    writers: dict[str, Callable[[Path], Any]] = {
        "Ramet": load_ramet,
        "pyarrow (no sync)": lambda path: pq.write_table(rows(), path),
        "Lance (no sync)": lambda path: lance.write_dataset(rows(), path),
        "Ramet, keyed by random strings": lambda path: load_ramet(path, "digest"),
    }
    rows()
    times = race(
        {name: lambda _, name=name: writers[name](folder / name / "t") for name in writers},
        rounds=3,
        before=lambda name: clear(folder / name),
    )
    assert columns_of(ramet.open(folder / "Ramet" / "t")["t"].scan().to_arrow()) == rows().columns
    yield from compare("Bulk load, durable", times, {"pyarrow (no sync)": 1.5})
    for name in writers.keys() - {"Ramet"}:
        sizes = size_of(folder / "Ramet"), size_of(folder / name)
        target = 1 if name.startswith("pyarrow") else None
        yield Result(
            "Bulk load, bytes", sizes[0], name.removesuffix(" (no sync)"), sizes[1], target, "B"
        )


def scans(folder: Path) -> Iterator[Result]:
    load_ramet(folder / "Ramet")
    table = ramet.open(folder / "Ramet")["t"]
    dataset = load_lance(folder / "Lance")
    pq.write_table(rows(), folder / "pyarrow")
    pq.write_table(rows(), folder / "pyarrow with LZ4", compression="lz4", row_group_size=1 << 17)
    full = {
        "Ramet": lambda _: table.scan().to_arrow(),
        "Lance": lambda _: dataset.to_table(),
        "pyarrow": lambda _: pq.read_table(folder / "pyarrow"),
        "pyarrow with LZ4": lambda _: pq.read_table(folder / "pyarrow with LZ4"),
    }
    where = "score < 0.01"
    filtered = {
        "Ramet": lambda _: table.scan(where=where).to_arrow(),
        "Lance": lambda _: dataset.to_table(filter=where),
        "pyarrow": lambda _: pq.read_table(folder / "pyarrow", filters=[("score", "<", 0.01)]),
    }
    warm_race = functools.partial(race, before=lambda name: warm(folder / name))
    with cache_size(0):
        yield from compare(
            "Full scan, uncached",
            warm_race(full, 7, same=columns_of),
            {"Lance": 1.5, "pyarrow": 1.5},
        )
        yield from compare(
            "Full scan, files evicted", race(full, 3, before=lambda name: evict(folder / name))
        )
        yield from compare(
            "Filter that keeps 1%, uncached",
            warm_race(filtered, 5, same=columns_of),
            {"Lance": 1.5},
        )
    two = {name: full[name] for name in ("Ramet", "Lance")}
    yield from compare("Full scan, cached", warm_race(two, 5, same=columns_of), {"Lance": 10})


def lookups(folder: Path) -> Iterator[Result]:
    load_ramet(folder / "Ramet")
    table = ramet.open(folder / "Ramet")["t"]
    dataset = load_lance(folder / "Lance")
    positions = np.random.default_rng(2).integers(0, COUNT, 100_000)
    keys = rows()["id"].take(positions).to_pylist()
    singles = positions.tolist()
    by_key = {
        "Ramet": lambda n: table.get(keys[n]),
        "Lance": lambda n: dataset.to_table(filter=f"id = {keys[n]}"),
    }

    def take(size: int) -> dict[str, Callable[[int], Any]]:
        return {
            "Ramet": lambda n: table.take(singles[n * size : (n + 1) * size]),
            "Lance": lambda n: dataset.take(singles[n * size : (n + 1) * size]),
        }

    def as_row(result: Any) -> Any:
        return result if isinstance(result, dict) else result.to_pylist()[0]

    warm_race = functools.partial(race, before=lambda name: warm(folder / name))
    with cache_size(0):
        yield from compare(
            "Random key lookup, uncached",
            warm_race(by_key, 7, calls=200, same=as_row),
            {"Lance": 10},
        )
        yield from compare(
            "`take` of one row, uncached",
            warm_race(take(1), 7, calls=200, same=columns_of),
            {"Lance": 3},
        )
        times = warm_race(take(1024), 9, calls=3, same=columns_of)
        yield from compare("`take` of 1,024 random rows, uncached", times, {"Lance": 2})
        times = race(by_key, 3, calls=50, before=lambda name: evict(folder / name))
        yield from compare("Random key lookup, files evicted", times)


def warm_lookups(folder: Path) -> Iterator[Result]:
    """SQLite has no lists or timestamps, so both sides get only the columns that it can hold."""
    plain = rows().drop_columns(["embedding", "time"])
    with ramet.open(folder / "ramet") as store:
        store.create_table("t", plain, key="id")
    table = ramet.open(folder / "ramet")["t"]
    sqlite = sqlite3.connect(folder / "sqlite", isolation_level=None)
    sqlite.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA cache_size=-1000000; BEGIN;"
        f"CREATE TABLE t (id INTEGER PRIMARY KEY, {', '.join(plain.column_names[1:])})"
    )
    for batch in plain.to_batches(100_000):
        values = zip(*batch.to_pydict().values(), strict=True)
        sqlite.executemany(f"INSERT INTO t VALUES ({', '.join('?' * batch.num_columns)})", values)
    sqlite.commit()
    sqlite.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    keys = plain["id"].take(np.random.default_rng(3).integers(0, COUNT, 20_000)).to_pylist()
    cursor = sqlite.cursor()
    contestants = {
        "Ramet": lambda n: table.get(keys[n % len(keys)]),
        "SQLite": lambda n: cursor.execute(
            "SELECT * FROM t WHERE id = ?", (keys[n % len(keys)],)
        ).fetchone(),
    }
    times = race(
        contestants,
        9,
        calls=len(keys),
        same=lambda r: list(r.values() if isinstance(r, dict) else r),
    )
    yield from compare("Key lookup, warm", times, {"SQLite": 1 / 1.5})


def upserts(folder: Path) -> Iterator[Result]:
    load_ramet(folder / "ramet")
    dataset = load_lance(folder / "lance")
    rng = np.random.default_rng(4)
    changes = [
        data.mixed_rows(10_000, seed).set_column(
            0, "id", rows()["id"].take(rng.choice(COUNT, 10_000, replace=False))
        )
        for seed in range(10, 16)
    ]

    def merge_insert(number: int) -> None:
        dataset.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(
            changes[number]
        )

    with ramet.open(folder / "ramet") as store:
        contestants = {
            "Ramet": lambda n: store["t"].upsert(changes[n]),
            "Lance (no sync)": merge_insert,
        }
        times = race(contestants, len(changes) - 1)
        ours, theirs = store["t"].scan().to_arrow(), dataset.to_table()
    assert columns_of(ours.sort_by("id")) == columns_of(theirs.sort_by("id"))
    yield from compare("Upsert of 10,000 random keys", times, {"Lance (no sync)": 3})


def start_up(folder: Path) -> Iterator[Result]:
    load_ramet(folder / "ramet")
    command = Path(ramet.__file__).parents[2] / "ramet"
    peer = '`python -c "import lance"`'
    contestants = {
        "Ramet": lambda _: subprocess.check_output(
            [command, "scan", folder / "ramet", "t", "--limit", "1"]
        ),
        peer: lambda _: subprocess.check_output([sys.executable, "-c", "import lance"]),
    }
    yield from compare("Command start to first row", race(contestants, 5), {peer: 10})


BENCHMARKS = [load, scans, lookups, warm_lookups, upserts, start_up]
