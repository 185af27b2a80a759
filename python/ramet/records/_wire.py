"""What the server of record stores and its clients must spell alike."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from typing import Any

from .._errors import InvalidError
from ._values import Fields, Record

PREFIX = "/api/v1"

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,127}")
_RESERVED = ("_registry", "_stats")


def check_name(name: object) -> str:
    """Refuse a store's name unless it is one plain part of a path."""
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name in _RESERVED:
        raise InvalidError(
            f"{name!r:.200} cannot name a store: use up to 128 ASCII letters, digits, '_', '.' and "
            f"'-', do not start with the last two, and avoid {' and '.join(_RESERVED)}"
        )
    return name


def split_name(text: object) -> tuple[str, int | None]:
    """Check "name" or "name@version", and give the two."""
    name, marked, number = text.partition("@") if isinstance(text, str) else (text, "", "")
    if marked and not re.fullmatch(r"[0-9]{1,19}", number):
        raise InvalidError(f"a version is a number from 0, not {number!r:.200}")
    return check_name(name), int(number) if marked else None


def to_base64(data: bytes) -> str:
    """Spell bytes for JSON."""
    return base64.b64encode(data).decode()


def from_base64(what: str, text: object) -> bytes | None:
    """Give the bytes that JSON holds, or None for a null.

    Nothing else may pass, since a table would take a dict as the name of a file to read.
    """
    if text is None:
        return None
    if not isinstance(text, str):
        raise InvalidError(f"{what} must be base64 text, not {type(text).__name__}")
    try:
        return base64.b64decode(text, validate=True)
    except ValueError as error:
        raise InvalidError(f"{what} is not base64: {error}") from None


def decode_value(value: Any) -> Any:
    """Give an event's value with the bytes of a blob decoded."""
    if not isinstance(value, Mapping) or value.get("kind") != "blob":
        return value
    return {**value, "bytes": from_base64("the 'bytes' of a blob", value.get("bytes"))}


def renamed(record: Fields, names: Mapping[str, str]) -> Record:
    """Give a record in which some fields have other names."""
    return {names.get(name, name): value for name, value in record.items()}
