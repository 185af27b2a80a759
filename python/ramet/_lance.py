"""Moving tables from and to Lance datasets, through pylance."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, Literal, Unpack
from urllib.parse import unquote, urlsplit

from . import _payloads
from ._arguments import blob_columns, require
from ._calls import explained, warn
from ._errors import InvalidError, UnsupportedError
from ._options import absolute
from ._types import Blob, Location, WriteOptions

if TYPE_CHECKING:
    import pyarrow as pa

    from ._payloads import Steps
    from ._store import Store
    from ._table import Table

# The kinds of a Lance blob descriptor.
_INLINE, _PACKED, _DEDICATED, _EXTERNAL, _MANAGED, _MANAGED_IN_BASE = range(6)
_BATCH_ROWS = 8192
_BATCH_BYTES = 64 << 20


@explained
def from_lance(
    source: Any,
    store: Store,
    table: str,
    adopt: bool = False,
    key: str | Sequence[str] | None = None,
    blobs: str | Iterable[str] | Mapping[str, Blob] | None = None,
    format: Literal["parquet", "arrow"] = "parquet",
    **write: Unpack[WriteOptions],
) -> Table:
    """Make a table from a Lance dataset, in one commit.

    Args:
        source: A location, or a `lance.LanceDataset`.
        store: The store, or a transaction.
        table: The new table's name.
        adopt: Take over the files that hold Lance's larger blobs, and copy none of their bytes.
        key: The key's columns. Without it the table gets the hidden key `_id`.
        blobs: More columns to store as blobs, or limits. Lance's blob columns are blobs anyway.
        format: The format of the table's segments.
    """
    lance = require("lance", "lance")
    if not isinstance(source, lance.LanceDataset):
        source = lance.dataset(os.fspath(source))
    reader = _Import(source, adopt)
    columns = blob_columns(reader.blob_names) | blob_columns(blobs)
    made = store.create_table(table, reader.open(), key, columns, format, **write)
    if not all(_was_linked(sidecar, links) for sidecar, links in reader.adopted.items()):
        warn(
            f"the blob files of {source.uri} could not be hard-linked, so table {table!r} refers "
            "to them where they are; the dataset must keep them, or make a deep clone of the store"
        )
    return made


def to_lance(table: Table, dest: Location, **options: Any) -> Any:
    """Write what a table holds now as a Lance dataset, with its blobs as blob v2 columns."""
    lance = require("lance", "lance")
    import pyarrow as pa

    table = table.snapshot()
    blobs = set(table.info()["blobs"])

    def as_blob(field: pa.Field, path: str) -> pa.Field | None:
        is_leaf = path in blobs and not field.type.num_fields
        return lance.blob_field(field.name, nullable=field.nullable) if is_leaf else None

    def wrap(payloads: pa.Array, kind: pa.DataType, *_place: object) -> pa.Array:
        parts = [
            payloads.cast(part.type) if part.name == "data" else pa.nulls(len(payloads), part.type)
            for part in kind.storage_type
        ]
        storage = pa.StructArray.from_arrays(
            parts, fields=list(kind.storage_type), mask=payloads.is_null()
        )
        return pa.ExtensionArray.from_storage(kind, storage)

    def convert(column: pa.Array, field: pa.Field) -> pa.Array:
        return _payloads.rebuild(column, field.type, _is_blob_v2, wrap)

    declared = table.schema
    schema = pa.schema([_payloads.retype(field, as_blob) for field in declared], declared.metadata)
    batches = (
        pa.record_batch(list(map(convert, batch.columns, schema)), schema=schema)
        for batch in table.scan(columns=schema.names)
    )
    if blobs:
        options.setdefault("data_storage_version", "2.2")
    rows = pa.RecordBatchReader.from_batches(schema, batches)
    return lance.write_dataset(rows, os.fspath(dest), **options)


def _is_blob_v2(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "lance.blob.v2"


def _is_blob(field: pa.Field) -> bool:
    return _is_blob_v2(field.type) or (field.metadata or {}).get(b"lance-encoding:blob") == b"true"


def _holds_blob(kind: pa.DataType) -> bool:
    children = map(kind.field, range(kind.num_fields))
    return any(_is_blob(child) or _holds_blob(child.type) for child in children)


def _location(uri: str) -> str:
    """Give a local location as an absolute path, and leave others as they are."""
    return unquote(urlsplit(uri).path) if uri.startswith("file:") else absolute(uri).rstrip("/")


def _link_count(location: str) -> int:
    return 0 if "://" in location else os.stat(location).st_nlink


def _was_linked(location: str, links_before: int) -> bool:
    return _link_count(location) > links_before


class _Import:
    """The rows of a dataset, with each blob as the struct that a blob column takes."""

    def __init__(self, dataset: Any, adopt: bool) -> None:
        import pyarrow as pa

        self._dataset = dataset
        self._adopt = adopt
        self._root = _location(dataset.uri)
        self._bases = dataset._ds.base_paths()  # Older releases have no public accessor.
        text, number = pa.string(), pa.uint64()
        self._type = pa.struct(
            {"data": pa.large_binary(), "file": text, "uri": text, "adopt": text}
            | {"position": number, "size": number}
        )
        self.adopted: dict[str, int] = {}
        """The link count that each adopted sidecar had before."""
        self.blob_names: list[str] = []
        fields = [_payloads.retype(field, self._as_blob) for field in dataset.schema]
        self._schema = pa.schema(fields, dataset.schema.metadata)
        for field in fields:
            if _holds_blob(field.type):
                raise UnsupportedError(
                    f"column {field.name!r} has blobs inside a map or a fixed-size list; move them "
                    "to a struct or a list"
                )

    def _as_blob(self, field: pa.Field, path: str) -> pa.Field | None:
        import pyarrow as pa

        if not _is_blob(field):
            return None
        self.blob_names.append(path)
        kept = (field.metadata or {}).items()
        metadata = {name: value for name, value in kept if not name.startswith(b"lance-")}
        return pa.field(field.name, self._type, field.nullable, metadata or None)

    def open(self) -> pa.RecordBatchReader:
        """Start reading."""
        import pyarrow as pa

        return pa.RecordBatchReader.from_batches(self._schema, self._batches())

    def _batches(self) -> Iterator[pa.RecordBatch]:
        import pyarrow as pa

        for fragment in self._dataset.get_fragments():
            scanner = self._dataset.scanner(
                fragments=[fragment],
                with_row_address=True,
                batch_size=_BATCH_ROWS,
                batch_size_bytes=_BATCH_BYTES,
                batch_readahead=1,
            )
            for whole in scanner.to_batches():
                for batch in self._split(whole):
                    columns = [
                        _payloads.rebuild(
                            batch[field.name],
                            field.type,
                            self._type.equals,
                            functools.partial(self._blobs, fragment, field.name, batch),
                        )
                        for field in self._schema
                    ]
                    yield pa.record_batch(columns, schema=self._schema)

    def _leaves(self, name: str, column: pa.Array) -> dict[Steps, tuple[pa.Array, Sequence[int]]]:
        """Give the items at each blob leaf of a column, and the row of each."""
        import pyarrow as pa

        found = {}

        def note(items: pa.Array, kind: pa.DataType, steps: Steps, rows: Sequence[int]) -> pa.Array:
            found[steps] = items, rows
            return pa.nulls(len(items), kind)

        _payloads.rebuild(column, self._schema.field(name).type, self._type.equals, note)
        return found

    def _split(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Cut a batch of descriptors so that the payloads of each piece fit in memory."""
        sizes = [0] * len(batch)
        for name in self._schema.names:
            for items, rows in self._leaves(name, batch[name]).values():
                for row, size in zip(rows, items.field("size").to_pylist(), strict=True):
                    sizes[row] += size or 0
        first = held = 0
        for row, size in enumerate(sizes):
            held += size
            if held >= _BATCH_BYTES:
                yield batch[first : row + 1]
                first, held = row + 1, 0
        if first < len(batch):
            yield batch[first:]

    def _blobs(
        self,
        fragment: Any,
        name: str,
        batch: pa.RecordBatch,
        items: pa.Array,
        kind: pa.DataType,
        steps: Steps,
        rows: Sequence[int],
    ) -> pa.Array:
        import pyarrow as pa

        descriptors = items.to_pylist()
        kinds = [found and found.get("kind", _INLINE) for found in descriptors]
        stored = not {_PACKED, _DEDICATED, _MANAGED}.isdisjoint(kinds)
        sidecars = self._sidecar_folder(fragment, name, steps) if stored else ("", "")
        values = [found and self._reference(found, *sidecars) for found in descriptors]
        unread = {rows[i] for i, found in enumerate(descriptors) if found and not values[i]}
        if unread:
            addresses = batch["_rowaddr"].take(sorted(unread)).to_pylist()
            places = [i for i, row in enumerate(rows) if row in unread]
            for i, data in zip(places, self._read(fragment, name, steps, addresses), strict=True):
                values[i] = values[i] or (None if data is None else {"data": data})
        return pa.array(values, kind)

    def _read(self, fragment: Any, name: str, steps: Steps, addresses: list[int]) -> list[Any]:
        """Read through Lance all that some rows have at one leaf."""
        if not steps:
            files = self._dataset.take_blobs(name, addresses=addresses)
            return [None if file is None else file.readall() for file in files]
        # Lance cannot take blobs out of lists.
        rows = self._dataset.scanner(
            columns=[name],
            filter=f"_rowaddr IN ({', '.join(map(str, addresses))})",
            fragments=[fragment],
            blob_handling="all_binary",
        )
        parts = (self._leaves(name, batch[name])[steps][0] for batch in rows.to_batches())
        return [data for part in parts for data in part.to_pylist()]

    def _reference(self, found: dict[str, Any], root: str, folder: str) -> dict[str, Any] | None:
        """Say where a payload lies, or give None if its bytes are to be read through Lance."""
        kind = found.get("kind", _INLINE)
        if kind == _EXTERNAL:
            uri = found["blob_uri"]
            if found["blob_id"]:
                uri = f"{_location(self._bases[found['blob_id']].path)}/{uri}"
            # Lance writes the size 0 for a whole object.
            size = found["size"] or None
            return {"uri": _location(uri), "position": found["position"], "size": size}
        if kind in (_PACKED, _DEDICATED):
            path = f"{folder}/{format(found['blob_id'], '032b')[::-1]}.blob"
        elif kind in (_MANAGED, _MANAGED_IN_BASE):
            if kind == _MANAGED_IN_BASE:
                root = _location(self._bases[found["blob_id"]].path)
            path = f"{root}/{found['blob_uri']}"
            if ".." in PurePosixPath(found["blob_uri"]).parts:
                raise InvalidError(f"{self._root} has a blob outside the dataset: {path}")
        else:
            return None  # It is inline, or of a kind that only a newer Lance knows.
        value = {"file": path, "position": found["position"], "size": found["size"]}
        if not self._adopt:
            return None if "://" in path else value
        if path not in self.adopted:
            self.adopted[path] = _link_count(path)
        return value | {"adopt": root}

    def _sidecar_folder(self, fragment: Any, name: str, steps: Steps) -> tuple[str, str]:
        """Give the root that holds a column's data file, and the folder of that file's sidecars."""
        field = next(field for field in self._dataset.lance_schema.fields() if field.name() == name)
        for step in steps:
            field = field.children()[step]
        for file in fragment.data_files():
            if field.id() not in file.fields:
                continue
            base = None if file.base_id is None else self._bases[file.base_id]
            root = self._root if base is None else _location(base.path)
            data = f"{root}/data" if base is None or base.is_dataset_root else root
            return root, f"{data}/{PurePosixPath(file.path).stem}"
        raise InvalidError(f"{self._root} has no data file for the blobs of column {name!r}")
