"""First rows as HTML. All text is escaped, and only raster images are embedded."""

from __future__ import annotations

import base64
import contextlib
import html
import io
import re
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _output, _payloads
from ._errors import Error
from ._types import Columns

if TYPE_CHECKING:
    import pyarrow as pa

    from ._scan import Query
    from ._table import Table

_ROWS = 10
_ITEMS = 3
_CELL_CHARACTERS = 80
_THUMBNAIL_PIXELS = 96
_MOST_EMBEDDED_BYTES = 256 << 10
_MOST_DECODED_BYTES = 32 << 20
_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"(?s)RIFF....WEBP",
}


def render(table: Table, name: str) -> str:
    """Render a table that is fixed to one version."""
    view = _View(table, None)
    rows = table.scan(view.plain(), limit=_ROWS).to_arrow()
    return view.html(rows, f"{name}: {len(table):,} rows", table.schema.names)


def render_scan(table: Table, query: Query) -> str:
    """Render a scan's first rows. Counting the rest would take a whole scan."""
    view = _View(table, query.columns)
    limit = _ROWS if query.limit is None else min(query.limit, _ROWS)
    rows = _output.to_table(table._handle.scan(query._replace(columns=view.plain(), limit=limit)))
    return view.html(rows, f"{table._label}: the first {rows.num_rows} rows of a scan", view.names)


_results: dict[int, Callable[[pa.Table], str]] = {}
"""How to render each search result and diff that is alive, by its `id`."""


def _formatter() -> Any:
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if not shell or "text/html" not in shell.display_formatter.active_types:
        return None
    return shell.display_formatter.formatters["text/html"]


def source(table: Table) -> Table:
    """What to read a result from. In a notebook its images are read later, at the same version."""
    return table.snapshot() if _formatter() else table


def remember(
    rows: pa.Table, table: Table, columns: Columns, ref: str | None = None, from_base: bool = False
) -> pa.Table:
    """Have a notebook show `rows` of `table`, or changes since `ref`, with their images.

    Arrow's tables cannot be subclassed, so the notebook is told how to show some of them.
    """
    if not (formatter := _formatter()):
        return rows
    before = None
    if ref is not None:
        with contextlib.suppress(Error):
            before = table.store.at(table.store.merge_base(ref) if from_base else ref)[table.name]

    def show(rows: pa.Table) -> str:
        view = _View(table, columns, before)
        names = [name for name in view.names if name in rows.column_names or view.leaves.get(name)]
        names += [name for name in rows.column_names if name not in (*names, "_old")]
        return view.html(rows.slice(0, _ROWS), f"{table._label}: {rows.num_rows:,} rows", names)

    if type(rows) not in formatter:
        formatter.for_type(type(rows), lambda rows: _results.get(id(rows), lambda _: None)(rows))
    _results[id(rows)] = show
    weakref.finalize(rows, _results.pop, id(rows), None)
    return rows


class _View:
    """Some columns of a table. Payloads are read by key, and only those that are shown."""

    def __init__(self, table: Table, columns: Columns, before: Table | None = None) -> None:
        info = table.info()
        self.table, self.before, self.key = table, before, info["key"]
        self.schema = table.schema
        chosen = [columns] if isinstance(columns, str) else columns
        self.names = self.schema.names if chosen is None else list(chosen)
        self.leaves = {
            field.name: [
                x for x in _payloads.leaves(field.type, field.name) if x[0] in info["blobs"]
            ]
            for field in self.schema
        }

    def plain(self) -> list[str]:
        names = dict.fromkeys([*self.names, *self.key])
        return [name for name in names if not self.leaves.get(name)]

    def html(self, rows: pa.Table, caption: str, names: list[str]) -> str:
        types = {field.name: field.type for field in [*self.schema, *rows.schema]}
        head = "".join(
            f"<th>{_text(name)}<br><small>{_text(types[name])}</small></th>" for name in names
        )
        body = "".join(
            "<tr>" + "".join(f"<td>{self._cell(rows, row, name)}</td>" for name in names) + "</tr>"
            for row in range(rows.num_rows)
        )
        # The classes keep MathJax from reading dollar signs as formulas.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><caption>{_text(caption)}</caption>'
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        )

    def _cell(self, rows: pa.Table, row: int, name: str) -> str:
        present = rows.column_names
        changed = "_changed" in present and name in (rows["_changed"][row].as_py() or ())
        if not self.leaves.get(name) or not set(self.key) <= set(present):
            if name not in present:
                return ""
            old = _value(rows["_old"][row][name]) + " → " if changed and "_old" in present else ""
            return old + _value(rows[name][row])
        key = [rows[part][row] for part in self.key]
        if self.before is None:
            return self._payloads(self.table, key, name)
        if rows["_change"][row].as_py() == "delete":
            return self._payloads(self.before, key, name)
        old = self._payloads(self.before, key, name) + " → " if changed else ""
        return old + self._payloads(self.table, key, name)

    def _payloads(self, table: Table, key: list[Any], name: str) -> str:
        return "<br>".join(
            (_text(path[len(name) + 1 :]) + ": " if path != name else "")
            + _blobs(table, key if len(key) > 1 else key[0], path, lists, ())
            for path, lists in self.leaves[name][:_ITEMS]
        )


def _text(value: object) -> str:
    text = str(value)
    return html.escape(text if len(text) <= _CELL_CHARACTERS else text[:_CELL_CHARACTERS] + "…")


def _value(scalar: pa.Scalar) -> str:
    if not scalar.is_valid:
        return "<i>null</i>"
    try:
        value = scalar.as_py()
    except (OverflowError, ValueError):
        return _text(getattr(scalar, "value", "…"))
    return (isinstance(value, bytes) and _image(value)) or _text(value)


def _blobs(table: Table, key: Any, path: str, lists: int, index: tuple[int, ...]) -> str:
    """Show the first payloads within the lists that `index` leaves open."""
    try:
        if len(index) == lists:
            return _blob(table.open_blob(key, path, index))
        count = table.count_blobs(key, path, index)
    except Error as error:
        return f"<i>{_text(error)}</i>"
    if count is None:
        return "<i>null</i>"
    shown = [_blobs(table, key, path, lists, (*index, i)) for i in range(min(count, _ITEMS))]
    return f"[{', '.join(shown + [f'<i>{count - _ITEMS:,} more</i>'] * (count > _ITEMS))}]"


def _blob(file: io.BufferedReader | None) -> str:
    if file is None:
        return "<i>null</i>"
    with file:
        is_image = _image_format(file.read(16)) is not None
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        image = is_image and size <= _MOST_DECODED_BYTES and _image(file.read())
        return image or f"<i>{size:,} bytes</i>"


def _image_format(data: bytes) -> str | None:
    return next((name for name, start in _SIGNATURES.items() if re.match(start, data)), None)


def _image(data: bytes) -> str | None:
    if (kind := _image_format(data)) is None:
        return None
    if thumbnail := _thumbnail(data):
        kind, data = "png", thumbnail
    if len(data) > _MOST_EMBEDDED_BYTES:
        return None
    style = f"max-width:{_THUMBNAIL_PIXELS}px;max-height:{_THUMBNAIL_PIXELS}px"
    return f'<img style="{style}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def _thumbnail(data: bytes) -> bytes | None:
    try:
        from PIL import Image, ImageOps
    except ImportError:
        return None
    try:
        image = Image.open(io.BytesIO(data), formats=list(_SIGNATURES))
        image.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
        out = io.BytesIO()
        ImageOps.exif_transpose(image).convert("RGBA").save(out, "png")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return out.getvalue()
