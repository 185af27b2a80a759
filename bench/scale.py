"""Time per row and peak memory at two sizes. Each step runs in a process of its own."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import data
import numpy as np
import pyarrow as pa
import pyarrow.csv
from harness import Result, clear, evict, warm

import ramet

BUDGET = 256 << 20
"""Of the cache, and of a load or a rewrite."""
ALLOWED_BYTES = 2 * BUDGET + 256 * 10**6
STEPS = ("load", "scan", "compaction")
PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def make_batches(kind: str, count: int) -> Iterator[pa.Table]:
    size = 100_000 if kind == "rows" else 100
    for first in range(0, count, size):
        rng = np.random.default_rng(first)
        columns = {"key": data.hex_strings(rng, size, 20), "n": rng.integers(0, 10, size)}
        columns["data"] = rng.random(size) if kind == "rows" else data.payloads(size, first)
        yield pa.table(columns)


def write_input(path: Path, kind: str, count: int) -> None:
    with pa.ipc.new_stream(str(path), next(make_batches(kind, 1)).schema) as writer:
        for batch in make_batches(kind, count):
            writer.write(batch)


def run_step(step: str, path: Path, source: Path, count: int) -> dict[str, float]:
    ramet.set_cache_size(BUDGET)
    store = ramet.open(path, memory_bytes=BUDGET, auto_maintain=False)
    if step == "load":
        warm(source)
        batches = pa.ipc.open_stream(pa.OSFile(str(source)))
        blobs = [] if batches.schema.field("data").type == pa.float64() else ["data"]
        store.create_table("t", batches.schema, key="key", blobs=blobs)
    if step == "compaction":
        store["t"].delete(where="n = 0")
    evict(path)
    start = time.perf_counter()
    if step == "load":
        assert store["t"].insert(batches).rows == count
    elif step == "scan":
        assert sum(map(len, store["t"].scan(["key", "n", "data"]))) == count
    else:
        assert store.compact()["rows"] == len(store["t"])
    seconds = time.perf_counter() - start
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {"time": seconds / count, "peak": int(peak) * 1024}


def measure(store: Path, source: Path, count: int) -> dict[str, dict[str, float]]:
    clear(store)
    command = [sys.executable, __file__, str(store), str(source), str(count)]
    return {step: json.loads(subprocess.check_output([*command, step])) for step in STEPS}


def growth(folder: Path) -> Iterator[Result]:
    for kind, count, small, large in (
        ("rows", 2_000_000, "2 million rows", "20 million rows with random string keys"),
        ("payloads", 10_000, "1 GB", "10 GB of payloads"),
    ):
        inputs = [(folder / "few.arrows", count), (folder / "many.arrows", 10 * count)]
        for source, rows in inputs:
            write_input(source, kind, rows)
        rounds = [[measure(folder / "store", *given) for given in inputs] for _ in range(3)]
        for step in STEPS:
            few, many = (median(run[size][step]["time"] for run in rounds) for size in (0, 1))
            peak = max(run[1][step]["peak"] for run in rounds)
            work = f"{step.capitalize()} of {large}"
            yield Result(f"{work}, per row", many, small, few, 1 / 1.5)
            yield Result(f"{work}, peak memory", peak, "budgets plus 256 MB", ALLOWED_BYTES, 1, "B")


def csv_import(folder: Path) -> Iterator[Result]:
    command = Path(ramet.__file__).parents[2] / "ramet"
    costs = []
    for millions in (1, 10):
        clear(folder)
        with open(folder / "in.csv", "wb") as file:
            for part in range(millions):
                rows = data.mixed_rows(10**6, part).drop_columns(["embedding"])
                rows = rows.set_column(0, "id", pa.array(np.arange(10**6) + part * 10**6))
                options = pyarrow.csv.WriteOptions(include_header=part == 0)
                pyarrow.csv.write_csv(rows, file, options)
        arguments = [command, "import", folder / "store", "t", folder / "in.csv", "--key", "id"]
        start = time.perf_counter()
        # A child's peak memory starts at its parent's, so a small process runs the command.
        peak = subprocess.check_output([sys.executable, "-c", PEAK_OF_CHILD, *arguments])
        costs.append(((time.perf_counter() - start) / (millions * 10**6), int(peak) * 1024))
        assert len(ramet.open(folder / "store")["t"]) == millions * 10**6
    (few, small_peak), (many, large_peak) = costs
    work, small = "Import of a CSV file of 10 million rows", "1 million rows"
    yield Result(f"{work}, per row", many, small, few, 1 / 1.5)
    yield Result(f"{work}, peak memory", large_peak, small, small_peak, None, "B")


BENCHMARKS = [growth, csv_import]

if __name__ == "__main__":
    path, source, count, step = sys.argv[1:]
    print(json.dumps(run_step(step, Path(path), Path(source), int(count))))
