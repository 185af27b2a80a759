"""Stores and transactions."""

from __future__ import annotations

import base64
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from . import _carry, _input, _publish
from ._arguments import (
    FORMATS,
    blob_column,
    blob_columns,
    choice,
    microseconds,
    positive,
    ref_text,
    require,
    write_options,
)
from ._calls import explained, warn
from ._errors import InvalidError
from ._exchange import Source
from ._hooks import EPOCH_UTC
from ._options import Credentials, Options, absolute, spelled, timeout_us
from ._plugins import obstore_uri, store_of
from ._table import _INSERT, Table
from ._types import Blob, Commit, Data, Location, Params, Ref, Report, WriteOptions

if TYPE_CHECKING:
    import duckdb
    from pyiceberg.catalog import Catalog

    from . import _native


@explained
def open(
    uri: Location,
    *,
    branch: str = "main",
    at: Ref | None = None,
    create: bool = True,
    read_only: bool = False,
    sync: bool = True,
    auto_maintain: bool = True,
    storage_options: Mapping[str, Any] | None = None,
    disk_cache: Location | None = None,
    disk_cache_bytes: int | None = None,
    allow_external: Location | Iterable[Location] | None = None,
    memory_bytes: int | None = None,
    credentials: Credentials = None,
    lock_timeout: float | timedelta | None = 300,
) -> Store:
    """Open the store in a folder or at "s3://bucket/prefix", making it unless `create` is false.

    Args:
        uri: Where the store is. Also "memory://name", "gs://", "az://", or an obstore store.
        branch: The branch that the handle follows.
        at: A ref to fix the handle to. Unlike `Store.at`, it works if the head is damaged.
        create: Whether to make a store that is not there.
        read_only: Refuse writes, and never make a store.
        sync: If false, a power cut may lose the newest commits, but never consistency.
        auto_maintain: Flush and compact in the background.
        storage_options: Settings for S3, such as "endpoint" and "region".
        disk_cache: A local folder that caches reads from S3.
        disk_cache_bytes: Its budget, by default 10 GiB.
        allow_external: Folders and URI prefixes that external references may point to.
        memory_bytes: The budget of one load or rewrite, by default 256 MiB.
        credentials: "botocore", or a function that gives a dict of `access_key_id`,
            `secret_access_key`, and perhaps `session_token` and `expires` (a datetime).
        lock_timeout: The seconds that a write waits for other writers before it raises
            `StorageError`, or None for no limit.
    """
    if isinstance(allow_external, str | os.PathLike):
        allow_external = [allow_external]
    options = Options(
        read_only,
        sync,
        auto_maintain,
        dict(storage_options or {}),
        None if disk_cache is None else absolute(disk_cache),
        disk_cache_bytes or 0,
        None if allow_external is None else [absolute(place) for place in allow_external],
        memory_bytes or 0,
        credentials,
        timeout_us(lock_timeout),
    )
    ref = None if at is None else ref_text(at)
    return Store(options.open(uri, branch, create=create, at=ref), options, fixed=at is not None)


def _reopen(uri: str, options: Options, branch: str, ref: str | None, behind: Any = None) -> Store:
    if behind is not None:
        obstore_uri(behind)
    if ref is None:
        return Store(options.open(uri, branch), options)
    with Store(options._replace(read_only=True).open(uri, None), options) as store:
        return store.at(ref)


def _with_bytes(entry: Report) -> Report | bytes:
    return base64.b64decode(entry["base64"]) if "base64" in entry else entry


def _entries(report: str) -> list[Report]:
    """Parse a list of entries, with their times as datetimes."""
    entries: list[Report] = json.loads(report)
    for entry in entries:
        if entry.get("time") is not None:
            entry["time"] = EPOCH_UTC + timedelta(microseconds=entry["time"])
    return entries


@explained
class Store:
    """A view of a store: the moving head of a branch, or a fixed version. See `ramet.open`.

    Threads may share a handle. A ref is a version, tag, branch, "branch@version", datetime or
    commit id.
    """

    def __init__(
        self,
        handle: _native.Store,
        options: Options,
        *,
        fixed: bool = False,
        uncommitted: bool = False,
    ) -> None:
        self._handle = handle
        self._options = options
        self._fixed = fixed
        self._uncommitted = uncommitted
        self._closed = False
        self._uri, self._branch = handle.location()

    def __repr__(self) -> str:
        state = ", closed" if self._closed else ", fixed" if self._fixed else ""
        return f"<ramet.{type(self).__name__} {self._uri!r}, branch {self._branch!r}{state}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._uncommitted:
            raise InvalidError("cannot pickle a transaction, or a table or scan of one")
        uri, branch = self._handle.location()
        ref = self._handle.report("ref") if self._fixed else None
        return _reopen, (uri, self._options, branch, ref, store_of(uri))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getitem__(self, name: str) -> Table:
        handle = self._handle.table(name)
        if "duckdb" not in sys.modules:
            return Table(self, handle, name)
        from ._duckdb import DatasetTable

        return DatasetTable(self, handle, name)

    def __contains__(self, name: object) -> bool:
        return name in self.tables()

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables())

    def close(self) -> None:
        """Close the handle and its tables. Calls in other threads finish, and scans stay usable."""
        self._closed = True
        self._handle.close()

    @property
    def closed(self) -> bool:
        """Whether the handle was closed."""
        return self._closed

    @property
    def uri(self) -> str:
        """The store's absolute location."""
        return self._uri

    @property
    def branch_name(self) -> str:
        """The name of the branch."""
        return self._branch

    @property
    def version(self) -> int:
        """The number of commits that lead to what the handle sees."""
        return self._handle.version()

    def stats(self) -> Report:
        """Describe the branch, its tables, its backlog and any failure of maintenance."""
        return self._report("stats")

    # Tables

    def tables(self) -> list[str]:
        """Give the names of the tables, sorted."""
        return list(json.loads(self._handle.report("tables")))

    def create_table(
        self,
        name: str,
        data_or_schema: Data,
        key: str | Sequence[str] | None = None,
        blobs: str | Iterable[str] | Mapping[str, Blob] | None = None,
        format: Literal["parquet", "arrow"] = "parquet",
        **write: Unpack[WriteOptions],
    ) -> Table:
        """Make a table from a schema, or make and fill one from data, in one commit.

        `key` names the key's columns; without it the table gets the hidden key `_id`. `blobs`
        names the blobs: columns, or paths such as "image.bytes".
        Whatever holds a `Path`, a file or an `External` is one too.
        """
        if blobs is None and isinstance(data_or_schema, Table):
            blobs = data_or_schema.info()["blobs"]
        blobs = blob_columns(blobs)
        _input.refuse_columns(data_or_schema)
        data, schema = None, data_or_schema
        if not _input.is_schema(data_or_schema) and not isinstance(data_or_schema, Source):
            data = _input.normalize(data_or_schema)
            schema, sources = _input.infer_schema(data, blobs)
            blobs = blob_columns(sources) | blobs
        limits = tuple(blob_column(*item) for item in blobs.items())
        layout = (key, limits, choice("format", format, FORMATS[:2]))
        if isinstance(data_or_schema, Source):
            data_or_schema._load(self._handle, name, _INSERT, layout, write_options(**write))
        elif data is None:
            self._handle.create_table(
                name, schema.__arrow_c_schema__(), layout, write_options(**write)
            )
        else:
            self._create_filled(name, schema, layout, data, write_options(**write))
        return self[name]

    def _create_filled(
        self, name: str, schema: Any, layout: _native._Layout, data: Data, write: _native._Write
    ) -> None:
        with Transaction(self, write) as transaction:
            transaction._create_filled(name, schema, layout, data, write_options())

    def drop_table(self, name: str, **write: Unpack[WriteOptions]) -> Commit:
        """Drop a table. Earlier versions keep it."""
        return Commit(*self._handle.drop_table(name, write_options(**write)))

    def rename_table(self, old: str, new: str, **write: Unpack[WriteOptions]) -> Commit:
        """Rename a table. Open tables follow it."""
        return Commit(*self._handle.rename_table(old, new, write_options(**write)))

    def transaction(self, **write: Unpack[WriteOptions]) -> Transaction:
        """Start a transaction, which commits at the end of its `with` block, or rolls back."""
        return Transaction(self, write_options(**write))

    def sql(self, query: str, params: Params | Mapping[str, Any] = None) -> duckdb.DuckDBPyRelation:
        """Give a DuckDB relation for a query over the tables as they are now."""
        require("duckdb", "duckdb")
        from . import _sql

        return _sql.sql(self, query, params)

    # History and branches

    def log(self, limit: int | None = None) -> list[Report]:
        """List the retained commits, newest first."""
        return _entries(self._handle.log(0 if limit is None else positive("limit", limit)))

    def at(self, ref: Ref | None = None) -> Store:
        """Give a read-only handle that is fixed to `ref`, or to what this one sees now."""
        if ref is None:
            return self._view(self._handle.at(None), fixed=True)
        return Store(self._handle.at(ref_text(ref)), self._options, fixed=True)

    def fork(self, name: str, at: Ref | None = None) -> Store:
        """Make a branch from here or from `at`, copying nothing, and give a handle on it."""
        return Store(self._handle.fork(name, None if at is None else ref_text(at)), self._options)

    def branch(self, name: str) -> Store:
        """Give a handle on a branch."""
        return Store(self._handle.branch(name), self._options)

    def branches(self) -> list[Report]:
        """List the branches, each with `name`, `id`, `parent`, `fork_version` and `time`."""
        return _entries(self._handle.report("branches"))

    def delete_branch(self, name: str) -> None:
        """Delete a branch. Branches that were forked from it live on."""
        self._handle.delete_branch(name)

    def tag(self, name: str, at: Ref | None = None, *, message: str | None = None) -> None:
        """Name this version, or `at`, and protect it from cleanup."""
        self._handle.tag(name, None if at is None else ref_text(at), message)

    def tags(self) -> list[Report]:
        """List the tags, each with `name`, `branch`, `version`, `time` and `message`."""
        return _entries(self._handle.report("tags"))

    def delete_tag(self, name: str) -> None:
        """Delete a tag."""
        self._handle.delete_tag(name)

    def restore(self, ref: Ref, **write: Unpack[WriteOptions]) -> Commit:
        """Commit a new version whose tables are those of `ref`."""
        return Commit(*self._handle.restore(ref_text(ref), write_options(**write)))

    def merge(
        self,
        branch: Ref | Store,
        on_conflict: Literal["error", "ours", "theirs"] = "error",
        *,
        dry_run: bool = False,
        **write: Unpack[WriteOptions],
    ) -> Commit:
        """Merge a branch into this one, by key and column. `ConflictError` lists the conflicts.

        With `dry_run` nothing is written, and the result has the rows that would change.
        """
        policy = choice("on_conflict", on_conflict, ("error", "ours", "theirs"))
        if isinstance(branch, Store):
            if branch.uri != self.uri:
                raise InvalidError(f"that handle is of another store, {branch.uri}")
            branch = branch._handle.report("ref") if branch._fixed else branch.branch_name
        return Commit(
            *self._handle.merge(ref_text(branch), policy, dry_run, write_options(**write))
        )

    def merge_base(self, ref: Ref) -> str:
        """Give a ref of the newest version that both this handle and `ref` have seen."""
        return self._handle.merge_base(ref_text(ref))

    # Maintenance

    def flush(self) -> Report:
        """Move logged rows to segments."""
        return self._report("flush")

    def compact(self) -> Report:
        """Merge small segments and drop deleted rows."""
        return self._report("compact")

    def repack(self, *, full: bool = False) -> Report:
        """Rewrite the packs of payloads that are mostly dead, or tiny.

        With `full`, also rewrite every pack that has any dead byte.
        """
        return self._report("repack_full" if full else "repack")

    def verify(self) -> Report:
        """Check every checksum, digest and reference. Damage raises `CorruptError`."""
        return self._report("verify")

    def du(self) -> Report:
        """Count live, historical, shared and reclaimable bytes, by table and branch."""
        return self._report("du")

    def cleanup(
        self,
        older_than: timedelta | None = None,
        dry_run: bool = False,
        *,
        grace: timedelta | None = None,
    ) -> Report:
        """Delete what only versions older than `older_than` need.

        That is by default the store's retention, or if it has none 7 days.
        Files that were never committed are kept for `grace`, by default one day.
        """
        options = (microseconds("older_than", older_than), microseconds("grace", grace), dry_run)
        return dict(json.loads(self._handle.cleanup(options)))

    def erase(
        self,
        table: str,
        *,
        where: str | None = None,
        params: Params = None,
        keys: Iterable[Any] | None = None,
        dry_run: bool = False,
        break_clones: bool = False,
        message: str | None = None,
    ) -> Report:
        """Remove every version of some keys from all branches, tags and files, and keep the rest.

        Give exactly one of `where` and `keys`. A filter selects a key if any retained version of
        its row matches. This handle goes on working; every other must be opened again.
        """
        report = self._handle.erase(table, (where, params, keys), message, dry_run, break_clones)
        return dict(json.loads(report, object_hook=_with_bytes))

    def erasures(self) -> list[Report]:
        """List when rows were erased, with each erasure's message and whether it finished."""
        return _entries(self._handle.report("erasures"))

    def set_retention(self, older_than: timedelta | None) -> None:
        """Have handles that commit run `cleanup(older_than)` by themselves. None turns that off."""
        self._handle.set_retention(microseconds("older_than", older_than))

    @property
    def retention(self) -> timedelta | None:
        """What `set_retention` stored."""
        count = self._handle.retention()
        return None if count < 0 else timedelta(microseconds=count)

    def clone(
        self, dest: Location, deep: bool = False, *, track: bool = False, lazy: bool = False
    ) -> Store:
        """Make a new store from what this handle sees. Unless `deep`, it refers to this one.

        With `track` it has all branches, tags and history, and this store as the remote "origin".
        With `lazy` it is such a clone that fetches each payload when that is first read.
        """
        report = json.loads(self._handle.clone(os.fsencode(spelled(dest)), deep, track, lazy))
        for warning in report["warnings"]:
            warn(warning)
        options = self._options._replace(read_only=False)
        return Store(options.open(dest, None), options)

    def pins(self) -> list[Report]:
        """List what shallow clones and Iceberg publications hold here."""
        return _entries(self._handle.report("pins"))

    def unpin(self, name: str) -> None:
        """Release a pin, so that cleanup may remove what its clone refers to."""
        self._handle.unpin(name)

    def unpublish(
        self,
        table: str | None = None,
        location: Location | None = None,
        catalog: Catalog | str | None = None,
        name: str | None = None,
    ) -> Report:
        """End what `to_iceberg` published with these arguments, and delete the files made for it.

        The table of that name need no longer exist.
        """
        return _publish.unpublish(self, table, location, catalog, name)

    # Remotes

    def add_remote(self, name: str, uri: Location) -> None:
        """Name another store, which need not exist yet. It is reached with this one's options."""
        self._handle.add_remote(name, os.fsencode(spelled(uri)))

    def remotes(self) -> list[Report]:
        """List the remotes, each with `name`, `uri`, `lazy` and its fetched `branches`."""
        return _entries(self._handle.report("remotes"))

    def remove_remote(self, name: str) -> None:
        """Forget a remote, and the refs of its branches."""
        self._handle.remove_remote(name)

    def fetch(self, remote: str = "origin") -> Report:
        """Bring a remote's tags, and its branches as refs such as "origin/main"."""
        return dict(json.loads(self._handle.fetch(remote, 0, False, write_options())))

    def pull(
        self,
        remote: str = "origin",
        on_conflict: Literal["error", "ours", "theirs"] = "error",
        **write: Unpack[WriteOptions],
    ) -> Report:
        """Fetch, and merge the remote's branch of the same name into this one."""
        policy = choice("on_conflict", on_conflict, ("error", "ours", "theirs"))
        return dict(json.loads(self._handle.pull(remote, policy, False, write_options(**write))))

    def push(
        self, remote: str = "origin", all: bool = False, **write: Unpack[WriteOptions]
    ) -> Report:
        """Send this branch, or `all`. `ConflictError` means that the remote has commits to pull."""
        return dict(json.loads(self._handle.push(remote, 0, all, write_options(**write))))

    def carry(
        self,
        old: Store,
        remote: str = "origin",
        *,
        onto: Ref | None = None,
        on_conflict: Literal["error", "ours", "theirs"] = "error",
    ) -> Commit:
        """Merge in the rows that `old`, a copy that can no longer push to `remote`, has changed.

        They are applied to the commit that they were made on, or to `onto`. Changes to rows that
        were erased there are left out.
        """
        choice("on_conflict", on_conflict, ("error", "ours", "theirs"))
        start = None if onto is None else ref_text(onto)
        if not isinstance(remote, str):
            raise InvalidError(f"remote must be a remote's name, not {remote!r}")
        if not isinstance(old, Store):
            raise TypeError(f"old must be an open store, not {type(old).__name__}")
        return _carry.carry(self, old, remote, start, on_conflict)

    def _report(self, name: str) -> Report:
        return dict(json.loads(self._handle.report(name)))

    def _view(self, handle: _native.Store, *, fixed: bool) -> Store:
        return Store(handle, self._options, fixed=fixed, uncommitted=self._uncommitted)


class Transaction(Store):
    """A store handle that reads a snapshot and its own writes, which make one commit or none.

    It takes one thread at a time.
    """

    result: Commit | None = None
    """The commit, once it is made."""

    def __init__(self, store: Store, write: _native._Write) -> None:
        super().__init__(store._handle.begin(write), store._options, uncommitted=True)

    def __exit__(self, *exception: object) -> None:
        if exception[0] is None and not self._closed:
            self.commit()
        self.close()

    def commit(self) -> Commit:
        """Commit. `ConflictError` means that another commit changed one of the keys first."""
        try:
            self.result = Commit(*self._handle.commit())
        finally:
            self.close()
        return self.result

    def rollback(self) -> None:
        """End the transaction without a commit."""
        self.close()

    def _create_filled(
        self, name: str, schema: Any, layout: _native._Layout, data: Data, write: _native._Write
    ) -> None:
        self._handle.create_table(name, schema.__arrow_c_schema__(), layout, write)
        try:
            self[name]._write(_INSERT, data, write_options())
        except BaseException:
            self._handle.drop_table(name, write_options())
            raise
