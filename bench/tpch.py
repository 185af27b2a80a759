"""TPC-H's `lineitem` and `orders` at scale 1, beside the fastest peer for each kind of work."""

import datetime
import functools
import os
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import lance
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import vortex
import vortex.expr as vx
from harness import Result, Times, cache_size, clear, race, size_of, warm
from real import kept_file

import ramet

KEY = ["l_orderkey", "l_linenumber"]
DAY = datetime.date(1995, 6, 17)
PATTERN = "%special%requests%"
QUERIES = {
    "Q6": """
        SELECT sum(l_extendedprice * l_discount) FROM lineitem
        WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
          AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24""",
    "a Q1-like aggregate": """
        SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
               sum(l_extendedprice * (1 - l_discount)), avg(l_discount), count(*)
        FROM lineitem WHERE l_shipdate <= DATE '1998-09-02' GROUP BY ALL ORDER BY ALL""",
}


def generated(folder: Path, table: str, form: str) -> Path:
    def write(path: Path) -> None:
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([generator, form, "-s", "1", "--tables", table, "-o", folder], check=True)
        (folder / f"{table}.{form}").rename(path)

    return kept_file(folder, f"{table}.{form}", write)


def lineitem(folder: Path) -> pa.Table:
    rows = pq.read_table(generated(folder, "lineitem", "parquet"))
    views = pa.types.is_string_view
    return rows.cast(pa.schema(f.with_type(pa.utf8()) if views(f.type) else f for f in rows.schema))


def write_ramet(rows: pa.Table, path: Path) -> None:
    with ramet.open(path) as store:
        store.create_table("lineitem", rows, key=KEY)


WRITERS: dict[str, Callable[[pa.Table, Path], Any]] = {
    "Ramet": write_ramet,
    "Vortex": lambda rows, path: vortex.io.write(rows, str(path)),
    "Lance": lance.write_dataset,
    "Polars": lambda rows, path: pl.from_arrow(rows, rechunk=False).write_parquet(path),
    "DuckDB": lambda rows, path: connect().from_arrow(rows).write_parquet(str(path)),
}


def stored_by(peer: str, folder: Path) -> Path:
    """`lineitem` as a peer writes it."""
    path = kept_file(folder, f"lineitem-{peer}", lambda path: WRITERS[peer](lineitem(folder), path))
    warm(path)
    return path


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def against_best(work: str, times: Times, at_most: float) -> Iterator[Result]:
    """The target is for Ramet's time over that of the fastest peer."""
    ours = times.pop("Ramet")
    for place, name in enumerate(sorted(times, key=times.__getitem__)):
        yield Result(f"TPC-H: {work}", ours, name, times[name], None if place else 1 / at_most)


def load(folder: Path) -> Iterator[Result]:
    """The peers check no key. Their files are synced, as Ramet's are."""

    def write(name: str, _: int) -> None:
        WRITERS[name](rows, folder / name / "t")
        for file in () if name == "Ramet" else (folder / name).rglob("*"):
            descriptor = os.open(file, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)

    rows = lineitem(folder)
    names = ["Ramet", "Vortex", "Lance", "Polars"]
    writers = {name: functools.partial(write, name) for name in names}
    times = race(writers, 3, before=lambda name: clear(folder / name))
    assert ramet.open(folder / "Ramet" / "t")["lineitem"].scan().to_arrow() == rows
    fastest = min(names[1:], key=times.__getitem__)
    yield from against_best("durable load", times, 0.8)
    for name in names[1:]:
        ours, theirs = size_of(folder / "Ramet"), size_of(folder / name)
        yield Result("TPC-H: bytes", ours, name, theirs, 1 / 1.1 if name == fastest else None, "B")


def reads(folder: Path) -> Iterator[Result]:
    write_ramet(lineitem(folder), folder / "ramet")
    store = ramet.open(folder / "ramet")
    with cache_size(0):
        yield from beside_vortex(store["lineitem"], str(stored_by("Vortex", folder)))
        yield from beside_duckdb(store, stored_by("DuckDB", folder))


def beside_vortex(table: ramet.Table, path: str) -> Iterator[Result]:
    """Vortex either maps its file, or keeps what it has read of it in a cache."""
    files = {"Vortex": vortex.open(path), "Vortex, mapped": vortex.open(path, memory_map=True)}
    schema = table.schema

    def contest(
        ours: Callable[[int], Any], theirs: Callable[[Any, int], Any], rounds: int, calls: int = 1
    ) -> Times:
        peers = {name: functools.partial(theirs, file) for name, file in files.items()}
        return race({"Ramet": ours} | peers, rounds, calls=calls, same=lambda rows: rows.columns)

    times = contest(
        lambda _: table.scan().to_arrow(),
        lambda file, _: file.to_arrow(schema=schema).read_all(),
        5,
    )
    yield from against_best("full scan", times, 0.8)

    two = ["l_orderkey", "l_extendedprice"]
    where = "l_shipdate = ? AND l_shipmode = 'AIR'"
    condition = (vx.column("l_shipdate") == DAY) & (vx.column("l_shipmode") == "AIR")
    times = contest(
        lambda _: table.scan(two, where, [DAY]).to_arrow(),
        lambda file, _: file.to_arrow(two, expr=condition).read_all(),
        15,
    )
    yield from against_best(f"two columns where `{where}`", times, 1)

    for size, calls, at_most in (1, 50, 0.2), (1024, 1, 0.5):
        rng = np.random.default_rng(size)
        picks = [np.sort(rng.choice(len(table), size, replace=False)) for _ in range(8 * calls)]
        lists = [rows.tolist() for rows in picks]
        arrays = [vortex.array(pa.array(rows, pa.uint64())) for rows in picks]
        times = contest(
            lambda n, lists=lists: table.take(lists[n]),
            lambda file, n, rows=arrays: file.to_arrow(indices=rows[n], schema=schema).read_all(),
            7,
            calls,
        )
        yield from against_best(f"`take` of {size:,}", times, at_most)


def beside_duckdb(store: ramet.Store, path: Path) -> Iterator[Result]:
    """DuckDB reads a Parquet file of its own making, in a connection that keeps its footer."""
    peer = connect()
    peer.execute("SET parquet_metadata_cache = true")
    peer.read_parquet(str(path)).create_view("lineitem")
    where = f"l_comment LIKE '{PATTERN}'"
    counters = {
        "Ramet": lambda _: store["lineitem"].count(where),
        "DuckDB": lambda _: peer.sql(f"SELECT count(*) FROM lineitem WHERE {where}").fetchall()[0][
            0
        ],
    }
    yield from against_best(f"count of `{where}`", race(counters, 5, same=int), 1)
    for name, query in QUERIES.items():
        engines = {
            "Ramet": lambda _, query=query: store.sql(query).fetchall(),
            "DuckDB": lambda _, query=query: peer.sql(query).fetchall(),
        }
        yield from against_best(f"{name} through `db.sql`", race(engines, 7, same=list), 1)


def csv(folder: Path) -> Iterator[Result]:
    source = generated(folder, "orders", "csv")
    command = Path(ramet.__file__).parents[2] / "ramet"

    def by_ramet(_: int) -> None:
        arguments = ["import", "-q", folder / "Ramet" / "t", "t", source, "--key", "o_orderkey"]
        subprocess.run([command, *arguments], check=True)

    def by_pyarrow(_: int) -> None:
        with open(folder / "pyarrow" / "t", "wb") as file:
            pq.write_table(pyarrow.csv.read_csv(source), file)
            os.fsync(file.fileno())

    warm(source)
    times = race({"Ramet": by_ramet, "pyarrow": by_pyarrow}, 3, before=lambda n: clear(folder / n))
    theirs = pq.read_table(folder / "pyarrow" / "t")
    assert ramet.open(folder / "Ramet" / "t")["t"].scan().to_arrow().cast(theirs.schema) == theirs
    yield from against_best("`ramet import` of `orders.csv`", times, 1.5)


def warm_lookups(folder: Path) -> Iterator[Result]:
    """SQLite has no dates or decimals, so both sides hold `orders` as numbers and text."""
    options = pyarrow.csv.ConvertOptions(column_types={"o_orderdate": pa.utf8()})
    rows = pyarrow.csv.read_csv(generated(folder, "orders", "csv"), convert_options=options)
    with ramet.open(folder / "ramet") as store:
        store.create_table("t", rows, key="o_orderkey")
    table = ramet.open(folder / "ramet")["t"]
    sqlite = sqlite3.connect(folder / "sqlite", isolation_level=None)
    sqlite.executescript("PRAGMA locking_mode=exclusive; PRAGMA cache_size=-1000000")
    others = ", ".join(rows.column_names[1:])
    sqlite.executescript(f"BEGIN; CREATE TABLE t (o_orderkey INTEGER PRIMARY KEY, {others})")
    for batch in rows.to_batches():
        values = zip(*batch.to_pydict().values(), strict=True)
        sqlite.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(rows.schema))})", values)
    sqlite.commit()
    places = np.random.default_rng(3).integers(0, len(rows), 20_000)
    keys = pc.take(rows["o_orderkey"], places).to_pylist()
    cursor = sqlite.cursor()
    query = "SELECT * FROM t WHERE o_orderkey = ?"
    contestants = {
        "Ramet": lambda n: table.get(keys[n % len(keys)]),
        "SQLite": lambda n: cursor.execute(query, (keys[n % len(keys)],)).fetchone(),
    }
    times = race(
        contestants,
        9,
        calls=len(keys),
        same=lambda row: list(row.values() if isinstance(row, dict) else row),
    )
    sqlite.close()
    yield from against_best("warm key lookup in `orders`", times, 1)


BENCHMARKS = [load, reads, csv, warm_lookups]
