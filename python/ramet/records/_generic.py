"""GenericStore: rows of a schema that the caller declares."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, Self, Unpack

import pyarrow as pa

from .._arguments import choice, positive
from .._calls import explained
from .._errors import InvalidError
from .._hooks import EPOCH_UTC
from .._store import Store
from .._types import Location
from ._base import Layout, RecordStore, ensure_tables, open_store, rows_of
from ._link import Connecting, Link
from ._values import TIME, Fields, Record, check_fields, present, to_time, to_vector

Records = list[Record]

_SCALARS = {
    "string": pa.string(),
    "int32": pa.int32(),
    "int64": pa.int64(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "bool": pa.bool_(),
    "timestamp": TIME,
    "binary": pa.large_binary(),
}
_SETTINGS: dict[str, Record] = {name: {} for name in _SCALARS} | {
    "string": {"large": False},
    "binary": {"blob": False},
    "vector": {"dim": None, "metric": None},
    "list": {"item": None},
}
"""For each type, the settings that it takes, and their defaults."""

_MICROSECOND = timedelta(microseconds=1)


@explained
class GenericStore(RecordStore):
    """Dicts with declared columns and a text `id`. The newest write of an id wins."""

    _TABLE = "rows"

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._declared: bytes = self._table.schema.metadata[b"columns"]
        self._columns: dict[str, Record] = json.loads(self._declared)

    @classmethod
    def open(
        cls,
        uri: Location,
        schema: Fields,
        *,
        seal_on_add: bool = False,
        vector_index: bool = False,
        **options: Any,
    ) -> Self:
        """Open a store, making it if need be. One with another schema raises `InvalidError`.

        `options` go to `ramet.open`. `seal_on_add` has no effect: rows are always visible at once.
        `vector_index` adds an index to each vector column, which stays, and serves `search`.
        """
        columns = _declare(schema)
        fields = [pa.field(name, _type(spec), spec["nullable"]) for name, spec in columns.items()]
        blobs = [name for name, spec in columns.items() if spec.get("blob")]
        layout = Layout(pa.schema(fields, {"columns": json.dumps(columns)}), "id", blobs)
        store = open_store(uri, **options)
        ensure_tables(store, {cls._TABLE: layout})
        opened = cls(store)
        if opened._columns != columns:
            raise InvalidError(
                f"the store at {store.uri} has another schema; open_existing opens it as it is"
            )
        for name, spec in columns.items():
            if vector_index and spec["type"] == "vector":
                opened._index_vectors(name, spec["metric"] or "l2")
        return opened

    @classmethod
    def open_existing(cls, uri: Location, *, seal_on_add: bool = False, **options: Any) -> Self:
        """Open a store with the schema that it has."""
        return cls(open_store(uri, create=False, **options))

    @classmethod
    def connect(cls, base_url: str, name: str, **options: Unpack[Connecting]) -> GenericStore:
        """Use a store that `ramet serve --records` has. The keywords are `token` and `timeout`."""
        from ._remote import RemoteGenericStore

        return RemoteGenericStore(Link.connect(base_url, "generic", name, options))

    @classmethod
    def connect_or_create(
        cls,
        base_url: str,
        name: str,
        schema: Fields,
        *,
        storage_options: Fields | None = None,
        seal_on_add: bool = False,
        vector_index: bool = False,
        **options: Unpack[Connecting],
    ) -> GenericStore:
        """Connect, and make the store if need be. The server uses storage options of its own."""
        from ._remote import RemoteGenericStore

        settings = {
            "schema": {"columns": [*_declare(schema).items()]},
            "vector_index": vector_index,
        }
        return RemoteGenericStore(Link.connect(base_url, "generic", name, options, settings))

    def schema(self) -> Record:
        """Give the `columns`, as pairs of a name and a full declaration."""
        return {"columns": [[*column] for column in json.loads(self._declared).items()]}

    def add(self, rows: Fields | Iterable[Fields]) -> int:
        """Write rows in one commit, and give the version. Columns that are left out are null."""
        return self._replace(self._to_rows(rows))

    def _to_rows(self, rows: Fields | Iterable[Fields]) -> Records:
        required = [name for name, spec in self._columns.items() if not spec["nullable"]]
        stored = []
        for index, row in enumerate([rows] if isinstance(rows, Mapping) else rows):
            check_fields(f"row {index}", row, self._columns, required)
            stored.append(
                {name: _store(name, spec, row.get(name)) for name, spec in self._columns.items()}
            )
        return stored

    def list(
        self, limit: int | None = None, offset: int | None = None, filter: str | None = None
    ) -> Records:
        """Give the rows that pass an SQL condition, in the order of writing, without blobs."""
        return [*self._list(limit, offset, filter)]

    def _list(self, limit: int | None, offset: int | None, filter: str | None) -> Iterator[Record]:
        scan = self._table.scan(where=filter, limit=limit, offset=offset or 0)
        return map(self._to_record, rows_of(scan))

    def get(self, id: str, columns: Sequence[str] | None = None) -> Record | None:
        """Give one row, or None. Blob columns come only when they are named."""
        row = self._table.get(id, None if columns is None else [*dict.fromkeys(["id", *columns])])
        return row and self._to_record(row)

    def search(
        self, column: str, vector: Any, limit: int = 10, filter: str | None = None
    ) -> Records:
        """Give the rows nearest to a vector by the column's metric, each with `_distance`."""
        spec = self._columns.get(column)
        if spec is None or spec["type"] != "vector":
            raise InvalidError(f"there is no vector column {column!r}")
        found = self._table.search(
            to_vector("the query", vector, spec["dim"]),
            vector_column=column,
            k=positive("limit", limit),
            metric=spec["metric"] or "l2",
            where=filter,
        )
        return [
            {"_distance": row.pop("_distance")} | self._to_record(row) for row in found.to_pylist()
        ]

    def cleanup_wal(self) -> int:
        """Move the logged rows to segments now, and count the segments that this wrote."""
        return int(self._head.flush()["segments_written"])

    def _to_record(self, row: Record) -> Record:
        return {name: _load(self._columns[name], value) for name, value in present(row).items()}


def _declare(schema: Fields) -> dict[str, Record]:
    """Check a schema, and spell every column in full."""
    if not isinstance(schema, Mapping):
        raise InvalidError("the schema must be a dict from column names to types")
    columns = {name: _spec(name, spec, {"nullable": True}) for name, spec in schema.items()}
    key = columns.get("id")
    if key is None or key["type"] != "string" or key["nullable"]:
        raise InvalidError('the schema needs "id": {"type": "string", "nullable": False}')
    return columns


def _spec(name: str, given: Any, common: Record) -> Record:
    given = given if isinstance(given, Mapping) else {"type": given}
    choice(f"the type of column {name!r}", str(given.get("type")), tuple(_SETTINGS))
    defaults = {"type": None} | _SETTINGS[given["type"]] | common
    check_fields(f"column {name!r}", given, defaults)
    spec: Record = defaults | present(given)
    if "dim" in spec:
        spec["dim"] = positive(f"the dim of column {name!r}", spec["dim"] or 0)
    if spec.get("metric") is not None:
        choice(f"the metric of column {name!r}", spec["metric"], ("l2", "cosine", "dot"))
    if "item" in spec:
        spec["item"] = _spec(f"{name}.item", spec["item"], {})
    return spec


def _type(spec: Record) -> pa.DataType:
    if spec["type"] == "vector":
        return pa.list_(pa.float32(), spec["dim"])
    if spec["type"] == "list":
        return pa.list_(_type(spec["item"]))
    return pa.large_string() if spec.get("large") else _SCALARS[spec["type"]]


def _store(name: str, spec: Record, value: Any) -> Any:
    """Convert a value to what the table takes. The table checks the rest."""
    kind, what = spec["type"], f"column {name!r}"
    if value is None:
        return None
    if kind == "vector":
        return to_vector(what, value, spec["dim"])
    if kind == "list" and isinstance(value, list | tuple):
        return [_store(name, spec["item"], item) for item in value]
    try:
        if kind == "timestamp":
            is_count = isinstance(value, int) and not isinstance(value, bool)
            return EPOCH_UTC + value * _MICROSECOND if is_count else to_time(what, value)
        if kind == "binary" and isinstance(value, str | list):
            return bytes(value) if isinstance(value, list) else base64.b64decode(value, None, True)
    except (OverflowError, TypeError, ValueError) as error:
        raise InvalidError(f"{what} cannot take the value as {kind}: {error}") from error
    return value


def _load(spec: Record, value: Any) -> Any:
    if value is not None and spec["type"] == "timestamp":
        return (value - EPOCH_UTC) // _MICROSECOND
    if value is not None and spec["type"] == "list":
        return [_load(spec["item"], item) for item in value]
    return value
