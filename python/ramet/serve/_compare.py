"""The page that compares two refs, and the merge that it offers.

The first page of a comparison fixes the version under review. Its links and its form carry that
version's exact ref, so what is merged is what was shown, however the branch has moved since.
"""

from __future__ import annotations

import json
from typing import Any, Literal, cast

from .._errors import ConflictError, Error, InvalidError, NotFoundError
from .._types import Commit, Report
from . import _changes, _values
from ._changes import Change
from ._page import PAGE_COLUMNS, Page, Pager
from ._sheet import Cell, Row, Sheet, parallel
from ._site import Site, View

_KINDS = {"update": "updated", "insert": "inserted", "delete": "deleted"}
_CONFLICTS = 20


def compare_page(page: Page) -> dict[str, Any]:
    """Show what "ref" changed since it parted from "base", or with "direct", how they differ."""
    site = page.site
    names: Report = {
        "base_name": page["base"] or site.branch,
        "ref_name": page["ref"] or site.branch,
    }
    with page.field("base"):
        base = site.view(page["base"])
    with page.field("ref"):
        head = site.view(page["ref"])
        theirs = site.view(page["at"]) if page["at"] else head
    if not page.errors:
        with page.field("base"):
            before = base if page["direct"] else site.view(theirs.store.merge_base(base.exact))
    if page.errors:
        return names
    tables = site.results.get(
        ("tables", before.exact, theirs.exact), lambda: _tables(before, theirs)
    )
    shown = names | {"base": base, "head": head, "theirs": theirs, "before": before}
    shown |= {"tables": tables, "merged": page.number("merged", 0)}
    if tables:
        table = next((t for t in tables if t["id"] == page["table"]), tables[0])
        shown |= {"table": table} | _rows(page, table, before, theirs)
    if tables and not page["direct"] and (target := site.branch_id(names["base_name"])):
        shown |= {"trial": _trial(page, base, theirs, before), "target": target}
    return shown


def _tables(before: View, after: View) -> list[Report]:
    """List the tables that differ."""
    olds, news = before.sheets(), after.sheets()

    def describe(id: str) -> Report:
        old, new = olds.get(id), news.get(id)
        counts: Report = dict.fromkeys(_KINDS.values(), 0) | {"columns_updated": {}}
        if old and new:
            counts, notes = new.table.diff_stat(before.exact), [*_changes.schema_changes(old, new)]
        elif new:
            counts["inserted"], notes = new.info["rows"], ["A new table"]
        else:
            counts["deleted"], notes = olds[id].info["rows"], ["The table was dropped"]
        total = sum(counts[name] for name in _KINDS.values())
        names = {"old": old and old.name, "new": new and new.name, "name": (new or olds[id]).name}
        return counts | names | {"id": id, "total": total, "notes": notes}

    return [t for t in parallel(describe, list(news | olds)) if t["total"] or t["notes"]]


def _rows(page: Page, table: Report, before: View, after: View) -> dict[str, Any]:
    """Give a page of one table's changes."""
    old = before.sheet(table["old"]) if table["old"] else None
    new = after.sheet(table["new"]) if table["new"] else None
    sheet = new or before.sheet(table["old"])
    counts = table["columns_updated"]
    column = page["column"] if page["column"] in counts else ""
    kind = page["show"] if page["show"] in _KINDS and not column else ""
    total = counts[column] if column else table[_KINDS[kind]] if kind else table["total"]
    pager = Pager(page.number("page", 1), total)
    wanted = range(pager.start, pager.end)
    changes: list[Change] = []
    if old and new and wanted:
        with page.field("table"):
            changes = _changes.changed_rows(new, before.exact, wanted, kind, column)
    elif wanted:
        keys = sheet.keys(sheet.table.take(wanted, sheet.key))
        changes = [Change(key, "insert" if new else "delete", []) for key in keys]

    others = [name for name in sheet.columns if name not in sheet.key]
    others.sort(
        key=lambda name: (name != column, name not in counts, not sheet.may_hold_media(name))
    )
    window = Pager(page.number("columns", 1), len(others), size=PAGE_COLUMNS)
    columns = others[window.start : window.end]

    def read(side: Sheet | None, absent: str) -> list[Row | None]:
        keys = [change.key for change in changes if change.kind != absent]
        rows = iter(side.rows(keys, _changes.same_columns(columns, sheet, side)) if side else ())
        return [None if change.kind == absent else next(rows) for change in changes]

    def describe(sides: tuple[Change, Row | None, Row | None]) -> Report:
        change, was, now = sides
        row = now or was
        assert row
        cells = {
            name: _changes.pair(was, now, name)
            if was and now and name in change.columns
            else _changes.cell_as(row, name, sheet)
            for name in columns
        }
        return {"kind": change.kind, "row": row, "cells": cells}

    lines = parallel(describe, zip(changes, read(old, "insert"), read(new, "delete"), strict=True))
    shown = {"pager": pager, "window": window, "columns": columns, "lines": lines}
    return shown | {"sheet": sheet, "kind": kind, "column": column}


def _trial(page: Page, ours: View, theirs: View, before: View) -> Report:
    """Say what a merge would do."""

    def attempt() -> Report:
        try:
            return {"rows": ours.store.merge(theirs.exact, dry_run=True).rows}
        except ConflictError as error:
            return {"problem": str(error).partition(";")[0], "all": error.conflicts}

    try:
        trial = page.site.results.get(("trial", ours.exact, theirs.exact), attempt)
    except Error as error:
        return {"problem": str(error)}
    listed = trial.get("all", [])
    pager = Pager(page.number("conflicts", 1), len(listed), size=_CONFLICTS)
    sides = {"base": before, "ours": ours, "theirs": theirs}
    conflicts = parallel(lambda one: _conflict(one, sides), listed[pager.start : pager.end])
    return trial | {"pager": pager, "conflicts": conflicts}


def _conflict(conflict: Report, sides: dict[str, View]) -> Report:
    """The library's list gives a payload only by its size, so the cells are read again."""

    def reported(value: Any) -> Cell:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if value is None:
            return Cell("null", "deleted" if conflict["kind"] == "delete" else "none")
        return Cell("text", _values.cut(text, 300))

    cells = {side: reported(conflict[side]) for side in sides}
    shown: Report = conflict | {"cells": cells, "title": reported(conflict["key"]).text, "rows": {}}
    if conflict["key"] is None:
        return shown | {"title": ""}
    name, parts = conflict["column"], conflict["key"]
    named = (
        v.sheet(conflict["table"]) for v in reversed(sides.values()) if conflict["table"] in v.store
    )
    sheet = next((s for s in named if name is None or name in s.columns), None)
    for side, view in sides.items():
        if not sheet or not (own := view.counterpart(sheet)):
            continue
        try:
            key = own.parse_key([str(x) for x in (parts if isinstance(parts, list) else [parts])])
            [row] = own.rows([key], _changes.same_columns([name], sheet, own))
        except (InvalidError, NotFoundError):
            continue
        shown["rows"][side], shown["title"] = row, row.title
        if name is not None:
            cells[side] = _changes.cell_as(row, name, sheet)
    return shown


def merge(site: Site, form: Page) -> Commit:
    """Merge the version that was reviewed.

    The target may have moved meanwhile, unless a side is to win: it must win only the conflicts
    that were shown.
    """
    if not form["at"].startswith("@"):
        raise InvalidError("a merge must name the exact version that was reviewed")
    name, policy = form["base"] or site.branch, form["on_conflict"] or "error"
    shown = None if policy == "error" else form.number("version", 0)
    with site.writer(name) as target:
        if site.branch_id(name) != form["target"] or shown not in (None, target.version):
            raise ConflictError(f"{name} has changed since this page was shown; look again")
        return target.merge(
            form["at"],
            cast(Literal["error", "ours", "theirs"], policy),
            message=form["message"] or None,
            author=form["author"] or None,
            expected_version=shown,
        )
