"""Arrow values of any type as text: for people to read, and as keys in links."""

from __future__ import annotations

import bisect
import decimal
import difflib
import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from .._errors import InvalidError

_PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"} | {127: 0x2421}
_CONTEXT = 48
_MOST_COMPARED = 5000
_MOST_MARKED = 600


def bare_type(kind: pa.DataType) -> pa.DataType:
    """Give the type that holds the values of an extension type or a dictionary."""
    if isinstance(kind, pa.BaseExtensionType):
        return bare_type(kind.storage_type)
    return bare_type(kind.value_type) if pa.types.is_dictionary(kind) else kind


def bare(scalar: pa.Scalar) -> pa.Scalar:
    """The same for a value."""
    while scalar.is_valid and isinstance(scalar, pa.ExtensionScalar | pa.DictionaryScalar):
        scalar = scalar.value
    return scalar


def is_text(kind: pa.DataType) -> bool:
    """Tell the string types."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_bytes(kind: pa.DataType) -> bool:
    """Tell the binary types of no fixed size."""
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def is_list(kind: pa.DataType) -> bool:
    """Tell the list types, but not maps."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and (
        not pa.types.is_map(kind)
    )


def is_number(kind: pa.DataType) -> bool:
    """Tell integers, floats and decimals."""
    types = pa.types
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def types_within(kind: pa.DataType) -> Iterator[pa.DataType]:
    """Give a type, and those of its parts at every depth."""
    kind = bare_type(kind)
    yield kind
    for index in range(kind.num_fields):
        yield from types_within(kind.field(index).type)


def size_of(scalar: pa.Scalar) -> int:
    """Count the members of a struct, list or map. Any other value has none."""
    return len(scalar) if scalar.is_valid and pa.types.is_nested(scalar.type) else 0


def member(scalar: pa.Scalar, index: int) -> tuple[str, pa.Scalar]:
    """Give a member of a struct, list or map, and its name if it has one."""
    if isinstance(scalar, pa.StructScalar):
        return scalar.type.field(index).name, scalar[index]
    if isinstance(scalar, pa.MapScalar):
        entry = scalar.values[index]
        return spell(entry[0], 80), entry[1]
    return "", scalar.values[index]


def cut(text: str, room: int) -> str:
    """Shorten text to `room` characters and an ellipsis, and make its control codes visible."""
    return text[:room].translate(_PICTURES) + "…" * (len(text) > room)


def spell(scalar: pa.Scalar, room: int) -> str:
    """Spell a value. The work is bounded by `room`, however large the value is."""
    pieces, length = [], 0
    for piece in _pieces(scalar, room, inner=False):
        pieces.append(piece)
        if (length := length + len(piece)) > room:
            break
    return cut("".join(pieces), room)


def _pieces(scalar: pa.Scalar, room: int, inner: bool) -> Iterator[str]:
    if scalar.is_valid and scalar.type == pa.uuid():
        yield str(scalar.as_py())
        return
    scalar = bare(scalar)
    kind = scalar.type
    if not scalar.is_valid:
        yield "null"
    elif is_list(kind) and kind.value_type in (pa.float32(), pa.int32(), pa.int64()):
        # Vectors and tokens are long, and this is a hundred times as fast as one item at a time.
        numbers = scalar.values.slice(0, room // 2 + 1).cast(pa.string()).fill_null("null")
        yield f"[{', '.join(numbers.to_pylist())}]"
    elif pa.types.is_nested(kind):
        yield "[" if is_list(kind) else "{"
        for index in range(len(scalar)):
            name, value = member(scalar, index)
            yield ", " * (index > 0) + ("" if is_list(kind) else f"{name}: ")
            yield from _pieces(value, room, inner=True)
        yield "]" if is_list(kind) else "}"
    elif isinstance(scalar, pa.BinaryScalar):
        start = scalar.as_buffer()[: 4 * room + 4].to_pybytes()
        text = start.decode(errors="replace") if is_text(kind) else start.hex()
        yield json.dumps(text, ensure_ascii=False) if inner and is_text(kind) else text
    else:
        yield _simple(scalar)


def _simple(scalar: pa.Scalar) -> str:
    kind = scalar.type
    if pa.types.is_duration(kind):
        return f"{scalar.value} {kind.unit}"
    if pa.types.is_integer(kind) or kind in (pa.float16(), pa.float64()):
        return str(scalar.as_py())
    try:
        return str(scalar.cast(pa.string()).as_py())
    except pa.ArrowException:  # A time far from ours, or in a zone that is unknown here.
        return f"{scalar.value} ({kind})"


def key_part(scalar: pa.Scalar) -> Any:
    """Give a part of a key as lookups take it. Python's own times would lose some."""
    scalar = bare(scalar)
    return scalar if pa.types.is_temporal(scalar.type) else scalar.as_py()


def key_text(part: Any) -> str:
    """Spell a `key_part` for a link."""
    if isinstance(part, pa.Scalar):
        return str(part.value)
    return part.hex() if isinstance(part, bytes) else str(part)


def parse_key_part(text: str, kind: pa.DataType) -> Any:
    """Undo `key_text`."""
    kind = bare_type(kind)
    try:
        if is_text(kind):
            return text
        if pa.types.is_boolean(kind):
            return {"true": True, "false": False}[text.lower()]
        if pa.types.is_decimal(kind):
            return pa.scalar(decimal.Decimal(text), kind).as_py()
        if pa.types.is_duration(kind) and (iso := re.fullmatch(r"(-?)PT([-\d.]{1,32})S", text)):
            digits = 3 * ("s", "ms", "us", "ns").index(kind.unit)
            return pa.scalar(int(decimal.Decimal(iso[1] + iso[2]).scaleb(digits)), kind)
        if pa.types.is_integer(kind) or pa.types.is_temporal(kind):
            return key_part(pa.scalar(int(text), kind))
        return bytes.fromhex(text.replace("-", ""))
    except (ValueError, ArithmeticError, KeyError, TypeError):
        raise InvalidError(f"{cut(text, 80)!r} is not a key of the type {kind}") from None


def quoted(name: str) -> str:
    """Spell a column's name for a filter."""
    return '"' + name.replace('"', '""') + '"'


def equality(name: str, scalar: pa.Scalar) -> str | None:
    """Give a filter for the rows that have this value, if it is a short one of a simple type."""
    scalar, column = bare(scalar), quoted(name)
    if not scalar.is_valid:
        return f"{column} IS NULL"
    if pa.types.is_integer(scalar.type) or pa.types.is_boolean(scalar.type):
        return f"{column} = {str(scalar.as_py()).lower()}"
    if is_text(scalar.type) and scalar.as_buffer().size <= 200 and scalar.as_py().isprintable():
        return f"{column} = '" + str(scalar.as_py()).replace("'", "''") + "'"
    return None


Marked = list[tuple[bool, str]]
"""Stretches of text, each with whether the other side lacks it."""


def _shared(old: str, new: str) -> int:
    """Count the characters with which both start."""
    ends = range(1, min(len(old), len(new)) + 1)
    return bisect.bisect(ends, False, key=lambda end: old[:end] != new[:end])


def differences(old: str, new: str) -> tuple[Marked, Marked]:
    """Mark the words in which two texts differ, and leave out most of what they share."""
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    start, end = max(start - _CONTEXT, 0), max(end - _CONTEXT, 0)
    middles = (cut(text[start : len(text) - end], _MOST_COMPARED) for text in (old, new))
    sides = [re.findall(r"\s?(?:\w+(?:\.\d+)?|\S)|\s", middle) for middle in middles]
    marked: tuple[Marked, Marked] = [(False, "…")] * (start > 0), [(False, "…")] * (start > 0)
    for tag, *ends in difflib.SequenceMatcher(None, sides[0], sides[1]).get_opcodes():
        kept = _CONTEXT if tag == "equal" else _MOST_MARKED // 2
        for words, out, first, last in zip(sides, marked, ends[::2], ends[1::2], strict=True):
            text = "".join(words[first:last])
            if len(text) > 2 * kept + _CONTEXT:
                text = f"{text[:kept]} … {text[-kept:]}"
            if text:
                out.append((tag != "equal", text))
    for out in marked:
        out += [(False, "…")] * (end > 0)
    return marked
