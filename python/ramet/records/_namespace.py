"""ContextNamespace: a separate context for each tenant, agent or the like."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Iterable
from typing import Any, Self

import pyarrow as pa

from .._calls import explained
from .._errors import InvalidError
from .._options import absolute
from .._types import Location
from ._base import Layout, ensure_tables, locate
from ._context import Context, open_with_keywords
from ._providers import to_provider
from ._values import Record, check_fields, from_json, to_json

_TABLE = "partitions"
_LAYOUT = Layout(
    pa.schema(dict.fromkeys(("partition_id", "selector"), pa.string())), "partition_id"
)
_SPEC_VERSION = 1
_FILLED_IN = ("tenant", "bot_id", "session_id", "source")
_CONTEXT_KEYWORDS = {"branch", "at", *inspect.signature(Context).parameters} - {"storage_options"}


@explained
class ContextNamespace:
    """Contexts under one root, each a store of its own, chosen by the values of some fields."""

    def __init__(self, root_uri: Location, fields: Iterable[str], **options: Any) -> None:
        """Open a namespace, making it if need be. The keywords are those of `Context`."""
        self._fields = [fields] if isinstance(fields, str) else list(fields)
        named = all(isinstance(name, str) and name for name in self._fields)
        if not named or not self._fields or len(set(self._fields)) < len(self._fields):
            raise InvalidError(f"fields must be one or more different names, not {self._fields!r}")
        self._root = absolute(locate(root_uri)).rstrip("/")
        self._options: Record = options | {
            "embedding_provider": to_provider(options.get("embedding_provider"))
        }
        storage = {name: value for name, value in options.items() if name not in _CONTEXT_KEYWORDS}
        self._manifest = open_with_keywords(self.manifest_uri(), **storage)
        ensure_tables(self._manifest, {_TABLE: _LAYOUT})

    def __repr__(self) -> str:
        return f"<ramet.ContextNamespace {self._root!r} by {', '.join(self._fields)}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @classmethod
    def create(cls, root_uri: Location, fields: Iterable[str], **options: Any) -> Self:
        """Open a namespace, making it if need be."""
        return cls(root_uri, fields, **options)

    def close(self) -> None:
        """Close the handle. The contexts that it gave stay open."""
        self._manifest.close()

    def root_uri(self) -> str:
        """Give the absolute location of the root."""
        return self._root

    def manifest_uri(self) -> str:
        """Give the location of the store that lists the partitions."""
        return f"{self._root}/__manifest"

    def partition_uri(self, /, **selector: str) -> str:
        """Give the location of a partition, without making it."""
        return self._uri_of(self._entry(selector)["partition_id"])

    def context(self, /, **selector: str) -> Context:
        """Open a partition, making it if need be. Its scope fields default to the selector's."""
        entry, partitions = self._entry(selector), self._manifest[_TABLE]
        context = Context(self._uri_of(entry["partition_id"]), **self._options)
        context._scope = {name: selector[name] for name in _FILLED_IN if name in selector}
        if partitions.get(entry["partition_id"]) is None:
            partitions.insert(entry, on_conflict="skip")
        return context

    def partitions(self) -> list[Record]:
        """List the partitions that were made, oldest first."""
        return [
            {
                "partition_id": entry["partition_id"],
                "spec_version": _SPEC_VERSION,
                "selector": from_json(entry["selector"]),
                "dataset_uri": self._uri_of(entry["partition_id"]),
            }
            for entry in self._manifest[_TABLE].scan().to_pylist()
        ]

    def _entry(self, selector: dict[str, str]) -> dict[str, str]:
        """Name a partition by a digest, so that no value becomes a part of a path."""
        check_fields("the selector", selector, self._fields, self._fields)
        for name, value in selector.items():
            if not isinstance(value, str) or not value:
                raise InvalidError(f"the selector's {name!r} must be some text, not {value!r}")
        text = to_json("the selector", selector)
        return {"partition_id": hashlib.sha256(text.encode()).hexdigest()[:32], "selector": text}

    def _uri_of(self, partition_id: str) -> str:
        return f"{self._root}/v{_SPEC_VERSION}/{partition_id}/dataset"
