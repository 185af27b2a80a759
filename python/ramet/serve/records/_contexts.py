"""The routes of contexts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..._errors import InvalidError
from ..._store import Store
from ...records._base import atomically
from ...records._context import Context
from ...records._context_filters import Condition, choose, linked
from ...records._context_rows import BINARY, CLAIMS, RECORDS, TEXT, RecordFields
from ...records._values import Record
from ...records._wire import from_base64, renamed
from ._call import Answer, Call, Route, Write, absent, listing, reply, typed
from ._common import HISTORY, PAGE, added, check_size
from ._stores import Kind

_SHOWN = ("include_expired", "include_retired")
_RANKED: dict[str, Any] = {
    "limit": int,
    "filters": dict,
    **dict.fromkeys((*_SHOWN, "include_relationships"), bool),
}
_NEW: dict[str, type] = {
    **dict.fromkeys(RecordFields.__annotations__, object),
    **dict.fromkeys(("role", "content_type", TEXT, BINARY), str),
    "embedding": list,
}
_SCORES = ("distance", "score", "vector_distance", "text_score", "matched_channels")


def _create(uri: str, settings: Record, options: Record) -> Context:
    check_size(settings.get("embedding_dim"))
    return Context(uri, **settings, **options)


def _received(index: int, given: Record) -> Record:
    """Give a new record as `Context.add_many` takes it."""
    record = {"role": "user"} | typed(f"record {index}", given, (), _NEW)
    if TEXT in record and BINARY in record:
        raise InvalidError(f"record {index} has both {TEXT} and {BINARY}; give only one")
    data = from_base64(f"the {BINARY} of record {index}", record.pop(BINARY, None))
    content = record.pop(TEXT, data)
    return record | {"content": content}


def _sent(record: Record | None) -> Record | None:
    return record and renamed(record, {"text": TEXT, "binary": BINARY})


def _outcome(result: Record) -> Record:
    return result | {"record": _sent(result["record"])}


# Writing


def _commit_rows(context: Context, rows: list[Record]) -> tuple[Sequence[Record], int]:
    return rows, context._add_rows(rows)


def _commit_changes(
    context: Context, changes: list[Callable[[Store], Any]]
) -> tuple[Sequence[Any], int]:
    return atomically(context.store, lambda transaction: [each(transaction) for each in changes])


def _change(change: Callable[[Store], Any], answer: Callable[[Any, int], Answer]) -> Write:
    return Write(_commit_changes, [change], lambda results, version: answer(results[0], version))


def _add(call: Call[Context]) -> Write:
    records, _ = call.rows("records")
    rows = call.store._new_rows(_received(*pair) for pair in enumerate(records))
    return Write(_commit_rows, rows, added)


def _upserting(call: Call[Context], records: list[Record], body: Record) -> Callable[[Store], Any]:
    received = (_received(*pair) for pair in enumerate(records))
    return call.store._upserting(received, body.get("key", "external_id"))


def _upsert(call: Call[Context]) -> Write:
    def answer(results: list[Record], version: int) -> Answer:
        [result] = results
        return reply(_outcome(result) | {"version": version}, 201 if result["inserted"] else 200)

    body = call.fields("record", record=dict, key=str)
    return _change(_upserting(call, [body["record"]], body), answer)


def _upsert_many(call: Call[Context]) -> Write:
    return _change(
        _upserting(call, *call.rows("records", key=str)),
        lambda results, version: reply({"version": version, "results": [*map(_outcome, results)]}),
    )


def _update(call: Call[Context]) -> Write:
    body = call.fields("patch", id=str, external_id=str, patch=dict)
    return _change(
        call.store._updating(body.get("id"), body.get("external_id"), body["patch"]),
        lambda result, version: reply(_outcome(result) | {"version": version}),
    )


def _deleting(call: Call[Context], id: str | None, external_id: str | None) -> Write:
    return _change(
        call.store._deleting(id, external_id),
        lambda deleted, version: reply({"deleted": deleted, "version": version}),
    )


def _delete(call: Call[Context]) -> Write:
    return _deleting(call, call.id, None)


def _delete_external(call: Call[Context]) -> Write:
    return _deleting(call, None, call.text("external_id", required=True))


# Reading


def _scan(call: Call[Context], narrow: Callable[[Condition], Condition]) -> Answer:
    expired, retired = map(call.flag, _SHOWN)
    condition = narrow(choose(call.filters(), expired, retired))
    limit, offset = call.page()
    records = call.store._scan(call.store._bulk(), condition, limit, offset or 0, retired)
    return listing("records", filter(None, map(_sent, records)))


def _list(call: Call[Context]) -> Answer:
    return _scan(call, lambda condition: condition)


def _related(call: Call[Context]) -> Answer:
    target = call.text("target_id", required=True)
    return _scan(call, linked(str(target), call.text("relation")).also)


def _get(call: Call[Context]) -> Answer:
    return reply({"record": _sent(call.store.get(id=call.id))})


def _get_external(call: Call[Context]) -> Answer:
    external_id = call.text("external_id", required=True)
    return reply({"record": _sent(call.store.get(external_id=external_id))})


def _payload(call: Call[Context]) -> Answer:
    if not call.store.store._options.allow_external:
        raise InvalidError("this server follows no payload_uri; start it with --allow-external")
    data = call.store.fetch_payload(call.id)
    if data is None:
        raise absent(f"record {call.id!r}")
    return Answer(200, data, kind="application/octet-stream")


def _ranked(records: Iterable[Record]) -> Answer:
    def hit(record: Record) -> Record:
        scores = {name: record.pop(name) for name in _SCORES if name in record}
        return scores | {"record": _sent(record)}

    return listing("results", map(hit, records))


def _search(call: Call[Context]) -> Answer:
    return _ranked(call.store.search(**call.fields("query", query=list, **_RANKED)))


def _retrieve(call: Call[Context]) -> Answer:
    return _ranked(call.store.retrieve(**call.fields(text=str, vector=list, fusion=str, **_RANKED)))


CONTEXTS = Kind(
    "contexts",
    Context,
    [RECORDS, CLAIMS],
    [
        Route("POST", "/records", _add, effect="write"),
        Route("PUT", "/records", _upsert, effect="write"),
        Route("PUT", "/records/batch", _upsert_many, effect="write"),
        Route("PATCH", "/records", _update, effect="write"),
        Route("DELETE", "/records", _delete_external, ["external_id"], "write"),
        Route("DELETE", "/records/{}", _delete, effect="write"),
        Route("GET", "/records", _list, [*PAGE, "filters", *_SHOWN]),
        Route("GET", "/records/related", _related, ["target_id", "relation", "limit", *_SHOWN]),
        Route("GET", "/records/by-external-id", _get_external, ["external_id"]),
        Route("GET", "/records/{}/payload", _payload, optional=True),
        Route("GET", "/records/{}", _get),
        Route("POST", "/search", _search),
        Route("POST", "/retrieve", _retrieve),
        *HISTORY,
    ],
    _create,
    {
        "embedding_dim": int,
        "distance_metric": str,
        "blob_columns": list,
        "id_index_type": str,
        "vector_index": bool,
    },
)
