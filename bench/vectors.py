"""The vector index beside others, on real embeddings: single queries from Python, k = 10, warm.

Ramet runs with its defaults. Each peer gets the fastest of its settings that reaches a recall of
0.95. RAMET_BENCH_PEERS may name some of them, and RAMET_BENCH_ROWS may cut the data short.
"""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import data
import lance
import numpy as np
import pyarrow as pa
import real
import s3_server
from harness import Result, cache_size, compare, race, size_of
from remote import slow_proxy

import ramet

K = 10
Search = Callable[[np.ndarray], Any]
Settings = list[list[Search]]
"""Series of searches, each from the quickest to the most thorough."""


@dataclass
class Task:
    rows: np.ndarray
    queries: np.ndarray
    kth: np.ndarray
    """Each query's k-th distance. Many rows are equal, so any row that near counts as found."""

    def recall(self, search: Search) -> float:
        found = self.rows[np.array([np.asarray(search(query)) for query in self.queries])]
        distances = ((found - self.queries[:, None]) ** 2).sum(axis=2)
        return float((distances <= self.kth[:, None] + 1e-5).mean())

    def seconds(self, search: Search) -> float:
        start = time.perf_counter()
        for query in self.queries:
            search(query)
        return (time.perf_counter() - start) / len(self.queries)


def task_of(matrix: np.ndarray) -> Task:
    matrix = matrix[: int(os.environ.get("RAMET_BENCH_ROWS", len(matrix)))]
    held_out = np.random.default_rng(1).choice(len(matrix), 200, replace=False)
    rows, queries = np.delete(matrix, held_out, axis=0), matrix[held_out]
    return Task(rows, queries, 2 - 2 * np.partition(queries @ rows.T, -K, axis=1)[:, -K])


def table_of(rows: np.ndarray) -> pa.Table:
    return pa.table({"id": np.arange(len(rows)), "v": data.vectors(rows)})


def rising(first: int, last: int) -> list[int]:
    return sorted({round(step) for step in np.geomspace(first, last, 28)})


def lists_for(rows: np.ndarray) -> int:
    return 2 ** round(np.log2(3 * len(rows) ** 0.5))


def lance_search(dataset: Any, probes: int, refine: int) -> Search:
    options = {"column": "v", "k": K, "nprobes": probes, "refine_factor": refine}
    return lambda query: dataset.to_table(["id", "_distance"], nearest=options | {"q": query})["id"]


def lance_rq(rows: np.ndarray, uri: Any, **options: Any) -> Callable[[], Settings]:
    dataset = lance.write_dataset(table_of(rows), uri, **options)

    def build() -> Settings:
        dataset.create_index("v", "IVF_RQ", num_partitions=max(len(rows) // 4096, 16))
        return [[lance_search(dataset, n, refine) for n in rising(4, 256)] for refine in (3, 10)]

    return build


def faiss_ivf(rows: np.ndarray) -> Settings:
    """IVF-PQ FastScan and RaBitQ FastScan over the same centres, refined by the whole vectors."""
    import faiss

    count, size = lists_for(rows), rows.shape[1]
    means = faiss.Kmeans(size, count, niter=10, max_points_per_centroid=40)
    means.train(rows)
    series = []
    for codes in (f"PQ{size // 2}x4fs", "RaBitQfs"):
        inner = faiss.index_factory(size, f"IVF{count},{codes}")
        inner.quantizer.add(means.centroids)
        index = faiss.IndexRefineFlat(inner)
        index.train(rows[:: len(rows) // 20_000 + 1])
        index.add(rows)

        def search(probes: int, factor: int, index: Any = index, inner: Any = inner) -> Search:
            def run(query: np.ndarray) -> Any:
                inner.nprobe, index.k_factor = probes, factor
                return index.search(query[None], K)[1][0]

            return run

        series += [[search(n, factor) for n in rising(4, count // 2)] for factor in (3, 10)]
    return series


def hnsw(rows: np.ndarray) -> Settings:
    import hnswlib

    index = hnswlib.Index("l2", rows.shape[1])
    index.init_index(len(rows), M=16, ef_construction=100)
    index.add_items(rows)

    def search(breadth: int) -> Search:
        return lambda query: (index.set_ef(breadth), index.knn_query(query, K, 1)[0][0])[1]

    return [[search(breadth) for breadth in rising(K, 3000)]]


def scann_tree(rows: np.ndarray) -> Settings:
    import scann

    count = lists_for(rows)
    builder = scann.scann_ops_pybind.builder(rows, K, "dot_product").tree(count, 1, 40 * count)
    index = builder.score_ah(2, anisotropic_quantization_threshold=0.2).reorder(100).build()

    def search(leaves: int, reordered: int) -> Search:
        return lambda query: index.search(query, K, reordered, leaves)[0]

    return [[search(n, reordered) for n in rising(4, count // 2)] for reordered in (30, 100)]


def tune(task: Task, settings: Settings, curve: list[tuple[float, float]]) -> Search:
    """Bisects each series, and gives the fastest search that is good enough, or else the best."""
    tried = []
    for series in settings:
        low, high = 0, len(series)
        while low < high:
            middle = (low + high) // 2
            recall, seconds = task.recall(series[middle]), task.seconds(series[middle])
            curve.append((recall, seconds))
            tried.append((-min(recall, 0.95), seconds, series[middle]))
            low, high = (low, middle) if recall >= 0.95 else (middle + 1, high)
    return min(tried, key=lambda entry: entry[:2])[2]


def draw(curves: dict[str, list[tuple[float, float]]], title: str, path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 4))
    for name, points in curves.items():
        best = [p for p in sorted(points) if not any(r > p[0] and s < p[1] for r, s in points)]
        axes.plot([r for r, _ in best], [1 / s for _, s in best], marker="o", label=name)
    axes.set(title=title, xlabel="Recall", ylabel="Queries a second", yscale="log", xlim=(0.85, 1))
    axes.legend()
    figure.savefig(path, bbox_inches="tight")


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def ramet_search(table: ramet.Table, recall: float = 0.95) -> Search:
    return lambda query: table.search(query, k=K, columns=["id"], recall=recall)["id"]


def contest(name: str, task: Task, folder: Path) -> Iterator[Result]:
    size = f"{len(task.rows):,} {name}"
    table = ramet.open(folder / "ramet").create_table("t", table_of(task.rows), key="id")
    builds = {"Ramet": timed(lambda: table.create_index("v", kind="vector"))[1]}
    levels = [ramet_search(table, recall) for recall in (0.8, 0.9, 0.95, 0.98)]
    curves = {"Ramet": [(task.recall(search), task.seconds(search)) for search in levels]}
    chosen = {"Ramet": levels[2]}
    peers = {
        "Lance": lance_rq(task.rows, folder / "lance"),
        "Faiss": lambda: faiss_ivf(task.rows),
        "hnswlib": lambda: hnsw(task.rows),
        "ScaNN": lambda: scann_tree(task.rows),
    }
    for peer in os.environ.get("RAMET_BENCH_PEERS", " ".join(peers)).split():
        settings, builds[peer] = timed(peers[peer])
        chosen[peer] = tune(task, settings, curves.setdefault(peer, []))
    draw(curves, size, folder.parent / f"recall-{name.split()[0]}.svg")

    runs = {who: lambda n, s=s: s(task.queries[n % len(task.queries)]) for who, s in chosen.items()}
    times = race(runs, 3, calls=len(task.queries))
    work = f"Top 10 of {size}, at a recall of {curves['Ramet'][2][0]:.3f}"
    yield from compare(work, times, {"Lance": 5, "Faiss": 1, "hnswlib": 0.5})
    builds.pop("Faiss", None)  # It built two.
    yield from compare(f"Index {size}", builds, {"Lance": 1})
    index_bytes = size_of(folder / "ramet" / "index")
    yield Result(f"Index of {size}", index_bytes, "the vectors", task.rows.nbytes, 4, "B")


def dictionary(folder: Path) -> Iterator[Result]:
    yield from contest("dictionary lines", task_of(real.dictionary_vectors()), folder)


def glosses(folder: Path) -> Iterator[Result]:
    yield from contest("glosses", task_of(real.gloss_vectors()), folder)


def many_segments(folder: Path) -> Iterator[Result]:
    task = task_of(real.dictionary_vectors())
    rows, runs = table_of(task.rows), {}
    for name, parts in (("Ramet", 100), ("few segments", 1)):
        store = ramet.open(folder / name, auto_maintain=False)
        table = store.create_table("t", rows.schema, key="id")
        for part in rows.to_batches(len(rows) // parts + 1):
            table.insert(part)
        table.create_index("v", kind="vector")
        runs[name] = lambda n, s=ramet_search(table): s(task.queries[n % len(task.queries)])  # noqa: B008
    times = race(runs, 3, calls=len(task.queries))
    yield from compare("The same search in 100 segments", times, {"few segments": 0.5})


def cold_on_s3(_folder: Path) -> Iterator[Result]:
    task = task_of(real.dictionary_vectors()[:200_000])
    with s3_server.start_server() as server, slow_proxy(server.port) as slow:
        root, direct = f"s3://{server.make_bucket()}", {"storage_options": server.storage_options}
        with ramet.open(f"{root}/ramet", **direct) as store:
            store.create_table("t", table_of(task.rows), key="id").create_index("v", kind="vector")
        lance_rq(task.rows, f"{root}/lance", **direct)()
        warm = lance.dataset(f"{root}/lance", **direct)
        probes = next(n for n in rising(4, 256) if task.recall(lance_search(warm, n, 10)) >= 0.95)
        opened = {}

        def reopen(name: str) -> None:
            with cache_size(0):
                table = ramet.open(f"{root}/ramet", storage_options=slow)["t"].snapshot()
            opened["Ramet"] = ramet_search(table)
            opened["Lance"] = lance_search(
                lance.dataset(f"{root}/lance", storage_options=slow), probes, 10
            )

        runs = {who: lambda n, who=who: opened[who](task.queries[n]) for who in ("Ramet", "Lance")}
        times = race(runs, 7, before=reopen)
        yield from compare("S3: a first search of 200,000 vectors", times, {"Lance": 1})


BENCHMARKS = [dictionary, glosses, many_segments, cold_on_s3]
