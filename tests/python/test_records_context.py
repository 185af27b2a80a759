"""What Context does beyond lance-context: forks, history, richer content and stricter input."""

import asyncio
import io
import json
import pickle
import uuid
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import ramet

pytestmark = pytest.mark.disk_only


@pytest.fixture
def open_context(back_end, store_uri):
    return lambda **options: ramet.Context.create(store_uri, **back_end.options, **options)


@pytest.fixture
def memory(open_context):
    with open_context(embedding_dim=2) as memory:
        yield memory


def texts(records):
    return [record["text"] for record in records]


def test_a_fork_is_isolated_until_it_is_merged(memory, open_context):
    for name in ("kept", "changed", "deleted"):
        memory.add("user", name, external_id=name, embedding=[1, 0])
    trial = memory.fork("trial")
    trial.upsert("user", "changed again", external_id="changed", embedding=[0, 1])
    trial.delete(external_id="deleted")
    trial.add("user", "theirs", external_id="theirs")
    memory.add("user", "ours")

    assert texts(open_context().list()) == ["kept", "changed", "deleted", "ours"]
    assert texts(open_context(branch="trial").list()) == ["kept", "changed again", "theirs"]
    assert memory.retrieve(text="again") == []

    assert memory.merge(trial) == memory.merge("trial") == memory.version()
    merged = open_context()
    assert texts(merged.list()) == ["kept", "ours", "changed again", "theirs"]
    assert texts(merged.search([0, 1], 1)) == texts(merged.retrieve(text="again"))
    assert merged.get(external_id="changed")["text"] == "changed again"
    merged.add("user", "the id is free", external_id="deleted")
    with pytest.raises(ramet.ExistsError):
        merged.add("user", "the id is taken", external_id="theirs")


@pytest.mark.parametrize(
    "change",
    [
        lambda side, id: side.add("user", side.branch(), external_id="new"),
        lambda side, id: side.update(id=id, tenant=side.branch()),
    ],
)
def test_a_merge_never_leaves_two_heirs(memory, change):
    memory.add("user", "first")
    id = memory.list()[0]["id"]
    trial = memory.fork("trial")
    change(memory, id)
    change(trial, id)
    before = memory.list()

    with pytest.raises(ramet.ConflictError) as raised:
        memory.merge(trial)
    assert raised.value.conflicts
    assert memory.list() == before


def test_snapshots_and_versions_survive_reopening(memory, open_context, tmp_path):
    memory.add("user", "one")
    version, named, unnamed = memory.version(), memory.snapshot("named"), memory.snapshot()
    memory.add("user", "two")
    assert memory.version() == version + 1
    memory.compact()
    memory.close()

    memory = open_context()
    manifest = memory.export_training(tmp_path / "out.jsonl", version=named)
    assert (manifest["version"], manifest["counts"]["input_records"]) == (version, 1)
    for ref in (version, str(version), named, unnamed):
        memory.checkout(ref)
        assert (texts(memory.list()), memory.version()) == (["one"], version)
    with pytest.raises(ramet.InvalidError, match=r"checkout\('main'\)"):
        memory.add("user", "three")
    with pytest.raises(ramet.ExistsError):
        memory.snapshot("named")
    with pytest.raises(ramet.NotFoundError):
        memory.checkout("absent")

    again = memory.snapshot()
    assert texts(memory.fork("past").list()) == ["one"]
    memory.checkout("main")
    memory.add("user", "three")
    assert texts(memory.list()) == ["one", "two", "three"]
    memory.checkout(again)
    assert texts(memory.list()) == ["one"]


def test_lists_keep_the_order_of_insertion(memory):
    memory.add("user", "a", external_id="a")
    memory.add("user", "b", created_at="2001-01-01T00:00:00Z")
    new = memory.upsert("user", "c", external_id="a")["record"]

    assert texts(memory.list()) == ["b", "c"]
    old, *_ = everything = memory.list(include_retired=True)
    assert texts(everything) == ["a", "b", "c"]
    assert (old["superseded_by_id"], new["supersedes_id"]) == (new["id"], old["id"])
    assert memory.entries() == 3


def test_deleting_brings_no_older_record_back(memory):
    old = memory.upsert("user", "old", external_id="a")["record"]
    memory.upsert("user", "older", external_id="b")
    memory.upsert_many({"role": "user", "content": "new", "external_id": name} for name in "ab")

    assert memory.delete(id=old["id"])
    assert memory.delete(external_id="b")
    assert texts(memory.list()) == [memory.get(external_id="a")["text"]] == ["new"]
    assert not memory.delete(external_id="b")


def test_a_hidden_record_can_be_replaced_or_deleted(memory):
    for name in "ab":
        memory.add("user", name, external_id=name, expires_at="2001-01-01T00:00:00Z")

    assert not memory.update(external_id="a", tenant="t")["updated"]
    assert not memory.upsert("user", "back", external_id="a")["inserted"]
    assert memory.delete(external_id="b")
    assert texts(memory.list(include_expired=True)) == ["back"]


@pytest.mark.parametrize(
    "text", ["' OR TRUE --", '"', "\\", "$.a", "a.b", "*", "", "%", "\n", "猫"]
)
def test_text_in_a_filter_is_only_text(memory, text):
    edges = [{"target_id": text, "relation": text}]
    scopes = {"session_id": text, "run_id": text, "external_id": text}
    memory.add("user", "this", metadata={text: text, "all": [text]}, relationships=edges, **scopes)
    memory.add("user", "other", session_id="s", metadata={"a": {"b": text}, "all": ["x"]})

    for _ in ("in the log", "in a segment"):
        for filters in (scopes, {text: text}, {"all": {"contains": text}}):
            assert texts(memory.list(filters=filters)) == ["this"]
        assert texts(memory.related(text, text)) == ["this"]
        memory.compact()


def test_images_frames_and_arrays(memory):
    image = Image.new("RGB", (3, 2), "red")
    memory.add("user", image, embedding=np.array([1, 2]))
    memory.add("tool", pd.DataFrame({"a": [1, 2]}))
    memory.add("tool", bytearray(b"ab"))

    picture, frame, raw = memory.list()
    assert (picture["content_type"], picture["embedding"]) == ("image/png", [1, 2])
    assert Image.open(io.BytesIO(picture["binary"])).tobytes() == image.tobytes()
    assert pa.ipc.open_stream(frame["binary"]).read_all().to_pydict() == {"a": [1, 2]}
    assert raw["binary"] == b"ab"


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"embedding": [1, 2, 3]}, ramet.InvalidError, "has 3 numbers, but this store's have 2"),
        ({"embedding": [1, float("nan")]}, ramet.InvalidError, "NaN"),
        ({"embedding": [1, 1e39]}, ramet.InvalidError, "too large"),
        ({"embedding": "ab"}, ramet.InvalidError, "list of 2 numbers"),
        ({"sesion_id": "a"}, ramet.InvalidError, "unknown field 'sesion_id'.*'session_id'"),
        ({"state_metadata": {"zzz": 1}}, ramet.InvalidError, "unknown field 'zzz'"),
        ({"metadata": {"a": object()}}, ramet.InvalidError, "metadata cannot be stored as JSON"),
        ({"relationships": [{"target_id": "a"}]}, ramet.InvalidError, "needs the field 'relation'"),
        ({"expires_at": "soon"}, ramet.InvalidError, "expires_at must be"),
        ({"tenant": 5}, ramet.InvalidError, "tenant"),
        ({"external_id": "taken"}, ramet.ExistsError, "'taken' already exists"),
        ({"external_id": "new"}, ramet.ExistsError, "'new' is in the batch twice"),
    ],
)
def test_one_bad_record_refuses_the_batch(memory, open_context, fields, error, message):
    memory.add("user", "first", external_id="taken")
    record = {"role": "user", "content": "x"}

    with pytest.raises(error, match=message):
        memory.add_many([record | {"external_id": "new"}, record | fields])
    assert texts(open_context().list()) == ["first"]
    memory.add("user", "the id is still free", external_id="new")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda memory: memory.search([1, float("nan")]), "NaN"),
        (lambda memory: memory.search([1, 1], -1), "limit"),
        (lambda memory: memory.list(offset=-1), "negative"),
        (lambda memory: memory.list(filters="a = 1"), "must be a dict"),
        (lambda memory: memory.add_many(["text"]), "record 0 must be a dict"),
        (lambda memory: memory.update(id="a", role="x"), "unknown field 'role'"),
        (lambda memory: memory.ingest_messages(["text"]), "row 0 must be a dict"),
        (lambda memory: memory.ingest_messages([], tenent="a"), "did you mean 'tenant'"),
        (lambda memory: memory.ingest_records([{"content": "a", "metadata": [1]}]), "metadata"),
        (lambda memory: memory.ingest_jsonl(__file__), "line 1 of .* is not JSON|must be a dict"),
        (lambda memory: memory.export_training("x", split={"eval_fraction": 2}), "from 0 to 1"),
        (lambda memory: memory.export_training("x", decontaminate_against=[]), "needs a"),
    ],
)
def test_bad_arguments(memory, call, message):
    with pytest.raises(ramet.InvalidError, match=message):
        call(memory)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"embedding_dim": 3}, "has embedding_dim=2, not 3"),
        ({"distance_metric": "dot"}, "has distance_metric='l2', not 'dot'"),
        ({"blob_columns": ["text_payload"]}, r"has blob_columns=\[\]"),
        ({"blob_columns": ["metadata"]}, "a blob column must be one of"),
        ({"embedding_provider": {"name": "model"}}, "must have `dims`"),
    ],
)
def test_conflicting_reopen(memory, open_context, options, message):
    with pytest.raises(ramet.InvalidError, match=message):
        open_context(**options)
    assert open_context(distance_metric="euclidean", quiet_hours=[(1, 2)]).list() == []


def test_a_provider_sets_the_size_and_is_checked(open_context):
    class OneVector:
        dims = 3

        def embed_texts(self, texts):
            return [[1, 2, 3]]

    memory = open_context(embedding_provider=OneVector())
    memory.add("user", "a")
    memory.add("user", b"b")

    assert [record["embedding"] for record in memory.list()] == [[1, 2, 3], None]
    with pytest.raises(ramet.InvalidError, match="1 vectors for 2 inputs"):
        memory.ingest_messages([{"content": "a"}, {"content": "b"}])


def test_a_split_keeps_groups_whole_and_repeats(memory, tmp_path):
    memory.add_many({"role": "user", "content": "x", "session_id": str(n % 40)} for n in range(80))
    filters = {"created_at": {"lte": datetime(2999, 1, 1, tzinfo=UTC)}}

    def sessions(seed):
        split = {"eval_fraction": 0.25, "seed": seed}
        memory.export_training(tmp_path / "a.jsonl", group_by="none", split=split, filters=filters)
        sides = [(tmp_path / f"a.{side}.jsonl").read_text() for side in ("train", "eval")]
        return [{json.loads(x)["provenance"]["session_id"] for x in s.splitlines()} for s in sides]

    train, held_out = sessions(1)
    assert (len(train | held_out), train & held_out) == (40, set())
    assert 3 <= len(held_out) <= 17
    assert sessions(1) == [train, held_out] != sessions(2)


def test_dedup_finds_any_number_of_repeats(memory, tmp_path):
    vectors = [[1, 0]] * 50 + [[0, 1]]
    memory.add_many({"role": "user", "content": "x", "embedding": vector} for vector in vectors)

    counts = memory.export_training(tmp_path / "a.jsonl", dedup_threshold=0.01)["counts"]
    assert (counts["after_lifecycle"], counts["after_dedup"]) == (51, 2)


def test_async_calls_run_together(memory):
    async def calls():
        async with ramet.AsyncContext(memory) as shared:
            trial = shared.fork("trial")
            await asyncio.gather(*(trial.upsert("user", str(n), external_id="a") for n in range(8)))
            label = shared.snapshot()
            assert await shared.merge(trial) == shared.version()
            assert (len(await shared.list()), shared.entries()) == (1, 8)
            assert (trial.uri(), trial.branch()) == (memory.uri(), "trial")
            await shared.checkout(label)
            assert await shared.list() == []

    asyncio.run(calls())
    assert memory.store.closed


def test_a_context_pickles(memory):
    pickle.loads(pickle.dumps(memory)).add("user", "from the copy")

    assert texts(memory.list()) == ["from the copy"]
    assert repr(memory).startswith("<ramet.Context of ")


def test_ids_ascend():
    ids = [ramet.generate_id() for _ in range(1000)]

    assert ids == sorted(set(ids))
    assert {uuid.UUID(id).version for id in ids} == {7}
