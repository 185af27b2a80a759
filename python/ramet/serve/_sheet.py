"""A table at one version, and its rows as cells that templates can show.

A part of a cell is addressed by its column and its *steps*: the place of a field in each struct,
and of an item in each list or map. No payload is read beyond its start.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import pyarrow as pa

from .. import _payloads
from .._errors import Error, InvalidError, NotFoundError
from .._table import Table
from . import _media, _values

T = TypeVar("T")
U = TypeVar("U")
Steps = tuple[int, ...]

_MOST_SPELLED = 4 << 20
_MOST_MAP_BYTES = 4 << 20
_pool = ThreadPoolExecutor(32, "ramet-pages")


def parallel(work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Do work that may wait for an object store. It must not call this function itself."""
    return list(_pool.map(work, items))


class Detail(NamedTuple):
    """How much of a cell to show."""

    characters: int
    parts: int
    """The number of values, at all depths together."""
    unfolded: bool = False
    """Whether structs and maps are shown field by field, even if they hold no bytes."""
    measured: bool = False
    """Whether images have their width and height."""


BRIEF = Detail(200, 4)
FULL = Detail(20_000, 500, unfolded=True, measured=True)


@dataclass
class Cell:
    """A value, ready for a template."""

    kind: str
    """One of null, text, number, numbers, bytes, image, audio, video, file, group and error."""
    text: str = ""
    """For media, their format."""
    address: str = ""
    """The query that fetches it whole, unless `text` is all of it."""
    size: int | None = None
    parts: list[tuple[str, Cell]] = field(default_factory=list)
    more: int = 0
    """The number of parts that are left out."""

    def media(self) -> Cell | None:
        """Give the first image, sound or film within."""
        if self.kind in ("image", "audio", "video"):
            return self
        return next(filter(None, (part.media() for _, part in self.parts)), None)


class Place(NamedTuple):
    """A part of a column, as the library's calls for payloads name it."""

    type: pa.DataType
    path: str
    items: Steps = ()
    """The index in each list or map on the path."""

    def within(self, step: int) -> Place:
        """Give a field of this struct, or an item of this list or map."""
        kind = self.type
        if not pa.types.is_nested(kind) or (pa.types.is_struct(kind) and step >= kind.num_fields):
            raise NotFoundError(f'"{self.path}" has no part {step}')
        if pa.types.is_struct(kind):
            return Place(kind.field(step).type, f"{self.path}.{kind.field(step).name}", self.items)
        item = kind.item_type if pa.types.is_map(kind) else kind.value_type
        return Place(item, self.path, (*self.items, step))


class Sheet:
    """A table that is fixed to one version."""

    def __init__(self, table: Table, exact: str) -> None:
        self.table = table
        self.exact = exact
        self.info = info = table.info()
        self.name: str = info["name"]
        self.id: str = info["ids"]["table"]
        self.key: list[str] = info["key"]
        self.columns = {column["name"]: column for column in info["columns"]}
        self.names = dict(zip(info["ids"]["columns"], self.columns, strict=True))
        """The name of each column, by its id."""
        self.ids = {name: id for id, name in self.names.items()}
        self.types = dict.fromkeys(self.key, pa.binary(16)) | {f.name: f.type for f in table.schema}
        self._blobs = set(info["blobs"])

    def first_blob(self, column: str, place: Place) -> str | None:
        """Give the path of a blob at or within a place of a column, if there is one."""
        if not self.columns.get(column, {}).get("blob"):
            return None
        leaves = _payloads.leaves(place.type, place.path)
        return next((path for path, _ in leaves if path in self._blobs), None)

    def place(self, column: str) -> Place:
        """Give the place of a whole column."""
        if column not in self.types:
            raise NotFoundError(f'table "{self.name}" has no column "{column}"')
        return Place(self.types[column], column)

    def fields(self) -> Iterator[Place]:
        """Give the columns, but for structs and lists of structs their fields. None is a blob."""

        def walk(column: str, place: Place) -> Iterator[Place]:
            kind = place.type
            if pa.types.is_struct(kind.value_type if _values.is_list(kind) else kind):
                for step in range(kind.num_fields):
                    yield from walk(column, place.within(step))
            elif not self.first_blob(column, place):
                yield place

        for column in self.columns:
            yield from walk(column, self.place(column))

    def may_hold_media(self, column: str) -> bool:
        """Tell a column that has a blob, or bytes of no fixed size."""
        kinds = _values.types_within(self.types[column])
        return column not in self.key and (
            self.columns[column]["blob"] or any(map(_values.is_bytes, kinds))
        )

    def _readable(self, columns: Iterable[str]) -> list[str]:
        """Give the key, and the paths of all that these columns hold apart from blobs."""

        def walk(column: str, place: Place) -> Iterator[str]:
            if not self.first_blob(column, place):
                yield place.path
            else:
                for step in range(place.type.num_fields):
                    yield from walk(column, place.within(step))

        paths = (path for column in columns for path in walk(column, self.place(column)))
        return list(dict.fromkeys([*self.key, *paths]))

    def parse_key(self, texts: Sequence[str]) -> Any:
        """Give the key that a link spells."""
        if len(texts) != len(self.key):
            raise InvalidError(f"a row takes one key for each of: {', '.join(self.key)}")
        return _whole(list(map(self._parse_part, self.key, texts)))

    def _parse_part(self, name: str, text: str) -> Any:
        """Links give a time as a count. People and conflicts spell it, which a filter can read."""
        kind = _values.bare_type(self.types[name])
        is_moment = pa.types.is_temporal(kind) and not pa.types.is_duration(kind)
        if not is_moment or text.lstrip("-").isdecimal():
            return _values.parse_key_part(text, kind)
        found = self.table.scan([name], f"{_values.quoted(name)} = ?", [text], limit=1).to_arrow()
        if not len(found):
            raise NotFoundError(f'no row has {text!r} in "{name}"')
        return _values.key_part(found[0][0])

    def keys(self, rows: pa.Table | pa.RecordBatch) -> list[Any]:
        """Give the keys of rows that were read with them."""
        parts = [map(_values.key_part, rows[name]) for name in self.key]
        return [_whole(key) for key in zip(*parts, strict=True)]

    def take(self, positions: range, columns: Iterable[str]) -> list[Row]:
        """Give the rows at some positions."""
        return self._rows(self.table.take(positions, self._readable(columns)))

    def rows(self, keys: list[Any], columns: Iterable[str]) -> list[Row]:
        """Give the rows with some keys."""
        return self._rows(self.table.get_many(keys, self._readable(columns)))

    def _rows(self, read: pa.Table) -> list[Row]:
        columns = dict(zip(read.column_names, read.columns, strict=True))
        return [Row(self, key, columns, at) for at, key in enumerate(self.keys(read))]

    def open(self, key: Any, column: str, steps: Steps) -> IO[bytes]:
        """Open a part of a cell: its bytes, or else its spelling."""
        place, rest = self.place(column), list(steps)
        while rest and self.first_blob(column, place):
            place = place.within(rest.pop(0))
        if self.first_blob(column, place):
            if file := self.table.open_blob(key, place.path, place.items):
                return file
            raise NotFoundError("that value is null")
        value = _descend(self.table.get_many([key], [place.path])[0][0], (*place.items, *rest))
        if not value.is_valid:
            raise NotFoundError("that value is null")
        if isinstance(value, pa.BinaryScalar):
            return io.BytesIO(value.as_buffer())
        return io.BytesIO(_values.spell(value, _MOST_SPELLED).encode())


def _whole(parts: Sequence[Any]) -> Any:
    return tuple(parts) if len(parts) > 1 else parts[0]


def _descend(value: pa.Scalar, steps: Steps) -> pa.Scalar:
    for step in steps:
        value = _values.bare(value)
        if step >= _values.size_of(value):
            raise NotFoundError(f"that value has no part {step}")
        value = _values.member(value, step)[1]
    return _values.bare(value)


class Row:
    """One row, with the plain values of some columns."""

    def __init__(self, sheet: Sheet, key: Any, read: dict[str, pa.ChunkedArray], at: int) -> None:
        self.sheet = sheet
        self.key = key
        self.link_key = [_values.key_text(x) for x in (key if len(sheet.key) > 1 else [key])]
        self._read = read
        self._at = at
        self.title = " · ".join(_values.spell(self.value(name), 200) or '""' for name in sheet.key)

    def value(self, path: str) -> pa.Scalar:
        """Give the value of a column or field that holds no blob."""
        return self._read[path][self._at]

    def column(self, path: str) -> pa.Array:
        """The same as an array of one."""
        return self._read[path][self._at : self._at + 1].combine_chunks()

    def cell(self, column: str, detail: Detail = BRIEF) -> Cell:
        """Give a column's cell."""
        return _Reader(self, column, detail).stored(self.sheet.place(column), ())


class _Reader:
    """Makes one cell."""

    def __init__(self, row: Row, column: str, detail: Detail) -> None:
        self.row = row
        self.column = column
        self.detail = detail
        self.room = detail.parts

    def address(self, steps: Steps) -> str:
        row, sheet = self.row, self.row.sheet
        where = {"table": sheet.name, "ref": sheet.exact, "key": row.link_key}
        return urlencode(where | {"column": self.column, "part": steps}, doseq=True)

    def group(self, count: int, part: Callable[[int], tuple[str, Cell]]) -> Cell:
        parts: list[tuple[str, Cell]] = []
        while len(parts) < count and self.room > 0:
            parts.append(part(len(parts)))
            self.room -= not parts[-1][1].parts
        return Cell("group", parts=parts, more=count - len(parts)) if count else Cell("text", "[]")

    def stored(self, place: Place, steps: Steps) -> Cell:
        """Make the cell of a place that may hold blobs."""
        sheet, key, kind = self.row.sheet, self.row.key, place.type
        if place.path != self.column and place.path in sheet.columns:
            return Cell("error", f'the column "{place.path}" hides this field')
        if not (blob := sheet.first_blob(self.column, place)):
            value = self.row.value(place.path)
            return self.plain(_descend(value, place.items) if place.items else value, steps)
        try:
            if not pa.types.is_nested(kind):
                file = sheet.table.open_blob(key, blob, place.items)
                return self.payload(file, steps) if file else Cell("null")
            is_struct = pa.types.is_struct(kind)
            count = (
                kind.num_fields if is_struct else sheet.table.count_blobs(key, blob, place.items)
            )
            if count is None:
                return Cell("null")

            def part(step: int) -> tuple[str, Cell]:
                name = kind.field(step).name if is_struct else ""
                return name, self.stored(place.within(step), (*steps, step))

            cell = self.group(count, part)
            if pa.types.is_map(kind) and self.detail.unfolded and not place.items:
                self.name_entries(cell, place.path)
            return cell
        except Error as error:
            return Cell("error", str(error))

    def name_entries(self, cell: Cell, path: str) -> None:
        """The keys of a map can be read only with its payloads, so only if those are small."""
        sizes = [0 if part.kind == "null" else part.size for _, part in cell.parts]
        if not cell.more and None not in sizes and sum(filter(None, sizes)) <= _MOST_MAP_BYTES:
            whole = self.row.sheet.table.get_many([self.row.key], [path])[0][0]
            cell.parts = [(_values.member(whole, i)[0], p[1]) for i, p in enumerate(cell.parts)]

    def payload(self, file: IO[bytes], steps: Steps) -> Cell:
        room = self.detail.characters
        with file:
            head, size = _media.measure(file, max(4 * room + 4, _media.HEAD_BYTES))
            mime, suffix = _media.sniff(head)
            pixels = _media.dimensions(file, mime, size) if self.detail.measured else ""
        kind = mime.partition("/")[0]
        if kind == "text":
            text = _values.cut(head.decode(errors="replace"), room)
            return Cell(kind, text, self.address(steps) if len(text) > room else "", size)
        if kind == "application" and size <= 32:
            return Cell("bytes", head.hex(), size=size)
        kind = "file" if kind == "application" else kind
        return Cell(kind, f"{suffix.upper()} {pixels}".rstrip(), self.address(steps), size)

    def plain(self, scalar: pa.Scalar, steps: Steps) -> Cell:
        value = _values.bare(scalar)
        if not value.is_valid:
            return Cell("null")
        if _values.is_bytes(value.type):
            return self.payload(io.BytesIO(value.as_buffer()), steps)
        if pa.types.is_nested(value.type) and any(
            _values.is_bytes(kind) or (self.detail.unfolded and pa.types.is_struct(kind))
            for kind in _values.types_within(value.type)
        ):

            def part(step: int) -> tuple[str, Cell]:
                name, item = _values.member(value, step)
                return name, self.plain(item, (*steps, step))

            cell = self.group(len(value), part)
            cell.address = self.address(steps) if cell.more else ""
            return cell
        room = self.detail.characters
        text = _values.spell(scalar, room)
        kind = "number" if _values.is_number(value.type) else "text"
        if _values.is_list(value.type) and _values.is_number(value.type.value_type):
            kind = "numbers"
        return Cell(kind, text, self.address(steps) if len(text) > room else "")
