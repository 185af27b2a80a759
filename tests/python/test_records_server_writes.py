"""Writes through the server share commits, fail alone, and outlive its end."""

import itertools
import json
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import lance_context
import pytest
from records_server import Command, ask, connection_to, serving

import ramet
from ramet.serve.records._commits import Commits


@pytest.fixture
def url(back_end):
    with serving(f"{back_end.root}/served", **back_end.options) as url:
        yield url


@pytest.fixture
def together(monkeypatch):
    """Gives a function that makes calls so that all but the first wait for the same commit."""

    def together(calls):
        queued, make, commit = threading.Semaphore(0), Commits.make, Commits._commit
        go = threading.Event()

        async def counting(self, *arguments):
            queued.release()
            return await make(self, *arguments)

        async def holding(self, key, items):
            def held(*arguments):
                assert go.wait(30)
                return key[1](*arguments)

            return await commit(self, (key[0], held), items)

        with monkeypatch.context() as patch, ThreadPoolExecutor(len(calls)) as pool:
            patch.setattr(Commits, "make", counting)
            patch.setattr(Commits, "_commit", holding)
            futures = []
            for call in calls:
                futures.append(pool.submit(call))
                assert queued.acquire(timeout=30)
            go.set()
            return [future.exception() or future.result() for future in futures]

    return together


def test_rollouts_share_a_commit_and_a_bad_row_fails_alone(url, together, open_store, back_end):
    store = ramet.RolloutStore.connect_or_create(url, "r")

    def add(*ids, **last):
        rows = [{"id": id, "rollout_id": "r", "binary_payload": id.encode()} for id in ids]
        return lambda: store.add([*rows[:-1], rows[-1] | last])

    answers = together([add("a"), add("b", "c"), add("d"), add("e")])
    assert [(a["version"], a["ids"]) for a in answers] == [
        (2, ["a"]),
        (3, ["b", "c"]),
        (3, ["d"]),
        (3, ["e"]),
    ]

    answers = together([add("f"), add("g"), add("lost", "bad", reward="high"), add("h")])
    assert [type(answer) for answer in answers] == [dict, dict, ramet.InvalidError, dict]
    assert 'column "reward", row 1' in str(answers[2])

    # Nor is a bad row taken because a later one has its id.
    answers = together([add("i"), add("j", reward="high"), add("j")])
    assert [type(answer) for answer in answers] == [dict, ramet.InvalidError, dict]
    table = open_store(f"{back_end.root}/served/rollouts/r")["rollouts"]
    rows = table.scan(["id", "binary_payload"]).to_pylist()
    assert sorted((row["id"], row["binary_payload"]) for row in rows) == [
        (c, c.encode()) for c in "abcdefghij"
    ]


def test_changes_to_a_context_share_commits_as_if_made_in_turn(url, together, back_end):
    ask(url, "POST", "/contexts", {"name": "c", "embedding_dim": 2})

    def call(method, body, query=""):
        return lambda: ask(url, method, f"/contexts/c/records{query}", body)

    def new(name, text=""):
        return {"external_id": name, "text_payload": text}

    answers = together([call("POST", {"records": [new(name)]}) for name in "abcbd"])
    assert [status for status, _ in answers[::2]] == [201, 201, 201]
    assert sorted(status for status, _ in answers[1::2]) == [201, 409]

    patch = {"external_id": "a", "patch": {"tenant": "t"}}
    upserts = [call("PUT", {"record": new("a", text)}) for text in "123"]
    answers = together([*upserts, call("PATCH", patch), call("DELETE", None, "?external_id=b")])
    first, *shared = [answer for _, answer in answers]
    assert {answer["version"] for answer in shared} == {first["version"] + 1}
    assert [a["replaced_id"] for a in shared[:3]] == [
        a["record"]["id"] for a in (first, *shared[:2])
    ]
    with ramet.Context(f"{back_end.root}/served/contexts/c", **back_end.options) as memory:
        found = {
            record["external_id"]: (record["text"], record["tenant"]) for record in memory.list()
        }
    assert found == {"a": ("3", "t"), "c": ("", None), "d": ("", None)}


def test_events_share_commits_and_a_clash_fails_alone(url, together):
    store = ramet.DatagenStore.connect_or_create(url, "d")

    def start(item, run="one"):
        return lambda: store.open_stream(item, run_id=run, writer_epoch="e")

    together([start(item) for item in "1234"])
    assert store.version() == 3
    answers = together([start("5"), start("6"), start("1", "two"), start("7")])
    assert [isinstance(answer, ramet.ExistsError) for answer in answers] == [
        False,
        False,
        True,
        False,
    ]
    assert store.overview()["items"] == 7


@pytest.mark.disk_only
def test_a_shared_commit_in_doubt_is_not_made_again(url, together, monkeypatch):
    store, replace = ramet.RolloutStore.connect_or_create(url, "r"), ramet.RolloutStore._replace

    def doubting(self, rows):
        version = replace(self, rows)
        if len(rows) > 1:
            error = ramet.InDoubtError("no reply")
            error.id = "abc"
            raise error
        return version

    monkeypatch.setattr(ramet.RolloutStore, "_replace", doubting)
    _, *doubts = together([lambda: store.add_one(rollout_id="r")] * 3)

    assert [(type(doubt), doubt.id) for doubt in doubts] == [(ramet.InDoubtError, "abc")] * 2
    assert ask(url, "GET", "/rollouts/r/version")[1] == {"version": 3}


def test_a_shutdown_finishes_what_was_accepted(tmp_path):
    body = json.dumps({"records": [{"id": "a", "rollout_id": "r"}]}).encode()
    with Command(tmp_path) as server, connection_to(server.url) as connection:
        store = ramet.RolloutStore.connect_or_create(server.url, "r")
        connection.request(
            "POST", "/api/v1/rollouts/r/records", body[:9], {"Content-Length": len(body)}
        )
        assert store.list() == []
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):
            for _ in range(600):
                socket.create_connection(("127.0.0.1", server.port)).close()
                time.sleep(0.05)

        connection.send(body[9:])
        assert connection.getresponse().status == 201
        server.process.wait(30)
    with ramet.RolloutStore.open(tmp_path / "rollouts" / "r") as reopened:
        assert reopened.get("a")["rollout_id"] == "r"


def rollout(id):
    return {
        "id": id,
        "rollout_id": id,
        "output_tokens": [*id.encode()] * 16,
        "binary_payload": id.encode() * 64,
    }


def add_through_restarts(root, options, environment, clients, seconds, endings):
    """Half of the clients are lance-context's. Each ending is a signal for the server."""
    done, acknowledged, unsent = threading.Event(), [], []

    def work(number, store):
        for id in (f"{number}-{n}" for n in itertools.count()):
            if done.is_set():
                return
            try:
                store.add(rollout(id))
                acknowledged.append(id)
            except RuntimeError as error:
                if "the request to" in str(error):
                    unsent.append(id)
                time.sleep(0.05)

    with Command(root, environment) as server, ThreadPoolExecutor(clients) as pool:
        packages = itertools.islice(itertools.cycle([lance_context, ramet]), clients)
        stores = [package.RolloutStore.connect_or_create(server.url, "r") for package in packages]
        workers = pool.map(work, itertools.count(), stores)
        try:
            for ending in (*endings, None):
                before, deadline = len(acknowledged), time.monotonic() + 60
                time.sleep(seconds / (len(endings) + 1))
                while len(acknowledged) < before + 2 * clients:
                    assert time.monotonic() < deadline
                    time.sleep(0.05)
                server.stop(ending or signal.SIGKILL)
                if ending:
                    server.start()
        finally:
            done.set()
        list(workers)

    with ramet.open(f"{root}/rollouts/r", **options) as store:
        store.verify()
        scan = store["rollouts"].scan([*rollout("")])
        stored = {
            row["id"]: row == rollout(row["id"]) for batch in scan for row in batch.to_pylist()
        }
        print(f"{len(acknowledged)} acknowledged, {len(stored)} stored, {store.version} commits")
    assert all(stored.values())
    assert not set(acknowledged) - stored.keys()
    assert unsent
    assert not set(unsent) & stored.keys()


def test_a_killed_server_loses_no_acknowledged_row(tmp_path):
    add_through_restarts(tmp_path, {}, {}, 8, 0.6, [signal.SIGKILL])


@pytest.mark.long
def test_32_clients_lose_no_row_in_a_minute_of_restarts(back_end, request):
    back_end.skip_unless_shared()
    environment = back_end.environment
    if back_end.root.startswith("s3:"):
        proxy = request.getfixturevalue("proxy")
        proxy.latency, environment = 0.02, proxy.environment
    endings = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGKILL]
    add_through_restarts(f"{back_end.root}/served", back_end.options, environment, 32, 60, endings)
