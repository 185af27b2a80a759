"""Exact vector search, and an agent's memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import data
import lance
import lance_context
import numpy as np
import pyarrow as pa
from harness import Result, compare, race

import ramet


def exact_search(folder: Path) -> Iterator[Result]:
    rng = np.random.default_rng(7)
    matrix = rng.standard_normal((200_000, 384), np.float32)
    queries = rng.standard_normal((200, 384), np.float32)
    rows = pa.table({"id": np.arange(len(matrix)), "vector": data.vectors(matrix)})
    table = ramet.open(folder / "ramet").create_table("t", rows, key="id")
    dataset = lance.write_dataset(rows, folder / "lance")

    def search_lance(number: int) -> Any:
        nearest = {"column": "vector", "q": queries[number], "k": 10, "metric": "dot"}
        return dataset.to_table(columns=["id", "_distance"], nearest=nearest)

    def best(result: Any) -> list[int]:
        ids: list[int] = (
            np.argsort(-result)[:10].tolist()
            if isinstance(result, np.ndarray)
            else result["id"].to_pylist()
        )
        return ids

    product = "NumPy's matrix product alone"
    contestants = {
        "Ramet": lambda n: table.search(queries[n], k=10, metric="dot", columns=["id"]),
        product: lambda n: matrix @ queries[n],
        "Lance": search_lance,
    }
    times = race(contestants, 7, calls=8, same=best)
    yield from compare("Exact top 10 of 200,000 x 384", times, {product: 1 / 1.2, "Lance": 5})


def context(folder: Path) -> Iterator[Result]:
    count, size = 100_000, 128
    rng = np.random.default_rng(8)
    embeddings = rng.standard_normal((count + 1000, size), np.float32)
    texts = data.sentences(rng, count + 1000).to_pylist()

    def record(number: int) -> dict[str, Any]:
        return {
            "role": "user",
            "content": texts[number],
            "embedding": embeddings[number].tolist(),
            "external_id": f"e{number}",
        }

    contexts = {
        "Ramet": ramet.Context.create(str(folder / "ramet"), embedding_dim=size),
        "lance-context": lance_context.Context.create(str(folder / "lance"), embedding_dim=size),
    }
    for memory in contexts.values():
        memory.add_many([record(number) for number in range(count)])
        memory.compact()
    keys = rng.integers(0, count, 1000)
    calls = {
        "get": lambda memory, n: memory.get(external_id=f"e{keys[n]}")["text"],
        "search": lambda memory, n: [
            r["external_id"] for r in memory.search(embeddings[count + n].tolist(), 10)
        ],
        "add": lambda memory, n: memory.add(**record(count + n)),
    }
    for name, call in calls.items():
        contestants = {who: lambda n, m=memory, c=call: c(m, n) for who, memory in contexts.items()}
        times = race(contestants, 5, calls=2, same=None if name == "add" else repr)
        yield from compare(f"`Context.{name}` on 100,000 records", times, {"lance-context": 10})


BENCHMARKS = [exact_search, context]
