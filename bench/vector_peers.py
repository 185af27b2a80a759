"""Other vector indexes, each as series of searches from the quickest to the most thorough."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

K = 10
Search = Callable[[np.ndarray], Any]
Settings = list[list[Search]]
Keep = Callable[[str, Callable[[Path], object]], Path]
"""Gives the kept file of a name, which the function writes if it is not there."""


def rising(first: int, last: int) -> list[int]:
    return sorted({round(step) for step in np.geomspace(first, last, 63)})


def lists_for(rows: np.ndarray) -> int:
    return 2 ** round(np.log2(3 * len(rows) ** 0.5))


def without_repeats(rows: np.ndarray) -> tuple[np.ndarray, Callable[[Search], Search]]:
    """The distinct rows, and what turns a search of those into one of all.

    Many equal rows would cut a graph apart, and make one inverted list very long.
    """
    equals: dict[bytes, list[int]] = {}
    for number, row in enumerate(rows):
        equals.setdefault(row.tobytes(), []).append(number)
    members = np.array([(group[:K] + [-1] * K)[:K] for group in equals.values()])

    def with_equals(search: Search) -> Search:
        return lambda query: (found := members[search(query)].ravel())[found >= 0][:K]

    return rows[members[:, 0]], with_equals


def lance_index(dataset: Any) -> None:
    dataset.create_index("v", "IVF_RQ", num_partitions=max(dataset.count_rows() // 4096, 16))


def lance_search(dataset: Any, probes: int, refine: int) -> Search:
    options = {"column": "v", "k": K, "nprobes": probes, "refine_factor": refine}
    return lambda query: dataset.to_table(["id", "_distance"], nearest=options | {"q": query})["id"]


def lance_rq(dataset: Any) -> Settings:
    return [[lance_search(dataset, n, 4) for n in rising(5, 160)[::4]]]


def faiss_ivf(rows: np.ndarray, keep: Keep) -> Settings:
    """IVF-PQ FastScan and RaBitQ FastScan, refined by the whole vectors.

    Each finds its lists both by comparing all centres and through a graph of them.
    """
    import faiss

    count, size = lists_for(rows), rows.shape[1]

    def train(path: Path) -> None:
        means = faiss.Kmeans(size, count, niter=10, max_points_per_centroid=40)
        means.train(rows)
        np.save(path, means.centroids)

    def build(codes: str, path: Path) -> None:
        index = faiss.index_factory(size, f"IVF{count},{codes}")
        index.quantizer.add(centres)
        index.train(rows[:: len(rows) // 20_000 + 1])
        index.add(rows)
        faiss.write_index(index, str(path))

    def search(index: Any, inner: Any, quantizer: Any, probes: int, factor: int) -> Search:
        def run(query: np.ndarray) -> Any:
            if in_use[0] is not run:
                in_use[0] = run
                inner.quantizer, inner.nprobe, index.k_factor = quantizer, probes, factor
                graph.hnsw.efSearch = max(probes, 16)
            return index.search(query[None], K)[1][0]

        return run

    centres = np.load(keep("faiss-centres.npy", train))
    whole, flat, graph = (faiss.index_factory(size, kind) for kind in ("Flat", "Flat", "HNSW32"))
    whole.add(rows)
    flat.add(centres)
    graph.add(centres)
    in_use: list[Search | None] = [None]
    series = []
    for codes in (f"PQ{size // 2}x4fs", "RaBitQfs"):
        inner = faiss.read_index(str(keep(f"faiss-{codes}", lambda p, c=codes: build(c, p))))
        inner.own_fields = False
        index = faiss.IndexRefine(inner, whole)
        series += [
            [search(index, inner, quantizer, n, factor) for n in rising(4, count // 4)]
            for quantizer in (graph, flat)
            for factor in (8, 3)
        ]
    return series


def hnsw(rows: np.ndarray, keep: Keep) -> Settings:
    import hnswlib

    def build(path: Path) -> None:
        built = hnswlib.Index("l2", rows.shape[1])
        built.init_index(len(rows), M=16, ef_construction=100)
        built.add_items(rows)
        built.save_index(str(path))

    def search(breadth: int) -> Search:
        return lambda query: (index.set_ef(breadth), index.knn_query(query, K, 1)[0][0])[1]

    index = hnswlib.Index("l2", rows.shape[1])
    index.load_index(str(keep("hnswlib", build)))
    return [[search(breadth) for breadth in rising(K, 1000)]]


def scann_tree(rows: np.ndarray, keep: Keep) -> Settings:
    from scann import scann_ops_pybind as scann

    count = lists_for(rows)

    def build(path: Path) -> None:
        builder = scann.builder(rows, K, "dot_product")
        builder = builder.tree(count, 1, 40 * count, spherical=True, quantize_centroids=True)
        built = builder.score_ah(2, anisotropic_quantization_threshold=0.2).reorder(100).build()
        path.mkdir(exist_ok=True)
        built.serialize(str(path), relative_path=True)

    def search(leaves: int, reordered: int) -> Search:
        return lambda query: index.search(query, K, reordered, leaves)[0]

    index = scann.load_searcher(str(keep("scann", build)))
    return [[search(n, reordered) for n in rising(4, count // 4)] for reordered in (30, 80)]


IN_MEMORY = {"Faiss": faiss_ivf, "hnswlib": hnsw, "ScaNN": scann_tree}
