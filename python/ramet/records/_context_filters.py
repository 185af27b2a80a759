"""A context's dict filters and lifecycle rules, as SQL. Callers' text is only ever a parameter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from .._errors import InvalidError
from ._context_rows import SCOPES, link
from ._values import Fields, Record, check_fields, to_json, to_time

_COLUMNS = (*SCOPES, "role", "content_type")
_BOUNDS = dict.fromkeys(("gte", "start", "after"), ">=") | dict.fromkeys(
    ("lte", "end", "before"), "<="
)
_BOUND_KEYS = {
    "created_at_gte": "gte",
    "created_at_start": "start",
    "created_after": "after",
    "created_at_lte": "lte",
    "created_at_end": "end",
    "created_before": "before",
}
_CURRENT = ("active", "contradicted")
LIFECYCLE = ("superseded_by_id", "retired_at", "lifecycle_status", "expires_at")
"""The columns that `is_visible` looks at."""


class Condition(NamedTuple):
    """The `where` and `params` of a read."""

    where: str
    params: list[Any]

    def also(self, other: Condition) -> Condition:
        """Give the condition that both hold."""
        return Condition(f"{self.where} AND {other.where}", self.params + other.params)


def choose(filters: Fields | None, include_expired: bool, include_retired: bool) -> Condition:
    """Give the condition for the records that a read may show."""
    parts = []
    if not include_retired:
        retired = "superseded_by_id IS NULL AND retired_at IS NULL AND lifecycle_status IN (?, ?)"
        parts.append(Condition(retired, list(_CURRENT)))
    if not include_expired:
        parts.append(Condition("(expires_at IS NULL OR expires_at > ?)", [datetime.now(UTC)]))
    if filters is not None:
        if not isinstance(filters, Mapping) or not all(isinstance(key, str) for key in filters):
            raise InvalidError(f"filters must be a dict with text keys, not {filters!r}")
        parts += _conditions(filters)
    where = " AND ".join(part.where for part in parts) or "TRUE"
    return Condition(where, [value for part in parts for value in part.params])


def linked(target_id: str, relation: str | None) -> Condition:
    """Give the condition for the records that have a relationship to a target."""
    return Condition("? IN links", [link(target_id, relation)])


def is_visible(row: Record) -> bool:
    """Apply the default rules of `choose` to a row that was found by its key."""
    return (
        row["superseded_by_id"] is None
        and row["retired_at"] is None
        and row["lifecycle_status"] in _CURRENT
        and (row["expires_at"] is None or row["expires_at"] > datetime.now(UTC))
    )


def _conditions(filters: Fields) -> Iterator[Condition]:
    for key, value in filters.items():
        if key == "created_at":
            check_fields("the filter 'created_at'", value, _BOUNDS)
            for name, bound in value.items():
                yield Condition(f"created_at {_BOUNDS[name]} ?", [to_time(name, bound)])
        elif key in _BOUND_KEYS:
            yield Condition(f"created_at {_BOUNDS[_BOUND_KEYS[key]]} ?", [to_time(key, value)])
        elif key not in _COLUMNS:
            yield _metadata_condition(key, value)
        elif isinstance(value, str):
            yield Condition(f"{key} = ?", [value])
        elif value is not None:
            raise InvalidError(f"the filter {key!r} must be text, not {value!r}")


def _metadata_condition(key: str, value: Any) -> Condition:
    escaped = key.replace("\\", "\\\\").replace('"', '\\"')
    path, what = f'$."{escaped}"', f"the filter {key!r}"
    if not isinstance(value, Mapping) or list(value) != ["contains"]:
        return Condition("metadata->? = ?", [path, to_json(what, value)])
    part = value["contains"]
    where = "json_type(metadata, ?) = 'ARRAY' AND json_contains(metadata->?, ?)"
    params = [path, path, to_json(what, [part])]
    if isinstance(part, str):
        where += " OR json_type(metadata, ?) = 'VARCHAR' AND contains(metadata->>?, ?)"
        params += [path, path, part]
    return Condition(f"({where})", params)
