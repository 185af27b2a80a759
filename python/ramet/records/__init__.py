"""Record stores: schemas and conventions over ordinary Ramet tables."""

from ._aliases import (
    AlreadyExistsError,
    CompactionInProgressError,
    ContextStoreError,
    InternalError,
    InvalidRequestError,
)
from ._async_context import AsyncContext
from ._async_rollout import AsyncRolloutStore
from ._context import Context
from ._datagen import DatagenStore
from ._datagen_ids import DatagenItemId, datagen_event_id
from ._datagen_writer import DatagenStreamWriter
from ._generic import GenericStore
from ._namespace import ContextNamespace
from ._providers import (
    EmbeddingProvider,
    MultiModalEmbeddingProvider,
    OpenAIProvider,
    SentenceTransformersProvider,
    supports_media,
)
from ._remote_context import RemoteContext
from ._rollout import RolloutStore
from ._values import generate_id

__all__ = [
    "AlreadyExistsError",
    "AsyncContext",
    "AsyncRolloutStore",
    "CompactionInProgressError",
    "Context",
    "ContextNamespace",
    "ContextStoreError",
    "DatagenItemId",
    "DatagenStore",
    "DatagenStreamWriter",
    "EmbeddingProvider",
    "GenericStore",
    "InternalError",
    "InvalidRequestError",
    "MultiModalEmbeddingProvider",
    "OpenAIProvider",
    "RemoteContext",
    "RolloutStore",
    "SentenceTransformersProvider",
    "datagen_event_id",
    "generate_id",
    "supports_media",
]
