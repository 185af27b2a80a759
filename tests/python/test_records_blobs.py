"""Payloads in a context's blob columns read back by every call, and bulk reads skip them."""

import json
import random

import pytest

import ramet

BOTH = ["binary_payload", "text_payload"]


@pytest.fixture(autouse=True)
def no_cache():
    ramet.set_cache_size(0)


def check(memory, payloads):
    """`payloads` maps external ids to content."""
    before = ramet.io_stats()
    bulk = [
        memory.list(),
        memory.list(include_retired=True)[-2:],
        memory.search([1, 0]),
        memory.retrieve(vector=[1, 0]),
        memory.related("all"),
    ]
    after = ramet.io_stats()
    assert after["blob_reads"] == before["blob_reads"]
    assert after["read_bytes"] - before["read_bytes"] < 256 << 10
    for records in bulk:
        assert {r["external_id"]: (r["text"], r["binary"]) for r in records} == dict.fromkeys(
            payloads, (None, None)
        )
    for listed in bulk[0]:
        content = payloads[listed["external_id"]]
        is_text = isinstance(content, str)
        # A failing comparison of the payloads themselves would print all of their bytes.
        same = [memory.get_blob(listed["id"]) == (content.encode() if is_text else content)]
        for key in ("id", "external_id"):
            same.append(
                memory.get(**{key: listed[key]})["text" if is_text else "binary"] == content
            )
        assert same == [True] * 3


@pytest.mark.parametrize(
    "size", [4, 5_000_000, 40_000_000, pytest.param(120_000_000, marks=pytest.mark.long)]
)
def test_payloads_read_back_at_every_stage(tmp_path, size):
    noise = random.Random(size).randbytes(size)
    payloads = {"binary": noise, "text": "é" + noise[: size // 2 - 1].hex()}
    uri = tmp_path / "memory"
    memory = ramet.Context.create(uri, embedding_dim=2, blob_columns=BOTH, auto_maintain=False)
    trial = memory.fork("trial")
    edges = [{"target_id": "all", "relation": "is in"}]
    for name, content in payloads.items():
        trial.add("user", content, embedding=[1, 0], external_id=name, relationships=edges)
    check(trial, payloads)

    memory.merge(trial)
    check(memory, payloads)
    memory.store.flush()
    check(memory, payloads)

    for name in payloads:
        assert memory.update(external_id=name, tenant="other")["updated"]
    memory.compact()
    memory.close()
    trial.close()
    with ramet.Context.create(uri) as reopened:
        check(reopened, payloads)
    assert sum(path.stat().st_size for path in uri.glob("_blobs/*")) <= 2 * size


def test_bulk_reads_need_no_payload_object(tmp_path):
    with ramet.Context.create(tmp_path, embedding_dim=2, blob_columns=BOTH) as memory:
        memory.add("user", b"a" * 5_000_000, embedding=[1, 0])
        memory.add("user", "b" * 50_000, embedding=[0, 1])
        memory.compact()
    for path in tmp_path.glob("_blobs/*"):
        path.unlink()

    with ramet.Context.create(tmp_path) as memory:
        assert len(memory.list()) == len(memory.search([1, 1])) == 2
        for record in memory.list():
            with pytest.raises(ramet.Error):
                memory.get_blob(record["id"])


def test_only_the_named_column_is_left_out(store_uri):
    with ramet.Context.create(store_uri, blob_columns=["binary_payload"]) as memory:
        memory.add_many({"role": "user", "content": c} for c in ("some words", b"", b"x", None))

        records = memory.list()
        assert [record["text"] for record in records] == ["some words", None, None, None]
        assert [record["binary"] for record in records] == [None] * 4
        assert [memory.get_blob(record["id"]) for record in records] == [None, b"", b"x", None]
        assert [record["text"] for record in memory.retrieve(text="words")] == ["some words"]


def test_text_in_a_blob_column_is_exported_but_not_searched(store_uri, tmp_path):
    with ramet.Context.create(store_uri, blob_columns=["text_payload"]) as memory:
        assert memory.upsert("user", "words", external_id="a")["record"]["text"] == "words"
        memory.export_training(tmp_path / "out.jsonl")

        example = json.loads((tmp_path / "out.jsonl").read_text())
        assert example["messages"] == [{"role": "user", "content": "words"}]
        with pytest.raises(ramet.UnsupportedError, match="text_payload is a blob column"):
            memory.retrieve(text="words")
