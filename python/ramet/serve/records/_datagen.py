"""The routes of datagen stores."""

from __future__ import annotations

from collections.abc import Sequence

from ...records._datagen import DatagenStore, to_rows
from ...records._datagen_events import BLOB, LAYOUTS, check_checkpoint
from ...records._values import Record
from ...records._wire import decode_value
from ._call import Answer, Call, Route, Write, download, listing, reply
from ._common import counted, open_payload
from ._stores import Kind


def _commit(store: DatagenStore, rows: list[Record]) -> tuple[Sequence[Record], int]:
    return rows, store._append(rows)


def _append(call: Call[DatagenStore]) -> Write:
    events, _ = call.rows("events")
    rows = to_rows(event | {"value": decode_value(event.get("value"))} for event in events)
    if call.flag("checkpoint"):
        check_checkpoint(rows)
    return Write(_commit, rows, counted)


def _fold(call: Call[DatagenStore]) -> Answer:
    return reply({"item": call.store.fold_item(call.id, load_blobs=call.flag("load_blobs"))})


def _statuses(call: Call[DatagenStore]) -> Answer:
    joined = call.text("ids")
    ids = call.fields(ids=list).get("ids", joined.split(",") if joined else [])
    return reply({"statuses": call.store.root_item_statuses(ids)})


def _blob(call: Call[DatagenStore]) -> Answer:
    return download(f"blob of the event {call.id!r}", open_payload(call.store, call.id, BLOB))


def _listed(path: str, name: str, method: str) -> Route:
    return Route("GET", path, lambda call: listing(name, getattr(call.store, method)(call.id)))


DATAGEN = Kind(
    "datagen",
    DatagenStore,
    [*LAYOUTS],
    [
        Route("POST", "/events", _append, ["checkpoint"], "write"),
        _listed("/items/{}/failures", "failures", "item_failures"),
        _listed("/items/{}/events", "events", "item_events"),
        _listed("/roots/{}/events", "events", "root_events"),
        Route("GET", "/items/{}", _fold, ["load_blobs"]),
        Route("GET", "/root-status", _statuses, ["ids"]),
        Route("POST", "/root-status", _statuses),
        Route("GET", "/overview", lambda call: reply(call.store.overview())),
        Route("GET", "/blobs/{}", _blob, optional=True),
    ],
    lambda uri, settings, options: DatagenStore.open(uri, **options),
    {},
)
