"""Exporting a context as training data: choose records, group them, and write examples."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from .._arguments import choice
from .._errors import InvalidError
from .._store import Store
from .._table import Table
from .._types import Location
from ._context_filters import choose
from ._context_rows import BINARY, RECORDS, SCOPES, to_record
from ._training_examples import SHAPES, Group, reward, signal
from ._values import Fields, Record, check_fields, present, time_text, to_vector

_GROUP_FIELDS = tuple(name for name in SCOPES if name != "external_id")
_PREFIX = "external_id_prefix"


class Options(NamedTuple):
    """The keywords of `Context.export_training`."""

    task: str = "sft"
    format: str = "jsonl"
    group_by: str = "session_id"
    preference_form: str = "paired"
    filters: Fields | None = None
    dedup_threshold: float | None = None
    decontaminate_against: Sequence[Sequence[float]] | None = None
    decontaminate_threshold: float | None = None
    min_reward: float | None = None
    include_expired: bool = False
    include_retired: bool = False
    split: Fields | None = None
    emit_stats: bool = False


def export(view: Store, output_path: Location, options: Options) -> Record:
    """Write one data set, or the two sides of a split, and give the first one's manifest."""
    choice("format", options.format, ("jsonl",))
    choice("task", options.task, ("sft", "preference", "rollout"))
    choice("preference_form", options.preference_form, ("paired", "unpaired", "ranked"))
    if options.group_by == _PREFIX:
        options = options._replace(group_by=f"{_PREFIX}:#")
    path = Path(output_path)
    records, counts = _curate(view[RECORDS], options)
    if options.split is None:
        return _write(view, path, records, counts, options, None)

    check_fields("split", options.split, ("eval_fraction", "by", "seed"), ("eval_fraction",))
    split = {"by": "session_id", "seed": 0, **present(options.split)}
    if not 0 <= split["eval_fraction"] <= 1:
        raise InvalidError(f"eval_fraction must be from 0 to 1, not {split['eval_fraction']}")
    group_of = _grouper(split["by"])
    sides: dict[str, Group] = {"train": [], "eval": []}
    for record in records:
        digest = hashlib.sha256(f"{split['seed']}/{group_of(record)}".encode()).digest()
        is_held_out = int.from_bytes(digest[:6]) < split["eval_fraction"] * 2**48
        sides["eval" if is_held_out else "train"].append(record)
    paths = {side: path.with_suffix(f".{side}{path.suffix}") for side in sides}
    manifests = []
    for side, other in (("train", "eval"), ("eval", "train")):
        about = {"side": side, **split, "complement_path": str(paths[other])}
        manifests.append(_write(view, paths[side], sides[side], counts, options, about))
    return manifests[0]


def _curate(table: Table, options: Options) -> tuple[Group, dict[str, int]]:
    """Give the records to export, oldest first, and how many were left after each step."""
    counts = {"input_records": table.count(*choose(options.filters, True, True))}
    condition = choose(options.filters, options.include_expired, options.include_retired)
    columns = [name for name in table.schema.names if name not in (BINARY, "embedding")]
    rows = table.scan(columns, *condition).to_pylist()
    records = [to_record(row) for row in rows if row["lifecycle_status"] != "contradicted"]
    records.sort(key=lambda record: (record["created_at"], record["id"]))
    counts["after_lifecycle"] = len(records)

    if (least := options.min_reward) is not None:
        records = [r for r in records if (value := reward(r)) is None or value >= least]
    counts["after_reward_filter"] = len(records)

    if options.dedup_threshold is not None:
        records = _without_repeats(table, records, options.dedup_threshold)
    counts["after_dedup"] = len(records)

    if options.decontaminate_against is not None:
        if options.decontaminate_threshold is None:
            raise InvalidError("decontaminate_against needs a decontaminate_threshold")
        size = table.schema.field("embedding").type.list_size
        for values in options.decontaminate_against:
            vector = to_vector("a vector of decontaminate_against", values, size)
            near = _within(table, vector, options.decontaminate_threshold)
            records = [record for record in records if record["id"] not in near]
    counts["after_decontaminate"] = len(records)
    return records, counts


def _without_repeats(table: Table, records: Group, radius: float) -> Group:
    """Keep each record that is not near one kept before it."""
    kept, repeats = [], set[str]()
    for record in records:
        if record["id"] not in repeats:
            kept.append(record)
            vector = (table.get(record["id"], ["embedding"]) or {})["embedding"]
            if vector is not None:
                repeats |= _within(table, vector, radius)
    return kept


def _within(table: Table, vector: Sequence[float], radius: float) -> set[str]:
    """Give the ids of the records at a cosine distance of at most `radius`."""
    k = 16
    while True:
        found = table.search(vector, k=k, metric="cosine", columns=["id"]).to_pylist()
        near = {row["id"] for row in found if row["_distance"] <= radius}
        if len(near) < k:
            return near
        k *= 8


def _grouper(by: str) -> Callable[[Record], tuple[str, str]]:
    """Give the function that names a record's group. A record without the field stands alone."""
    name, _, separator = by.partition(":")
    choice("a grouping", name if name == _PREFIX else by, (*_GROUP_FIELDS, _PREFIX, "none"))

    def group_of(record: Record) -> tuple[str, str]:
        value = record.get(name)
        if name == _PREFIX and record["external_id"] is not None:
            value = record["external_id"].partition(separator or "#")[0]
        return ("id", record["id"]) if value is None else (name, value)

    return group_of


def _write(
    view: Store,
    path: Path,
    records: Group,
    counts: dict[str, int],
    options: Options,
    split: Record | None,
) -> Record:
    group_of = _grouper(options.group_by)
    groups: dict[tuple[str, str], Group] = {}
    for record in records:
        groups.setdefault(group_of(record), []).append(record)
    origin = {"context_uri": view.uri, "version": view.version}
    form = options.preference_form if options.task == "preference" else None
    examples = 0
    with path.open("w", encoding="utf-8") as lines:
        for group in groups.values():
            provenance = {"provenance": origin | _provenance(group)}
            for example in SHAPES[form or options.task](group):
                print(json.dumps(example | provenance, ensure_ascii=False), file=lines)
                examples += 1

    repeated = ("task", "group_by", "filters", "min_reward")
    repeated_limits = ("dedup_threshold", "decontaminate_threshold")
    manifest = present(
        {
            **origin,
            **{name: getattr(options, name) for name in repeated + repeated_limits},
            "schema_version": "1",
            "preference_form": form,
            "split": split,
            **_period(records),
            "source_record_ids": [record["id"] for group in groups.values() for record in group],
            "counts": counts | {"examples": examples},
        }
    )
    _write_beside(path, "manifest", manifest)
    if options.emit_stats:
        totals = {"task": options.task, "examples": examples}
        _write_beside(path, "stats", totals | _stats(records, list(groups.values()), counts))
    return manifest


def _write_beside(path: Path, kind: str, report: Record) -> None:
    # A filter may hold a datetime.
    text = json.dumps(report, indent=2, default=lambda value: value.isoformat())
    Path(f"{path}.{kind}.json").write_text(text + "\n", encoding="utf-8")


def _period(records: Group) -> Record:
    ends = {"created_at_start": 0, "created_at_end": -1} if records else {}
    return {name: time_text(records[index]["created_at"]) for name, index in ends.items()}


def _provenance(group: Group) -> Record:
    external_ids = [r["external_id"] for r in group if r["external_id"] is not None]
    return present(
        {
            "record_ids": [record["id"] for record in group],
            "external_ids": external_ids or None,
            **{name: group[0][name] for name in _GROUP_FIELDS},
            **_period(group),
        }
    )


def _stats(records: Group, groups: list[Group], counts: dict[str, int]) -> Record:
    def tally(field: str) -> dict[str, int]:
        return dict(Counter("__none__" if r[field] is None else r[field] for r in records))

    counted = [record["state_metadata"]["tokens_used"] for record in records]
    tokens = _spread(
        len((record["text"] or "").split()) if count is None else count
        for record, count in zip(records, counted, strict=True)
    )
    sources = {"length_proxy" if count is None else "tokens_used" for count in counted}
    graders = Counter(filter(None, (signal(record, "reward_source", str) for record in records)))
    steps = list(counts.values())
    reasons = ("lifecycle", "reward_threshold", "dedup", "decontaminate")
    return present(
        {
            "num_groups": len(groups),
            **{f"by_{field}": tally(field) for field in ("role", "source", "tenant")},
            "records_per_group": _spread(map(len, groups)),
            "tokens": tokens and tokens | {"source": "mixed" if len(sources) > 1 else min(sources)},
            "excluded": {name: steps[i] - steps[i + 1] for i, name in enumerate(reasons)},
            "reward": _spread(value for value in map(reward, records) if value is not None),
            "reward_sources": dict(graders) or None,
        }
    )


def _spread(numbers: Iterable[float]) -> Record | None:
    values = sorted(map(float, numbers))
    if not values:
        return None
    shares = {"min": 0, "median": 0.5, "p95": 0.95, "max": 1}
    return {
        "count": len(values),
        **{name: values[int(share * (len(values) - 1) + 0.5)] for name, share in shares.items()},
        "mean": sum(values) / len(values),
    }
