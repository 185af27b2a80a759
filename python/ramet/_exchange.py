"""Datasets as people publish them: `ramet.read`, and what tables do with one."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _native, _output
from ._calls import explained, warn
from ._errors import Error
from ._options import Credentials, absolute, storage_access
from ._types import Commit, Location, Report

if TYPE_CHECKING:
    import pyarrow as pa

ImportFormat = Literal["csv", "tsv", "json", "jsonl", "parquet", "arrow", "tar", "folder", "media"]
ExportFormat = Literal["folder", "jsonl", "csv", "tsv", "parquet", "arrow", "tar", "media"]

_FLAGS = re.compile(
    r'"[^"]*"'  # The user's own text stays as it is.
    r"|--(?P<switch>evolve|follow-links|label-folders)"
    r"|--(?P<option>key|blob|schema|format|delimiter|quote|escape|header|decimal|dates|encoding"
    r"|allow-external|shard-bytes|name-column|columns|where)"
    r"(?: (?P<value>'[^']*'|(?:\d+|[dmy]{3}|point|comma|none|folder|media|[ct]sv|jsonl?"
    r"|parquet|arrow|tar)\b))?"
    r"|--(?P<call>upsert|sync|skip-existing)"
)


def _respell(found: re.Match[str]) -> str:
    if found["switch"]:
        return f"{found['switch'].replace('-', '_')}=True"
    if not found["option"]:
        return found["call"] or found[0]
    name, value = found["option"].replace("-", "_").replace("blob", "blobs"), found["value"] or ""
    return f"{name}={value if not value or value.isdigit() else repr(value.strip(chr(39)))}"


def _in_python(message: str) -> str:
    """Spell the command's options as arguments."""
    return _FLAGS.sub(_respell, message)


@contextlib.contextmanager
def _python_messages() -> Iterator[None]:
    try:
        yield
    except Error as error:
        error.args = (_in_python(str(error)),)
        raise


def _warn_of(report: Report) -> None:
    for note in report.pop("notes"):
        warn(_in_python(note))


class Source:
    """Files that make one table, from `ramet.read`. It is an Arrow stream, and can be read again.

    A table reads it as the command's `import` does. It takes one thread at a time.
    """

    def __init__(self, handle: _native.Source, paths: Sequence[str]) -> None:
        self._handle = handle
        self._paths = paths

    def __repr__(self) -> str:
        more = f" and {len(self._paths) - 1} more" if len(self._paths) > 1 else ""
        return f"<ramet.Source {self._paths[0]!r}{more}>"

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return _output.batches(self._open())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._open().detach()

    @property
    def schema(self) -> pa.Schema:
        """The columns that a new table would get."""
        import pyarrow as pa

        return pa.schema(self._open())

    def to_reader(self) -> pa.RecordBatchReader:
        """Read the rows batch by batch."""
        return _output.to_reader(self._open())

    def read_all(self) -> pa.Table:
        """Read all rows, with the content of any files."""
        return _output.to_table(self._open())

    def _open(self) -> _native.Stream:
        with _python_messages():
            stream = self._handle.read()
        _warn_of(json.loads(self._handle.notes()))
        return stream

    def _load(
        self,
        store: _native.Store,
        name: str,
        mode: int,
        layout: _native._Layout | None,
        write: _native._Write,
        evolve: bool = False,
        scope: _native._Selection | None = None,
    ) -> Commit:
        """Write to a table, which must be new if there is a `layout`. A `scope` makes it a sync."""
        with _python_messages():
            done = store.import_source(name, self._handle, mode, layout, scope, write, evolve)
        _warn_of(json.loads(self._handle.notes()))
        return Commit(*done)


@explained
def read(
    source: Location | Iterable[Location],
    format: ImportFormat | None = None,
    *,
    key: str | Sequence[str] | None = None,
    blobs: str | Sequence[str] | None = None,
    schema: str | Mapping[str, Any] | pa.Schema | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    header: int | None = None,
    decimal: Literal["point", "comma"] | None = None,
    dates: Literal["dmy", "mdy", "ymd"] | None = None,
    encoding: str | None = None,
    follow_links: bool = False,
    label_folders: bool = False,
    evolve: bool = False,
    allow_external: Location | Iterable[Location] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    credentials: Credentials = None,
) -> Source:
    """Find the rows of files, folders or globs, on a disk or at "s3://...", to read or to write.

    The options are those of the command's `import`, and its notes are warnings here.

    Args:
        source: One path, or several of one kind.
        format: What they are. A folder is one row for each file, unless this names its shards.
        key: The key of a new table.
        blobs: Columns that name files to ingest, or that hold payloads.
        schema: Types for some columns, as "zip:string" or {"zip": pyarrow.string()}.
        delimiter: What separates cells: a character, or "tab".
        quote: What encloses cells: a character, or "none".
        escape: What marks a quote within quotes.
        header: The line with the column names, from 1; or 0 for none.
        decimal: The decimal mark.
        dates: The order of day, month and year.
        encoding: The encoding of text.
        follow_links: Take the files that symbolic links point to.
        label_folders: Add `label`, the name of each file's folder.
        evolve: Let a table grow, and leave the type of a column without values open.
        allow_external: Further folders that the files which `blobs` name may lie in.
        storage_options: As for `ramet.open`, as are the `credentials`.
        credentials: "botocore", or a function that gives keys.
    """
    paths = [os.path.expanduser(path) for path in _several(source)]
    allowed = [absolute(place) for place in _several(allow_external or [])]
    text = (_schema_text(schema), delimiter, quote, escape, decimal, dates, encoding, header)
    with _python_messages():
        handle = _native.open_source(
            tuple(map(os.fsencode, paths)),
            (format, key, blobs, *text, follow_links, label_folders, evolve),
            storage_access(storage_options or {}, allowed, credentials),
        )
    return Source(handle, paths)


def _several(places: Location | Iterable[Location]) -> Iterable[Location]:
    return [places] if isinstance(places, str | os.PathLike) else places


def _schema_text(schema: str | Mapping[str, Any] | pa.Schema | None) -> str | None:
    if schema is None or isinstance(schema, str):
        return schema
    types = schema.items() if isinstance(schema, Mapping) else ((f.name, f.type) for f in schema)
    return ",".join(f"{name}:{kind}" for name, kind in types) or None


def export(table: _native.Table, dest: Location, *arguments: Any) -> Report:
    """Export a table, and warn of the notes."""
    with _python_messages():
        report = dict(json.loads(table.export(os.fsencode(os.path.expanduser(dest)), *arguments)))
    _warn_of(report)
    return report
