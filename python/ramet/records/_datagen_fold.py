"""Replaying events to get the state of items. Each item's events come in sequence order."""

from collections import Counter
from collections.abc import Iterable, Sequence

from .._errors import InvalidError
from ._datagen_events import ENDINGS, FIELD_EVENTS, POSITION
from ._values import Record

_SAMPLE_SIZE = 5


def fold(events: Sequence[Record]) -> Record | None:
    """Give one item's state, or None if it was never created."""
    created = next((event for event in events if event["event_type"] == "ITEM_CREATED"), None)
    if created is None:
        return None
    item = {
        **{name: created[name] for name in ("item_id", "root_item_id", "parent_item_id")},
        "status": statuses(events)[created["item_id"]],
        "last_item_seq": events[-1]["item_seq"],
        "last_attempt": max(event["attempt"] for event in events),
        "fields": {},
        "trajectory": [_cursor(e) for e in events if e["event_type"] == "STEP_COMPLETED"],
        "started": _positions(events, "STEP_STARTED"),
        "completed": _positions(events, "STEP_COMPLETED"),
        "query_tags": created["query_tags"],
        "blob_event_ids": {},
    }
    for event in events:
        if event["event_type"] in FIELD_EVENTS:
            _write_field(item, event)
    return item


def statuses(events: Sequence[Record]) -> dict[str, str]:
    """Give the status of each item that was created. Its last ending counts."""
    found = {e["item_id"]: "running" for e in events if e["event_type"] == "ITEM_CREATED"}
    for event in events:
        if event["event_type"] == "TERMINAL" and event["item_id"] in found:
            found[event["item_id"]] = event["status"]
    return found


def failure(event: Record) -> Record:
    """Describe a FAILED event."""
    names = ("run_id", "attempt", "error_type", "error_dump", "traceback")
    return {"at": _cursor(event), **{name: event[name] for name in names}}


def overview(roots: dict[str, str], steps: Iterable[str], failures: Sequence[Record]) -> Record:
    """Sum up the statuses of roots, the names of completed steps, and FAILED events."""
    by_status = Counter(roots.values())
    by_run: dict[str, list[Record]] = {}
    for event in failures:
        by_run.setdefault(event["run_id"], []).append(event)
    return {
        "items": len(roots),
        **{status: by_status[status] for status in ("running", *ENDINGS)},
        **_failure_counts(failures),
        "completed_steps": dict(Counter(steps)),
        "failures_by_run": {
            run_id: _failure_counts(events)
            | {"sample_root_item_ids": sorted({e["root_item_id"] for e in events})[:_SAMPLE_SIZE]}
            for run_id, events in by_run.items()
        },
    }


def _failure_counts(failures: Sequence[Record]) -> Record:
    by_type = Counter(event["error_type"] for event in failures)
    return {"failures": len(failures), "failures_by_error_type": dict(by_type)}


def _cursor(event: Record) -> Record:
    return {name: event[name] for name in (*POSITION, "item_seq")}


def _positions(events: Sequence[Record], event_type: str) -> list[Record]:
    """Give the distinct positions of the events of one type, in the order of their first."""
    distinct = dict.fromkeys(
        tuple(event[name] for name in POSITION)
        for event in events
        if event["event_type"] == event_type
    )
    return [dict(zip(POSITION, position, strict=True)) for position in distinct]


def _write_field(item: Record, event: Record) -> None:
    name, value, mode = event["field_name"], event["value"], FIELD_EVENTS[event["event_type"]]
    what = f"the field {name!r} of item {item['item_id']!r}"
    codec = {"field_type": event["field_type"], "codec_version": event["codec_version"]}
    field = item["fields"].setdefault(name, {"mode": mode, **codec})
    if field["mode"] != mode:
        raise InvalidError(f"{what} is both set and appended to")
    earlier = field.get("value") or field.get("values", [value])[0]
    if earlier["kind"] != value["kind"]:
        raise InvalidError(f"{what} changes its kind from {earlier['kind']} to {value['kind']}")
    if mode == "set":
        field.update(codec, value=value)
    elif codec.items() <= field.items():
        field.setdefault("values", []).append(value)
    else:
        raise InvalidError(f"{what} is appended to with two field types or codec versions")
    if value["kind"] == "blob":
        item["blob_event_ids"][name] = event["event_id"]
