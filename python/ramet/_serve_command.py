"""`ramet serve`."""

from __future__ import annotations

import argparse
import importlib
import ipaddress
import signal
import socket
from pathlib import Path
from typing import Any

from . import _extension
from ._arguments import require
from ._errors import InvalidError, StorageError

_DEFAULT_PORT = 8642


def _parse() -> argparse.Namespace:
    parser = _extension.store_parser("serve")
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--records", action="store_true")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int)
    parser.add_argument("--token-file", type=Path)
    parser.add_argument("--no-token", action="store_true")
    parser.add_argument("--allow-host", action="append", default=[])
    arguments = parser.parse_args()
    if not 0 <= (arguments.port or 0) < 65536:
        parser.error("--port is from 0 to 65535")
    if arguments.no_token and arguments.token_file:
        parser.error("give --token-file or --no-token, not both")
    if arguments.records and (arguments.write or arguments.branch != "main"):
        parser.error("--write and --branch are for the pages, not for --records")
    return arguments


def _read_token(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise InvalidError(f"cannot read the token from {path}: {error.strerror}") from None


def _listen(host: str, port: int | None, *, anywhere: bool) -> socket.socket:
    """Without a port, take the usual one, or any if that is in use."""
    try:
        family, *_, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise InvalidError(f"cannot listen on {host!r}: {error}") from None
    if not anywhere and not ipaddress.ip_address(address[0]).is_loopback:
        raise InvalidError(f"other machines can reach {host}, so give --token-file, or --no-token")
    # asyncio turns off Nagle's algorithm only for sockets that name their protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    for number in (_DEFAULT_PORT, 0) if port is None else (port,):
        try:
            listener.bind((address[0], number, *address[2:]))
        except OSError as error:
            cause = error.strerror
        else:
            listener.listen(2048)
            return listener
    listener.close()
    raise StorageError(f"cannot listen on {host}, port {number}: {cause}")


def _application(arguments: argparse.Namespace, **guard: Any) -> Any:
    options = _extension.open_options(arguments) | guard
    if arguments.records:
        return importlib.import_module("ramet.serve.records").app(arguments.store, **options)
    pages = importlib.import_module("ramet.serve")
    return pages.app(arguments.store, write=arguments.write, branch=arguments.branch, **options)


def _serve() -> None:
    arguments = _parse()
    uvicorn = require("uvicorn", "serve")
    token = arguments.token_file and _read_token(arguments.token_file)
    anywhere = token is not None or arguments.no_token
    with _listen(arguments.host, arguments.port, anywhere=anywhere) as listener:
        address, port = listener.getsockname()[:2]
        own = socket.gethostname()
        app = _application(
            arguments, token=token, hosts=[arguments.host, own, *arguments.allow_host]
        )
        name = own if ipaddress.ip_address(address).is_unspecified else arguments.host
        # A client that hangs up must not end the server.
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        print(f"http://{f'[{name}]' if ':' in name else name}:{port}/", flush=True)
        config = uvicorn.Config(
            app,
            log_level="error" if arguments.quiet else "warning",
            access_log=False,
            server_header=False,
            ws="none",
            # lance-context's client keeps an idle connection for 90 s, and never retries.
            timeout_keep_alive=120,
            # A paused video holds its request open for ever. Records wait for what they accepted.
            timeout_graceful_shutdown=None if arguments.records else 2,
        )
        uvicorn.Server(config).run([listener])


def main() -> None:
    """Run the program `ramet-serve`."""
    _extension.run(_serve)
