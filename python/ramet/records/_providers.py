"""Embedding providers: what one must have, and the two that a dict can name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

from .._arguments import choice, require
from .._errors import InvalidError
from ._values import Fields

_OPENAI_BATCH = 2048
"""The most texts that the service takes in one request."""


@runtime_checkable
class EmbeddingProvider(Protocol):
    """Embeds the text of records that come without an embedding, and text queries."""

    @property
    def dims(self) -> int:
        """The size of the vectors."""

    def embed_texts(self, texts: list[str]) -> list[list[float]]:
        """Give one vector for each text."""


@runtime_checkable
class MultiModalEmbeddingProvider(EmbeddingProvider, Protocol):
    """Also embeds binary content, in the same space as text."""

    def embed_media(self, items: list[tuple[bytes, str]]) -> list[list[float]]:
        """Give one vector for each pair of bytes and content type."""


def supports_media(provider: object) -> bool:
    """Tell whether a provider has `embed_media`."""
    return callable(getattr(provider, "embed_media", None))


class OpenAIProvider:
    """Embeds through OpenAI's service, or one like it. The keywords go to `openai.OpenAI`."""

    def __init__(self, model: str = "text-embedding-3-small", **client_kwargs: Any) -> None:
        self._client = require("openai", "openai").OpenAI(**client_kwargs)
        self._model = model

    @functools.cached_property
    def dims(self) -> int:
        """The size of the vectors, which takes one request to learn."""
        return len(self.embed_texts(["size"])[0])

    def embed_texts(self, texts: list[str]) -> list[list[float]]:
        """Give one vector for each text."""
        vectors: list[list[float]] = []
        for start in range(0, len(texts), _OPENAI_BATCH):
            batch = texts[start : start + _OPENAI_BATCH]
            found = self._client.embeddings.create(model=self._model, input=batch).data
            vectors += (item.embedding for item in sorted(found, key=lambda item: item.index))
        return vectors


class SentenceTransformersProvider:
    """Embeds with a local model. The keywords go to `SentenceTransformer`."""

    def __init__(self, model: str = "all-MiniLM-L6-v2", **model_kwargs: Any) -> None:
        package = require("sentence_transformers", "sentence-transformers")
        self._model = package.SentenceTransformer(model, **model_kwargs)

    @functools.cached_property
    def dims(self) -> int:
        """The size of the vectors."""
        return len(self.embed_texts(["size"])[0])

    def embed_texts(self, texts: list[str]) -> list[list[float]]:
        """Give one vector for each text."""
        return list(self._model.encode(texts, show_progress_bar=False).tolist())


_NAMED: dict[str, Callable[..., EmbeddingProvider]] = {
    "openai": OpenAIProvider,
    "sentence-transformers": SentenceTransformersProvider,
}


def to_provider(given: EmbeddingProvider | Fields | None) -> EmbeddingProvider | None:
    """Check a provider, or make the one that a dict names."""
    if isinstance(given, Mapping) and "provider" in given:
        settings = dict(given)
        choice("the provider", settings["provider"], tuple(_NAMED))
        return _NAMED[settings.pop("provider")](**settings)
    if isinstance(given, Mapping) or not (given is None or hasattr(given, "embed_texts")):
        raise InvalidError(
            "embedding_provider must have `dims` and `embed_texts(texts)`, or be a dict "
            f"whose 'provider' is {' or '.join(map(repr, _NAMED))}"
        )
    return given
