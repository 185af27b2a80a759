"""Record stores: schemas and conventions over ordinary Ramet tables."""

from ._async_context import AsyncContext
from ._context import Context
from ._context_rows import EmbeddingProvider, MultiModalEmbeddingProvider
from ._datagen import DatagenStore
from ._datagen_ids import DatagenItemId, datagen_event_id
from ._datagen_writer import DatagenStreamWriter
from ._generic import GenericStore
from ._rollout import RolloutStore
from ._values import generate_id

__all__ = [
    "AsyncContext",
    "Context",
    "DatagenItemId",
    "DatagenStore",
    "DatagenStreamWriter",
    "EmbeddingProvider",
    "GenericStore",
    "MultiModalEmbeddingProvider",
    "RolloutStore",
    "datagen_event_id",
    "generate_id",
]
