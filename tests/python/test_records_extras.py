"""Namespaces, evaluation, external payloads, named providers and locations in memory."""

import math
import sys
import types

import numpy as np
import pytest
from records_server import running
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

import ramet


def test_payloads_go_only_under_what_was_allowed(back_end, store_uri, tmp_path):
    media, cache = f"{back_end.root}/media", {"disk_cache": tmp_path / "cache"}
    options = back_end.options | cache | {"allow_external": [media, store_uri]}
    with ramet.Context(store_uri, embedding_dim=2, **options) as memory:
        memory.add("user", None, payload_uri=f"{media}/a/b c")
        [id] = [record["id"] for record in memory.list()]
        with pytest.raises(ramet.NotFoundError):
            memory.fetch_payload(id)
        for data in (b"first", b"other", b""):
            assert memory.put_payload(f"{media}/a/b c", data) == len(data)
            assert memory.fetch_payload(id) == data
        for outside in (f"{media}-2/a", f"{media}/../a", f"{store_uri}/ramet.json"):
            with pytest.raises(ramet.InvalidError):
                memory.put_payload(outside, b"x")
        memory.put_payload(f"{media}/a/b c", np.uint16([1, 2]))
    with ramet.Context(store_uri, read_only=True, **options) as memory:
        assert memory.fetch_payload(id) == b"\1\0\2\0"
        with pytest.raises(ramet.InvalidError, match="read-only"):
            memory.put_payload(f"{media}/a/b c", b"x")
    with (
        ramet.Context(store_uri, **back_end.options) as memory,
        pytest.raises(ramet.InvalidError, match="allow_external"),
    ):
        memory.fetch_payload(id)


def test_a_namespace_keeps_its_partitions_apart(back_end):
    root = f"{back_end.root}/space"
    with ramet.ContextNamespace(root, "tenant", embedding_dim=2, **back_end.options) as space:
        for name in ("a", "../b", "a"):
            with space.context(tenant=name) as memory, memory.fork(ramet.generate_id()) as fork:
                fork.add("user", name)
                memory.merge(fork)
    with ramet.ContextNamespace(root, ["tenant"], read_only=True, **back_end.options) as space:
        found = {}
        for partition in space.partitions():
            assert partition["dataset_uri"].startswith(f"{root}/v1/")
            with space.context(**partition["selector"]) as memory:
                found[partition["selector"]["tenant"]] = [r["tenant"] for r in memory.list()]
    assert found == {"a": ["a", "a"], "../b": ["../b"]}


def test_evaluating_two_versions_leaves_the_context_as_it_was():
    memory = ramet.Context("memory://", embedding_dim=2)
    memory.add("user", "x", embedding=[1, 0], external_id="wrong")
    memory.add("user", "y", embedding=[2, 0], external_id="right")
    before = memory.snapshot()
    memory.update(external_id="right", embedding=[0, 0])
    queries = [{"query_id": "q", "vector": [0, 0], "relevant": [{"external_id": "right"}]}]

    report = memory.evaluate_versions(iter(queries), before, memory.version(), k=2)

    assert (report["baseline"]["version"], report["candidate"]["version"]) == (3, 4)
    gains = {"mrr": 0.5, "ndcg": 1 - 1 / math.log2(3), "recall": 0, "precision": 0, "hit_rate": 0}
    assert report["deltas"] == pytest.approx(gains)
    [twice] = memory.evaluate(queries, include_retired=True)["per_query"]
    assert twice["retrieved"] == ["right", "wrong", "right"]
    assert twice["scores"]["recall"] == twice["scores"]["ndcg"] == 1
    memory.add("user", "still writable")
    for label in ({"external_id": 1}, {"external_id": "a", "grade": math.nan}, {"id": "a"}):
        with pytest.raises(ramet.InvalidError, match="a label of query 'q'"):
            memory.evaluate([queries[0] | {"relevant": [label]}])


def test_locations_in_memory():
    first, second = (ramet.RolloutStore.open("memory://") for _ in range(2))
    first.add_one(rollout_id="r")
    assert second.list() == []

    name = first.store.uri.removeprefix("memory://")
    for uri in (f"shared-memory://{name}", f"memory:///{name}"):
        assert len(ramet.RolloutStore.open(uri).list()) == 1


def test_a_dict_names_a_service_like_openais(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    asked = []

    async def embed(request):
        body = await request.json()
        asked.append((body["model"], request.headers["authorization"], len(body["input"])))
        data = [{"index": n, "embedding": [len(text), 1.0]} for n, text in enumerate(body["input"])]
        return JSONResponse({"data": data[::-1]})

    with running(Starlette(routes=[Route("/embeddings", embed, methods=["POST"])])) as url:
        provider = {"provider": "openai", "model": "small", "base_url": url, "api_key": "dummy"}
        with ramet.Context(tmp_path, embedding_provider=provider) as memory:
            memory.add_many({"role": "user", "content": "x" * (n % 9)} for n in range(2050))
            assert memory.search("four", limit=1)[0]["text"] == "xxxx"

    assert asked == [("small", "Bearer dummy", count) for count in (1, 2048, 2, 1)]


def test_a_dict_names_a_sentence_transformer(tmp_path, monkeypatch):
    class Model:
        def __init__(self, name, device):
            assert (name, device) == ("all-MiniLM-L6-v2", "cpu")

        def encode(self, texts, show_progress_bar):
            return np.float32([[len(text), 0, 1] for text in texts])

    provider = {"provider": "sentence-transformers", "device": "cpu"}
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ImportError, match=r"ramet\[sentence-transformers\]"):
        ramet.Context(tmp_path, embedding_provider=provider)
    with pytest.raises(ramet.InvalidError, match="'openai', 'sentence-transformers', not 'x'"):
        ramet.Context(tmp_path, embedding_provider={"provider": "x"})

    sys.modules["sentence_transformers"] = types.SimpleNamespace(SentenceTransformer=Model)
    with ramet.Context(tmp_path, embedding_provider=provider) as memory:
        memory.add_many({"role": "user", "content": content} for content in ("ab", b"media"))
        assert [record["embedding"] for record in memory.list()] == [[2, 0, 1], None]
    assert not ramet.supports_media(ramet.SentenceTransformersProvider(device="cpu"))
    assert ramet.supports_media(types.SimpleNamespace(embed_media=len))
