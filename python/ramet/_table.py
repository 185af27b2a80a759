"""Tables."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack

from . import _derive, _exchange, _input, _lance, _notebook, _output, _publish
from ._arguments import (
    blob_column,
    choice,
    packed_vectors,
    positive,
    ref_text,
    require,
    side_weights,
    weighted_columns,
    write_options,
)
from ._calls import SYMPTOMS, explain, explained, explains_itself
from ._errors import InvalidError
from ._options import storage_access
from ._scan import Query, Scan
from ._types import Blob, Columns, Commit, Data, Index, Location, Params, Ref, Report, WriteOptions

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa
    from pyiceberg.catalog import Catalog

    from . import _native
    from ._store import Store

_MODES = ("insert", "upsert")
_INSERT, _UPSERT, _INSERT_NEW = range(3)
_PLAIN = write_options()
_INDEX_KINDS = ("btree", "text", "vector")
_METRICS = ("l2", "cosine", "dot")


@explained
class Table:
    """A table, as its store handle sees it. Get one with `store[name]`.

    Every write is one commit, and takes `message`, `author` and `expected_version`. In reads,
    `columns=None` means all but the blobs.
    """

    def __init__(self, store: Store, handle: _native.Table, name: str) -> None:
        self._store = store
        self._handle = handle
        self._label = name  # Not kept up with renames, so that a repr needs no I/O.

    def __repr__(self) -> str:
        return f"<ramet.Table {self._label!r} of {self._store!r}>"

    def _repr_html_(self) -> str:
        return _notebook.render(self.snapshot(), self._label)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self._store).__getitem__, (self._store, self.name)

    def __len__(self) -> int:
        return self.count()

    def __bool__(self) -> bool:
        return True

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._handle.scan(Query()).detach()

    @property
    def store(self) -> Store:
        """The store handle that the table belongs to."""
        return self._store

    @property
    def name(self) -> str:
        """The table's name now."""
        return str(self.info()["name"])

    @property
    def schema(self) -> pa.Schema:
        """The declared columns, blobs included."""
        import pyarrow as pa

        return pa.schema(self._handle)

    def info(self) -> Report:
        """Describe the table: its key, blobs, columns, indexes, sizes and files."""
        return dict(json.loads(self._handle.info()))

    def snapshot(self) -> Table:
        """Give a read-only table that is fixed to what this one holds now."""
        store, handle = self._handle.freeze()
        return type(self)(self._store._view(store, fixed=True), handle, self._label)

    # Reading

    @explains_itself
    def get(self, key: Any, columns: Columns = None) -> dict[str, Any] | None:
        """Give the row with that key, or None. A composite key is a tuple."""
        try:
            return self._handle.get(key, columns)
        except SYMPTOMS as error:
            explain(error, Table.get, self, key, columns)
            raise

    def get_many(
        self,
        keys: Iterable[Any],
        columns: Columns = None,
        missing: Literal["error", "skip", "null"] = "error",
    ) -> pa.Table:
        """Give the rows with those keys, in the order asked."""
        policy = choice("missing", missing, ("error", "skip", "null"))
        return _output.to_table(self._handle.get_many(keys, columns, policy))

    def take(self, positions: Iterable[int], columns: Columns = None) -> pa.Table:
        """Give the rows at those positions of the scan order, in the order asked."""
        return _output.to_table(self._handle.take(positions, columns))

    def scan(
        self,
        columns: Columns = None,
        where: str | None = None,
        params: Params = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> Scan:
        """Give a lazy scan of the table as it is now. `params` bind the `?` in `where`."""
        if columns is not None and not isinstance(columns, str):
            columns = list(columns)
        if params is not None and not isinstance(params, str | bytes | Mapping):
            params = list(params)
        query = Query(columns, where, params, limit, offset)
        table = self.snapshot()
        # A bad column, filter or limit fails here, and not in whatever library reads the scan.
        table._handle.scan(query._replace(limit=min(limit or 0, 0)))
        return Scan(table, query)

    def to_iceberg(
        self,
        location: Location | None = None,
        catalog: Catalog | str | None = None,
        name: str | None = None,
        keep: int = 3,
        *,
        columns: Columns = None,
    ) -> _publish.Publication:
        """Publish this version as an Iceberg snapshot, and give the location of its metadata file.

        Args:
            location: The Iceberg table's folder; by default iceberg/BRANCH/TABLE in the store.
            catalog: A pyiceberg catalog, or its name, in which to register or advance the table.
            name: Its name there, as "namespace.table"; by default "default.TABLE".
            keep: How many snapshots of that location stay readable.
            columns: The columns to show; by default all, with references in place of blobs.
        """
        return _publish.publish(self, location, catalog, name, keep, columns)

    def export(
        self,
        dest: Location,
        format: _exchange.ExportFormat | None = None,
        columns: Columns = None,
        where: str | None = None,
        params: Params = None,
        shard_bytes: int | None = None,
        *,
        name_column: str | None = None,
        guard_formulas: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Report:
        """Write rows, blobs too, to a file, a folder of shards or a folder of payloads.

        `dest` may be on S3, which is reached as the store was opened unless there are
        `storage_options`. The result has `rows`, `files` and `bytes`.
        """
        opened = self._store._options
        own = (opened.storage_options, None, opened.credentials)
        access = storage_access(*own if storage_options is None else (storage_options, None, None))
        size = 0 if shard_bytes is None else positive("shard_bytes", shard_bytes)
        read = (columns, where, params)
        return _exchange.export(
            self._handle, dest, read, format, size, name_column, guard_formulas, access
        )

    def to_lance(self, dest: Location, **options: Any) -> Any:
        """Write all columns as a Lance dataset. `options` go to `lance.write_dataset`."""
        return _lance.to_lance(self, dest, **options)

    def to_reader(self) -> pa.RecordBatchReader:
        """Read all columns but the blobs, batch by batch."""
        return _output.to_reader(self._handle.scan(Query()))

    def to_polars_lazy(self, columns: Columns = None) -> pl.LazyFrame:
        """Give the table as it is now as a lazy frame, which reads only what a query needs."""
        require("polars", "polars")
        from . import _polars

        return _polars.lazy_frame(self.snapshot(), columns)

    def count(self, where: str | None = None, params: Params = None) -> int:
        """Count the rows, or those that match."""
        return self._handle.count((None, where, params))

    def get_blob(self, key: Any, column: str, index: Index = None) -> bytes | None:
        """Read one payload, or None for a null. An absent key raises `NotFoundError`.

        `column` may be a path, such as "image.bytes". `index` chooses an item of each list on it.
        """
        return self._handle.get_blob(key, column, index)

    def get_blobs(
        self, keys: Iterable[Any], column: str, index: Index = None
    ) -> list[bytes | None]:
        """Read payloads in parallel, one result for each key."""
        return self._handle.get_blobs(keys, column, index)

    def count_blobs(self, key: Any, column: str, index: Index = None) -> int | None:
        """Give the length of a list of payloads without reading them, or None for a null."""
        return self._handle.count_blobs(key, column, index)

    def open_blob(self, key: Any, column: str, index: Index = None) -> io.BufferedReader | None:
        """Open one payload as a seekable binary file, or give None for a null."""
        opened = self._handle.open_blob(key, column, index)
        return opened and io.BufferedReader(_output.PayloadFile(*opened), 64 << 10)

    def search(
        self,
        vector: Any = None,
        text: str | None = None,
        vector_column: str | None = None,
        text_column: str | Sequence[str] | Mapping[str, float] | None = None,
        k: int = 10,
        metric: Literal["l2", "cosine", "dot"] = "l2",
        where: str | None = None,
        columns: Columns = None,
        params: Params = None,
        *,
        query: str | None = None,
        offset: int = 0,
        weights: Mapping[str, float] | None = None,
        recall: float = 0.95,
        exact: bool = False,
    ) -> pa.Table:
        """Give the `k` best rows, with `_distance` or `_score`.

        A batch of vectors gives `k` rows for each, with the vector's index in `_query`. With a
        vector index, `recall` is the share of the nearest rows to find; `exact` finds them all.

        `text` is plain words. `query` also has "phrases", +required, -excluded, prefix* and typo~.
        `text_column` may be a list, or a dict of weights. `weights` is for the "vector" and the
        "text" of a search by both.
        """
        vectors, count = packed_vectors(vector)
        code = choice("metric", metric, _METRICS)
        if recall == 0:
            raise InvalidError("recall is a share, such as 0.95, not 0")
        if not 0 <= offset < 2**32:
            raise InvalidError(f"offset must be from 0 to 2**32 - 1, not {offset}")
        words = text, query, weighted_columns(text_column), side_weights(weights)
        wanted = positive("k", k), offset, 1 if exact else recall
        read = (columns, where, params)
        table = _notebook.source(self)
        found = table._handle.search(vectors, count, vector_column, code, *words, *wanted, read)
        return _notebook.remember(_output.to_table(found), table, columns)

    def diff(
        self, ref: Ref, columns: Columns = None, *, from_base: bool = False, old: bool = False
    ) -> pa.Table:
        """Give the changes from `ref` to here, each with `_change`: insert, update or delete.

        With `from_base` they start at the merge base with `ref`. `old` adds `_old`, a struct of the
        earlier values, and `_changed`, the names of the columns that an update changed.
        """
        table = _notebook.source(self)
        changes = _output.to_table(table._handle.diff(ref_text(ref), columns, from_base, old))
        return _notebook.remember(changes, table, columns, ref_text(ref), from_base=from_base)

    def diff_stat(self, ref: Ref, *, from_base: bool = False) -> Report:
        """Count the rows that `diff` gives, by kind of change and by column."""
        return dict(json.loads(self._handle.diff_stat(ref_text(ref), from_base)))

    def history(self, key: Any, columns: Columns = None) -> pa.Table:
        """Give each retained change to one row, oldest first, with its version, time and author."""
        return _output.to_table(self._handle.history(key, columns))

    # Writing rows

    @explains_itself
    def insert(
        self,
        data: Data,
        *,
        on_conflict: Literal["error", "skip"] = "error",
        evolve: bool = False,
        **write: Unpack[WriteOptions],
    ) -> Commit:
        """Add rows. A key that is taken raises `ExistsError`, and nothing is added.

        With `on_conflict="skip"`, only the first row of each new key is added. `evolve` adds the
        columns and fields that the table lacks, and widens types.
        """
        try:
            skips = on_conflict != "error" and choice("on_conflict", on_conflict, ("error", "skip"))
            options = write_options(**write) if write else _PLAIN
            return self._write(_INSERT_NEW if skips else _INSERT, data, options, evolve)
        except SYMPTOMS as error:
            explain(
                error, Table.insert, self, data, on_conflict=on_conflict, evolve=evolve, **write
            )
            raise

    @explains_itself
    def upsert(self, data: Data, *, evolve: bool = False, **write: Unpack[WriteOptions]) -> Commit:
        """Add rows, or change those with the same key, keeping the columns that are left out."""
        try:
            return self._write(_UPSERT, data, write_options(**write) if write else _PLAIN, evolve)
        except SYMPTOMS as error:
            explain(error, Table.upsert, self, data, evolve=evolve, **write)
            raise

    def _write(self, mode: int, data: Data, write: _native._Write, evolve: bool = False) -> Commit:
        if type(data) is dict:
            try:
                return Commit(*self._handle.write_rows(mode, (data,), write, evolve))
            except InvalidError:
                _input.refuse_columns(data, lambda: self.schema)
                raise
        if isinstance(data, _exchange.Source):
            return data._load(self._store._handle, self.name, mode, None, write, evolve)
        rows = data if isinstance(data, _input.Batches) else _input.normalize(data)
        if isinstance(rows, list):
            return Commit(*self._handle.write_rows(mode, rows, write, evolve))
        return Commit(*self._handle.write(mode, rows.source(), write, evolve))

    def sync(
        self,
        data: Data,
        where: str | None = None,
        params: Params = None,
        *,
        evolve: bool = False,
        **write: Unpack[WriteOptions],
    ) -> Commit:
        """Make the rows under `where`, by default all, equal `data`: add, change and delete.

        Columns that `data` lacks are left alone, and equal rows are not written.
        """
        scope = where, params, None
        if isinstance(data, _exchange.Source):
            store, options = self._store._handle, write_options(**write)
            return data._load(store, self.name, _UPSERT, None, options, evolve, scope)
        rows = _input.normalize(data)
        source = rows if isinstance(rows, list) else rows.source()
        try:
            return Commit(*self._handle.sync(source, scope, write_options(**write), evolve))
        except InvalidError:
            _input.refuse_columns(data, lambda: self.schema)
            raise

    def update(
        self,
        values: Mapping[str, Any] | None = None,
        *,
        set: Mapping[str, str] | None = None,
        where: str | None = None,
        params: Params = None,
        keys: Iterable[Any] | None = None,
        **write: Unpack[WriteOptions],
    ) -> Commit:
        """Set columns or fields in the rows chosen by exactly one of `where` and `keys`.

        `values` are taken as they are. Those of `set` are SQL expressions over the old row, whose
        `?` marks take the first of `params`.
        """
        chosen = (where, params, keys)
        return Commit(*self._handle.update(values, set, chosen, write_options(**write)))

    def delete(
        self,
        *,
        where: str | None = None,
        params: Params = None,
        keys: Iterable[Any] | None = None,
        **write: Unpack[WriteOptions],
    ) -> Commit:
        """Delete the rows chosen by exactly one of `where` and `keys`."""
        return Commit(*self._handle.delete((where, params, keys), write_options(**write)))

    def stage(self, data: Data) -> bytes:
        """Write the files for `data` without committing, and give a ticket for `commit_staged`."""
        return self._handle.stage(_input.to_stage(data, self.schema))

    def commit_staged(
        self,
        tickets: Iterable[bytes],
        mode: Literal["insert", "upsert"] = "insert",
        **write: Unpack[WriteOptions],
    ) -> Commit:
        """Commit what any processes staged, all together."""
        return Commit(
            *self._handle.commit_staged(
                choice("mode", mode, _MODES), tickets, write_options(**write)
            )
        )

    # Columns and indexes

    def add_column(
        self,
        name: str,
        type: pa.DataType | str,
        default: Any = None,
        *,
        nullable: bool = True,
        blob: bool | str | Blob = False,
        **write: Unpack[WriteOptions],
    ) -> Commit:
        """Add a column without touching the rows, which read as `default`."""
        import pyarrow as pa

        field = pa.field(name, _input.to_type(type), nullable).__arrow_c_schema__()
        if not blob:
            return Commit(*self._handle.add_column(field, default, write_options(**write)))
        path = blob if isinstance(blob, str) else name
        limits = blob_column(path, blob if isinstance(blob, Blob) else Blob())
        return Commit(*self._handle.add_column(field, default, write_options(**write), limits))

    def drop_column(self, name: str, **write: Unpack[WriteOptions]) -> Commit:
        """Drop a column without touching the rows."""
        return Commit(*self._handle.drop_column(name, write_options(**write)))

    def rename_column(self, old: str, new: str, **write: Unpack[WriteOptions]) -> Commit:
        """Rename a column without touching the rows."""
        return Commit(*self._handle.rename_column(old, new, write_options(**write)))

    def widen_column(
        self, name: str, type: pa.DataType | str, **write: Unpack[WriteOptions]
    ) -> Commit:
        """Give a column a type that holds all its values, without touching the rows."""
        wider = _input.to_type(type).__arrow_c_schema__()
        return Commit(*self._handle.widen_column(name, wider, write_options(**write)))

    def fill_column(
        self,
        name: str,
        fn: Callable[[pa.RecordBatch], Any],
        inputs: Sequence[str],
        **write: Unpack[WriteOptions],
    ) -> Commit:
        """Set a column to `fn(batch of inputs)`, writing only that column.

        `fn` gives one value for each row. An absent column gets the type of the first result.
        """
        compute = _derive.Results(name, self.schema).of(fn)
        return Commit(*self._handle.fill_column(name, compute, inputs, write_options(**write)))

    def derive(
        self,
        name: str,
        fn: Callable[[pa.RecordBatch], Any],
        inputs: Sequence[str],
        version: str | None = None,
        where: str | None = None,
        params: Params = None,
        batch_size: int | None = None,
        commit_seconds: float = 30,
        adopt: bool = False,
        *,
        progress: bool | None = None,
        **write: Unpack[WriteOptions],
    ) -> Report:
        """Set the null cells of a column to `fn(batch of inputs)`, and give `{"rows": computed}`.

        From then on, a write that changes a row's inputs makes its cell null, and another
        `version` makes them all null. It commits as it goes, and also when it is interrupted.
        """
        job = _derive.Job(name, inputs, version, where, params, batch_size, commit_seconds, adopt)
        with _derive.show_progress(name, progress):
            return {"rows": job.run(self._handle, fn, write_options(**write))}

    def create_index(
        self,
        column: str,
        kind: Literal["btree", "text", "vector"] = "btree",
        *,
        metric: Literal["l2", "cosine", "dot"] = "l2",
        language: str | None = None,
        **write: Unpack[WriteOptions],
    ) -> Commit:
        """Index a column for filters ("btree"), text search, or vector search by one `metric`.

        With a `language`, such as "english" or "none", searches ignore accents and match stems.
        """
        code = choice("kind", kind, _INDEX_KINDS)
        measure = choice("metric", metric, _METRICS)
        return Commit(
            *self._handle.set_index(column, code, measure, language, True, write_options(**write))
        )

    def drop_index(
        self,
        column: str,
        kind: Literal["btree", "text", "vector"] = "btree",
        **write: Unpack[WriteOptions],
    ) -> Commit:
        """Drop an index."""
        code = choice("kind", kind, _INDEX_KINDS)
        return Commit(*self._handle.set_index(column, code, 0, None, False, write_options(**write)))
