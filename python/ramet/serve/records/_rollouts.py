"""The routes of rollout stores."""

from __future__ import annotations

from ..._errors import InvalidError
from ...records._rollout import BLOB, RolloutStore, to_rows
from ...records._values import Record
from ...records._wire import from_base64
from ._call import Answer, Call, Route, Write, download, listing, reply
from ._common import HISTORY, PAGE, added, open_payload, replacing
from ._stores import Kind


def _add(call: Call[RolloutStore]) -> Write:
    records, _ = call.rows("records")
    for index, record in enumerate(records):
        record[BLOB] = from_base64(f"the {BLOB} of record {index}", record.get(BLOB))
    if call.body.parts is not None:
        _attach(records, dict(call.body.parts))
    return replacing(to_rows(records), added)


def _attach(records: list[Record], parts: dict[str, bytearray]) -> None:
    """Give each record the part that is named by its index."""
    for index, record in enumerate(records):
        if (part := parts.pop(str(index), None)) is not None:
            if record[BLOB] is not None:
                raise InvalidError(f"record {index} has two payloads")
            record[BLOB] = part
        size = None if record[BLOB] is None else len(record[BLOB])
        if record.get("payload_size") not in (None, size):
            raise InvalidError(
                f"record {index} has the payload_size {record['payload_size']!r:.200}, "
                f"but {'no' if size is None else size} bytes came for it"
            )
    if parts:
        raise InvalidError(f"the part {next(iter(parts))!r} is not named by a record's index")


def _list(call: Call[RolloutStore]) -> Answer:
    return listing("records", call.store._list(*call.page(), call.filters()))


def _blob(call: Call[RolloutStore]) -> Answer:
    return download(f"payload of the row {call.id!r}", open_payload(call.store, call.id, BLOB))


ROLLOUTS = Kind(
    "rollouts",
    RolloutStore,
    [RolloutStore._TABLE],
    [
        Route("POST", "/records", _add, ["flush"], "write"),
        Route("GET", "/records", _list, [*PAGE, "filters"]),
        Route("GET", "/records/{}/blob", _blob, optional=True),
        Route("GET", "/records/{}", lambda call: reply({"record": call.store.get(call.id)})),
        *HISTORY,
    ],
    lambda uri, settings, options: RolloutStore.open(uri, **options),
    {},
)
