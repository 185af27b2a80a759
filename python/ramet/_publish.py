"""Publishing as Iceberg. The library chooses, writes and pins the files."""

from __future__ import annotations

import contextlib
import itertools
import json
import random
import re
import time
from functools import partial
from typing import TYPE_CHECKING, Self

from ._arguments import positive, require
from ._calls import warn
from ._errors import ConflictError, InvalidError
from ._options import spelled
from ._types import Columns, Location, Report

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog

    from ._iceberg_catalog import Entry
    from ._store import Store
    from ._table import Table

_ATTEMPTS = 100


class Publication(str):
    """The location of an Iceberg metadata file, as `Table.to_iceberg` gives it."""

    location: str
    """The Iceberg table's folder. Its version hint leads readers to the newest snapshot."""
    snapshot_id: int
    version: int
    """The version of the store that the snapshot shows."""
    bytes_written: int
    """The size of its new files, and of the segments that the table rewrote for it."""

    @classmethod
    def _of(cls, plan: Report, report: Report) -> Self:
        made = cls(report["metadata"])
        made.location, made.snapshot_id = plan["location"], plan["snapshot"]
        made.version, made.bytes_written = plan["version"], report["bytes_written"]
        return made


def _entry(catalog: Catalog | str | None, name: str | None, table: str | None) -> Entry | None:
    if catalog is None:
        if name is not None:
            raise InvalidError("name is the table's name in a catalog, so it needs catalog too")
        return None
    require("pyiceberg", "iceberg", (0, 12))
    from ._iceberg_catalog import Entry

    return Entry(catalog, name, table)


def _folder(location: Location | None) -> str | None:
    if location is None:
        return None
    return re.sub(r"/metadata/v\d+\.metadata\.json$", "", spelled(location))


def publish(
    table: Table,
    location: Location | None,
    catalog: Catalog | str | None,
    name: str | None,
    keep: int,
    columns: Columns,
) -> Publication:
    """Do what `Table.to_iceberg` says."""
    require("pyiceberg", "iceberg", (0, 12))
    from . import _iceberg

    options = _folder(location), positive("keep", keep), columns
    entry = _entry(catalog, name, table.name)
    for attempt in itertools.count(1):
        with contextlib.ExitStack() as cleanup:
            try:
                job, described = table._handle.publish(*options)
                cleanup.callback(job.close)
                plan = json.loads(described)
                if entry:
                    entry.check(plan["location"])
                metadata = _iceberg.describe(plan, job.add)
                published = Publication._of(
                    plan, json.loads(job.commit(metadata.model_dump_json()))
                )
            except ConflictError:
                if attempt == _ATTEMPTS:
                    raise
            else:
                # The catalog's readers keep their snapshot until it shows the new one.
                if entry:
                    entry.advance(str(published), metadata, partial(_has_pin, table, plan["pin"]))
                job.trim()
                break
        time.sleep(random.uniform(0, min(0.01 * attempt, 0.5)))
    for column in _iceberg.misread_by_pyiceberg(plan):
        warn(f"pyiceberg reads the nulls of column {column!r} as empty; Polars and Spark do not")
    return published


def _has_pin(table: Table, name: str) -> bool:
    return any(pin["name"] == name for pin in table.store.pins())


def unpublish(
    store: Store,
    table: str | None,
    location: Location | None,
    catalog: Catalog | str | None,
    name: str | None,
) -> Report:
    """Do what `Store.unpublish` says."""
    entry = _entry(catalog, name, table)
    if entry:
        entry.load()  # While its metadata is still there to tell whose it is.
    report = dict(json.loads(store._handle.unpublish(table, _folder(location))))
    if entry:
        entry.drop(report["location"])
    return report
