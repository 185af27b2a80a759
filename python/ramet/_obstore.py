"""An obstore store as a storage plug-in: the methods that the extension calls, on any thread."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

import obstore
import obstore.store
from obstore import exceptions

from ._errors import (
    ExistsError,
    InDoubtError,
    InvalidError,
    NotFoundError,
    StorageError,
    UnsupportedError,
)

_CLIENT_OPTIONS = ("allow_http", "connect_timeout", "timeout", "proxy_url", "proxy_excludes")
_CLOUDS = {"s3": "aws_", "gs": "google_", "az": "azure_"}
_MEANINGS: list[tuple[Any, type[Exception]]] = [
    (FileNotFoundError, NotFoundError),
    (exceptions.AlreadyExistsError, ExistsError),
    ((exceptions.NotSupportedError, NotImplementedError), UnsupportedError),
    ((exceptions.InvalidPathError, exceptions.UnknownConfigurationKeyError), InvalidError),
    ((exceptions.PermissionDeniedError, exceptions.UnauthenticatedError), StorageError),
    (exceptions.BaseError, InDoubtError),
]

_process = os.getpid()
"""obstore's threads do not survive fork(), and a call in the child would wait for them for ever."""


@contextlib.contextmanager
def _calling() -> Iterator[None]:
    if os.getpid() != _process:
        raise InvalidError(
            'obstore does not work in the child of a fork(); start processes with "spawn"'
        )
    try:
        yield
    except Exception as error:
        meaning = next((ours for theirs, ours in _MEANINGS if isinstance(error, theirs)), None)
        if meaning is None:
            raise
        # S3 says 409 while another write of the key is under way, which may yet fail.
        if "ConditionalRequestConflict" in str(error):
            meaning = InDoubtError
        # A URL's query may hold a signature.
        text = re.sub(r"(://[^\s?]*)\?\S*", r"\1", str(error).partition("\n\nDebug source")[0])
        raise meaning(" ".join(text.split())) from None


def from_url(uri: str, options: dict[str, str]) -> Any:
    """Make the store at a gs:// or Azure location. Options named for another cloud are not its."""
    own = _CLOUDS.get(uri.partition(":")[0], _CLOUDS["az"])
    others = tuple(prefix for prefix in _CLOUDS.values() if prefix != own)
    config: Any = {k.lower(): v for k, v in options.items() if not k.lower().startswith(others)}
    client: Any = {name: config.pop(name) for name in _CLIENT_OPTIONS if name in config}
    with _calling():
        return obstore.store.from_url(uri, config=config, client_options=client)


def _without_retries(store: Any) -> Any:
    if not hasattr(store, "retry_config"):
        return store
    arguments, options = store.__getnewargs_ex__()
    return type(store)(*arguments, **(options | {"retry_config": {"max_retries": 0}}))


def _lists_in_order(store: Any) -> bool:
    if isinstance(store, obstore.store.S3Store):
        return not store.config.get("bucket", "").endswith(("--x-s3", "--xa-s3"))
    return isinstance(store, obstore.store.GCSStore | obstore.store.MemoryStore)


class Place:
    """The objects under `root` in a store."""

    def __init__(self, store: Any, root: str) -> None:
        self._store = store
        self._root = f"{root}/" if root else ""
        # If obstore retried a write that had landed, it would report the key as somebody else's.
        with _calling():
            self._once = _without_retries(store)

    def read(self, key: str, offset: int, length: int | None) -> tuple[Any, int]:
        path = self._root + key
        options: Any = {} if length is None else {"range": (offset, offset + length)}
        with _calling():
            try:
                reply = obstore.get(self._store, path, options=options)
            except exceptions.GenericError as error:
                if not re.search("Range Not Satisfiable|StartTooLarge", str(error)):
                    raise
                return b"", obstore.head(self._store, path)["size"]
            size = reply.meta["size"]
            return reply.bytes(), size

    def put(self, key: str, body: bytes, if_absent: bool) -> None:
        with _calling():
            mode: Any = "create" if if_absent else "overwrite"
            obstore.put(self._once, self._root + key, body, mode=mode, use_multipart=False)

    def upload(self, key: str) -> _Upload:
        with _calling():
            return _Upload(obstore.open_writer(self._store, self._root + key, max_concurrency=4))

    def list(self, folder: str, after: str) -> Iterator[tuple[str, int]]:
        # MinIO can end a listing early if it starts inside a nested folder.
        skips = after.startswith(folder) and "/" not in after[len(folder) :] and after != folder
        with _calling():
            prefix, offset = self._root + folder, self._root + after if skips else None
            pages = obstore.list(self._store, prefix or None, offset=offset, chunk_size=1000)
            entries = (
                (entry["path"].removeprefix(self._root), entry["size"])
                for page in pages
                for entry in page
            )
            yield from entries if _lists_in_order(self._store) else sorted(entries)

    def remove(self, keys: Any) -> None:
        paths = [self._root + key for key in keys]
        with _calling():
            try:
                obstore.delete(self._store, paths)
            except FileNotFoundError:  # Some services stop at the first that is absent.
                for path in paths:
                    with contextlib.suppress(FileNotFoundError):
                        obstore.delete(self._store, path)


class _Upload:
    def __init__(self, file: Any) -> None:
        self._file = file

    def write(self, part: bytes) -> None:
        with _calling():
            self._file.write(part)

    def close(self) -> None:
        with _calling():
            self._file.close()
