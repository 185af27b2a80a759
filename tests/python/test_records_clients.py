"""Ramet's own clients of the record server."""

import asyncio
import contextlib
import http.server
import io
import math
import os
import pickle
import threading
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from records_server import serving
from s3_server import Certificates

import ramet

KEY = {"id": {"type": "string", "nullable": False}}
THEN = datetime(2001, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served"), sync=False) as url:
        yield url


@contextlib.contextmanager
def stub(handle):
    """A server that lets clients connect, and gives each other request to `handle`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path.endswith("/rollouts/r"):
                self.answer(200, b'{"version": 1}')
            else:
                handle(self)

        do_POST = do_GET

        def answer(self, status, body):
            self.wfile.write(b"HTTP/1.0 %d X\r\n\r\n%s" % (status, body))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("handle", "reason"),
    [
        (lambda request: request.rfile.read(), "silent for 0.3 s"),
        (lambda request: None, "closed connection"),
        (lambda request: request.answer(500, b'{"error": {"message": "odd"}}'), "odd"),
        (lambda request: request.answer(502, b"<html>"), "HTTP 502"),
        (lambda request: request.answer(200, b'{"ver'), "does not answer as"),
    ],
)
def test_a_write_without_an_answer_is_in_doubt_and_is_sent_once(handle, reason):
    seen = []
    with stub(lambda request: (seen.append(request.command), handle(request))) as url:
        store = ramet.RolloutStore.connect(url, "r", timeout=0.3)
        with pytest.raises(ramet.InDoubtError, match=reason):
            store.add_one(rollout_id="r")
        with pytest.raises(ramet.StorageError, match=reason):
            store.list()
    assert seen == ["POST", "GET"]


def test_a_write_that_never_left_is_not_in_doubt(tmp_path):
    with serving(tmp_path) as url:
        store = ramet.RolloutStore.connect_or_create(url.replace("//", "//a:secret@"), "r")
    with pytest.raises(ramet.StorageError, match="refused") as caught:
        store.add_one(rollout_id="r")
    assert "secret" not in f"{caught.value} {store!r}"
    store.close()
    with pytest.raises(ramet.InvalidError, match="closed"):
        store.list()


def test_https_checks_the_certificate(tmp_path, monkeypatch):
    certificates = Certificates(tmp_path).issue()
    files = {"ssl_certfile": tmp_path / "public.crt", "ssl_keyfile": tmp_path / "private.key"}
    with serving(tmp_path / "served", uvicorn_options=files) as url:
        url = url.replace("http", "https")
        with pytest.raises(ramet.StorageError, match="CERTIFICATE_VERIFY_FAILED"):
            ramet.RolloutStore.connect_or_create(url, "r")
        monkeypatch.setenv("SSL_CERT_FILE", certificates.bundle)
        with ramet.RolloutStore.connect_or_create(url, "r") as store:
            assert store.add_one(rollout_id="r")["count"] == 1


@pytest.mark.parametrize(
    ("arguments", "error", "reason"),
    [
        ({"base_url": "127.0.0.1:1"}, ramet.InvalidError, "of the form http://"),
        ({"base_url": "http://127.0.0.1:x"}, ramet.InvalidError, "of the form http://"),
        ({"name": "a/b"}, ramet.InvalidError, "cannot name a store"),
        ({"token": "a\r\nb"}, ramet.InvalidError, "a token is one word"),
        ({"timeout": 0}, ramet.InvalidError, "timeout must be"),
        ({"tokn": "a"}, ramet.InvalidError, "did you mean 'token'"),
        ({}, ramet.NotFoundError, "there is no 'absent'"),
    ],
)
def test_mistakes_in_connecting(arguments, error, reason, url):
    with pytest.raises(error, match=reason):
        ramet.RolloutStore.connect(**{"base_url": url, "name": "absent"} | arguments)


def test_any_text_is_an_id(url):
    ids = ["a/blob", "a?b=c#d", "50%25", "..", "a,b", " é+", "x/events"]
    rollouts = ramet.RolloutStore.connect_or_create(url, "ids")
    rows = ramet.GenericStore.connect_or_create(url, "ids", KEY | {"a,b": "string"})
    events = ramet.DatagenStore.connect_or_create(url, "ids")
    for id in ids:
        rollouts.add_one(id=id, rollout_id=id, binary_payload=id.encode())
        rows.add({"id": id, "a,b": id})
        assert (
            [row["id"] for row in rollouts.get_trajectory(id)] == [rollouts.get(id)["id"]] == [id]
        )
        assert rollouts.get_blob(id) == id.encode()
        assert rows.get(id, ["a,b"]) == {"id": id, "a,b": id}
    roots = [id for id in ids if "/" not in id]
    for id in roots:
        events.open_stream(id, run_id="r", writer_epoch="e")
        assert events.fold_item(id)["item_id"] == id
    asked = [*roots, *map(str, range(20_000))]
    assert events.root_item_statuses(asked) == dict.fromkeys(roots, "running")
    assert rollouts.get("") is rows.get("") is None


def test_values_come_back_as_from_a_local_store(url, tmp_path):
    (tmp_path / "file").write_bytes(b"file")
    row = {"rollout_id": "r", "created_at": THEN, "output_logprobs": np.float32([-math.inf, 0.1])}
    row |= {"reward": np.float32(0.1), "rationale": "why", "metadata": {"n": 2**70}}
    schema = KEY | {
        "v": {"type": "vector", "dim": 2},
        "parts": {"type": "list", "item": "binary"},
        "at": {"type": "list", "item": "timestamp"},
    }

    def calls(rollouts, rows):
        payloads = {"a": tmp_path / "file", "b": io.BytesIO(b"io"), "c": memoryview(b"view")}
        rollouts.add(row | {"id": id, "binary_payload": value} for id, value in payloads.items())
        rows.add({"id": "a", "v": np.ones(2), "parts": [b"\0", None], "at": [THEN, 5]})
        found = [rows.search("v", np.zeros(2)), rows.add([]), rows.get("a", [])]
        return [rollouts.list(), *map(rollouts.get_blob, payloads), *found]

    remote = (
        ramet.RolloutStore.connect_or_create(url, "v"),
        ramet.GenericStore.connect_or_create(url, "v", schema),
    )
    local = ramet.RolloutStore.open(tmp_path / "r"), ramet.GenericStore.open(tmp_path / "g", schema)
    assert calls(*remote) == calls(*local)
    for wrong in ({"content": THEN}, {"binary_payload": ramet.External(str(tmp_path / "file"))}):
        with pytest.raises(ramet.InvalidError):
            remote[0].add(row | wrong)
    with pytest.raises(ramet.UnsupportedError, match="the server has this store"):
        _ = remote[0].store


def test_a_remote_context_takes_what_a_local_one_does(url):
    async def calls():
        connect = ramet.RemoteContext.connect_or_create
        async with await connect(
            url, "c", embedding_dim=2, blob_columns=["binary_payload"]
        ) as memory:
            added = await memory.add("tool", pa.table({"a": [1]}), tenant="t", created_at=THEN)
            await asyncio.gather(
                *(memory.add(content=str(n), embedding=np.ones(2)) for n in range(20))
            )
            [old] = await memory.list(filters={"created_at": {"lte": THEN}, "created_after": THEN})
            assert (old["tenant"], old["created_at"], old["binary"]) == ("t", THEN, None)
            frame = (await memory.get(id=old["id"]))["binary"]
            assert pa.ipc.open_stream(frame).read_all().to_pydict() == {"a": [1]}
            batch = [{"role": "user", "content": "x", "external_id": name} for name in "ab"]
            assert [result["inserted"] for result in await memory.upsert_many(batch)] == [
                True,
                True,
            ]
            assert len(await memory.search(np.ones(2), limit=30)) == 20
            with pytest.raises(ramet.InvalidError, match="metadata cannot be stored"):
                await memory.add(metadata={"at": THEN})
            await memory.checkout(added["version"])
            assert len(await memory.list()) == 1
            assert await memory.search([1, 1]) == []

    asyncio.run(calls())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_handle_serves_other_processes(url):
    store = ramet.RolloutStore.connect_or_create(url, "processes")
    pickle.loads(pickle.dumps(store)).add_one(rollout_id="unpickled")
    if (child := os.fork()) == 0:
        code = 1
        try:
            code = any(store.get(str(n)) for n in range(50))
        finally:
            os._exit(code)
    for n in range(50):
        assert store.add_one(id=f"parent {n}", rollout_id="r")["ids"] == [f"parent {n}"]
    assert os.waitpid(child, 0)[1] == 0
    assert len(store.list()) == 51
