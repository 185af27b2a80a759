"""How a store was opened, kept so that a clone or another process can open it the same way."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from datetime import UTC, timedelta
from typing import Any, Literal, NamedTuple

from . import _native, _plugins
from ._arguments import require
from ._errors import InvalidError, StorageError
from ._hooks import EPOCH_UTC
from ._types import Location

CredentialsFunction = Callable[[], Mapping[str, Any]]
Credentials = CredentialsFunction | Literal["botocore"] | None


class Options(NamedTuple):
    """The arguments of `ramet.open` that hold for every handle on a store."""

    read_only: bool
    sync: bool
    auto_maintain: bool
    storage_options: dict[str, Any]
    disk_cache: str | None
    disk_cache_bytes: int
    allow_external: list[str] | None
    memory_bytes: int
    credentials: Credentials
    lock_timeout_us: int = 0

    def open(
        self, uri: Location, branch: str | None, *, create: bool = False, at: str | None = None
    ) -> _native.Store:
        """Open a store with these options."""
        settings, allowed, credentials = storage_access(
            self.storage_options, self.allow_external, self.credentials
        )
        return _native.open(
            os.fsencode(spelled(uri)),
            branch,
            at,
            create,
            self.read_only,
            self.sync,
            self.auto_maintain,
            settings,
            self.disk_cache,
            self.disk_cache_bytes,
            allowed,
            self.memory_bytes,
            credentials,
            self.lock_timeout_us,
        )


def storage_access(
    options: Mapping[str, Any], allowed: list[str] | None, credentials: Credentials
) -> _native._Access:
    """Give what it takes to reach storage, as the extension takes it."""
    settings = [
        text
        for name, value in options.items()
        if value is not None
        for text in (name, str(value).lower() if isinstance(value, bool) else str(value))
    ]
    return settings or None, allowed, _credentials_callback(credentials, settings)


def timeout_us(timeout: float | timedelta | None) -> int:
    """Give a lock timeout as the library takes it, where 0 would mean the default."""
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if seconds is None:
        return 2**64 - 1
    if not isinstance(seconds, int | float) or not seconds >= 0:
        raise InvalidError(f"lock_timeout must be seconds, a timedelta or None, not {timeout!r}")
    return max(1, int(min(seconds * 1e6, 2**63)))


def spelled(location: Location) -> str:
    """Give a location as the library takes it."""
    return (
        _plugins.obstore_uri(location)
        if _plugins.is_store(location)
        else os.path.expanduser(location)
    )


def absolute(location: Location) -> str:
    """Make a folder mean the same in a process with another working folder."""
    text = spelled(location)
    return text if "://" in text or not text else os.path.abspath(text)


def _credentials_callback(
    source: Credentials, settings: list[str]
) -> Callable[[], tuple[str, str, str, int]] | None:
    if source is None:
        return None
    if source == "botocore":
        source = _botocore_credentials(settings)
    if not callable(source):
        raise InvalidError('credentials must be a function or "botocore"')
    return functools.partial(_fetch_credentials, source)


def _fetch_credentials(fetch: CredentialsFunction) -> tuple[str, str, str, int]:
    found = fetch()
    if not isinstance(found, Mapping) or not {"access_key_id", "secret_access_key"} <= set(found):
        raise InvalidError(
            "the credentials function must give a dict with access_key_id and secret_access_key"
        )
    expires = found.get("expires")
    return (
        found["access_key_id"],
        found["secret_access_key"],
        found.get("session_token") or "",
        (expires.astimezone(UTC) - EPOCH_UTC) // timedelta(microseconds=1) if expires else 0,
    )


def _botocore_credentials(settings: list[str]) -> CredentialsFunction:
    session = require("botocore.session", "s3").get_session()
    for name, value in zip(settings[::2], settings[1::2], strict=True):
        variable = name.lower().removeprefix("aws_").removeprefix("default_")
        if value and variable in ("profile", "region", "ca_bundle"):
            session.set_config_variable(variable, value)

    def fetch() -> dict[str, Any]:
        found = session.get_credentials()
        if found is None:
            raise StorageError("botocore found no AWS credentials")
        frozen = found.get_frozen_credentials()
        return {
            "access_key_id": frozen.access_key,
            "secret_access_key": frozen.secret_key,
            "session_token": frozen.token,
            # Refreshable credentials have no public accessor for this.
            "expires": getattr(found, "_expiry_time", None),
        }

    return fetch
