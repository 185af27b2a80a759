"""Context: an agent's memory."""

from __future__ import annotations

import builtins
import copy
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, Self, Unpack

from .._arguments import choice, positive
from .._calls import explained
from .._errors import InvalidError, UnsupportedError
from .._options import spelled
from .._store import Store
from .._types import Location, Ref
from . import _context_erasure as erasure
from . import _context_writes as writes
from . import _evaluation, _ingest, _training
from ._base import RecordStore, atomically, ensure_tables, locate, open_store, rows_of
from ._context_filters import LIFECYCLE, Condition, choose, is_visible, linked
from ._context_rows import (
    BINARY,
    PAYLOADS,
    RECORDS,
    TEXT,
    Changes,
    RecordFields,
    embed_missing,
    layouts,
    new_row,
    to_columns,
    to_record,
)
from ._providers import EmbeddingProvider, to_provider
from ._values import Fields, Record, check_fields, generate_id, present, to_vector

Records = list[Record]

_DEFAULT_SIZE = 1536
_DEFAULT_LIMIT = 10
_RANK_CONSTANT = 60
_LOOKUP_ROWS = 4096
_METRICS = {"l2": "l2", "euclidean": "l2", "cosine": "cosine", "dot": "dot", "dot_product": "dot"}

# Keywords of lance-context. The first are settings for S3; the others tune what Ramet does itself.
_S3_KEYWORDS = {
    "aws_access_key_id": "access_key_id",
    "aws_secret_access_key": "secret_access_key",
    "aws_session_token": "session_token",
    "region": "region",
    "endpoint_url": "endpoint",
    "allow_http": "allow_http",
}
_IGNORED_KEYWORDS = (
    "enable_background_compaction",
    "compaction_interval_secs",
    "compaction_min_fragments",
    "compaction_target_rows",
    "quiet_hours",
    "id_index_type",
)


@explained
class Context(RecordStore):
    """Messages, media and embeddings, with search, history and forks. Threads may share one."""

    _TABLE = RECORDS

    def __init__(
        self,
        uri: Location | Store,
        *,
        storage_options: Fields | None = None,
        embedding_dim: int | None = None,
        distance_metric: str | None = None,
        embedding_provider: EmbeddingProvider | Fields | None = None,
        blob_columns: Iterable[str] | None = None,
        vector_index: bool = False,
        **options: Any,
    ) -> None:
        """Open a context, making it if need be. `options` go to `ramet.open`.

        The size, the metric and the blob columns are fixed when a context is made. Leave them
        out to reopen it: other values raise `InvalidError`. `vector_index` adds an index of the
        embeddings, which stays, and makes searches approximate.
        """
        provider = to_provider(embedding_provider)
        if provider is not None and embedding_dim is None:
            embedding_dim = provider.dims
        size = None if embedding_dim is None else positive("embedding_dim", embedding_dim)
        if distance_metric is not None:
            choice("distance_metric", distance_metric, tuple(_METRICS))
        metric = _METRICS.get(distance_metric or "")
        if isinstance(blob_columns, str):
            blob_columns = [blob_columns]
        blobs = None if blob_columns is None else sorted(set(blob_columns))
        for name in blobs or ():
            choice("a blob column", name, PAYLOADS)

        store = (
            uri if isinstance(uri, Store) else open_with_keywords(uri, storage_options, **options)
        )
        ensure_tables(store, layouts(size or _DEFAULT_SIZE, metric or "l2", blobs or ()))
        super().__init__(store)
        schema = self._table.schema
        self._size: int = schema.field("embedding").type.list_size
        self._metric: Literal["l2", "cosine", "dot"] = schema.metadata[b"distance_metric"].decode()
        self._blobs = sorted(self._table.info()["blobs"])
        self._columns: builtins.list[str] = schema.names
        self._provider = provider
        self._scope: Fields = {}  # The defaults of a namespace's partition.
        self._run_id = f"run-{generate_id()}"
        for name, asked, stored in (
            ("embedding_dim", size, self._size),
            ("distance_metric", metric, self._metric),
            ("blob_columns", blobs, self._blobs),
        ):
            if asked is not None and asked != stored:
                raise InvalidError(
                    f"the context at {store.uri} has {name}={stored!r}, not {asked!r}; "
                    f"leave {name} out to open it as it is"
                )
        if vector_index:
            self._index_vectors("embedding", self._metric)

    @classmethod
    def create(cls, uri: Location, **options: Any) -> Self:
        """Open a context, making it if need be. The keywords are those of the class."""
        return cls(uri, **options)

    def uri(self) -> str:
        """Give the store's absolute location."""
        return self._head.uri

    def branch(self) -> str:
        """Give the name of the branch."""
        return self._head.branch_name

    def entries(self) -> int:
        """Count the stored records, with those that are expired, retired or superseded."""
        return len(self._table)

    # Writing

    def add(
        self,
        role: str,
        content: Any,
        content_type: str | None = None,
        data_type: str | None = None,
        embedding: Sequence[float] | None = None,
        **fields: Unpack[RecordFields],
    ) -> None:
        """Add a record. `content` is text, bytes, a PIL image or a data frame."""
        self.add_many([_gather(role, content, content_type, data_type, embedding, fields)])

    def add_many(self, records: Iterable[Fields]) -> None:
        """Add records in one commit, or none of them. Each is a dict of `add`'s arguments."""
        self._writable()
        self._add_rows(self._new_rows(records))

    def upsert(
        self,
        role: str,
        content: Any,
        content_type: str | None = None,
        data_type: str | None = None,
        embedding: Sequence[float] | None = None,
        *,
        key: str = "external_id",
        **fields: Unpack[RecordFields],
    ) -> Record:
        """Add a record that supersedes the one with the same `external_id`, if there is one."""
        record = _gather(role, content, content_type, data_type, embedding, fields)
        return self.upsert_many([record], key=key)[0]

    def upsert_many(self, records: Iterable[Fields], *, key: str = "external_id") -> Records:
        """Upsert in one commit. Give each one's `inserted`, `replaced_id`, `version`, `record`."""
        results, version = atomically(self._writable(), self._upserting(records, key))
        return [result | {"version": version} for result in results]

    def update(
        self,
        *,
        id: str | None = None,
        external_id: str | None = None,
        embedding: Sequence[float] | None = None,
        **changes: Unpack[Changes],
    ) -> Record:
        """Supersede a visible record by a copy with other values in the fields given."""
        change = self._updating(id, external_id, {**changes, "embedding": embedding})
        result, version = atomically(self._writable(), change)
        return result | {"version": version}

    def delete(self, *, id: str | None = None, external_id: str | None = None) -> bool:
        """Delete a record, and say whether there was one. Earlier versions keep it."""
        return atomically(self._writable(), self._deleting(id, external_id))[0]

    forget = delete

    def erase(
        self, *, id: str | None = None, external_id: str | None = None, message: str | None = None
    ) -> builtins.list[str]:
        """Remove a record, those it superseded and its external id from all of history.

        Give the ids of those records. No other thread may use this context meanwhile, and every
        other handle must be opened again.
        """
        return erasure.erase(self._writable(), id, external_id, message)

    def ingest_records(
        self, records: Iterable[Fields], **options: Unpack[_ingest.Options]
    ) -> dict[str, int]:
        """Add rows of any shape, a batch at a time. `field_map` says where a field comes from."""
        return _ingest.ingest_records(self, records, **options)

    def ingest_jsonl(self, path: Location, **options: Unpack[_ingest.Options]) -> dict[str, int]:
        """Ingest a file that has one JSON object a line, as `ingest_records` does."""
        return _ingest.ingest_records(self, _ingest.read_lines(path), **options)

    def ingest_messages(
        self, messages: Iterable[Fields], **options: Unpack[_ingest.MessageOptions]
    ) -> dict[str, int]:
        """Add chat messages, each a dict with `role` and `content`."""
        return _ingest.ingest_messages(self, messages, **options)

    def put_payload(self, uri: Location, data: bytes) -> int:
        """Write an object under `allow_external`, for a `payload_uri`, and count its bytes."""
        view = memoryview(data)
        self._writable()._handle.put_external(_object_at(uri), view)
        return view.nbytes

    def _new_rows(self, records: Iterable[Fields]) -> Records:
        rows = [
            {**self._scope, **new_row(f"record {index}", fields, self._size, self._run_id)}
            for index, fields in enumerate(records)
        ]
        if self._provider is not None:
            embed_missing(self._provider, rows, self._size)
        return rows

    def _add_rows(self, rows: Records) -> int:
        if any("external_id" in row or "supersedes_id" in row for row in rows):
            return atomically(self._writable(), lambda transaction: writes.add(transaction, rows))[
                1
            ]
        return self._table.insert(rows).version

    # Each of these checks its arguments, and gives the change to make in a transaction.

    def _upserting(self, records: Iterable[Fields], key: str) -> Callable[[Store], Records]:
        choice("key", key, ("external_id",))
        rows = self._new_rows(records)
        if not all(row.get("external_id") for row in rows):
            raise InvalidError("every record of an upsert needs an external_id")

        def change(transaction: Store) -> Records:
            for row in rows:
                row["supersedes_id"] = writes.holder(transaction, row["external_id"])
            return [
                {"inserted": record["supersedes_id"] is None, **_outcome(record)}
                for record in self._supersede(transaction, rows)
            ]

        return change

    def _updating(
        self, id: str | None, external_id: str | None, changes: Fields
    ) -> Callable[[Store], Record]:
        check_fields("an update", changes, ("embedding", *Changes.__annotations__))
        columns = to_columns(changes, self._size)
        if not columns:
            raise InvalidError("an update needs at least one field to change")

        def change(transaction: Store) -> Record:
            old = self._visible_row(transaction, id, external_id)
            if old is None:
                return {"updated": False, **_outcome(None)}
            fresh = {"id": generate_id(), "run_id": self._run_id, "created_at": datetime.now(UTC)}
            row = old | columns | fresh | {"supersedes_id": old["id"]}
            return {"updated": True, **_outcome(self._supersede(transaction, [row])[0])}

        return change

    def _deleting(self, id: str | None, external_id: str | None) -> Callable[[Store], bool]:
        return lambda transaction: writes.delete(transaction, _id_of(transaction, id, external_id))

    def _supersede(self, transaction: Store, rows: Records) -> Records:
        writes.replace(transaction, rows)
        written = transaction[RECORDS].get_many([row["id"] for row in rows], self._columns)
        return [to_record(row) for row in written.to_pylist()]

    # Reading

    def get(self, *, id: str | None = None, external_id: str | None = None) -> Record | None:
        """Give a visible record with its payload, or None."""
        with self._view.at() as view:
            row = self._visible_row(view, id, external_id)
        return row and to_record(row)

    def get_blob(self, id: str) -> bytes | None:
        """Give a record's bytes, or its text as UTF-8 if text is a blob column. Else give None."""
        row = self._table.get(id, PAYLOADS if TEXT in self._blobs else [BINARY]) or {}
        text = row.get(TEXT)
        return row.get(BINARY) if text is None else str(text).encode()

    def fetch_payload(self, id: str) -> bytes | None:
        """Give the object at a visible record's `payload_uri`, or None if there is no record.

        It must lie under one of the locations in `allow_external`.
        """
        row = self._table.get(id, ["payload_uri", *LIFECYCLE])
        if row is None or not is_visible(row):
            return None
        if row["payload_uri"] is None:
            raise InvalidError(f"the record {id!r} has no payload_uri")
        return self._view._handle.get_external(_object_at(row["payload_uri"]))

    def list(
        self,
        limit: int | None = None,
        offset: int | None = None,
        filters: Fields | None = None,
        *,
        include_expired: bool = False,
        include_retired: bool = False,
        include_binary: bool = True,
        include_embedding: bool = True,
    ) -> Records:
        """Give the records that pass the filters, in the order in which they were added."""
        columns = self._bulk(binary_payload=include_binary, embedding=include_embedding)
        condition = choose(filters, include_expired, include_retired)
        return [*self._scan(columns, condition, limit, offset or 0, include_retired)]

    def related(
        self,
        target_id: str,
        relation: str | None = None,
        limit: int | None = None,
        *,
        include_expired: bool = False,
        include_retired: bool = False,
    ) -> Records:
        """Give the records that have a relationship to `target_id`."""
        condition = linked(target_id, relation).also(choose(None, include_expired, include_retired))
        return [*self._scan(self._bulk(), condition, limit, 0, include_retired)]

    def search(
        self,
        query: Any,
        limit: int | None = None,
        filters: Fields | None = None,
        *,
        include_expired: bool = False,
        include_retired: bool = False,
        include_relationships: bool = False,
        include_binary: bool = True,
        include_embedding: bool = True,
    ) -> Records:
        """Give the records nearest to a vector, or to embedded text, each with its `distance`."""
        vector, condition = self._query(query), choose(filters, include_expired, include_retired)
        if limit == 0:
            return []
        columns = self._bulk(
            relationships=include_relationships,
            binary_payload=include_binary,
            embedding=include_embedding,
        )
        k = _DEFAULT_LIMIT if limit is None else positive("limit", limit)
        rows = self._table.search(
            vector, k=k, metric=self._metric, columns=columns, **condition._asdict()
        ).to_pylist()
        for row in rows:
            row["distance"] = self._distance(row.pop("_distance"))
        return [to_record(row) for row in rows]

    def retrieve(
        self,
        *,
        text: str | None = None,
        vector: Any = None,
        limit: int | None = None,
        filters: Fields | None = None,
        include_expired: bool = False,
        include_retired: bool = False,
        include_relationships: bool = False,
        fusion: str = "rrf",
    ) -> Records:
        """Rank by text, by vector or by both, and give the best with their fused `score`."""
        choice("fusion", fusion, ("rrf",))
        text = text and text.strip()
        if not text and vector is None:
            raise InvalidError("retrieve needs text, a vector or both")
        if text and TEXT in self._blobs:
            raise UnsupportedError(f"text cannot be searched, because {TEXT} is a blob column")
        k = _DEFAULT_LIMIT if limit is None else limit and positive("limit", limit)
        table = self._table.snapshot()
        read = choose(filters, include_expired, include_retired)._asdict()
        read |= {"k": max(100, 4 * k), "columns": ["id"]}

        # Each side is searched alone because a result reports both of their scores.
        hits: dict[str, Record] = {}
        if vector is not None:
            found = table.search(self._query(vector), metric=self._metric, **read).to_pydict()
            distances = map(self._distance, found["_distance"])
            _fuse(hits, "vector", "vector_distance", zip(found["id"], distances, strict=True))
        if text:
            found = table.search(text=text, text_column=TEXT, **read).to_pydict()
            _fuse(hits, "text", "text_score", zip(found["id"], found["_score"], strict=True))
        best = sorted(hits, key=lambda id: -hits[id]["score"])[:k]
        rows = table.get_many(best, self._bulk(relationships=include_relationships)).to_pylist()
        return [to_record(row) | hits[row["id"]] for row in rows]

    def export_training(
        self, /, output_path: Location, *, version: Ref | None = None, **options: Any
    ) -> Record:
        """Write training examples as JSON Lines, with a manifest beside them, and give that.

        The keywords are `task`, `format`, `group_by`, `preference_form`, `filters`, `min_reward`,
        `dedup_threshold`, `decontaminate_against`, `decontaminate_threshold`, `include_expired`,
        `include_retired`, `split` and `emit_stats`.
        """
        with self._view.at(version) as view:
            return _training.export(view, output_path, _training.Options(**options))

    def evaluate(self, queries: Iterable[Fields], **options: Unpack[_evaluation.Options]) -> Record:
        """Score searches against labels: recall, precision, MRR, nDCG and hit rate at `k`.

        A query is a dict of `query_id`, `vector` or `text`, and `relevant`, a list of dicts of
        `external_id` and perhaps `grade`. `mode` is "vector" (`search`) or "hybrid" (`retrieve`).
        """
        return self._evaluate_at(None, queries, options)

    def evaluate_versions(
        self,
        queries: Iterable[Fields],
        baseline_version: Ref,
        candidate_version: Ref,
        **options: Unpack[_evaluation.Options],
    ) -> Record:
        """Evaluate at two refs. Give both reports, and the candidate's gains as `deltas`."""
        queries = [*queries]
        return _evaluation.compare(
            self._evaluate_at(baseline_version, queries, options),
            self._evaluate_at(candidate_version, queries, options),
        )

    def _evaluate_at(
        self, ref: Ref | None, queries: Iterable[Fields], options: _evaluation.Options
    ) -> Record:
        with self._view.at(ref) as view:
            fixed = copy.copy(self)
            fixed._look_at(view)
            return _evaluation.evaluate(fixed, queries, **options)

    def _visible_row(self, view: Store, id: str | None, external_id: str | None) -> Record | None:
        key = _id_of(view, id, external_id)
        row = None if key is None else view[RECORDS].get(key, self._columns)
        return row if row is not None and is_visible(row) else None

    def _bulk(self, **wanted: bool) -> builtins.list[str]:
        """Give the columns for a read of many records: no blobs, and none that is unwanted."""
        hidden = ("links", *self._blobs)
        return [name for name in self._columns if name not in hidden and wanted.get(name, True)]

    def _scan(
        self,
        columns: Sequence[str],
        condition: Condition,
        limit: int | None,
        offset: int,
        include_retired: bool,
    ) -> Iterator[Record]:
        if min(offset, limit or 0) < 0:
            raise InvalidError("limit and offset cannot be negative")
        if not include_retired:
            return map(to_record, rows_of(self._table.scan(columns, *condition, limit, offset)))
        # Marking a record as superseded moves it in scan order, but its id tells its place.
        table = self._table.snapshot()
        ids = table.scan(["id"], *condition).to_arrow().sort_by("id").slice(offset, limit)["id"]
        return (
            to_record(row)
            for start in range(0, len(ids), _LOOKUP_ROWS)
            for row in rows_of(table.get_many(ids.slice(start, _LOOKUP_ROWS), columns).to_batches())
        )

    def _query(self, query: Any) -> Sequence[float]:
        if isinstance(query, str):
            if self._provider is None:
                raise InvalidError("a text query needs an embedding_provider; or use retrieve")
            [query] = self._provider.embed_texts([query])
        return to_vector("the query", query, self._size)

    def _distance(self, distance: float) -> float:
        """Turn a table's distance into the Euclidean distance, or the negated dot product."""
        if self._metric == "l2":
            return math.sqrt(distance)
        return distance - 1 if self._metric == "dot" else distance

    # History and maintenance

    def snapshot(self, label: str | None = None) -> str:
        """Tag the version that reads see, and give the label, which `checkout` accepts."""
        label = f"snapshot-{generate_id()}" if label is None else label
        self._view.tag(label)
        return label

    def checkout(self, version_id: Ref) -> None:
        """Read a version, snapshot or time from now on, or follow a branch, given its name."""
        super().checkout(version_id)

    def fork(self, branch_name: str) -> Self:
        """Give a context on a new branch, which starts from what reads see and copies nothing."""
        fork = type(self)(self._view.fork(branch_name), embedding_provider=self._provider)
        fork._scope = self._scope
        return fork

    def merge(self, branch: Context | str) -> int:
        """Bring in what a fork changed, and give the version.

        If both sides changed one record or took one external id, raise `ConflictError`.
        """
        return (
            self._writable().merge(branch if isinstance(branch, str) else branch.branch()).version
        )

    def migrate_relationships(self) -> bool:
        """Give False: every context has its column of relationships already."""
        return False

    def compact(
        self, *, target_rows_per_fragment: int | None = None, materialize_deletions: bool = True
    ) -> dict[str, int]:
        """Flush and compact now, instead of in the background. The keywords have no effect."""
        return self._compact()

    def compaction_stats(self) -> Record:
        """Count the segments and this handle's calls of `compact`, and give any failure."""
        return self._compaction_stats()


def open_with_keywords(
    uri: Location, storage_options: Fields | None = None, **options: Any
) -> Store:
    """Open a store, given the keywords of `ramet.open` or those of lance-context."""
    settings = {name: options.pop(keyword, None) or None for keyword, name in _S3_KEYWORDS.items()}
    options = {name: value for name, value in options.items() if name not in _IGNORED_KEYWORDS}
    settings = {**present(settings), **(storage_options or {})}
    return open_store(uri, storage_options=settings, **options)


def _object_at(uri: Location) -> bytes:
    return os.fsencode(spelled(locate(uri)))


def _gather(
    role: str,
    content: Any,
    content_type: str | None,
    data_type: str | None,
    embedding: Sequence[float] | None,
    fields: Mapping[str, object],
) -> Record:
    """Put the arguments of `add` in the form that `add_many` takes."""
    types = {"content_type": content_type, "data_type": data_type}
    return {"role": role, "content": content, "embedding": embedding, **types, **fields}


def _id_of(view: Store, id: str | None, external_id: str | None) -> str | None:
    if (id is None) == (external_id is None):
        raise InvalidError("give exactly one of id and external_id")
    return id if external_id is None else writes.holder(view, external_id)


def _outcome(record: Record | None) -> Record:
    return {"replaced_id": record and record["supersedes_id"], "record": record}


def _fuse(
    hits: dict[str, Record], channel: str, field: str, ranking: Iterable[tuple[str, float]]
) -> None:
    """Add one side's ranking to the hits, by reciprocal rank."""
    for rank, (id, value) in enumerate(ranking, 1):
        hit = hits.setdefault(
            id, {"score": 0.0, "vector_distance": None, "text_score": None, "matched_channels": []}
        )
        hit["score"] += 1 / (_RANK_CONSTANT + rank)
        hit[field] = value
        hit["matched_channels"].append(channel)
