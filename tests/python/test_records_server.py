"""The server of record stores: its stores, views, limits and refusals."""

import base64
import copy
import http.client
import itertools
import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import lance_context
import pytest
from records_remote_script import Blocking
from records_server import ask, connection_to, serving

import ramet
from ramet.serve import records
from ramet.serve.records import _body, _stores

KEY = {"id": {"type": "string", "nullable": False}}
BLOB = {"type": "binary", "blob": True}
ROW = {"records": [{"rollout_id": "r"}]}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "served"


@pytest.fixture
def url(root):
    with serving(root, sync=False) as url:
        yield url


def message(answer):
    return answer[1]["error"]["message"]


def begin(connection, path, length):
    connection.putrequest("POST", f"/api/v1{path}")
    connection.putheader("Content-Length", str(length))
    connection.endheaders()


def test_stores_are_made_listed_and_deleted_across_restarts(back_end):
    root = f"{back_end.root}/served"
    ramet.RolloutStore.open(f"{root}/rollouts/placed", **back_end.options).close()
    with serving(root, **back_end.options) as url:
        assert ask(url, "GET", "/health") == (200, {"status": "ok"})
        made = {"name": "a", "uri": f"{root}/rollouts/a", "version": 1}
        assert ask(url, "POST", "/rollouts", {"name": "a"}) == (201, made)
        assert ask(url, "POST", "/rollouts", {"name": "a"}) == (200, made)
        assert ask(url, "POST", "/contexts", {"name": "a", "embedding_dim": 2})[0] == 201
        assert ask(url, "POST", "/contexts", {"name": "a", "embedding_dim": 3})[0] == 409
        assert ask(url, "POST", "/rollouts/a/records", ROW)[0] == 201
        assert ask(url, "GET", "/rollouts/placed")[0] == 200
    with serving(root, **back_end.options) as url:
        assert [s["name"] for s in ask(url, "GET", "/rollouts")[1]["stores"]] == ["a", "placed"]
        context = {"name": "a", "uri": f"{root}/contexts/a", "version": 1}
        assert ask(url, "GET", "/contexts")[1] == {"contexts": [context]}
        assert len(ask(url, "GET", "/rollouts/a/records")[1]["records"]) == 1
        assert ask(url, "POST", "/rollouts/a/compact")[1]["fragments_added"] == 1
        assert ask(url, "GET", "/rollouts/a/compact/stats")[1]["total_compactions"] == 1
        assert ask(url, "GET", "/rollouts/a/version")[1] == {"version": 2}
        assert [ask(url, "DELETE", "/rollouts/a")[0] for _ in range(2)] == [204, 404]
        assert [s["name"] for s in ask(url, "GET", "/rollouts")[1]["stores"]] == ["placed"]
        assert ramet.RolloutStore.connect_or_create(url, "a").list() == []


def test_workers_that_race_to_create_a_store_all_get_it(url):
    def work(number):
        lance_context.RolloutStore.connect_or_create(url, "r").add_one(rollout_id=str(number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert len(ramet.RolloutStore.connect(url, "r").list()) == 8


@pytest.mark.parametrize("package", [ramet, lance_context])
def test_a_deleted_store_does_not_pass_for_an_empty_one(package, url, root):
    rows = package.GenericStore.connect_or_create(url, "g", KEY)
    assert rows.get("a") is None
    with serving(root) as other:
        assert ask(other, "DELETE", "/generic/g")[0] == 204
        with pytest.raises(RuntimeError, match="there is no 'g'"):
            rows.get("a")
        package.GenericStore.connect_or_create(other, "g", KEY | {"n": "int32"}).add([{"id": "a"}])
    assert rows.get("a") == {"id": "a"}


def test_a_store_whose_folder_was_removed_can_be_made_again(url, root):
    ramet.RolloutStore.connect_or_create(url, "r").add_one(rollout_id="old")
    shutil.rmtree(root / "rollouts" / "r")
    deadline = time.monotonic() + 10
    while ask(url, "GET", "/rollouts/r")[0] != 404:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    ramet.RolloutStore.connect_or_create(url, "r").add_one(rollout_id="new")
    with ramet.RolloutStore.open(root / "rollouts" / "r") as store:
        assert [row["rollout_id"] for row in store.list()] == ["new"]


def test_a_store_that_was_replaced_is_served_again(url, root):
    client = ramet.RolloutStore.connect_or_create(url, "r")
    shutil.rmtree(root / "rollouts" / "r")
    with ramet.RolloutStore.open(root / "rollouts" / "r") as store:
        with pytest.raises(ramet.StorageError, match="replaced"):
            client.add_one(rollout_id="refused")
        client.add_one(rollout_id="new")
        assert [row["rollout_id"] for row in store.list()] == ["new"]


def test_only_so_many_stores_stay_open(url, monkeypatch):
    monkeypatch.setattr(_stores, "_MOST_OPEN", 2)

    def use(names):
        for name in names:
            ask(url, "POST", "/rollouts", {"name": name})
            assert ask(url, "POST", f"/rollouts/{name}/records", ROW)[0] == 201
        return len(os.listdir("/proc/self/fd"))

    before = use("abc")
    assert use("defghijklmnopqrstuvwxyza") < before + 10
    assert len(ask(url, "GET", "/rollouts/a/records")[1]["records"]) == 2


def test_a_store_cannot_be_the_root(tmp_path):
    ramet.open(tmp_path).close()
    with pytest.raises(ramet.InvalidError, match="is one store"):
        records.app(tmp_path)


def test_a_checkout_moves_no_other_client(url):
    ours, other = (ramet.RolloutStore.connect_or_create(url, "r") for _ in range(2))
    theirs = lance_context.RolloutStore.connect(url, "r")
    old = ours.add_one(id="a", rollout_id="old", binary_payload=b"old")["version"]
    ours.add_one(id="a", rollout_id="new", binary_payload=b"new")

    ours.checkout(old)
    with pytest.raises(RuntimeError, match=f"connect to the name 'r@{old}'"):
        theirs.checkout(old)
    fixed = lance_context.RolloutStore.connect(url, f"r@{old}")

    for store in (ours, fixed, ramet.RolloutStore.connect(url, f"r@{old}")):
        assert (store.version(), store.get_blob("a")) == (old, b"old")
        with pytest.raises(RuntimeError, match="cannot change"):
            store.add_one(rollout_id="r")
    assert other.get_blob("a") == theirs.get_blob("a") == b"new"
    with pytest.raises(ramet.NotFoundError, match="version 99"):
        ours.checkout(99)
    assert ours.get("a")["rollout_id"] == "old"
    ours.checkout("main")
    assert ours.add_one(rollout_id="r")["version"] == ours.version() == old + 2


def test_no_name_reaches_outside(url, tmp_path):
    ramet.RolloutStore.open(tmp_path / "out").close()
    before = sorted(tmp_path.rglob("*"))
    ways_out = ["..", "../../out", "a/../../../out", f"{tmp_path}/out", f"file://{tmp_path}/out"]
    for name in (*ways_out, ".", "a\\b", "a\0", "a\n", "", "é", "_registry", "x" * 129):
        path = f"/rollouts/{quote(name, safe='')}"
        answers = [ask(url, "POST", "/rollouts", {"name": name})]
        answers += [ask(url, method, path) for method in ("GET", "DELETE")]
        answers += [ask(url, "POST", f"{path}/records", ROW), ask(url, "GET", f"{path}@1/records")]
        answers.append(ask(url, "GET", "/rollouts/../../out/records"))

        assert all("cannot name a store" in message(answer) for answer in answers)
        assert sorted(tmp_path.rglob("*")) == before


def test_no_value_names_a_file_or_a_storage_option(url, root, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("secret")
    schema = KEY | {"one": BLOB, "many": {"type": "list", "item": "binary"}}
    ramet.GenericStore.connect_or_create(url, "s", schema)
    ask(url, "POST", "/contexts", {"name": "s", "blob_columns": ["text_payload", "binary_payload"]})
    for kind in ("rollouts", "datagen"):
        asked = {"name": "s", "storage_options": {"no such option": "1"}}
        assert ask(url, "POST", f"/{kind}", asked)[1]["uri"] == f"{root}/{kind}/s"
    writer = ramet.DatagenStreamWriter("1", None, "run", "epoch")
    field = {"name": "f", "field_type": "t", "value": {"kind": "int", "value": 1}}
    event = writer.step_completed({"step_name": "s", "step_kind": "leaf", "index": 0}, [field])[0]

    for value in ({"file": str(secret)}, {"uri": str(secret)}, [{"file": str(secret)}]):
        for path, body in [
            ("/rollouts/s/records", {"records": [{"rollout_id": "r", "binary_payload": value}]}),
            ("/generic/s/rows", {"rows": [{"id": "a", "one": value}]}),
            ("/generic/s/rows", {"rows": [{"id": "a", "many": [value]}]}),
            ("/contexts/s/records", {"records": [{"binary_payload": value}]}),
            ("/contexts/s/records", {"records": [{"text_payload": value}]}),
            ("/contexts/s/records", {"records": [{"content": value}]}),
            (
                "/datagen/s/events",
                {"events": [event | {"value": {"kind": "blob", "bytes": value}}]},
            ),
            ("/datagen/s/events", {"events": [event | {"blob": value}]}),
        ]:
            assert ask(url, "POST", path, body)[0] == 400, (path, body)
    assert ask(url, "POST", "/contexts", {"name": "t", "allow_external": ["/"]})[0] == 400
    memory = Blocking(Blocking(ramet.RemoteContext).connect(url, "s"))
    [id] = memory.add(payload_uri=str(secret))["ids"]
    with pytest.raises(ramet.InvalidError, match="--allow-external"):
        memory.fetch_payload(id)


def test_a_payload_uri_is_followed_only_under_what_was_allowed(tmp_path):
    media = tmp_path / "media"
    media.mkdir()
    (tmp_path / "media-secret").write_text("secret")
    (media / "link").symlink_to(tmp_path / "media-secret")
    with serving(tmp_path / "served", allow_external=media) as url:
        memory = Blocking(Blocking(ramet.RemoteContext).connect_or_create(url, "m"))
        for uri in (f"{media}-secret", f"{media}/link", f"file://{media}/%2e%2e/media-secret"):
            with pytest.raises(ramet.InvalidError, match="allow_external"):
                memory.fetch_payload(*memory.add(payload_uri=uri)["ids"])
        assert memory.fetch_payload("absent") is None


def test_payloads_and_cells_with_scripts_are_never_pages(url):
    page = "<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    ramet.RolloutStore.connect_or_create(url, "r").add_one(
        id="a", rollout_id=page, content_type="image/svg+xml", binary_payload=page.encode()
    )
    for path in ("r/records/a/blob", "r/records/a", "r/records", quote(page, safe="")):
        with connection_to(url) as connection:
            connection.request("GET", f"/api/v1/rollouts/{path}", headers={"Accept": "text/html"})
            response = connection.getresponse()
            assert b"<script>" in response.read()
        assert response.headers["content-type"] in ("application/json", "application/octet-stream")
        assert response.headers["x-content-type-options"] == "nosniff"
        assert response.headers["content-security-policy"].startswith("sandbox;")


def test_a_wrong_token_host_or_origin_is_refused(root):
    with serving(root, token="right") as url:
        store = ramet.RolloutStore.connect_or_create(url, "r", token="right")
        for token in (None, "wrong"):
            with pytest.raises(ramet.InvalidError, match="needs its token"):
                ramet.RolloutStore.connect(url, "r", token=token)
        with pytest.raises(RuntimeError, match="needs its token"):
            lance_context.RolloutStore.connect(url.replace("//", "//any:wrong@"), "r")
        for wrong in ({"Host": "other.example"}, {"Origin": "http://other.example"}):
            headers = {"Authorization": "Bearer right"} | wrong
            assert ask(url, "POST", "/rollouts/r/records", ROW, headers)[0] == 403
            assert ask(url, "DELETE", "/rollouts/r", None, headers)[0] == 403
        assert store.list() == []

        for package in (ramet, lance_context):
            package.RolloutStore.connect(url.replace("//", "//any:right@"), "r").add(ROW["records"])
        assert len(store.list()) == 2


@pytest.mark.parametrize(
    ("path", "limit"),
    [("/rollouts/r/records", 1 << 30), ("/contexts/c/search", 2 << 20), ("/rollouts", 2 << 20)],
)
def test_a_huge_body_is_refused_before_it_is_sent(path, limit, url):
    with connection_to(url) as connection:
        begin(connection, path, limit + 1)
        response = connection.getresponse()
        assert response.status == 413
        assert f"{limit:,} bytes" in response.read().decode()


def test_bodies_past_their_limits_write_nothing(root, monkeypatch):
    monkeypatch.setattr(_body, "MOST_VALUES", 100)
    with serving(root, most_body_bytes=4096) as url:
        store = ramet.RolloutStore.connect_or_create(url, "r")
        with pytest.raises(ramet.InvalidError, match="limit of 4,096 bytes"):
            store.add_one(rollout_id="r", binary_payload=bytes(8 << 20))
        with pytest.raises(ramet.InvalidError, match="more than 100 commas"):
            store.add_one(rollout_id="r", input_tokens=[1] * 100)
        unmeasured = iter([json.dumps(ROW).encode(), b" " * 4096])
        assert ask(url, "POST", "/rollouts/r/records", unmeasured)[0] == 413
        assert "cannot be read as JSON" in message(ask(url, "POST", "/rollouts", "[" * 99))
        assert "65,536" in message(
            ask(url, "POST", "/contexts", {"name": "c", "embedding_dim": 2**30})
        )
        assert store.list() == []
        assert ask(url, "POST", "/rollouts/r/records", iter([json.dumps(ROW).encode()]))[0] == 201


def test_requests_wait_for_room_and_then_are_turned_away(root, monkeypatch):
    body = json.dumps(ROW).ljust(800).encode()
    with (
        serving(root, most_body_bytes=1000, most_bytes_in_flight=1000) as url,
        connection_to(url) as slow,
        connection_to(url) as waiting,
    ):
        store = ramet.RolloutStore.connect_or_create(url, "r")
        begin(slow, "/rollouts/r/records", len(body))
        assert store.list() == []
        waiting.request("POST", "/api/v1/rollouts/r/records", body)
        assert store.list() == []
        with monkeypatch.context() as patch:
            patch.setattr(_body, "PATIENCE_SECONDS", 0.2)
            status, answer = ask(url, "POST", "/rollouts/r/records", body)
        assert (status, answer["error"]["code"], store.list()) == (503, "OVERLOADED", [])

        slow.send(body)
        assert slow.getresponse().status == waiting.getresponse().status == 201

        # Neither a client that stalls nor one that leaves keeps its room.
        with connection_to(url) as leaving:
            begin(leaving, "/rollouts/r/records", len(body))
        with connection_to(url) as stalling, monkeypatch.context() as patch:
            patch.setattr(_body, "PATIENCE_SECONDS", 0.5)
            begin(stalling, "/rollouts/r/records", len(body))
            assert stalling.getresponse().status == 408
        assert ask(url, "POST", "/rollouts/r/records", body)[0] == 201
        assert len(store.list()) == 3


def form(*parts, end=b"--B--\r\n"):
    head = b'--B\r\nContent-Disposition: form-data; name="%s"\r\n\r\n'
    return b"".join(head % name + data + b"\r\n" for name, data in parts) + end


METADATA = b"metadata", b'{"records": [{"id": "a", "rollout_id": "r", "payload_size": 2}]}'


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (form(METADATA, (b"0", b"ab"), end=b""), "cut off"),
        (form((b"0", b"ab")), "no part named 'metadata'"),
        (form(METADATA, (b"0", b"ab"), (b"0", b"cd")), "a name of its own"),
        (form(METADATA, (b"0", b"ab"), (b"1", b"cd")), "'1' is not named by a record's index"),
        (form(METADATA, (b"0", b"abc")), "but 3 bytes came"),
        (form(METADATA), "but no bytes came"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_form_writes_nothing(body, reason, url):
    store = ramet.RolloutStore.connect_or_create(url, "r")
    kind = {"Content-Type": "multipart/form-data; boundary=B"}

    assert reason in message(ask(url, "POST", "/rollouts/r/records", body, kind))
    assert store.list() == []


def test_long_lists_and_payloads_come_whole(url):
    store, data = ramet.RolloutStore.connect_or_create(url, "r"), os.urandom(9 << 20)
    store.add([{"id": str(n), "rollout_id": "r", "content": "é" * 1000} for n in range(700)])
    inline = {"id": "inline", "rollout_id": "r", "binary_payload": base64.b64encode(b"ab").decode()}
    assert ask(url, "POST", "/rollouts/r/records?flush=true", {"records": [inline]})[0] == 201
    for client in (store, lance_context.RolloutStore.connect(url, "r")):
        assert [row["id"] for row in client.list(700)] == [str(n) for n in range(700)]
        client.add(
            [
                {"id": id, "rollout_id": "r", "binary_payload": data[:size]}
                for id, size in [("big", None), ("empty", 0)]
            ]
        )
        assert [client.get_blob(id) for id in ("big", "empty", "inline")] == [data, b"", b"ab"]


def test_a_list_that_fails_on_the_way_is_cut_off(url, monkeypatch):
    def failing(*arguments):
        yield {"content": "x" * (2 << 20)}
        raise ramet.CorruptError("damaged")

    ramet.RolloutStore.connect_or_create(url, "r")
    monkeypatch.setattr(ramet.RolloutStore, "_list", failing)
    with pytest.raises(http.client.IncompleteRead):
        ask(url, "GET", "/rollouts/r/records")


def test_a_list_stops_when_its_client_leaves(url, monkeypatch):
    stopped = threading.Event()

    def endless(*arguments):
        try:
            yield from itertools.repeat({"content": "x" * (1 << 20)}, 2000)
        except GeneratorExit:
            stopped.set()

    ramet.RolloutStore.connect_or_create(url, "r")
    monkeypatch.setattr(ramet.RolloutStore, "_list", endless)
    with connection_to(url) as connection:
        connection.request("GET", "/api/v1/rollouts/r/records")
        connection.getresponse().close()
    assert stopped.wait(30)


def variants(value):
    """Give copies of some JSON, each with one of its parts replaced."""
    yield from (None, True, -1, 2**70, 1e300, "\ud800", "a\0", [None], {"a": {}})
    keys = range(len(value)) if isinstance(value, list) else value
    for key in keys if isinstance(value, dict | list) else ():
        for part in variants(value[key]):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


def test_json_of_any_shape_is_taken_or_refused_and_leaves_the_store_readable(url):
    edges = [{"target_id": "t", "relation": "r", "weight": 1}]
    shared = {"relationships": edges, "created_at": "2001-01-01T00:00:00Z", "payload_size": 1}
    record = shared | {"external_id": "e", "embedding": [1], "state_metadata": {"step": 1}}
    filters = {"created_at": {"gte": "2001-01-01T00:00:00Z"}, "a": {"contains": 1}}
    vector = {"type": "vector", "dim": 1, "metric": "l2"}
    columns = [["id", KEY["id"]], ["v", vector], ["t", {"type": "list", "item": "timestamp"}]]
    field = {"name": "f", "field_type": "t", "value": {"kind": "int", "value": 1}}
    step = {"step_name": "s", "step_kind": "leaf", "index": 0}
    event = ramet.DatagenStreamWriter("1", None, "run", "epoch").step_completed(step, [field])[0]
    calls = [
        (
            "POST",
            "/contexts",
            {"name": "s", "embedding_dim": 1, "blob_columns": ["binary_payload"]},
        ),
        ("POST", "/generic", {"name": "s", "schema": {"columns": columns}}),
        ("POST", "/rollouts", {"name": "s"}),
        ("POST", "/datagen", {"name": "s"}),
        ("PUT", "/contexts/s/records", {"record": record, "key": "external_id"}),
        ("POST", "/contexts/s/records", {"records": [{"supersedes_id": "a", "external_id": "f"}]}),
        ("PATCH", "/contexts/s/records", {"external_id": "e", "patch": {"tenant": "t"}}),
        ("POST", "/contexts/s/search", {"query": [1], "limit": 1, "filters": filters}),
        ("POST", "/contexts/s/retrieve", {"text": "a", "vector": [1], "limit": 1}),
        ("POST", "/contexts/s/checkout", {"version": 1}),
        (
            "POST",
            "/rollouts/s/records",
            {"records": [shared | {"id": "a", "rollout_id": "r", "loss_mask": [1]}]},
        ),
        ("POST", "/generic/s/rows", {"rows": [{"id": "a", "v": [1], "t": [1]}]}),
        ("POST", "/generic/s/search", {"column": "v", "vector": [1], "limit": 1, "filter": "TRUE"}),
        (
            "POST",
            "/datagen/s/events",
            {"events": [{k: v for k, v in event.items() if v is not None}]},
        ),
        ("POST", "/datagen/s/root-status", {"ids": ["1"]}),
    ]
    with connection_to(url) as connection:
        for method, path, body in calls:
            for sent in (body, *variants(body)):
                connection.request(method, f"/api/v1{path}", json.dumps(sent))
                answer = (response := connection.getresponse()).read()
                assert response.status in (200, 201, 400, 409), (path, sent, answer)

    assert lance_context.RolloutStore.connect(url, "s").list()
    assert lance_context.GenericStore.connect(url, "s").list()
    assert lance_context.DatagenStore.connect(url, "s").item_events("1")
    memory = Blocking(Blocking(lance_context.RemoteContext).connect(url, "s"))
    assert memory.list(include_retired=True)
