"""The page of a table: a grid or a gallery of the rows that a filter and a search choose."""

from __future__ import annotations

import bisect
import threading
import time
from typing import Any

import pyarrow as pa

from .._errors import InvalidError
from .._scan import Scan
from . import _values
from ._page import PAGE_COLUMNS, PAGE_ROWS, Page, Pager
from ._sheet import Cell, Place, Row, Sheet, parallel

_PART_ROWS = 32_768
_MOST_PARTS = 2048
_KEPT_KEYS = 128
_COUNT_SECONDS = 0.3
_MOST_RANKED = 10_000
_MOST_LIKE_CHARACTERS = 1000


class Matches:
    """Where the rows that pass a filter are, so that any page of them reads only its own parts.

    Parts are counted from the first, as far as a page needs, and at first for a moment longer.
    """

    def __init__(self, sheet: Sheet, where: str) -> None:
        self._sheet = sheet
        count = min(sheet.info["rows"] // _PART_ROWS + 1, _MOST_PARTS)
        self._parts = sheet.table.scan(sheet.key, where).parts(count)
        self._starts = [0]
        self._kept: list[list[pa.RecordBatch] | None] = []
        self._deadline = time.monotonic() + _COUNT_SECONDS
        self._lock = threading.Lock()

    def pager(self, number: int) -> Pager:
        """Count past that page."""
        with self._lock:
            while (left := self._parts[len(self._kept) :]) and (
                self._starts[-1] <= number * PAGE_ROWS or time.monotonic() < self._deadline
            ):
                for count, kept in parallel(self._survey, left[:4]):
                    self._starts.append(self._starts[-1] + count)
                    self._kept.append(kept)
            return Pager(number, self._starts[-1], complete=not left)

    @staticmethod
    def _survey(part: Scan) -> tuple[int, list[pa.RecordBatch] | None]:
        """A page of a narrow filter spans many parts, so their few keys are kept."""
        count, batches = 0, []
        for batch in part:
            if (count := count + len(batch)) <= _KEPT_KEYS:
                batches.append(batch)
        return count, batches if count <= _KEPT_KEYS else None

    def keys(self, pager: Pager) -> list[Any]:
        """Give the keys of a page."""
        keys: list[Any] = []
        first = bisect.bisect_right(self._starts, pager.start) - 1
        skip, wanted = pager.start - self._starts[first], pager.end - pager.start
        for part, kept in zip(self._parts[first:], self._kept[first:], strict=False):
            for batch in part if kept is None else kept:
                keys += self._sheet.keys(batch[skip : skip + wanted - len(keys)])
                skip = max(skip - len(batch), 0)
                if len(keys) == wanted:
                    return keys
        return keys


def text_columns(sheet: Sheet) -> list[str]:
    """Give where words are looked for: what has a text index, or else all text."""

    def is_searchable(place: Place) -> bool:
        leaf = place.within(0) if _values.is_list(place.type) else place
        return len(leaf.items) <= 1 and _values.is_text(_values.bare_type(leaf.type))

    indexed = [index["column"] for index in sheet.info["indexes"] if index["kind"] == "text"]
    found = indexed or [place.path for place in sheet.fields() if is_searchable(place)]
    return list(dict.fromkeys(found))[:64]


def vector_columns(sheet: Sheet) -> dict[str, str]:
    """Give the metric of each column of vectors, the likeliest to be an embedding first."""
    found = {i["column"]: i["metric"] for i in sheet.info["indexes"] if i["kind"] == "vector"}
    lists = [place for place in sheet.fields() if _values.is_list(place.type) and not place.items]
    for place in sorted(lists, key=lambda place: not pa.types.is_fixed_size_list(place.type)):
        if pa.types.is_floating(place.type.value_type):
            found.setdefault(place.path, "cosine")
    return found


def _likeness(page: Page, sheet: Sheet) -> dict[str, Any]:
    """Give the arguments of a search for rows like one: by a vector, or else by its words."""
    key = sheet.parse_key(page.query.getlist("like"))
    vectors = vector_columns(sheet)
    if column := page["by"] or next(iter(vectors), None):
        if column not in vectors:
            raise InvalidError(f'"{column}" is not a column of vectors')
        vector = sheet.table.get_many([key], [column])[0][0].as_py()
        if not vector:
            raise InvalidError(f'this row has no vector in "{column}"')
        return {"vector": vector, "vector_column": column, "metric": vectors[column]}
    if not (columns := text_columns(sheet)):
        raise InvalidError("the table has neither vectors nor text")
    values = [column[0] for column in sheet.table.get_many([key], columns).columns]
    words = " ".join(_values.spell(v, _MOST_LIKE_CHARACTERS) for v in values if v.is_valid)
    return {"text": words[:_MOST_LIKE_CHARACTERS], "text_column": columns}


def _search(page: Page, sheet: Sheet, number: int) -> tuple[Pager, pa.Table]:
    asked = _likeness(page, sheet) if "like" in page.query else {}
    if page["q"].strip():
        if not (columns := text_columns(sheet)):
            raise InvalidError("the table has no text to search")
        asked |= {"text": None, "query": page["q"], "text_column": columns}
    # Both sides of a hybrid search rank more rows for a larger k, so k stays the same for long.
    k = min(-(-max(number, 1) // 10) * 10 * PAGE_ROWS + 1, _MOST_RANKED)
    where = page["where"].strip() or None
    found = sheet.table.search(**asked, k=k, where=where, columns=sheet.key)
    pager = Pager(number, len(found), complete=len(found) < k)
    return pager, found[pager.start : pager.end]


def _choose(page: Page, sheet: Sheet, columns: list[str]) -> dict[str, Any]:
    """Give the page's rows, or none if a field is wrong."""
    number, where = page.number("page", 1), page["where"].strip()
    if where:
        with page.field("where"):
            sheet.table.scan(sheet.key, page["where"])
    if "where" in page.errors:
        return {}
    if page["q"].strip() or "like" in page.query:
        with page.field("q"):
            pager, found = _search(page, sheet, number)
            rank = {"rank": found.column_names[-1][1:], "scores": found.columns[-1].to_pylist()}
            return {"pager": pager, "rows": sheet.rows(sheet.keys(found), columns), **rank}
    elif where:
        with page.field("where"):
            name = ("matches", sheet.exact, sheet.id, where)
            matches = page.site.results.get(name, lambda: Matches(sheet, where))
            pager = matches.pager(number)
            return {"pager": pager, "rows": sheet.rows(matches.keys(pager), columns)}
    else:
        pager = Pager(number, sheet.info["rows"])
        return {"pager": pager, "rows": sheet.take(range(pager.start, pager.end), columns)}
    return {}


def cells_of(rows: list[Row], columns: list[str]) -> list[dict[str, Cell]]:
    """Give some cells of each row."""
    return parallel(lambda row: {name: row.cell(name) for name in columns}, rows)


def pictures(cells: list[dict[str, Cell]], column: str) -> list[Cell]:
    """Give the images and films of a column, one for each row that has any."""
    found = (row[column].media() for row in cells)
    return [cell for cell in found if cell and cell.kind != "audio"]


def _example(rows: list[Row], columns: list[str]) -> str:
    """Give a filter that works on this table, to show what filters look like."""
    plain = (
        (row, name) for row in rows[:1] for name in columns if not row.sheet.columns[name]["blob"]
    )
    filters = (_values.equality(name, row.value(name)) for row, name in plain)
    return next((text for text in filters if text and len(text) < 60), "size > 1000")


def table_page(page: Page) -> dict[str, Any]:
    """Give what the template shows."""
    view = page.view()
    sheet = view.sheet(page["table"])
    others = [name for name in sheet.columns if name not in sheet.key]
    window = Pager(page.number("columns", 1), len(others), size=PAGE_COLUMNS)
    columns = others[window.start : window.end]
    chosen = _choose(page, sheet, columns)
    cells = cells_of(chosen.get("rows", []), columns)
    covers = [name for name in columns if sheet.may_hold_media(name)]
    best = max(covers, key=lambda name: len(pictures(cells, name)), default=None)
    usual = "gallery" if best is not None and pictures(cells, best) else "grid"
    layout = page["view"] if covers and page["view"] in ("grid", "gallery") else usual
    vectors, texts = vector_columns(sheet), text_columns(sheet)
    return chosen | {
        "view": view,
        "sheet": sheet,
        "columns": columns,
        "window": window,
        "cells": cells,
        "covers": covers,
        "cover": page["cover"] if page["cover"] in covers else best,
        "captions": [n for n in columns if n not in covers and n not in vectors][:3],
        "numeric": {name for name in columns if _values.is_number(sheet.types[name])},
        "layout": layout,
        "example": _example(chosen.get("rows", []), columns),
        "texts": texts,
        "vectors": list(vectors),
    }
