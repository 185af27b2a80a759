"""The pages of one row: its cells, and its history."""

from __future__ import annotations

from typing import Any

from .._errors import ExpiredError, NotFoundError
from .._types import Report
from . import _changes, _listing, _values
from ._page import PAGE_COLUMNS, Page, Pager
from ._sheet import FULL, Sheet, parallel
from ._site import View

_HISTORY_ENTRIES = 10


def row_page(page: Page) -> dict[str, Any]:
    """A row that is not there may still have a history."""
    view = page.view()
    sheet = view.sheet(page["table"])
    key = sheet.parse_key(page.query.getlist("key"))
    shown = {"view": view, "sheet": sheet}
    if sheet.table.get(key, sheet.key) is None:
        return shown | {"status": 404}
    names = list(sheet.columns)
    [row] = sheet.rows([key], names)
    cells = dict(zip(names, parallel(lambda name: row.cell(name, FULL), names), strict=True))
    plain = [name for name in names if not sheet.columns[name]["blob"] and name not in sheet.key]
    return shown | {
        "row": row,
        "cells": cells,
        "media": [name for name, cell in cells.items() if cell.media()],
        "filters": {name: _values.equality(name, row.value(name)) for name in plain},
        "vectors": list(_listing.vector_columns(sheet)),
        "texts": _listing.text_columns(sheet),
    }


def history_page(page: Page) -> dict[str, Any]:
    """The newest changes come first."""
    view = page.view()
    sheet = view.sheet(page["table"])
    key = sheet.parse_key(page.query.getlist("key"))
    history = sheet.table.history(key, [])
    pager = Pager(page.number("page", 1), len(history), size=_HISTORY_ENTRIES)
    entries = history[len(history) - pager.end : len(history) - pager.start].to_pylist()[::-1]

    def describe(entry: Report) -> Report:
        entry["ref"] = view.ref(entry["_version"])
        try:
            return entry | _cells_changed(view, sheet, key, entry)
        except (ExpiredError, NotFoundError) as error:
            return entry | {"problem": str(error)}

    return {"view": view, "sheet": sheet, "pager": pager, "entries": parallel(describe, entries)}


def _cells_changed(view: View, sheet: Sheet, key: Any, entry: Report) -> Report:
    if entry["_change"] == "delete":
        return {}
    if not (then := View(view.store.at(entry["_version"])).counterpart(sheet)):
        return {}
    if entry["_change"] == "insert":
        return {"table": then.name}
    earlier = View(view.store.at(entry["_version"] - 1))
    if not (before := earlier.counterpart(sheet)):
        return {"table": then.name}
    changed = _changes.changed_columns(then.rows([key], [])[0], earlier.exact)
    names = changed[:PAGE_COLUMNS]
    [new] = then.rows([key], names)
    [old] = before.rows([key], _changes.same_columns(names, then, before))
    pairs = {name: _changes.pair(old, new, name) for name in names}
    return {"table": then.name, "pairs": pairs, "more": len(changed) - len(names)}
