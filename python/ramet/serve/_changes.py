"""What changed in a table between two versions: its schema, its rows and their cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .. import _output, _plain
from . import _values
from ._sheet import BRIEF, Cell, Detail, Row, Sheet

_SHOWN = BRIEF._replace(parts=12, measured=True)
_COMPARED = _SHOWN._replace(characters=200_000)


class Change(NamedTuple):
    """A row that differs."""

    key: Any
    kind: str
    """One of insert, update and delete."""
    columns: list[str]


@dataclass
class Pair:
    """A cell before and after. Where both are text, the words that differ are marked."""

    old: Cell
    new: Cell
    marked: tuple[_values.Marked, _values.Marked] | None = None


def _diff(sheet: Sheet, since: str) -> Iterator[pa.RecordBatch]:
    """Stream only keys and names, as there may be more changes than memory holds."""
    return _output.batches(sheet.table._handle.diff(since, [], False, True))


def changed_rows(sheet: Sheet, since: str, wanted: range, kind: str, column: str) -> list[Change]:
    """Give some of the rows that changed: of all, of one kind, or of those changed in a column."""
    found: list[Change] = []
    skip = wanted.start
    for batch in _diff(sheet, since):
        kinds, names = batch["_change"], batch["_changed"]
        if column:
            places = pc.list_parent_indices(names).filter(pc.equal(names.flatten(), column))
        else:
            places = pc.indices_nonzero(pc.match_like(kinds, kind or "%"))
        for at in places[skip : skip + len(wanted) - len(found)].to_pylist():
            [key] = sheet.keys(batch[at : at + 1])
            found.append(Change(key, kinds[at].as_py(), names[at].as_py()))
        skip = max(skip - len(places), 0)
        if len(found) == len(wanted):
            break
    return found


def changed_columns(row: Row, since: str) -> list[str]:
    """Name the columns in which one row changed."""
    for batch in _diff(row.sheet, since):
        same = pa.scalar(True)
        for name in row.sheet.key:
            keys = _comparable(batch[name])
            same = pc.and_(same, pc.equal(keys, _comparable(row.column(name))[0]))
        if (at := pc.index(same, True).as_py()) >= 0:
            return list(batch["_changed"][at].as_py())
    return []


def _comparable(keys: pa.Array) -> pa.Array:
    if isinstance(keys, pa.ExtensionArray):
        return _comparable(keys.storage)
    if isinstance(keys, pa.DictionaryArray):
        return _comparable(keys.dictionary).take(keys.indices)
    return keys.cast(_plain.without_views(keys.type))


def same_column(name: str, sheet: Sheet, other: Sheet) -> str | None:
    """Give the name that a column has in another version of its table, if it is there."""
    return other.names.get(sheet.ids.get(name, ""))


def same_columns(names: list[str], sheet: Sheet, other: Sheet) -> list[str]:
    """The same for several, leaving out those that are not."""
    return [n for name in names if (n := same_column(name, sheet, other)) is not None]


def cell_as(row: Row, name: str, sheet: Sheet, detail: Detail = BRIEF) -> Cell:
    """Give a row's cell in the column that has this name in `sheet`."""
    own = same_column(name, sheet, row.sheet)
    return Cell("null", "no such column") if own is None else row.cell(own, detail)


def pair(old: Row, new: Row, name: str) -> Pair:
    """Give a cell that changed."""
    cells = cell_as(old, name, new.sheet, _SHOWN), new.cell(name, _SHOWN)
    if any(cell.kind not in ("text", "numbers") or not cell.text for cell in cells):
        return Pair(*cells)
    texts = cell_as(old, name, new.sheet, _COMPARED).text, new.cell(name, _COMPARED).text
    return Pair(*cells, _values.differences(*texts))


def schema_changes(old: Sheet, new: Sheet) -> Iterator[str]:
    """Say how two versions of a table differ, apart from their rows."""
    if old.name != new.name:
        yield f"Renamed from “{old.name}”"
    for id, name in new.names.items():
        kind, was = new.columns[name]["type"], old.names.get(id)
        if was is None:
            yield f"Added the column “{name}”, of {kind}"
            continue
        if was != name:
            yield f"Renamed the column “{was}” to “{name}”"
        if old.columns[was]["type"] != kind:
            yield f"Changed “{name}” from {old.columns[was]['type']} to {kind}"
    yield from (f"Dropped the column “{n}”" for id, n in old.names.items() if id not in new.names)
    before, after = _features(old), _features(new)
    yield from (f"Added {text}" for key, text in after.items() if key not in before)
    yield from (f"Removed {text}" for key, text in before.items() if key not in after)


def _features(sheet: Sheet) -> dict[tuple[Any, ...], str]:
    found = {}
    for index in sheet.info["indexes"]:
        column, *settings = index.values()
        found[sheet.ids.get(column, column), *settings] = f"a {index['kind']} index on “{column}”"
    for derived in sheet.info["derived"]:
        column, version = derived["column"], derived["version"]
        found[sheet.ids[column], version] = f"the derivation of “{column}”" + (
            f", version {version}" if version else ""
        )
    return found
