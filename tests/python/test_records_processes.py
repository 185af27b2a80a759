"""Several processes make one record store and write to it at once."""

import contextlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

import ramet

WORKERS, ROUNDS = 4, 30
STEP = {"step_name": "count", "step_kind": "leaf", "index": 0}


def wait_for(barrier):
    global start
    start = barrier


@pytest.fixture(scope="module")
def together():
    """A function that runs `work(uri, worker)` in each process, and gives the results."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(WORKERS, spawn, wait_for, (spawn.Barrier(WORKERS),)) as pool:
        yield lambda work, uri: list(pool.map(work, [uri] * WORKERS, range(WORKERS)))


def claim_external_ids(uri, worker):
    start.wait(60)
    won = []
    with ramet.Context.create(uri, embedding_dim=2) as memory:
        for n in range(ROUNDS):
            start.wait(60)
            with contextlib.suppress(ramet.ExistsError):
                memory.add("user", str(worker), external_id=str(n))
                won.append((str(n), str(worker)))
    return won


def test_one_process_wins_each_external_id(together, tmp_path):
    won = [claim for claims in together(claim_external_ids, tmp_path) for claim in claims]

    stored = ramet.Context.create(tmp_path).list()
    assert len(won) == ROUNDS
    assert sorted(won) == sorted((record["external_id"], record["text"]) for record in stored)


def supersede(uri, worker):
    start.wait(60)
    with ramet.Context.create(uri, embedding_dim=2) as memory:
        for _ in range(ROUNDS):
            memory.upsert("user", str(worker), external_id="shared")
            assert memory.update(external_id="shared", tenant=str(worker))["updated"]
            assert memory.get(external_id="shared") is not None


def test_upserts_and_updates_form_one_chain(together, tmp_path):
    together(supersede, tmp_path)

    memory = ramet.Context.create(tmp_path)
    records = {record["id"]: record for record in memory.list(include_retired=True)}
    assert len(records) == 2 * WORKERS * ROUNDS
    [record] = memory.list()
    while record["supersedes_id"]:
        assert records[record["supersedes_id"]]["superseded_by_id"] == record["id"]
        record = records.pop(record["supersedes_id"])
    assert len(records) == 1


def extend_item(uri, worker):
    start.wait(60)
    written = 0
    with ramet.DatagenStore.open(uri) as store:
        store.open_stream("item", run_id="run", writer_epoch="first")
        value = {"kind": "int", "value": worker}
        field = {"name": "workers", "field_type": "int", "op": "append", "value": value}
        for _ in range(ROUNDS):
            writer = store.resume_stream("item", run_id="run", writer_epoch=str(worker))
            start.wait(60)
            with contextlib.suppress(ramet.ExistsError):
                store.append_checkpoint(writer.step_completed(STEP, [field]))
                written += 1
            start.wait(60)
    return written


def test_one_process_wins_each_sequence_number(together, tmp_path):
    written = together(extend_item, tmp_path)

    store = ramet.DatagenStore.open(tmp_path)
    assert sum(written) == ROUNDS
    assert [event["item_seq"] for event in store.item_events("item")] == [*range(1, 2 * ROUNDS + 2)]
    values = [value["value"] for value in store.fold_item("item")["fields"]["workers"]["values"]]
    assert [values.count(worker) for worker in range(WORKERS)] == written


def write_rows(uri, worker):
    start.wait(60)
    schema = {"id": {"type": "string", "nullable": False}, "a": "int32", "b": "int32"}
    with ramet.GenericStore.open(uri, schema) as generic, ramet.RolloutStore.open(uri) as rollouts:
        for n in range(ROUNDS):
            generic.add([{"id": str(n), "a": worker, "b": worker}])
            rollouts.add_one(rollout_id=str(n), sequence_order=worker)


def test_no_row_is_lost_or_doubled(together, tmp_path):
    together(write_rows, tmp_path)

    rows = ramet.GenericStore.open_existing(tmp_path).list()
    assert sorted(int(row["id"]) for row in rows if row["a"] == row["b"]) == [*range(ROUNDS)]
    rollouts = ramet.RolloutStore.open(tmp_path)
    for n in range(ROUNDS):
        orders = [row["sequence_order"] for row in rollouts.get_trajectory(str(n))]
        assert orders == [*range(WORKERS)]
