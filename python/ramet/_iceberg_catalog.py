"""Keeping a table in an Iceberg catalog at the newest snapshot of a publication."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import cast

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import (
    CommitFailedException,
    NamespaceAlreadyExistsError,
    NoSuchNamespaceError,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadataV2
from pyiceberg.table.update import (
    AddSchemaUpdate,
    AddSnapshotUpdate,
    AssertRefSnapshotId,
    AssertTableUUID,
    RemoveSnapshotsUpdate,
    SetCurrentSchemaUpdate,
    SetSnapshotRefUpdate,
    TableUpdate,
)

from ._errors import ConflictError, ExistsError, InvalidError
from ._iceberg import MARK, numbered, schema_of

_ATTEMPTS = 20
_OWN_FILE = re.compile(r"/v\d+\.metadata\.json$")


def _updates(old: TableMetadataV2, new: TableMetadataV2) -> Iterator[TableUpdate]:
    """Give what takes the catalog from `old` to `new`. It numbers schemas by itself."""
    schemas = list(old.schemas)
    for snapshot in new.snapshots:
        if (snapshot.sequence_number or 0) <= old.last_sequence_number:
            continue
        schema = numbered(schema_of(new, snapshot), schemas)
        if schema not in schemas:
            schemas.append(schema)
            yield AddSchemaUpdate(schema=schema)
        yield SetCurrentSchemaUpdate.model_validate({"schema-id": schema.schema_id})
        yield AddSnapshotUpdate(
            snapshot=snapshot.model_copy(update={"schema_id": schema.schema_id})
        )
        yield SetSnapshotRefUpdate.model_validate(
            {"ref-name": "main", "type": "branch", "snapshot-id": snapshot.snapshot_id}
        )
    for snapshot in old.snapshots:
        if new.snapshot_by_id(snapshot.snapshot_id) is None:
            yield RemoveSnapshotsUpdate.model_validate({"snapshot-ids": [snapshot.snapshot_id]})


class Entry:
    """One name in a catalog."""

    def __init__(self, catalog: Catalog | str, name: str | None, table: str | None) -> None:
        if isinstance(catalog, str):
            try:
                catalog = load_catalog(catalog)
            except ValueError as error:
                raise InvalidError(f"cannot load the catalog {catalog!r}: {error}") from None
        if not isinstance(catalog, Catalog):
            raise TypeError(
                f"catalog must be a pyiceberg catalog or its name, not {type(catalog).__name__}"
            )
        parts = [table or ""] if name is None else str.split(name, ".")
        if not all(parts):
            raise InvalidError(
                f"the name in the catalog must be like 'namespace.table', not {name!r}"
            )
        self._catalog = catalog
        self._name = tuple(parts if len(parts) > 1 else ["default", *parts])
        self._table: Table | None = None
        self._missing: str | None = None

    def load(self) -> None:
        """Look at what the catalog has now."""
        self._table = self._missing = None
        try:
            self._table = self._catalog.load_table(self._name)
        except (NoSuchTableError, NoSuchNamespaceError):
            pass
        except FileNotFoundError as error:
            self._missing = str(error)

    def _is_taken(self, location: str) -> bool:
        """Tell whether the name is in use, and raise unless that is by this publication."""
        if self._table is not None:
            found = self._table.metadata
            if found.location == location and MARK in found.properties:
                return True
            holder = f"the table at {found.location}"
        elif self._missing is None:
            return False
        elif f"{location.rpartition('://')[2]}/metadata/" in self._missing:
            return True  # It was left behind, and its metadata file has been released since.
        else:
            holder = f"a table that cannot be loaded ({self._missing})"
        raise ExistsError(
            f"the catalog has {'.'.join(self._name)} for {holder}, and not for {location}; "
            "choose another name, or drop that entry"
        )

    def check(self, location: str) -> None:
        """Raise if the name is another table's."""
        self.load()
        self._is_taken(location)

    def drop(self, location: str) -> None:
        """Remove the entry that was last loaded, and no file."""
        if self._is_taken(location):
            with contextlib.suppress(NoSuchTableError):
                self._catalog.drop_table(self._name)

    def advance(self, file: str, metadata: TableMetadataV2, is_pinned: Callable[[], bool]) -> None:
        """Make the catalog show the metadata in `file`, unless it shows something newer."""
        for _ in range(_ATTEMPTS):
            self.check(metadata.location)
            if not is_pinned():
                return
            with contextlib.suppress(CommitFailedException, TableAlreadyExistsError):
                if self._table and self._table.metadata.table_uuid == metadata.table_uuid:
                    self._commit(self._table, metadata)
                else:
                    self._register(file, metadata.location)
                return
        raise ConflictError(
            f"others keep changing {'.'.join(self._name)} in the catalog; try again"
        )

    def _register(self, file: str, location: str) -> None:
        self.drop(location)
        if not self._catalog.namespace_exists(self._name[:-1]):
            with contextlib.suppress(NamespaceAlreadyExistsError):
                self._catalog.create_namespace(self._name[:-1])
        self._catalog.register_table(self._name, file)

    def _commit(self, table: Table, metadata: TableMetadataV2) -> None:
        old = cast(TableMetadataV2, table.metadata)
        current = old.current_snapshot()
        summary = current.summary if current else None
        if summary is None or summary["ramet.version"] is None:
            raise InvalidError(
                f"another engine has written to {'.'.join(self._name)}, which is only for reading; "
                "drop it from the catalog, without purging, and publish again"
            )
        if old.last_sequence_number >= metadata.last_sequence_number:
            return
        unchanged = (
            AssertTableUUID(uuid=old.table_uuid),
            AssertRefSnapshotId.model_validate(
                {"ref": "main", "snapshot-id": old.current_snapshot_id}
            ),
        )
        new = self._catalog.commit_table(table, unchanged, tuple(_updates(old, metadata))).metadata
        for entry in old.metadata_log:
            file = entry.metadata_file
            if entry not in new.metadata_log and not _OWN_FILE.search(file):
                with contextlib.suppress(OSError):
                    table.io.delete(file)
