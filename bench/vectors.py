"""The vector index beside others, on real embeddings: single queries from Python, k = 10, warm.

Ramet runs with its defaults. Each peer gets its fastest setting that reaches Ramet's recall, or
0.97 if that is less.
The embeddings, the true answers and the indexes of the in-memory libraries are kept between runs.
"""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import data
import lance
import numpy as np
import pyarrow as pa
import real
import s3_server
import vector_peers as peers
from harness import Result, compare, race, size_of
from remote import slow_proxy
from vector_peers import K, Search, Settings

import ramet

QUERIES = 500
ALLOWED = "a recall of 0.95", 50, 1, "count"
Curve = list[tuple[float, float]]
"""Recalls, each with the seconds of a query."""


@dataclass
class Task:
    name: str
    folder: Path
    rows: np.ndarray
    queries: np.ndarray

    def __post_init__(self) -> None:
        def answer(path: Path) -> None:
            parts = np.array_split(self.queries, 10)
            products = (np.partition(part @ self.rows.T, -K)[:, -K].copy() for part in parts)
            np.save(path, 2 - 2 * np.concatenate(list(products)))

        self.kth = np.load(self.keep("kth.npy", answer))

    def __str__(self) -> str:
        return f"{len(self.rows):,} {'lines' if self.name == 'dictionary' else self.name}"

    def keep(self, name: str, write: Callable[[Path], object]) -> Path:
        return real.kept_file(self.folder, f"{self.name}-{len(self.rows)}-{name}", write)

    def measure(self, search: Search) -> tuple[float, float]:
        """Recall, and seconds a query. Many rows are equal, so any as near as the k-th counts."""
        found, seconds = timed(lambda: [search(query) for query in self.queries])
        hits = sum(
            (((self.rows[np.asarray(ids)] - query) ** 2).sum(axis=1) <= kth + 1e-5).sum()
            for ids, query, kth in zip(found, self.queries, self.kth, strict=True)
        )
        return hits / (K * QUERIES), seconds / QUERIES

    def race(self, searches: dict[str, Search], calls: int = 250) -> dict[str, float]:
        runs = {who: lambda n, s=s: s(self.queries[n % calls]) for who, s in searches.items()}
        return race(runs, 3, calls=calls)

    def table(self) -> pa.Table:
        """`u` is random, and `x` is the vector's first number."""
        ids, draws = np.arange(len(self.rows)), np.random.default_rng(2).random(len(self.rows))
        return pa.table({"id": ids, "u": draws, "x": self.rows[:, 0], "v": data.vectors(self.rows)})


def task_of(name: str, folder: Path, matrix: np.ndarray) -> Task:
    held_out = np.random.default_rng(1).choice(len(matrix), QUERIES, replace=False)
    return Task(name, folder, np.delete(matrix, held_out, axis=0), np.array(matrix[held_out]))


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def tune(task: Task, settings: Settings, wanted: float, curve: Curve) -> Search:
    """The fastest search that is good enough, or else the best.

    It bisects each series, but gives one up when an earlier one is plainly ahead.
    """
    tried = []
    for series in settings:
        low, high, earlier = 0, len(series), curve.copy()
        while low < high:
            middle = (low + high) // 2
            recall, seconds = task.measure(series[middle])
            curve.append((recall, seconds))
            tried.append((-min(recall, wanted), seconds, series[middle]))
            if recall < wanted and any(r >= recall and 1.2 * s < seconds for r, s in earlier):
                break
            low, high = (low, middle) if recall >= wanted else (middle + 1, high)
    return min(tried, key=lambda entry: entry[:2])[2]


def draw(curves: dict[str, Curve], title: str, path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ramet", "font.size": 9})
    figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
    for name, points in curves.items():
        best = [p for p in sorted(points) if not any(r >= p[0] and s < p[1] for r, s in points)]
        axes.plot([r for r, _ in best], [1 / s for _, s in best], marker=".", label=name)
    axes.set(title=title, xlabel="Recall", ylabel="Queries a second", yscale="log", xlim=(0.88, 1))
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def ramet_search(table: ramet.Table, **options: Any) -> Search:
    return lambda query: table.search(query, k=K, columns=["id"], **options)["id"]


def recall_of(table: ramet.Table, queries: np.ndarray, where: str | None = None) -> float:
    found, best = (
        table.search(queries, k=K, columns=[], where=where, exact=exact)["_distance"].to_numpy()
        for exact in (False, True)
    )
    return float((found.reshape(-1, K) <= best.reshape(-1, K)[:, -1:]).mean())


def beside_peers(task: Task, table: ramet.Table, dataset: Any) -> Iterator[Result]:
    ours = ramet_search(table)
    levels = [ramet_search(table, recall=level) for level in (0.99, 0.98, 0.95, 0.92, 0.88, 0.8)]
    task.measure(levels[0])
    curves = {"Ramet": [task.measure(search) for search in levels]}
    recall, _ = task.measure(ours)
    work, wanted = f"Top 10 of {task}, at a recall of {recall:.3f}", min(recall, 0.97)
    theirs = tune(task, peers.lance_rq(dataset), wanted, curves.setdefault("Lance", []))
    yield from compare(work, task.race({"Ramet": ours, "Lance": theirs}, 100), {"Lance": 5})
    distinct, with_equals = peers.without_repeats(task.rows)
    for name, load in peers.IN_MEMORY.items():
        settings = [list(map(with_equals, series)) for series in load(distinct, task.keep)]
        theirs = tune(task, settings, wanted, curves.setdefault(name, []))
        if (reached := max(curves[name])[0]) < wanted:
            print(f"{name} reaches a recall of only {reached:.3f}.")
        times = task.race({"Ramet": ours, name: theirs})
        yield from compare(work, times, {"Faiss": 1, "hnswlib": 0.5})
    draw(curves, str(task), task.folder.parent / f"recall-{task.name}.svg")


def in_segments(task: Task, whole: ramet.Table) -> Iterator[Result]:
    rows = task.table()
    store = ramet.open(task.folder / "segments", auto_maintain=False)
    table = store.create_table("t", rows.schema, key="id")
    for part in rows.to_batches(len(rows) // 100 + 1):
        table.insert(part)
        store.flush()
    table.create_index("v", kind="vector")
    times = task.race({"Ramet": ramet_search(table), "one segment": ramet_search(whole)})
    work = f"Top 10 of {task} in {table.info()['segments']} segments"
    yield from compare(work, times, {"one segment": 0.5})


def under_change(task: Task, table: ramet.Table) -> Iterator[Result]:
    """Recall under filters, and after a third of the rows have each been given another's vector."""
    queries, recalls = task.queries[:200], []
    filters = {
        "half": "u < 0.5",
        "5%": "u < 0.05",
        "the 5% with the highest first number": f"x > {np.quantile(task.rows[:, 0], 0.95)}",
        "0.1%": "u < 0.001",
    }
    for name, where in filters.items():
        recalls.append(recall_of(table, queries, where))
        searches = {"Ramet": ramet_search(table, where=where), "no filter": ramet_search(table)}
        work = f"Top 10 of {task}, keeping {name}, at a recall of {recalls[-1]:.3f}"
        yield from compare(work, task.race(searches, 50))
    ids = np.arange(0, len(task.rows), 3)
    table.upsert(pa.table({"id": ids, "v": data.vectors(task.rows[ids[::-1]])}))
    recalls.append(recall_of(table, queries))
    work = f"Neighbours missed in 1,000, of {task}"
    yield Result(f"{work}, at worst under a filter", 1e3 * (1 - min(recalls[:-1])), *ALLOWED)
    yield Result(f"{work}, with a third replaced", 1e3 * (1 - recalls[-1]), *ALLOWED)


def contest(task: Task) -> Iterator[Result]:
    table = ramet.open(task.folder / "ramet").create_table("t", task.table(), key="id")
    dataset = lance.write_dataset(task.table(), task.folder / "lance")
    builds = {
        "Ramet": timed(lambda: table.create_index("v", kind="vector"))[1],
        "Lance": timed(lambda: peers.lance_index(dataset))[1],
    }
    yield from compare(f"Index {task}", builds, {"Lance": 1})
    index_bytes = size_of(task.folder / "ramet" / "index")
    yield Result(f"The index of {task}", index_bytes, "the vectors", task.rows.nbytes, 4, "B")
    yield from beside_peers(task, table, dataset)
    yield from in_segments(task, table)
    yield from under_change(task, table)


def dictionary(folder: Path) -> Iterator[Result]:
    yield from contest(task_of("dictionary", folder, real.dictionary_vectors(folder)))


def glosses(folder: Path) -> Iterator[Result]:
    yield from contest(task_of("glosses", folder, real.gloss_vectors(folder)))


def first_search(who: str, root: str, options: dict, query: np.ndarray, probes: int) -> float:
    if who == "Ramet":
        search = ramet_search(ramet.open(f"{root}/ramet", storage_options=options)["t"].snapshot())
    else:
        dataset = lance.dataset(f"{root}/lance", storage_options=options)
        search = peers.lance_search(dataset, probes, 3)
    return timed(lambda: search(query))[1]


def cold_on_s3(folder: Path) -> Iterator[Result]:
    """Each search is the first of a new process, which has only opened the table."""
    task = task_of("glosses", folder, real.gloss_vectors(folder))
    with s3_server.start_server() as server, slow_proxy(server.port) as slow:
        root, direct = f"s3://{server.make_bucket()}", {"storage_options": server.storage_options}
        with ramet.open(f"{root}/ramet", **direct) as store:
            store.create_table("t", task.table(), key="id").create_index("v", kind="vector")
        peers.lance_index(lance.write_dataset(task.table(), f"{root}/lance", **direct))
        probes = 8  # Of 28. It takes more to match Ramet's recall.
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
            times = {
                who: statistics.median(
                    fresh.submit(first_search, who, root, slow, query, probes).result()
                    for query in task.queries[:5]
                )
                for who in ("Ramet", "Lance")
            }
        yield from compare(f"S3: a first search of {task}", times, {"Lance": 1})


BENCHMARKS = [dictionary, glosses, cold_on_s3]
