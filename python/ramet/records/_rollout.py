"""RolloutStore: the trajectories of reinforcement learning, one row for each message."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, Self, Unpack

import pyarrow as pa

from .._calls import explained
from .._errors import InvalidError
from .._types import Location
from ._base import Layout, RecordStore, ensure_tables, open_store, rows_of
from ._link import Connecting, Link
from ._values import (
    RELATIONSHIPS,
    TIME,
    Fields,
    Record,
    check_fields,
    from_json,
    generate_id,
    present,
    time_text,
    to_json,
    to_relationships,
    to_time,
)

Records = list[Record]

BLOB = "binary_payload"
_LONG_TEXTS = ("model_input_string", "model_output_string", "rationale", "problem_text")
_COLUMNS = {
    **dict.fromkeys(("id", "rollout_id", "problem_id", "dataset"), pa.string()),
    "sequence_order": pa.int32(),
    "role": pa.string(),
    "created_at": TIME,
    "content": pa.large_string(),
    "content_type": pa.string(),
    **dict.fromkeys((*_LONG_TEXTS, "user_metadata"), pa.large_string()),
    **dict.fromkeys(("input_tokens", "output_tokens"), pa.list_(pa.int32())),
    **dict.fromkeys(("num_input_tokens", "num_output_tokens"), pa.int32()),
    **dict.fromkeys(("output_logprobs", "input_logprobs", "ref_logprobs"), pa.list_(pa.float32())),
    "loss_mask": pa.list_(pa.int8()),
    **dict.fromkeys(("advantage", "reward", "raw_reward", "score"), pa.float32()),
    "include_in_training": pa.bool_(),
    **dict.fromkeys(("grader_id", "exclude_reason", "policy_version"), pa.string()),
    "relationships": RELATIONSHIPS,
    BLOB: pa.large_binary(),
    "payload_size": pa.int64(),
    **dict.fromkeys(("payload_checksum", "artifact_type", "metadata"), pa.string()),
}
_INDEXES = ("rollout_id", "problem_id", "policy_version")
_FILTERS = dict.fromkeys((*_INDEXES, "role", "artifact_type"), str) | {"include_in_training": bool}

# Every column is named, so that a second write of an id replaces the whole row.
_DEFAULTS: Record = dict.fromkeys(_COLUMNS) | {
    "sequence_order": 0,
    "role": "assistant",
    "content_type": "text/plain",
}


@explained
class RolloutStore(RecordStore):
    """Messages with their tokens, rewards and artifacts. Many processes may write at once."""

    _TABLE = "rollouts"

    @classmethod
    def open(cls, uri: Location, **options: Any) -> Self:
        """Open a store, making it if need be. `options` go to `ramet.open`."""
        store = open_store(uri, **options)
        ensure_tables(store, {cls._TABLE: Layout(pa.schema(_COLUMNS), "id", [BLOB], _INDEXES)})
        return cls(store)

    @classmethod
    def connect(cls, base_url: str, name: str, **options: Unpack[Connecting]) -> RolloutStore:
        """Use a store that `ramet serve --records` has. The keywords are `token` and `timeout`."""
        from ._remote import RemoteRolloutStore

        return RemoteRolloutStore(Link.connect(base_url, "rollouts", name, options))

    @classmethod
    def connect_or_create(
        cls,
        base_url: str,
        name: str,
        *,
        storage_options: Fields | None = None,
        **options: Unpack[Connecting],
    ) -> RolloutStore:
        """Connect, and make the store if need be. The server uses storage options of its own."""
        from ._remote import RemoteRolloutStore

        return RemoteRolloutStore(Link.connect(base_url, "rollouts", name, options, {}))

    def add(self, records: Fields | Iterable[Fields]) -> Record:
        """Write one dict, or many in one commit. Give the `version`, the `ids` and the `count`."""
        rows = to_rows(records)
        version = self._replace(rows)
        return {"version": version, "ids": [row["id"] for row in rows], "count": len(rows)}

    def add_one(self, **fields: Any) -> Record:
        """Write one record, given as keywords."""
        return self.add(fields)

    def list(
        self, limit: int | None = None, offset: int | None = None, filters: Fields | None = None
    ) -> Records:
        """Give the rows that equal every filter, in the order of writing, without artifacts."""
        return [*self._list(limit, offset, filters)]

    def _list(
        self, limit: int | None, offset: int | None, filters: Fields | None
    ) -> Iterator[Record]:
        filters = {} if filters is None else filters
        check_fields("filters", filters, _FILTERS)
        for name, value in filters.items():
            if not isinstance(value, _FILTERS[name]):
                kind = _FILTERS[name].__name__
                raise InvalidError(f"the filter {name!r} must be a {kind}, not {value!r}")
        where = " AND ".join(f"{name} = ?" for name in filters) or None
        scan = self._table.scan(None, where, [*filters.values()] or None, limit, offset or 0)
        return map(_to_record, rows_of(scan))

    def get_trajectory(self, rollout_id: str) -> Records:
        """Give one rollout's rows, ordered by `sequence_order` and then by id."""
        if not rollout_id:
            raise InvalidError("rollout_id cannot be empty")
        rows = self.list(filters={"rollout_id": rollout_id})
        return sorted(rows, key=lambda row: (row["sequence_order"], row["id"]))

    def get(self, id: str) -> Record | None:
        """Give one row without its artifact, or None."""
        row = self._table.get(id)
        return row and _to_record(row)

    def get_blob(self, id: str) -> bytes | None:
        """Give one row's artifact, or None."""
        return self._blob(id, BLOB)


def to_rows(records: Fields | Iterable[Fields]) -> Records:
    """Check one record or many, and give their rows."""
    batch = [records] if isinstance(records, Mapping) else records
    rows = [_to_row(f"record {index}", record) for index, record in enumerate(batch)]
    if not rows:
        raise InvalidError("there are no records to add")
    return rows


def _to_row(what: str, record: Fields) -> Record:
    check_fields(what, record, _COLUMNS, ("rollout_id",))
    row = _DEFAULTS | {"problem_id": record["rollout_id"]} | present(record)
    row["id"] = row["id"] or generate_id()
    row["created_at"] = to_time("created_at", row["created_at"] or datetime.now(UTC))
    row["relationships"] = to_relationships(row["relationships"] or ()) or None
    if row["metadata"] is not None:
        row["metadata"] = to_json("metadata", row["metadata"])
    return row


def _to_record(row: Record) -> Record:
    row["created_at"] = time_text(row["created_at"])
    row["metadata"] = from_json(row["metadata"])
    row["relationships"] = row["relationships"] and [*map(present, row["relationships"])]
    return present(row)
