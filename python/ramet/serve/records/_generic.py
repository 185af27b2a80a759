"""The routes of generic stores."""

from __future__ import annotations

from typing import Any

from ..._errors import InvalidError
from ...records._generic import GenericStore
from ...records._values import Record
from ._call import Answer, Call, Route, Write, absent, listing, nothing, reply, typed
from ._common import PAGE, check_size, counted, replacing
from ._stores import Kind


def _create(uri: str, settings: Record, options: Record) -> GenericStore:
    pairs = typed("schema", settings.get("schema"), ["columns"], {"columns": list})["columns"]
    paired = all(type(pair) is list and len(pair) == 2 and type(pair[0]) is str for pair in pairs)
    if not paired or len(dict(pairs)) < len(pairs):
        raise InvalidError("columns must be pairs of a name and a type, with different names")
    for _, spec in pairs:
        while isinstance(spec, dict):
            check_size(spec.get("dim"))
            spec = spec.get("item")
    indexed = settings.get("vector_index", False)
    return GenericStore.open(uri, dict(pairs), vector_index=indexed, **options)


def _holds_dict(value: Any) -> bool:
    if isinstance(value, list):
        kinds = set(map(type, value))
        return dict in kinds or (list in kinds and any(map(_holds_dict, value)))
    return isinstance(value, dict)


def _add(call: Call[GenericStore]) -> Write:
    rows, _ = call.rows("rows")
    for index, row in enumerate(rows):
        for name, value in row.items():
            # A blob column would take one as the name of a file to read.
            if _holds_dict(value):
                raise InvalidError(f"column {name!r:.200} of row {index} cannot hold a dict")
    return replacing(call.store._to_rows(rows), counted)


def _list(call: Call[GenericStore]) -> Answer:
    return listing("rows", call.store._list(*call.page(), call.text("filter")))


def _get(call: Call[GenericStore]) -> Answer:
    joined = call.text("columns")
    columns = call.query.get("column") if joined is None else [*filter(None, joined.split(","))]
    row = call.store.get(call.id, columns)
    if row is None:
        raise absent(f"row {call.id!r}")
    return reply(row)


def _search(call: Call[GenericStore]) -> Answer:
    asked = call.fields("column", "vector", column=str, vector=list, limit=int, filter=str)
    return listing("rows", call.store.search(**asked))


def _merge(call: Call[GenericStore]) -> Answer:
    return reply({"reclaimed": call.store.cleanup_wal()})


GENERIC = Kind(
    "generic",
    GenericStore,
    [GenericStore._TABLE],
    [
        Route("POST", "/rows", _add, effect="write"),
        Route("GET", "/rows", _list, [*PAGE, "filter"]),
        Route("GET", "/rows/{}", _get, ["columns", "column"], optional=True),
        Route("POST", "/search", _search),
        Route("POST", "/flush", lambda call: nothing()),
        Route("POST", "/merge-wal", _merge, effect="maintain"),
    ],
    _create,
    {"schema": dict, "seal_on_add": bool, "vector_index": bool},
    lambda store: {"schema": store.schema()},
)
