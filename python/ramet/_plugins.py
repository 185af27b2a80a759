"""The locations that obstore serves. It is imported only when one of them is opened."""

from __future__ import annotations

import atexit
import os
import weakref
from typing import TYPE_CHECKING, Any

from . import _native
from ._arguments import require
from ._errors import InvalidError, UnsupportedError

if TYPE_CHECKING:
    from ._obstore import Place

_PLACING = ("endpoint", "account_name", "bucket", "container_name", "use_emulator", "base_url")
_PLACING_VARIABLES = ("AWS_ENDPOINT", "AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ENDPOINT")

_stores: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
"""Those that users have given, by the names in their "obstore://" locations."""


def is_store(location: object) -> bool:
    """Tell whether this is one of obstore's stores."""
    return any(kind.__module__.partition(".")[0] == "obstore" for kind in type(location).__mro__)


def fingerprint(store: Any, more: object = None) -> str:
    """Tell where a store's objects lie, in a way that holds no secret and that processes share."""
    import hashlib

    config = sorted((k, str(v)) for k, v in getattr(store, "config", {}).items() if k in _PLACING)
    root = [str(getattr(store, name)) for name in ("prefix", "url") if hasattr(store, name)]
    return hashlib.sha256(repr((config, root or id(store), more)).encode()).hexdigest()[:16]


def obstore_uri(store: Any) -> str:
    """Give an obstore store a location, which leads to it for as long as it lives."""
    if not is_store(store):
        raise TypeError(f"obstore_uri() takes an obstore store, not {type(store).__name__}")
    name = fingerprint(store)
    _stores[name] = store
    return f"obstore://{name}"


def store_of(uri: str) -> Any:
    """Give the store behind a location from `obstore_uri`, or None."""
    scheme, _, rest = uri.partition("://")
    return _stores.get(rest.partition("/")[0]) if scheme == "obstore" else None


def _open(uri: str, options: list[str]) -> tuple[Place, int]:
    try:
        require("obstore", "obstore", (0, 12))
    except ImportError as error:
        raise UnsupportedError(str(error)) from None
    from . import _obstore

    if not uri.startswith("obstore://"):
        store, root = (
            _obstore.from_url(uri, dict(zip(options[::2], options[1::2], strict=True))),
            "",
        )
    elif (store := store_of(uri)) is not None:
        root = uri.removeprefix("obstore://").partition("/")[2]
    else:
        raise InvalidError("it stands for an obstore store; open that store in this process first")
    # obstore also reads variables, and its `config` does not show them.
    variables = sorted(
        pair for pair in os.environ.items() if pair[0].startswith(_PLACING_VARIABLES)
    )
    return _obstore.Place(store, root), int(fingerprint(store, variables), 16)


for _scheme in ("gs", "az", "abfs", "abfss", "obstore"):
    _native.register_storage(_scheme, _open)
atexit.register(_native.stop_storage)
