"""What the rollout, datagen and generic stores do beyond lance-context."""

import math
from datetime import UTC, datetime

import numpy as np
import pytest

import ramet

pytestmark = pytest.mark.disk_only

RUN = {"run_id": "run", "writer_epoch": "epoch"}
STEP = {"step_name": "ask", "step_kind": "leaf", "index": 0}
KEY = {"id": {"type": "string", "nullable": False}}


@pytest.fixture
def reopen(back_end, store_uri):
    return lambda kind, *args: kind.open(store_uri, *args, **back_end.options)


def field(kind, value, **extra):
    tagged = {"kind": kind, "bytes" if kind == "blob" else "value": value}
    return {"name": "f", "field_type": kind, "value": tagged, **extra}


def test_rollouts_are_visible_at_once_and_versioned(reopen):
    store = reopen(ramet.RolloutStore)
    first = store.add_one(id="a", rollout_id="r", output_tokens=np.arange(3), rationale="why")
    store.add_one(id="b", rollout_id="r")

    other = reopen(ramet.RolloutStore)
    assert [row["id"] for row in other.get_trajectory("r")] == ["a", "b"]
    other.checkout(first["version"])
    [row] = other.list()
    assert (row["output_tokens"], row["rationale"]) == ([0, 1, 2], "why")
    with pytest.raises(ramet.InvalidError, match="is checked out"):
        other.add_one(rollout_id="r")


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"rewards": 1}, "did you mean 'reward'"), ({"loss_mask": [300]}, "300")],
)
def test_one_bad_rollout_refuses_the_batch(reopen, fields, message):
    with pytest.raises(ramet.InvalidError, match=message):
        reopen(ramet.RolloutStore).add([{"rollout_id": "r"}, {"rollout_id": "r", **fields}])
    assert reopen(ramet.RolloutStore).list() == []


def test_a_retried_checkpoint_changes_nothing(reopen):
    def attempt():
        store = reopen(ramet.DatagenStore)
        events = store.open_stream("a", **RUN).step_completed(STEP, [field("int", 1, op="append")])
        return store.append_checkpoint(events), store.append(events + events)

    version, again = attempt()
    assert attempt() == (version, version) == (again, again)
    item = reopen(ramet.DatagenStore).fold_item("a")
    assert item["fields"]["f"]["values"] == [{"kind": "int", "value": 1}]


def test_events_that_clash_are_refused_whole(reopen):
    store = reopen(ramet.DatagenStore)
    writer = store.open_stream("a", **RUN)
    rival = store.resume_stream("a", **RUN)
    events = writer.step_completed(STEP, [field("blob", b"one")])
    store.append_checkpoint(events)
    fresh = writer.item_terminal("completed")
    other_bytes = events[0] | {"value": {"kind": "blob", "bytes": b"two"}}

    for batch, message in [
        ([fresh, other_bytes], "has two contents"),
        ([fresh, fresh | {"status": "filtered"}], "has two contents"),
        ([fresh, rival.step_started(STEP)], "already has an event with item_seq 2"),
        ([fresh, fresh | {"event_id": "other"}], "already has an event with item_seq 4"),
    ]:
        with pytest.raises(ramet.ExistsError, match=message):
            store.append(batch)
    with pytest.raises(ramet.ExistsError, match="use resume_stream"):
        store.open_stream("a", run_id="another", writer_epoch="epoch")
    item = reopen(ramet.DatagenStore).fold_item("a")
    assert (item["status"], item["last_item_seq"]) == ("running", 3)
    assert store.load_blob(item, "f") == b"one"


def test_folding_follows_the_sequence_and_not_the_order_of_writing(reopen):
    store = reopen(ramet.DatagenStore)
    writer = store.open_stream("a", **RUN)
    checkpoints = [writer.step_completed(STEP, [field("float", x)]) for x in (1, math.inf)]
    for checkpoint in reversed(checkpoints):
        store.append_checkpoint(checkpoint)
        store.store.flush()

    assert store.fold_item("a")["fields"]["f"]["value"]["value"] == math.inf
    assert store.root_item_statuses([]) == {}


def test_bad_datagen_input(reopen):
    store = reopen(ramet.DatagenStore)
    writer = store.open_stream("a", **RUN)
    write, completion = writer.step_completed(STEP, [field("int", 1, op="append")])
    recoded = writer.step_completed(STEP, [field("int", 1, op="append", codec_version=2)])
    store.append([write, completion, *recoded])

    for call, message in [
        (lambda: store.append_checkpoint([write, completion | {"attempt": 9}]), "same attempt"),
        (lambda: store.append([write | {"colour": 1}]), "unknown field 'colour'"),
        (lambda: writer.step_completed(STEP, [field("int", "1")]), "cannot be a str"),
        (lambda: store.fold_item("a"), "two field types or codec versions"),
        (lambda: store.root_item_statuses("a"), "not one id"),
        (lambda: ramet.DatagenItemId.from_source_key("a/b"), "cannot be empty or hold '/'"),
        (lambda: ramet.DatagenItemId.parse("a").child("b", -1), "an index from 0"),
    ]:
        with pytest.raises(ramet.InvalidError, match=message):
            call()


def test_generic_rows_take_python_values_and_are_replaced_whole(reopen):
    times = {"type": "list", "item": "timestamp"}
    schema = KEY | {"times": times, "data": {"type": "binary", "blob": True}}
    store = reopen(ramet.GenericStore, schema)
    moment = datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)
    store.add({"id": id, "times": [moment, None], "data": b"\xff" * 10_000} for id in "ab")
    store.add([{"id": "b"}])

    other = reopen(ramet.GenericStore, schema)
    assert other.list() == [{"id": "a", "times": [1_000_000, None]}, {"id": "b"}]
    assert other.get("a", columns=["data"]) == {"id": "a", "data": b"\xff" * 10_000}
    assert other.get("b", columns=["data"]) == {"id": "b"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"v": [math.nan]}, "NaN"),
        ({"data": "not base64"}, "as binary"),
        ({"n": "one"}, "'n'|\"n\""),
    ],
)
def test_one_bad_generic_row_refuses_the_batch(reopen, row, message):
    schema = KEY | {"v": {"type": "vector", "dim": 1}, "data": "binary", "n": "int32"}

    with pytest.raises(ramet.InvalidError, match=message):
        reopen(ramet.GenericStore, schema).add([{"id": "a"}, {"id": "b", **row}])
    assert reopen(ramet.GenericStore, schema).list() == []


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (["id"], "must be a dict"),
        (KEY | {"v": "vector"}, "the dim of column 'v'"),
        (KEY | {"s": {"type": "string", "blob": True}}, "unknown field 'blob'"),
    ],
)
def test_bad_generic_schemas(reopen, schema, message):
    with pytest.raises(ramet.InvalidError, match=message):
        reopen(ramet.GenericStore, schema)
