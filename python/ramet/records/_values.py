"""The ids, times, JSON, vectors and relationships that the record stores share."""

import difflib
import json
import math
import os
import time
from array import array
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeAlias

import pyarrow as pa

from .._errors import InvalidError

Record: TypeAlias = dict[str, Any]
Fields: TypeAlias = Mapping[str, Any]

TIME = pa.timestamp("us", "UTC")
RELATIONSHIPS = pa.list_(
    pa.struct({"target_id": pa.string(), "relation": pa.string(), "weight": pa.float32()})
)

# One spelling for each value lets a filter compare JSON as text.
_ENCODER = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, sort_keys=True, separators=(",", ":")
)
_last_tick = 0


def generate_id() -> str:
    """Give a new UUIDv7. Ids sort by time, and those of one thread in the order they were made."""
    global _last_tick
    tick = _last_tick = max(time.time_ns() * 4096 // 1_000_000, _last_tick + 1)
    clock, noise = f"{tick:015x}", os.urandom(8).hex()
    variant = "89ab"[int(noise[0], 16) & 3]
    return f"{clock[:8]}-{clock[8:12]}-7{clock[12:]}-{variant}{noise[1:4]}-{noise[4:]}"


def check_fields(
    what: str, given: object, known: Collection[str], required: Iterable[str] = ()
) -> None:
    """Refuse anything but a dict that has all the required keys, and only known ones."""
    if not isinstance(given, Mapping):
        raise InvalidError(f"{what} must be a dict, not {type(given).__name__}")
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(str(name), known, 1)
            hint = f"did you mean {near[0]!r}?" if near else f"the fields are {', '.join(known)}"
            raise InvalidError(f"{what} has the unknown field {name!r}; {hint}")
    for name in required:
        if given.get(name) is None:
            raise InvalidError(f"{what} needs the field {name!r}")


def present(fields: Fields) -> Record:
    """Leave out the fields that are None."""
    return {name: value for name, value in fields.items() if value is not None}


def to_json(what: str, value: Any) -> str:
    """Spell a value as JSON, with sorted keys and no spaces."""
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError) as error:
        raise InvalidError(f"{what} cannot be stored as JSON: {error}") from error


def from_json(text: str | None) -> Any:
    """Parse a column of JSON text, which may be null."""
    return None if text is None else json.loads(text)


def to_time(what: str, value: object) -> datetime:
    """Give a datetime or RFC 3339 text as a time in UTC. It must name its zone."""
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        moment = None
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise InvalidError(f"{what} must be a datetime or RFC 3339 text with a zone, not {value!r}")
    return moment.astimezone(UTC)


def time_text(moment: datetime) -> str:
    """Spell a time in UTC as RFC 3339 text."""
    return moment.isoformat().replace("+00:00", "Z")


def to_vector(what: str, values: Any, size: int) -> "array[float]":
    """Give `size` finite float32 numbers."""
    try:
        vector = array("f", values.tolist() if hasattr(values, "tolist") else list(values))
    except TypeError as error:
        raise InvalidError(f"{what} must be a list of {size} numbers") from error
    if len(vector) != size:
        raise InvalidError(f"{what} has {len(vector)} numbers, but this store's have {size}")
    if not math.isfinite(sum(vector)):
        raise InvalidError(f"{what} holds NaN, an infinity or a number too large for float32")
    return vector


def to_relationships(given: Iterable[Fields]) -> list[Fields]:
    """Check a record's relationships."""
    edges = list(given)
    for edge in edges:
        check_fields(
            "a relationship", edge, ("target_id", "relation", "weight"), ("target_id", "relation")
        )
    return edges
