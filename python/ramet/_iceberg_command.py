"""`ramet iceberg`."""

from __future__ import annotations

import json
import sys
import warnings

from . import _extension
from ._errors import Error, InvalidError, StorageError


def _publish() -> None:
    parser = _extension.store_parser("iceberg")
    parser.add_argument("table")
    for option in ("--location", "--catalog", "--name", "--keep"):
        parser.add_argument(option)
    parser.add_argument("-c", "--columns", action="append")
    parser.add_argument("-d", "--delete", action="store_true")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    keep = arguments.keep or "3"
    if not keep.isdecimal():
        raise InvalidError(f"--keep takes a number of snapshots, not {keep!r}")
    columns = arguments.columns and [n for names in arguments.columns for n in names.split(",")]
    warnings.formatwarning = lambda message, *_, **__: f"ramet: {message}\n"
    place = arguments.location, arguments.catalog, arguments.name
    with _extension.open_store(arguments, read_only=False) as store:
        if arguments.delete:
            report = store.unpublish(arguments.table, *place)
            text = ""
            note = f"Unpublished {report['location']}, and freed {report['bytes_removed']:,} bytes"
        else:
            text = made = store[arguments.table].to_iceberg(*place, int(keep), columns=columns)
            report = {"metadata": made, **vars(made)}
            note = f"Published version {made.version}, and wrote {made.bytes_written:,} bytes"
    if arguments.json or text:
        print(json.dumps(report) if arguments.json else text)
    if not arguments.json and not arguments.quiet:
        print(note, file=sys.stderr)


def _publish_or_explain() -> None:
    try:
        _publish()
    except (Error, ImportError):
        raise
    except Exception as error:  # Each kind of catalog has errors of its own.
        raise StorageError(f"{type(error).__name__}: {error}") from error


def main() -> None:
    """Run the program `ramet-iceberg`."""
    _extension.run(_publish_or_explain)
