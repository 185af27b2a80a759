"""The calls of records_script.py, and those of a remote context, through a package's client."""

import asyncio
import inspect
import types
from datetime import UTC, datetime
from pathlib import Path

import records_script
from records_server import ask


def through(package, url):
    """Stands for `package`, but opens the stores of a server."""

    def opener(kind):
        return lambda uri, *schema, shard_id=None, **options: kind.connect_or_create(
            url, Path(uri).name, *schema, **options
        )

    remote = {
        name: types.SimpleNamespace(
            open=opener(kind := getattr(package, name)),
            open_existing=lambda uri, kind=kind: kind.connect(url, Path(uri).name),
        )
        for name in ("RolloutStore", "DatagenStore", "GenericStore")
    }
    return types.SimpleNamespace(**{n: getattr(package, n) for n in package.__all__} | remote)


class Blocking:
    """Makes plain calls of an object's coroutines."""

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        def call(*args, **kwargs):
            result = getattr(self._target, name)(*args, **kwargs)
            return asyncio.run(result) if inspect.iscoroutine(result) else result

        return call


def remote_context(package, url):
    assert ask(url, "POST", "/contexts", {"name": "memory", "embedding_dim": 2})[0] == 201
    return Blocking(asyncio.run(package.RemoteContext.connect(url, "memory")))


def context_calls(memory, folder):
    """Gives the results of the calls that a local and a remote context both have."""
    note = records_script.Transcript(folder)
    (folder / "media").mkdir(exist_ok=True)
    (folder / "media" / "a").write_bytes(b"\0outside")
    memory.add(
        role="user",
        content="the cat sleeps",
        embedding=[1, 0.1],
        external_id="a/cat?é",
        bot_id="bot",
        session_id="one",
        state_metadata={"step": 1, "custom": "c"},
        metadata={"n": 1, "tags": ["pet"], "none": None},
        relationships=[{"target_id": "my home&", "relation": "lives in", "weight": 0.5}],
        expires_at=datetime(2999, 1, 1, tzinfo=UTC),
        retention_policy="keep",
        payload_uri=f"{folder}/media/a",
        payload_size=8,
        payload_checksum="abc",
    )
    user = {"role": "user", "state_metadata": {"step": 2}}
    memory.add(**user, content="a dog barks", embedding=[0, 1], external_id="dog")
    memory.add(**user, content=b"\0\xff", content_type="a/b", embedding=[-2, 0])
    memory.add(**user, content="stale", embedding=[1, 1], expires_at="2002-01-01T00:00:00Z")
    listed = note("list", memory.list())
    note("list a page", memory.list(limit=1, offset=1))
    note("list all", memory.list(include_expired=True, include_retired=True))
    for filters in [
        {"session_id": "one", "tags": {"contains": "pet"}},
        {"created_after": "2200-01-01T00:00:00Z"},
        {"created_at": {"lte": "2200-01-01T00:00:00Z"}, "n": 1},
    ]:
        note(f"filter {filters}", memory.list(filters=filters))
    note("get", [memory.get(id=listed[2]["id"]), memory.get(external_id="a/cat?é")])
    note("get nothing", [memory.get(id="absent"), memory.get(external_id="absent")])
    note("fetch_payload", memory.fetch_payload(listed[0]["id"]))
    note("search", memory.search([1, 0.5]))
    more = {"include_expired": True, "include_relationships": True}
    note("search more", memory.search([1, 0.9], limit=2, **more))
    note("search filtered", memory.search([0, 1], filters={"bot_id": "bot"}))
    note("retrieve text", memory.retrieve(text="dog barks"))
    note("retrieve both", memory.retrieve(text="dog barks", vector=[0, 1], limit=2, **more))
    note("related", [memory.related("my home&"), memory.related("my home&", relation="sees")])
    note.refused("taken", memory.add, role="user", content="x", external_id="dog")
    note.refused("short embedding", memory.add, role="user", content="x", embedding=[1])
    note.refused("upsert without id", memory.upsert, role="user", content="x")
    note.refused("empty update", memory.update, external_id="dog")
    note.refused("long query", memory.search, [1, 2, 3])
    note.refused("no query", memory.retrieve)
    note.refused("no reference", memory.fetch_payload, listed[1]["id"])
    for name in ("bird", "dog"):
        result = memory.upsert(role="user", content="new", external_id=name, metadata={"a": 1})
        del result["record"]["state_metadata"]  # Its absence is one of the listed differences.
        note(f"upsert {name}", result)
    note("update", memory.update(external_id="a/cat?é", metadata={"n": 2}, embedding=[2, 2]))
    note("update nothing", memory.update(id="absent", bot_id="other"))
    note("delete", [memory.delete(external_id="bird"), memory.delete(external_id="bird")])
    note("delete by id", [memory.delete(id=listed[2]["id"]), memory.delete(id="absent")])
    note("list with the superseded", memory.list(include_retired=True))
    note("compact", sorted(memory.compact()))
    note("compaction_stats", memory.compaction_stats())
    note("checkout", memory.checkout(memory.version()))
    return dict(note)
