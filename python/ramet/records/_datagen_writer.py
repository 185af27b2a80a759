"""Making the events of one item."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from .._arguments import choice
from ._datagen_events import DEFAULTS, ENDINGS, FIELD_EVENTS, POSITION, STEP_KINDS, to_value
from ._datagen_ids import DatagenItemId, datagen_event_id
from ._values import Fields, Record, check_fields

_POSITION_KEYS = ("step_name", "step_kind", "index", "enclosing", "selector")
_FIELD_KEYS = ("name", "field_type", "value", "codec_version", "op")


class DatagenStreamWriter:
    """Numbers an item's events. It writes nothing: pass what it gives to the store.

    A position is a dict of `step_name`, `step_kind`, `index`, and perhaps `enclosing` and
    `selector`. Get a writer from `open_stream` or `resume_stream`, and use it in one thread.
    """

    def __init__(
        self,
        item_id: str,
        parent_item_id: str | None,
        run_id: str,
        writer_epoch: str,
        attempt: int = 0,
        last_item_seq: int = 0,
    ) -> None:
        self._shared: Record = DEFAULTS | {
            "item_id": item_id,
            "root_item_id": str(DatagenItemId.parse(item_id).root()),
            "parent_item_id": parent_item_id,
            "attempt": attempt,
            "run_id": run_id,
            "writer_epoch": writer_epoch,
        }
        self._last_seq = last_item_seq
        self._checkpoints = 0

    @property
    def item_id(self) -> str:
        """The item that the events belong to."""
        return str(self._shared["item_id"])

    @property
    def attempt(self) -> int:
        """0 for a new item, and one more after each resume."""
        return int(self._shared["attempt"])

    def step_started(self, position: Fields) -> Record:
        """Give the event that says that a step has begun."""
        return self._step_events(position, [{"event_type": "STEP_STARTED"}])[0]

    def step_completed(self, position: Fields, fields: Iterable[Fields]) -> list[Record]:
        """Give a checkpoint: an event for each field, and the one that completes the step.

        A field is a dict of `name`, `field_type` and `value`, and perhaps `codec_version` and
        `op`, which is "set" or "append".
        """
        ending = {"event_type": "STEP_COMPLETED"}
        return self._step_events(position, [*map(_field_write, fields), ending])

    def item_failed(
        self,
        position: Fields,
        error_type: str,
        *,
        error_dump: str | None = None,
        traceback: str | None = None,
    ) -> Record:
        """Give the event that records a failure. The item stays running."""
        error = {"error_type": error_type, "error_dump": error_dump, "traceback": traceback}
        failure = {"event_type": "FAILED", "status": "failed", **error}
        return self._step_events(position, [failure])[0]

    def item_terminal(self, terminal: str) -> Record:
        """Give the event that ends the item as "completed" or "filtered"."""
        choice("terminal", terminal, ENDINGS)
        ending = {"event_type": "TERMINAL", "status": terminal}
        return self._event(f"terminal\0{self._last_seq + 1}", 0, ending)

    def _created(self, query_tags: Any) -> Record:
        opening = {"event_type": "ITEM_CREATED", "status": "running", "query_tags": query_tags}
        return self._event("created", 0, opening)

    def _step_events(self, position: Fields, bodies: list[Record]) -> list[Record]:
        check_fields("a position", position, _POSITION_KEYS, _POSITION_KEYS[:3])
        choice("step_kind", position["step_kind"], STEP_KINDS)
        step = dict(zip(POSITION, map(position.get, _POSITION_KEYS), strict=True))
        name = f"{self.attempt}\0{step['step_name']}\0{step['step_index']}\0{self._checkpoints}"
        self._checkpoints += 1
        # The step's own event comes last and has ordinal 0, however many fields there are.
        ordinals = [*range(1, len(bodies)), 0]
        return [self._event(name, n, step | body) for n, body in zip(ordinals, bodies, strict=True)]

    def _event(self, name: str, ordinal: int, body: Record) -> Record:
        self._last_seq += 1
        checkpoint_id = f"{self.item_id}\0{name}"
        return {
            **self._shared,
            **body,
            "event_id": datagen_event_id(self.item_id, checkpoint_id, ordinal),
            "item_seq": self._last_seq,
            "checkpoint_id": checkpoint_id,
            "event_ts": datetime.now(UTC).isoformat(),
        }


def _field_write(field: Fields) -> Record:
    check_fields("a field", field, _FIELD_KEYS, _FIELD_KEYS[:3])
    op = choice("op", field.get("op") or "set", tuple(FIELD_EVENTS.values()))
    return {
        "event_type": list(FIELD_EVENTS)[op],
        "field_name": field["name"],
        "field_type": field["field_type"],
        "codec_version": field.get("codec_version") or 0,
        "value": to_value(field["value"]),
    }
