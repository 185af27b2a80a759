"""DatagenStore: the checkpoints of a pipeline that can be resumed."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, Unpack

from .._calls import explained
from .._errors import ExistsError, InvalidError
from .._store import Store
from .._types import Location
from . import _datagen_fold as folding
from ._base import RecordStore, atomically, ensure_tables, open_store
from ._datagen_events import (
    BLOB,
    COLUMNS,
    EVENTS,
    LAYOUTS,
    SEQUENCE,
    check_checkpoint,
    to_event,
    to_row,
)
from ._datagen_ids import DatagenItemId
from ._datagen_writer import DatagenStreamWriter
from ._link import Connecting, Link
from ._values import Fields, Record

_ROOT_LIFECYCLE = "event_type IN ('ITEM_CREATED', 'TERMINAL') AND item_id = root_item_id"


@explained
class DatagenStore(RecordStore):
    """An append-only log of events for each item. Many processes may write at once."""

    _TABLE = EVENTS

    @classmethod
    def open(cls, uri: Location, *, shard_id: str | None = None, **options: Any) -> Self:
        """Open a store, making it if need be.

        `options` go to `ramet.open`. `shard_id` has no effect: all writers share one log.
        """
        store = open_store(uri, **options)
        ensure_tables(store, LAYOUTS)
        return cls(store)

    @classmethod
    def connect(cls, base_url: str, name: str, **options: Unpack[Connecting]) -> DatagenStore:
        """Use a store that `ramet serve --records` has. The keywords are `token` and `timeout`."""
        from ._remote import RemoteDatagenStore

        return RemoteDatagenStore(Link.connect(base_url, "datagen", name, options))

    @classmethod
    def connect_or_create(
        cls,
        base_url: str,
        name: str,
        *,
        storage_options: Fields | None = None,
        **options: Unpack[Connecting],
    ) -> DatagenStore:
        """Connect, and make the store if need be. The server uses storage options of its own."""
        from ._remote import RemoteDatagenStore

        return RemoteDatagenStore(Link.connect(base_url, "datagen", name, options, {}))

    # Writing

    def append(self, events: Fields | Iterable[Fields]) -> int:
        """Add events in one commit, and give the version. Those already stored are skipped.

        An event id with other content, or a sequence number that is taken, raises `ExistsError`.
        """
        return self._append(to_rows([events] if isinstance(events, Mapping) else events))

    def append_checkpoint(self, events: Iterable[Fields]) -> int:
        """Append what `step_completed` gave: one step's field events and its STEP_COMPLETED."""
        rows = to_rows(events)
        check_checkpoint(rows)
        return self._append(rows)

    def open_stream(
        self,
        item_id: str,
        *,
        run_id: str,
        writer_epoch: str,
        parent_item_id: str | None = None,
        query_tags: Any = None,
    ) -> DatagenStreamWriter:
        """Create an item, and give a writer for it. If another run did, raise `ExistsError`."""
        writer = DatagenStreamWriter(item_id, parent_item_id, run_id, writer_epoch)
        try:
            self.append([writer._created(query_tags)])
        except ExistsError as error:
            raise ExistsError(f"item {item_id!r} was started before; use resume_stream") from error
        return writer

    def resume_stream(
        self, item_id: str, *, run_id: str, writer_epoch: str
    ) -> DatagenStreamWriter | None:
        """Give a writer for an item's next attempt, or None if it was never created."""
        item = self.fold_item(item_id)
        if item is None:
            return None
        resumed = (item["last_attempt"] + 1, item["last_item_seq"])
        return DatagenStreamWriter(item_id, item["parent_item_id"], run_id, writer_epoch, *resumed)

    def _append(self, rows: list[Record]) -> int:
        return atomically(self._writable(), lambda transaction: _add_new(transaction, rows))[1]

    # Reading

    def fold_item(self, item_id: str, *, load_blobs: bool = False) -> Record | None:
        """Replay an item's events to give its state, or None if it was never created."""
        return folding.fold(self._events("item_id = ?", item_id, load_blobs))

    def item_events(self, item_id: str) -> list[Record]:
        """Give an item's events in sequence order, without the bytes of blobs."""
        return self._events("item_id = ?", item_id)

    def root_events(self, root_item_id: str) -> list[Record]:
        """Give the events of a root and its descendants, ordered by item and sequence."""
        return self._events("root_item_id = ?", root_item_id)

    def item_failures(self, item_id: str) -> list[Record]:
        """Give an item's failures, oldest first."""
        events = self._events("item_id = ? AND event_type = 'FAILED'", item_id)
        return [folding.failure(event) for event in events]

    def item_tree(self, root_item_id: str) -> Record:
        """Fold a root and its descendants. `nodes` maps each id to its `item` and `children`."""
        streams = itertools.groupby(self.root_events(root_item_id), lambda event: event["item_id"])
        items = filter(None, (folding.fold(list(events)) for _, events in streams))
        nodes: Record = {item["item_id"]: {"item": item, "children": []} for item in items}
        roots: list[str] = []
        for item_id in sorted(nodes, key=DatagenItemId.parse):
            parent = nodes.get(nodes[item_id]["item"]["parent_item_id"])
            (roots if parent is None else parent["children"]).append(item_id)
        return {"roots": roots, "nodes": nodes}

    def root_item_statuses(self, root_item_ids: Sequence[str]) -> dict[str, str]:
        """Give "running", "completed" or "filtered" for each of the roots that was created."""
        if isinstance(root_item_ids, str):
            raise InvalidError("root_item_ids must be a list of ids, not one id")
        return self._root_statuses(list(root_item_ids))

    def _root_statuses(self, ids: list[str]) -> dict[str, str]:
        return _statuses(self._view, f"item_id IN ? AND {_ROOT_LIFECYCLE}", [ids])

    def overview(self) -> Record:
        """Count the roots by status, the completed steps by name, and the failures."""
        with self._view.at() as view:
            events = view[EVENTS]
            steps = events.scan(["step_name"], "event_type = 'STEP_COMPLETED'")
            failures = events.scan(
                ["root_item_id", "run_id", "error_type"], "event_type = 'FAILED'"
            )
            return folding.overview(
                _statuses(view, _ROOT_LIFECYCLE, None),
                (name for batch in steps for name in batch[0].to_pylist()),
                failures.to_pylist(),
            )

    def get_blob(self, event_id: str) -> bytes | None:
        """Give the bytes of one event's blob value, or None."""
        return self._blob(event_id, BLOB)

    def load_blob(self, folded: Fields, field_name: str) -> bytes | None:
        """Give the newest bytes of a folded item's blob field, or None if it has no such field."""
        event_id = folded["blob_event_ids"].get(field_name)
        return None if event_id is None else self.get_blob(event_id)

    def _events(self, where: str, value: str, load_blobs: bool = False) -> list[Record]:
        columns = [*COLUMNS, BLOB] if load_blobs else [*COLUMNS]
        rows = self._table.scan(columns, where, [value]).to_pylist()
        rows.sort(key=lambda row: (row["item_id"], row["item_seq"]))
        return [to_event(row) for row in rows]


def to_rows(events: Iterable[Fields]) -> list[Record]:
    """Check events, and give their rows."""
    return [to_row(f"event {index}", event) for index, event in enumerate(events)]


def _statuses(view: Store, where: str, params: list[Any] | None) -> dict[str, str]:
    scan = view[EVENTS].scan(["item_id", "item_seq", "event_type", "status"], where, params)
    return folding.statuses(scan.to_arrow().sort_by("item_seq").to_pylist())


def _add_new(transaction: Store, rows: list[Record]) -> None:
    """Insert the events that are not stored yet, each with a claim on its sequence number."""
    events, sequence = transaction[EVENTS], transaction[SEQUENCE]
    new: dict[str, Record] = {}
    claims: dict[tuple[str, int], Record] = {}
    for row in rows:
        event_id, item_id, number = row["event_id"], row["item_id"], row["item_seq"]
        if known := new.get(event_id) or events.get(event_id, ["digest"]):
            if known["digest"] != row["digest"]:
                raise ExistsError(f"event {event_id} of item {item_id!r} has two contents")
        elif (item_id, number) in claims or sequence.get((item_id, number)):
            raise ExistsError(
                f"item {item_id!r} already has an event with item_seq {number}; "
                "if another writer has added to it, use resume_stream"
            )
        else:
            new[event_id] = row
            claims[item_id, number] = {"item_id": item_id, "item_seq": number, "event_id": event_id}
    sequence.insert(claims.values())
    events.insert(new.values())
