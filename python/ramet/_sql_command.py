"""`ramet sql`. It gives its rows to the command as an Arrow stream, which prints them as any."""

from __future__ import annotations

import sys

from . import _extension, _input, _native
from ._arguments import FORMATS, require
from ._errors import InvalidError


def _query() -> None:
    parser = _extension.store_parser("sql")
    parser.add_argument("query")
    arguments = parser.parse_args()
    if sys.stdout.isatty():
        parser.error('this program is a part of the command; run "ramet sql"')
    duckdb = require("duckdb", "duckdb")
    with _extension.open_store(arguments, read_only=True) as store:
        try:
            result = store.sql(arguments.query)
            if result is None:
                raise InvalidError("the statement gives no rows; SQL only reads the store")
            rows = _input.to_batches(result).source()
            _native.write_file(rows, FORMATS.index("arrow_stream"), sys.stdout.fileno())
        except (duckdb.Error, OSError) as error:
            raise InvalidError(str(error)) from error


def main() -> None:
    """Run the program `ramet-sql`."""
    _extension.run(_query)
