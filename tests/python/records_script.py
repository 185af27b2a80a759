"""One script of calls to all four record stores, for any package that offers them.

`run(package, folder, part)` gives each call's result by name, with generated ids, times and paths
replaced by stable stand-ins. `python records_script.py PACKAGE PART` prints the same.
"""

import asyncio
import importlib
import json
import pprint
import re
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa

_GENERATED = re.compile(r"(run-)?[0-9a-f]{8}-[0-9a-f]{4}-[47][0-9a-f-]{21}|(run|given)(-\d+)+")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)")


class Transcript(dict):
    """The results of calls."""

    def __init__(self, folder):
        self._folder = str(folder)
        self._aliases = {}

    def __call__(self, name, result):
        assert name not in self, name
        self[name] = self._stable(result)
        return result

    def refused(self, name, call, *args, **kwargs):
        """Note whether a call raises. The class of the error is one of the listed differences."""
        try:
            call(*args, **kwargs)
        except Exception as error:
            self(name, {"error": type(error)})
        else:
            raise AssertionError(f"{name} was not refused")

    def _stable(self, value):
        if isinstance(value, dict):
            return {
                key: "a run" if key == "run_id" and _GENERATED.match(item) else self._stable(item)
                for key, item in sorted(value.items())
            }
        if isinstance(value, list | tuple):
            return [self._stable(item) for item in value]
        if isinstance(value, str) and _TIME.fullmatch(value):
            return f"text of {self._stable(datetime.fromisoformat(value))}"
        if isinstance(value, datetime) and abs(datetime.now(UTC) - value) < timedelta(hours=1):
            return "now"
        if isinstance(value, str) and _GENERATED.fullmatch(value):
            return self._aliases.setdefault(value, f"id {len(self._aliases)}")
        return value.replace(self._folder, "") if isinstance(value, str) else value


class Lengths:
    """An embedding provider."""

    dims = 2

    def embed_texts(self, texts):
        return [[float(len(text)), 1.0] for text in texts]

    def embed_media(self, items):
        return [[float(len(data)), float(len(kind))] for data, kind in items]


def context(package, folder, note):
    uri = f"{folder}/context"
    memory = package.Context.create(uri, embedding_dim=2)
    note("new", [memory.uri(), memory.branch(), memory.entries(), {"version": memory.version()}])
    note(
        "add",
        memory.add(
            "user",
            "the cat sleeps",
            embedding=[1, 0],
            external_id="cat",
            bot_id="bot",
            session_id="one",
            tenant="acme",
            source="chat",
            run_id="given",
            created_at="2001-01-01T02:00:00+02:00",
            state_metadata={"step": 1, "tokens_used": 3},
            metadata={"n": 1, "tags": ["pet", "old"], "none": None, 'it\'s "a.b"': "é"},
            relationships=[{"target_id": "home", "relation": "lives in", "weight": 0.5}],
            expires_at=datetime(2999, 1, 1, tzinfo=UTC),
            retention_policy="keep",
            payload_uri="elsewhere",
            payload_size=7,
            payload_checksum="abc",
        ),
    )
    user, sees = {"role": "user"}, [{"target_id": "home", "relation": "sees"}]
    memory.add_many(
        [
            user | {"content": "a dog barks", "embedding": [0, 1], "external_id": "dog"},
            user | {"content": "dog and cat", "embedding": [3, 4], "metadata": {"n": 1.0}},
            user | {"content": b"\0\xff", "embedding": [-2, 0], "relationships": sees},
            user | {"content": pa.table({"a": [1]}), "session_id": "two"},
            user | {"content": 5, "data_type": "text/number", "metadata": {"deep": {"a": [1]}}},
            user | {"content": "stale", "embedding": [1, 1], "expires_at": "2002-01-01T00:00:00Z"},
            user | {"content": "revoked", "lifecycle_status": "revoked", "external_id": "gone"},
            user | {"content": "disputed", "lifecycle_status": "contradicted"},
            user | {"content": "put away", "retired_at": "2002-01-01T00:00:00Z"},
        ]
    )
    note("entries", memory.entries())
    listed = note("list", memory.list())
    note("list a page", memory.list(2, 1, include_binary=False, include_embedding=False))
    note("list all", memory.list(include_expired=True, include_retired=True))
    note("list a page of all", memory.list(2, 5, include_retired=True))
    for filters in [
        {"session_id": "one", "tenant": "acme", "bot_id": "bot", "source": "chat"},
        {"role": "user", "content_type": "text/number", "tenant": None},
        {"created_at": {"gte": "2001-01-01T00:00:00Z", "lte": "2001-01-02T00:00:00Z"}},
        *(
            bound
            for time in ("2000-01-01T00:00:00Z", "2200-01-01T00:00:00Z")
            for name in ("after", "before", "at_start", "at_end", "at_gte", "at_lte")
            for bound in (
                {f"created_{name}": time},
                {"created_at": {name.removeprefix("at_"): time}},
            )
        ),
        {"n": 1},
        {"n": "1"},
        {"none": None},
        {"tags": ["pet", "old"]},
        {"tags": {"contains": "old"}},
        {"tags": {"contains": "ol"}},
        {'it\'s "a.b"': {"contains": "é"}},
        {"deep": {"a": [1]}},
        {"deep.a": [1]},
    ]:
        note(f"filter {filters}", [record["text"] for record in memory.list(filters=filters)])
    note("get", [memory.get(id=listed[1]["id"]), memory.get(external_id="cat")])
    note("get nothing", [memory.get(id="absent"), memory.get(external_id="gone")])
    note("get_blob", [memory.get_blob(id) for id in (listed[3]["id"], listed[0]["id"], "absent")])
    note("search", memory.search([1, 0.5]))
    note("search less", memory.search([-1, 0], 1, include_binary=False, include_embedding=False))
    note(
        "search more", memory.search([1, 0.9], 2, include_expired=True, include_relationships=True)
    )
    note("search filtered", memory.search([0, 1], 1, {"session_id": "one"}))
    note("search for none", memory.search([0, 1], 0))
    note("retrieve text", memory.retrieve(text="dog barks"))
    note("retrieve vector", memory.retrieve(vector=[1, 0], limit=2, include_relationships=True))
    note("retrieve both", memory.retrieve(text="dog barks", vector=[0, 1]))
    note("related", [memory.related("home"), memory.related("home", "sees", 1)])

    note.refused("taken external id", memory.add, "user", "x", external_id="cat")
    note.refused("short embedding", memory.add, "user", "x", embedding=[1])
    note.refused("two types", memory.add, "user", "x", content_type="a/b", data_type="c/d")
    note.refused("no zone", memory.add, "user", "x", expires_at=datetime(2001, 1, 1))
    note.refused("no role", memory.add_many, [user | {"content": "x"}, {"content": "x"}])
    note.refused("twice", memory.upsert_many, [user | {"content": "x", "external_id": "a"}] * 2)
    note.refused("upsert without id", memory.upsert, "user", "x")
    note.refused("empty update", memory.update, external_id="cat")
    note.refused("get without id", memory.get)
    note.refused("long query", memory.search, [1, 2, 3])
    note.refused("text query", memory.search, "cat")
    note.refused("no query", memory.retrieve)
    note.refused("unknown bound", memory.list, filters={"created_at": {"near": 1}})
    note.refused("listed scope", memory.list, filters={"tenant": ["a"]})
    note.refused("other size", package.Context.create, uri, embedding_dim=3)
    note.refused("other metric", package.Context.create, uri, distance_metric="dot")

    state = {"state_metadata": {"step": 2}}
    note("upsert", memory.upsert("user", "a dog sleeps", external_id="dog", **state))
    batch = [user | state | {"content": "new", "external_id": name} for name in ("bird", "dog")]
    note("upsert_many", memory.upsert_many(batch))
    note("update", memory.update(external_id="cat", metadata={"n": 2}, embedding=[2, 2]))
    note("update nothing", memory.update(id="absent", tenant="other"))
    memory.add("user", "agreed", supersedes_id=listed[-1]["id"])
    note("delete", [memory.delete(external_id="bird"), memory.delete(external_id="bird")])
    note("forget", [memory.forget(id=listed[2]["id"]), memory.forget(id="absent")])
    memory.add("user", "a bird again", external_id="bird")
    note("list with the superseded", memory.list(include_retired=True))
    note("snapshot", memory.snapshot("done"))
    fork = memory.fork("trial")
    note("fork", [fork.branch(), fork.get(external_id="cat")])
    note("compact", sorted(memory.compact()))
    note("compaction_stats", memory.compaction_stats())
    note("reopened", package.Context.create(uri).list())
    note("checkout", memory.checkout(memory.version()))


def embedding(package, folder, note):
    async def calls(metric):
        memory = await package.AsyncContext.create(
            f"{folder}/{metric}",
            embedding_dim=2,
            distance_metric=metric,
            embedding_provider=Lengths(),
        )
        await memory.add("user", "abc", external_id="text")
        await memory.add("user", b"a", content_type="a/b")
        note(f"{metric} search", await memory.search("abcd"))
        note(f"{metric} retrieve", await memory.retrieve(text="abc"))
        note(f"{metric} get", [await memory.get(external_id="text"), memory.entries()])

    asyncio.run(calls("cosine"))
    asyncio.run(calls("dot"))


def ingestion(package, folder, note):
    memory = package.Context.create(f"{folder}/ingestion", embedding_dim=2)
    messages = [
        {"role": "user", "content": "hello", "name": "a"},
        {"role": "assistant", "content": [{"type": "text", "text": "hi"}]},
        {"content": None, "tool_calls": [1]},
    ]
    scopes = {"session_id": "s", "tenant": "t", "bot_id": "b", "external_id_prefix": "p"}
    note("messages", memory.ingest_messages(messages, batch_size=2, metadata={"a": 1}, **scopes))
    note("messages again", memory.ingest_messages(messages[:1], mode="upsert", **scopes))
    lines = folder / "rows.jsonl"
    lines.write_text('{"say": "one", "n": "1", "metadata": {"a": 1}}\n\n{"say": "two", "n": "2"}\n')
    field_map, defaults = {"content": "say", "external_id": "n"}, {"metadata": {"b": 2}}
    note("jsonl", memory.ingest_jsonl(lines, field_map=field_map, defaults=defaults, source="log"))
    note("records", memory.ingest_records([{"content": "x", "role": "tool"}], preserve_raw=False))
    note.refused("no content", memory.ingest_records, [{"role": "tool"}])
    note("ingested", memory.list())


def training(package, folder, note):
    memory = package.Context.create(f"{folder}/training", embedding_dim=2)
    judged = {"reward_source": "judge", "group_id": "g"}
    turns = [
        ("z", "user", "why", [1, 0], None),
        ("z", "assistant", "so", [1, 0.01], {"reward": 1, "label": "chosen", "rank": 2} | judged),
        ("z", "assistant", "no idea", [0, 1], {"reward": 0.25, "label": "rejected", "rank": 1}),
        ("a", "user", "how", [-1, 0], None),
        ("a", "assistant", "badly", None, {"reward": -1.0}),
        ("a", "assistant", "well", None, {"reward": 3.0}),
        ("a", "tool", "done", None, None),
        (None, "user", b"bytes", None, None),
    ]
    names = ("session_id", "role", "content", "embedding", "metadata")
    records = [
        dict(
            zip(names, turn, strict=True), external_id=f"{turn[0]}#{n}", run_id="given", tenant="t"
        )
        for n, turn in enumerate(turns)
    ]
    records[0]["state_metadata"] = {"tokens_used": 9}
    memory.add_many(
        [*records, {"role": "user", "content": "x", "lifecycle_status": "contradicted"}]
    )
    curated = {"decontaminate_against": [[-1, 0.1]], "decontaminate_threshold": 0.1}
    for number, options in enumerate(
        [
            {"emit_stats": True},
            {"task": "rollout", "group_by": "external_id_prefix"},
            {"task": "preference"},
            {"task": "preference", "preference_form": "unpaired"},
            {"task": "preference", "preference_form": "ranked"},
            {"min_reward": 0.5, "dedup_threshold": 0.01, "emit_stats": True, **curated},
            {"group_by": "none", "filters": {"session_id": "a"}},
            {"group_by": "tenant", "split": {"eval_fraction": 0.0, "by": "run_id", "seed": 4}},
        ]
    ):
        out = folder / f"export{number}"
        out.mkdir()
        note(f"export {number}", memory.export_training(str(out / "data.jsonl"), **options))
        for path in sorted(out.iterdir()):
            texts = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
            note(f"export {number} {path.name}", [json.loads(text) for text in texts])
    for option in ("task", "format", "group_by"):
        note.refused(option, memory.export_training, str(folder / "no"), **{option: "other"})


def evaluation(package, folder, note):
    memory = package.Context.create(f"{folder}/evaluation", embedding_dim=2)
    for number, name in enumerate(["a", "b", None, "d"], 1):
        memory.add("user", f"word{number}", embedding=[number, 0], external_id=name, tenant=name)

    def query(name, *labels, **sides):
        relevant = [dict(zip(("external_id", "grade"), label, strict=False)) for label in labels]
        return {"query_id": name, "vector": [0, 0], "relevant": relevant, **sides}

    queries = [
        query("graded", ["b"], ["d", 3], ["absent", 0.5], text="word4"),
        query("not relevant", ["a", 0], ["b", -1], ["d"]),
        query("labelled twice", ["b", 1], ["b", 3], ["a", 2]),
        query("unlabelled"),
    ]
    for options in [{}, {"k": 2, "query_set_id": "set"}, {"k": 0}, {"mode": "hybrid"}]:
        note(f"evaluate {options}", memory.evaluate(queries, **options))
    note("filtered", memory.evaluate(queries, filters={"tenant": "d"}))
    note("no queries", memory.evaluate([]))
    note.refused("no vector", memory.evaluate, [{"query_id": "q", "text": "word1"}])
    note.refused("no name", memory.evaluate, [{"vector": [0, 0]}])
    note.refused("unknown mode", memory.evaluate, queries, mode="other")
    note("migrate", memory.migrate_relationships())
    now = memory.version()
    note("versions", memory.evaluate_versions(queries[3:], now, now, k=0, query_set_id="set"))


def payloads(package, folder, note):
    allowed = {"allow_external": folder / "media"} if package.__name__ == "ramet" else {}
    memory = package.Context.create(f"{folder}/payloads", embedding_dim=2, **allowed)
    uri = f"{folder}/media/new folder/a.bin"
    note("put", [memory.put_payload(uri, b"old"), memory.put_payload(uri, b"\0new")])
    note("put nothing", memory.put_payload(f"file://{folder}/media/empty", b""))
    memory.add("user", "", payload_uri=uri, external_id="a")
    memory.add("user", "", payload_uri=f"{folder}/media/empty")
    memory.add("user", "", payload_uri=uri, expires_at="2001-01-01T00:00:00Z")
    memory.add("user", "", payload_uri=f"{folder}/media/absent")
    memory.add("user", "")
    *ids, dangling, bare = [record["id"] for record in memory.list(include_expired=True)]
    note("fetch", [memory.fetch_payload(id) for id in (*ids, "absent")])
    note.refused("no object", memory.fetch_payload, dangling)
    note.refused("no reference", memory.fetch_payload, bare)
    memory.upsert("user", "", external_id="a")
    note("fetch of the superseded", memory.fetch_payload(ids[0]))


def namespace(package, folder, note):
    fields = ["tenant", "bot_id", "region"]
    space = package.ContextNamespace.create(f"{folder}/space/", fields, embedding_dim=2)
    first, second = ({"tenant": name, "bot_id": "b", "region": "../é"} for name in "za")
    note("new", [space.root_uri(), space.manifest_uri(), space.partitions()])
    memory = space.context(**first)
    memory.add("user", "filled in", embedding=[1, 2])
    memory.upsert("user", "given", external_id="x", tenant="other", state_metadata={"step": 1})
    memory.ingest_messages([{"role": "user", "content": "ingested"}])
    note("apart", [memory.list(), space.context(**second).list()])
    note("uri", memory.uri() == space.partition_uri(**first) != space.partition_uri(**second))
    reopened = package.ContextNamespace(f"{folder}/space", fields, embedding_dim=2)
    listed = reopened.partitions()
    note("partitions", [[sorted(p), p["selector"], p["spec_version"]] for p in listed])
    note("again", [listed[0]["dataset_uri"] == memory.uri(), len(reopened.context(**first).list())])
    note.refused("too few", space.context, tenant="a")
    note.refused("too many", space.context, **first, other="x")
    note.refused("empty value", space.partition_uri, **first | {"tenant": ""})
    for wrong in ([], ["a", "a"], [""]):
        note.refused(f"fields {wrong}", package.ContextNamespace.create, f"{folder}/no", wrong)

    uri = f"shared-memory://{Path(folder).name}/context"
    package.Context.create(uri, embedding_dim=2).add("user", "in memory")
    note("shared memory", package.Context.create(uri).list())


def rollout(package, folder, note):
    store = package.RolloutStore.open(f"{folder}/rollouts")
    full = {
        "id": "b",
        "rollout_id": "r1",
        "problem_id": "p",
        "dataset": "sums",
        "role": "tool",
        "sequence_order": 1,
        "created_at": "2001-01-01T00:00:00Z",
        "content": "4",
        "input_tokens": [1, 2],
        "output_tokens": [3],
        "loss_mask": [0, 1],
        "ref_logprobs": [],
        "num_input_tokens": 2,
        "num_output_tokens": 1,
        "output_logprobs": [-0.1],
        "input_logprobs": [-1.5],
        "advantage": 0.7,
        "reward": 1,
        "raw_reward": 2,
        "score": 0.5,
        "grader_id": "g",
        "include_in_training": False,
        "exclude_reason": "long",
        "policy_version": "v1",
        "relationships": [{"target_id": "a", "relation": "answers"}],
        "binary_payload": b"\0\1",
        "payload_size": 2,
        "payload_checksum": "c",
        "artifact_type": "log",
        "metadata": {"a": [1]},
        "content_type": "text/x",
    }
    others = [
        {"id": "c", "rollout_id": "r1"},
        {"id": "a", "rollout_id": "r1", "sequence_order": 1},
        {"id": "d", "rollout_id": "r2", "reward": 1, "binary_payload": b"old"},
    ]
    note("add", [store.add(full), store.add(others)])
    note("add_one", [store.add_one(id="d", rollout_id="r3"), store.add_one(rollout_id="r4")])
    note("flush", [store.flush(), {"version": store.version()}])
    note("list", [store.list(), store.list(2, 1)])
    for filters in [
        {"rollout_id": "r1", "role": "assistant"},
        {"problem_id": "p", "policy_version": "v1", "artifact_type": "log"},
        {"include_in_training": False},
        {"rollout_id": "r1' OR TRUE OR ''='"},
    ]:
        note(f"filter {filters}", store.list(filters=filters))
    note("get", [store.get("b"), store.get("absent")])
    note("get_blob", [store.get_blob(id) for id in ("b", "c", "d", "absent")])
    note("get_trajectory", [store.get_trajectory("r1"), store.get_trajectory("absent")])
    note.refused("no rollout", store.add, {"id": "x"})
    note.refused("no records", store.add, [])
    note.refused("text for a number", store.add_one, rollout_id="r", reward="high")
    note.refused("unknown filter", store.list, filters={"reward": 1})
    note.refused("number for text", store.list, filters={"role": 1})
    note.refused("empty rollout", store.get_trajectory, "")
    note("checkout", store.checkout(store.version()))


def datagen(package, folder, note):
    root = package.DatagenItemId.from_source_key("5")
    leaf = package.DatagenItemId.parse("5/fan:10").child("judge", 1)
    note("ids", [[str(i), repr(i), i.origin_step, i.branch_idx, i.is_root] for i in (root, leaf)])
    note("kin", [str(leaf.parent()), root.parent(), leaf.root() == root, package.generate_id()])
    note("event id", package.datagen_event_id("5", "first", 2))
    note.refused("bad path", package.DatagenItemId.parse, "5/fan")

    def field(name, kind, value, op="set"):
        tagged = {"kind": kind, "bytes" if kind == "blob" else "value": value}
        return {"name": name, "field_type": kind, "codec_version": 1, "op": op, "value": tagged}

    store = package.DatagenStore.open(f"{folder}/datagen", shard_id="one")
    run = {"run_id": "run", "writer_epoch": "epoch"}
    writer = store.open_stream("5", query_tags={"topic": "sums"}, **run)
    loop = {"step_name": "loop", "step_kind": "loop", "index": 0}
    step = {
        "step_name": "ask",
        "step_kind": "leaf",
        "index": 1,
        "enclosing": "loop",
        "selector": "s",
    }
    note("append", {"version": store.append([note("step_started", writer.step_started(loop))])})
    fields = [
        *(field("n", "int", 1), field("x", "float", 2), field("ok", "bool", True)),
        *(field("doc", "json", {"a": [None]}), field("image", "blob", b"\0\1")),
        *(field("said", "str", "a", "append"), field("frames", "blob", b"1", "append")),
    ]
    checkpoint = note("step_completed", writer.step_completed(step, fields))
    note("append_checkpoint", [{"version": store.append_checkpoint(checkpoint)} for _ in range(2)])
    failed = writer.item_failed(step, "Timeout", error_dump="dump", traceback="trace")
    store.append([note("item_failed", failed)])
    note("fold while running", store.fold_item("5"))

    writer = store.resume_stream("5", run_id="again", writer_epoch="later")
    note("resume", [writer.item_id, writer.attempt, store.resume_stream("absent", **run)])
    fields = [field("n", "int", 2), field("said", "str", "b", "append")]
    fields.append(field("frames", "blob", b"22", "append"))
    store.append_checkpoint(writer.step_completed(step, fields))
    ending = writer.item_terminal("completed")
    store.append([*writer.step_completed(loop, []), note("item_terminal", ending)])
    for child in ("5/fan:10", "5/fan:2"):
        writer = store.open_stream(child, parent_item_id="5", **run)
    store.append([writer.item_failed(step, "Refusal"), *writer.step_completed(step, [])])
    writer = store.open_stream("6", **run)
    store.append([writer.item_terminal("completed"), writer.item_terminal("filtered")])
    store.open_stream("7", **run)

    item = note("fold_item", store.fold_item("5"))
    note("fold with blobs", [store.fold_item("5", load_blobs=True), store.fold_item("absent")])
    note("load_blob", [store.load_blob(item, name) for name in ("image", "frames", "n")])
    note("get_blob", [store.get_blob(id) for id in (item["blob_event_ids"]["image"], "absent")])
    note("item_events", [store.item_events("5"), store.root_events("5"), store.root_events("x")])
    note("item_failures", [store.item_failures("5"), store.item_failures("6")])
    note("item_tree", [store.item_tree("5"), store.item_tree("absent")])
    note("root_item_statuses", store.root_item_statuses(["5", "6", "7", "8", "5/fan:2"]))
    note("overview", [store.overview(), {"version": store.version()}])
    note.refused("no completion", store.append_checkpoint, checkpoint[:-1])
    note.refused("two completions", store.append_checkpoint, checkpoint + checkpoint[-1:])
    note.refused("no item", store.append, [{"event_id": "x"}])
    note.refused("no value", store.append, [checkpoint[0] | {"value": None}])
    note.refused("unknown ending", writer.item_terminal, "failed")
    note.refused("unknown step", writer.step_started, step | {"step_kind": "other"})
    note.refused("unknown kind", writer.step_completed, step, [field("n", "other", 1)])
    for name, second in [("mode", field("n", "int", 1, "append")), ("kind", field("n", "str", ""))]:
        writer = store.open_stream(name, **run)
        store.append_checkpoint(writer.step_completed(step, [field("n", "int", 1), second]))
        note.refused(f"mixed {name}", store.fold_item, name)


def generic(package, folder, note):
    uri, key = f"{folder}/generic", {"id": {"type": "string", "nullable": False}}
    schema = key | {
        "name": "string",
        "text": {"type": "string", "large": True},
        "ok": "bool",
        "i": "int32",
        "n": "int64",
        "f": "float32",
        "x": "float64",
        "at": "timestamp",
        "tags": {"type": "list", "item": {"type": "string"}},
        "v": {"type": "vector", "dim": 2, "metric": "cosine"},
        "small": "binary",
        "video": {"type": "binary", "blob": True},
    }
    store = package.GenericStore.open(uri, schema, seal_on_add=True)
    note("schema", store.schema())
    full = {"id": "a", "name": "n", "text": "t", "ok": True, "i": 1, "n": 2**40, "f": 0.1, "x": 0.1}
    full |= {
        "at": "2001-01-01T00:00:00Z",
        "tags": ["t"],
        "v": [1, 2],
        "small": [1],
        "video": "AAE=",
    }
    rows = [full, {"id": "b", "i": 5, "name": "old"}, {"id": "c", "i": 9, "at": 5}]
    note("add", [{"version": store.add(rows)}, store.flush()])
    store.add([{"id": "d", "i": 1}, {"id": "d", "i": 2}, {"id": "b", "i": 7}])
    by_id = {"key": lambda row: row["id"]}
    note("list", [sorted(store.list(), **by_id), len(store.list(limit=2, offset=3))])
    note("filter", sorted(store.list(filter="i > 2 AND name IS NULL"), **by_id))
    note("get", [store.get("a"), store.get("b"), store.get("absent")])
    note("get columns", [store.get(id, columns=["video", "i"]) for id in "ab"])
    reopened = package.GenericStore.open_existing(uri)
    note("open_existing", [reopened.schema(), reopened.get("a", columns=[])])
    note.refused("unknown column", store.add, [{"id": "x"}, {"id": "y", "other": 1}])
    note.refused("no id", store.add, [{"i": 1}])
    note.refused("short vector", store.add, [{"id": "x", "v": [1]}])
    note.refused("unknown in filter", store.list, filter="other = 1")
    note.refused("unknown in get", store.get, "a", columns=["other"])
    note.refused("no store", package.GenericStore.open_existing, f"{uri}-absent")
    note.refused("nullable id", package.GenericStore.open, f"{uri}-new", {"id": "string"})
    note.refused("unknown type", package.GenericStore.open, f"{uri}-new", key | {"a": "other"})
    note("nothing was added", store.get("x"))


def generic_upkeep(package, folder, note):
    uri, key = f"{folder}/generic", {"id": {"type": "string", "nullable": False}}
    store = package.GenericStore.open(uri, key | {"n": "int32"}, seal_on_add=True)
    store.add([{"id": "a", "n": 1}])
    note("cleanup_wal", [store.cleanup_wal() > 0, {"version": store.version()}, store.list()])
    note.refused("other schema", package.GenericStore.open, uri, key)


PARTS = {
    part.__name__: part
    for part in (
        *(context, embedding, ingestion, training, evaluation, payloads, namespace),
        *(rollout, datagen, generic, generic_upkeep),
    )
}


def run(package, folder, part):
    note = Transcript(folder)
    PARTS[part](package, Path(folder), note)
    return dict(note)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        pprint.pp(run(importlib.import_module(sys.argv[1]), scratch, sys.argv[2]))
