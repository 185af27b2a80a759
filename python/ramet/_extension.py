"""What the commands that need Python share. `ramet NAME` starts each as `ramet-NAME`."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Callable
from typing import Any

from . import _errors
from ._store import Store, open

_EXIT_CODES: dict[type[Exception], int] = {
    _errors.NotFoundError: 3,
    _errors.ExpiredError: 3,
    _errors.InvalidError: 4,
    _errors.UnsupportedError: 4,
    ImportError: 4,
    _errors.ExistsError: 5,
    _errors.ConflictError: 5,
    _errors.CorruptError: 6,
    _errors.InDoubtError: 7,
    _errors.Error: 1,
}


def store_parser(name: str) -> argparse.ArgumentParser:
    """Give a parser for STORE, and for the options of every command that opens one."""
    parser = argparse.ArgumentParser(prog=f"ramet {name}", allow_abbrev=False)
    parser.add_argument("store")
    parser.add_argument("-b", "--branch", default="main")
    parser.add_argument("--at")
    parser.add_argument("--allow-external", action="append")
    parser.add_argument("--storage-option", action="append", default=[])
    parser.add_argument("--disk-cache")
    parser.add_argument("--disk-cache-bytes", type=int)
    parser.add_argument("--lock-timeout", type=float, default=300)
    parser.add_argument("-q", "--quiet", action="store_true")
    return parser


def open_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Give the keywords of `ramet.open` that say how to reach storage."""
    return {
        "storage_options": dict(item.partition("=")[::2] for item in arguments.storage_option),
        "disk_cache": arguments.disk_cache,
        "disk_cache_bytes": arguments.disk_cache_bytes,
        "allow_external": arguments.allow_external,
        "lock_timeout": arguments.lock_timeout,
    }


def open_store(arguments: argparse.Namespace, *, read_only: bool) -> Store:
    """Open the store that the arguments name. It must exist."""
    return open(
        arguments.store,
        branch=arguments.branch,
        at=arguments.at,
        create=False,
        read_only=read_only,
        **open_options(arguments),
    )


def run(command: Callable[[], None]) -> None:
    """Run a command, and end as the `ramet` command does."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        command()
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    except tuple(_EXIT_CODES) as error:
        visible = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(error))
        print(f"ramet: {visible}", file=sys.stderr)
        sys.exit(next(code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)))
