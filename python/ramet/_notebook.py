"""A table's first rows as HTML. All text is escaped, and only raster images are embedded."""

from __future__ import annotations

import base64
import html
import io
import re
from typing import TYPE_CHECKING, Any

from . import _payloads
from ._errors import Error

if TYPE_CHECKING:
    import pyarrow as pa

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
    info, schema = table.info(), table.schema
    key, blobs = info["key"], set(info["blobs"])
    leaves = {
        field.name: [leaf for leaf in _payloads.leaves(field.type, field.name) if leaf[0] in blobs]
        for field in schema
    }
    plain = [column for column in dict.fromkeys([*schema.names, *key]) if not leaves.get(column)]
    rows = table.scan(plain, limit=_ROWS).to_arrow()

    def cell(row: int, column: str) -> str:
        if not leaves[column]:
            return _value(rows[column][row])
        parts = [rows[part][row] for part in key]
        return "<br>".join(
            (_text(path[len(column) + 1 :]) + ": " if path != column else "")
            + _blobs(table, parts if len(parts) > 1 else parts[0], path, lists, ())
            for path, lists in leaves[column][:_ITEMS]
        )

    head = "".join(
        f"<th>{_text(field.name)}<br><small>{_text(field.type)}</small></th>" for field in schema
    )
    body = "".join(
        "<tr>" + "".join(f"<td>{cell(row, column)}</td>" for column in schema.names) + "</tr>"
        for row in range(rows.num_rows)
    )
    # The classes keep MathJax from reading dollar signs as formulas.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{_text(name)}: '
        f"{len(table):,} rows</caption><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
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
