"""DuckDB, which pushes projections and filters down only into a `pyarrow.dataset.Dataset`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs

from . import _native, _plain, _pushdown
from ._pushdown import Call, Field
from ._scan import Scan
from ._table import Table

if TYPE_CHECKING:
    from ._store import Store

_NARROW = hasattr(pa, "decimal64")
"""From pyarrow 19 on."""

_OPERATORS = {
    "and_kleene": "AND",
    "or_kleene": "OR",
    "invert": "NOT",
    "is_valid": "IS NOT NULL",
    "equal": "=",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}


class Scanner(NamedTuple):
    """As much of a pyarrow Scanner as DuckDB uses. A real one would read ahead without bound."""

    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.reader


def sql_schema(table: Table) -> pa.Schema:
    """Give a table's columns, in types that DuckDB has."""
    return _plain.schema(table.schema, _plain.for_sql)


class Request(NamedTuple):
    """What DuckDB asks of a scan."""

    schema: pa.Schema
    filter: Any
    tree: object
    """The filter, as `_pushdown` takes it."""
    inputs: list[str]
    """The filter's columns."""

    @classmethod
    def of(cls, schema: pa.Schema, columns: list[str] | None, filter: Any) -> Request:
        wanted = schema.names if columns is None else columns
        given = pa.schema([schema.field(name) for name in wanted], schema.metadata)
        if filter is None:
            return cls(given, None, None, [])
        try:
            parser = _Parser(filter)
            return cls(given, filter, parser.parse(), parser.columns)
        except (pa.ArrowException, ValueError, LookupError, RecursionError):
            return cls(given, filter, None, schema.names)

    @property
    def columns(self) -> list[str]:
        """Those that must be read."""
        return list(dict.fromkeys([*self.schema.names, *self.inputs]))

    def answer(self, parts: Iterable[pa.Table]) -> Scanner:
        """Convert, filter and project rows that hold at least those asked for."""

        def batches() -> Iterator[pa.RecordBatch]:
            for part in parts:
                rows = _with_scales(_plain.table(part, _plain.for_sql), self.schema)
                kept = rows if self.filter is None else rows.filter(self.filter)
                yield from kept.select(self.schema.names).to_batches()

        return Scanner(pa.RecordBatchReader.from_batches(self.schema, batches()))


class DatasetTable(Table, ds.FileSystemDataset):  # type: ignore[misc]
    """A table that DuckDB takes for a dataset."""

    def __init__(self, store: Store, handle: _native.Table, name: str) -> None:
        Table.__init__(self, store, handle, name)
        # pyarrow's own code must fail on this object, neither crash nor find it empty.
        ds.FileSystemDataset.__init__(self, [_ABSENT], pa.schema([]), _ABSENT.format, _FILES)

    @property
    def schema(self) -> pa.Schema:
        """The declared columns. DuckDB asks by the same name, and gets types that it has."""
        asker = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        declared = super().schema
        return _plain.schema(declared, _plain.for_sql) if asker == "duckdb" else declared

    def scanner(self, columns: list[str] | None = None, filter: Any = None) -> Scanner:
        """Scan `columns`, by default all of them, in the rows that a pyarrow expression keeps."""
        table = self.snapshot()
        return _scanner(table, Request.of(sql_schema(table), columns, filter))


def _scanner(table: Table, asked: Request, compact: Container[str] = ()) -> Scanner:
    scan = _pushdown.exact_scan(table, asked.schema.names, asked.tree, nan_is_greatest=False)
    if scan is None:
        scan = _pushdown.scan(table, asked.columns, asked.tree, nan_is_greatest=False)
    else:
        asked = asked._replace(filter=None)
    names = [name for name in asked.columns if name in compact]
    scan = Scan(scan._table, scan._query._replace(compact=names))
    if asked.filter is None and scan.schema == asked.schema:
        return Scanner(scan.to_reader())
    return asked.answer(map(pa.table, scan))


def compact_source(table: Table, spared: Callable[[str], bool], *, codes: bool) -> Source:
    """Give a fixed table with decimals in 64 bits, and with `codes` its text as dictionaries.

    To DuckDB those are the same types, and less work. But it keeps filters on them to itself, so
    the columns that are `spared` stay as they are.
    """
    plain = sql_schema(table)
    fields, compact = list(plain), set()
    blobs = _pushdown.blob_columns(table)
    for index, field in enumerate(table.schema):
        kind = field.type
        extension = b"ARROW:extension:name" in (field.metadata or {})
        if extension or field.name in blobs or spared(field.name):
            continue
        if codes and kind in (pa.string(), pa.large_string()):
            kind = pa.dictionary(pa.int32(), kind)
        elif _NARROW and pa.types.is_decimal128(kind) and 0 <= kind.scale <= kind.precision <= 18:
            kind = pa.decimal64(kind.precision, kind.scale)
        else:
            continue
        fields[index] = field.with_type(kind)
        compact.add(field.name)
    return Source(pa.schema(fields, plain.metadata), lambda asked: _scanner(table, asked, compact))


def _with_scales(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Make decimals of the unscaled integers that a compact scan gives."""
    for field in schema:
        if pa.types.is_decimal(field.type) and field.type.bit_width == 64:
            chunks = [chunk.view(field.type) for chunk in rows[field.name].chunks]
            values = pa.chunked_array(chunks, field.type)
            rows = rows.set_column(rows.schema.get_field_index(field.name), field, values)
    return rows


class Source(ds.FileSystemDataset):  # type: ignore[misc]
    """Rows that a function gives, as a dataset for DuckDB alone."""

    def __init__(self, schema: pa.Schema, read: Callable[[Request], Scanner]) -> None:
        super().__init__([_ABSENT], schema, _ABSENT.format, _FILES)
        self._read = read

    def scanner(self, columns: list[str] | None = None, filter: Any = None) -> Scanner:
        return self._read(Request.of(self.schema, columns, filter))


def _hidden(self: object) -> NoReturn:
    raise AttributeError("a Ramet table is not a pyarrow dataset; use scan()")


for _name in set(dir(ds.FileSystemDataset)) - set(dir(Table)) - {"scanner"}:
    if not _name.startswith("_"):
        setattr(DatasetTable, _name, property(_hidden))

_FILES = pyarrow.fs.LocalFileSystem()
_ABSENT = ds.IpcFileFormat().make_fragment("/dev/null/a Ramet table is read with scan()", _FILES)


class _Parser:
    """Reads a pyarrow expression from its pickled form, since it has no other way to be inspected.

    That is an Arrow file whose metadata spells the tree in prefix order, and whose columns hold
    the literals and options.
    """

    def __init__(self, expression: Any) -> None:
        self._literals = pa.ipc.open_file(expression.__reduce__()[1][0]).read_all()
        # `schema.metadata` is a dict, which would drop the keys that repeat.
        self._tokens = iter(_native.metadata_pairs(self._literals.schema.__arrow_c_schema__()))
        self.columns: list[str] = []

    def parse(self) -> Any:
        return self._node(*next(self._tokens))

    def _node(self, kind: str, value: str) -> Any:
        if kind in ("literal", "options"):
            return self._literals.column(int(value))[0]
        if kind == "call":
            arguments = []
            while (token := next(self._tokens))[0] != "end":
                arguments.append(self._node(*token))
            return _call(value, arguments)
        if kind == "field_ref":
            path = [value]
        elif kind == "nested_field_ref":
            path = [next(self._tokens)[1] for _ in range(int(value))]
        else:
            raise ValueError(f"unknown part of an expression: {kind}")
        self.columns.append(path[0])
        return Field(tuple(path))


def _call(function: str, arguments: list[Any]) -> Call | None:
    match function, arguments:
        case "is_null", [field, options] if not options["nan_is_null"].as_py():
            return Call("IS NULL", [field])
        case "is_in", [field, options]:
            return Call("IN", [field, options["value_set"].values])
        case "if_else", [Call("IS NOT NULL"), Call("IN") as member, pa.Scalar(is_valid=False)]:
            return member
    return Call(_OPERATORS[function], arguments) if function in _OPERATORS else None
