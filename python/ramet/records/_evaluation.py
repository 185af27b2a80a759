"""Scoring a context's searches against labelled queries."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, TypedDict

from .._arguments import choice, positive
from .._errors import InvalidError
from ._values import Fields, Record, check_fields

if TYPE_CHECKING:
    from ._context import Context

_METRICS = ("recall", "precision", "mrr", "ndcg", "hit_rate")


class Options(TypedDict, total=False):
    """The keywords of `evaluate` and `evaluate_versions`."""

    query_set_id: str
    k: int
    mode: str
    filters: Fields | None
    include_expired: bool
    include_retired: bool


def evaluate(
    context: Context,
    queries: Iterable[Fields],
    *,
    query_set_id: str = "eval",
    k: int = 10,
    mode: str = "vector",
    filters: Fields | None = None,
    include_expired: bool = False,
    include_retired: bool = False,
) -> Record:
    """Give the report for a context that is fixed to one version."""
    choice("mode", mode, ("vector", "hybrid"))
    read: Record = {"limit": k and positive("k", k), "filters": filters}
    read |= {"include_expired": include_expired, "include_retired": include_retired}
    results: list[Record] = []
    for index, query in enumerate(queries):
        known = ("query_id", "text", "vector", "relevant")
        check_fields(f"query {index}", query, known, ("query_id",))
        what, text, vector = f"query {query['query_id']!r}", query.get("text"), query.get("vector")
        grades = _grades(what, query.get("relevant") or ())
        try:
            if mode == "hybrid":
                found = context.retrieve(text=text, vector=vector, **read)
            elif vector is None and text is None:
                raise InvalidError("it has no vector")
            else:
                wanted = text if vector is None else vector
                found = context.search(
                    wanted, include_binary=False, include_embedding=False, **read
                )
        except InvalidError as error:
            raise InvalidError(f"{what}: {error}") from None
        retrieved = [record["external_id"] or "" for record in found]
        scores = _scores(retrieved, grades, k)
        results.append({"query_id": query["query_id"], "retrieved": retrieved, "scores": scores})
    return {
        "query_set_id": query_set_id,
        "version": context.version(),
        "k": k,
        "mode": mode,
        "distance_metric": context._metric,
        "num_queries": len(results),
        "aggregate": {
            name: math.fsum(result["scores"][name] for result in results) / max(len(results), 1)
            for name in _METRICS
        },
        "per_query": results,
    }


def compare(baseline: Record, candidate: Record) -> Record:
    """Put two reports side by side."""
    return {
        "query_set_id": baseline["query_set_id"],
        "baseline": baseline,
        "candidate": candidate,
        "deltas": {
            name: candidate["aggregate"][name] - baseline["aggregate"][name] for name in _METRICS
        },
    }


def _grades(what: str, labels: Iterable[Fields]) -> dict[str, float]:
    """Give the grade of each relevant external id. The last label of an id counts."""
    grades = {}
    for label in labels:
        check_fields(f"a label of {what}", label, ("external_id", "grade"), ("external_id",))
        name, grade = label["external_id"], label.get("grade", 1.0)
        if not isinstance(name, str) or not isinstance(grade, Real) or not math.isfinite(grade):
            raise InvalidError(f"a label of {what} needs text and a finite grade, not {label!r}")
        grades[name] = float(grade)
    return {name: grade for name, grade in grades.items() if name and grade > 0}


def _scores(retrieved: Sequence[str], grades: dict[str, float], k: int) -> dict[str, float]:
    # Superseded records share an external id, which scores only at its first rank.
    unseen = dict(grades)
    gains = [unseen.pop(name, 0.0) for name in retrieved]
    ranks = [rank for rank, gain in enumerate(gains, 1) if gain]
    if not ranks:
        return dict.fromkeys(_METRICS, 0.0)
    return {
        "recall": len(ranks) / len(grades),
        "precision": len(ranks) / k,
        "mrr": 1 / ranks[0],
        "ndcg": _discounted(gains) / _discounted(sorted(grades.values(), reverse=True)[:k]),
        "hit_rate": 1.0,
    }


def _discounted(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
