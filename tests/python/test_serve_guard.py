"""What the server refuses, and that stored text and payloads stay data."""

import base64
import json
import signal
import socket
import struct
import subprocess
import zlib
from urllib.parse import urlsplit

import pytest
from cli_runner import INVALID, NOT_FOUND, USAGE
from served import HOSTILE_SVG, Client, command_serving, hostile_store, serving, square

import ramet

ROUTES = ["", "space", "table", "row", "history", "compare", "payload", "thumbnail", "pages.js"]


@pytest.fixture
def db(tmp_path):
    with ramet.open(tmp_path / "s", sync=False) as store:
        store.create_table("t", [{"id": 1, "b": square("red")}], "id", "b")
        yield store


def test_names_and_cells_are_only_text(tmp_path):
    name, paths = hostile_store(tmp_path / "s")
    with serving(tmp_path / "s", write=True) as client:
        for path in paths:
            response = client.request(path)
            page = client.page(path, response.status)
            assert response.status < 500 and (name in page.raw() or path == "space"), path
            assert "script-src 'self';" in response.headers["content-security-policy"]
            assert [script.attributes for script in page.all("script")] == [{"src": "pages.js"}]
            assert [e for e in page.walk() for a in e.attributes if a.startswith("on")] == []
            for element in page.all("[href]") + page.all("[src]"):
                target = urlsplit(element.attributes.get("href") or element["src"])
                assert not target.scheme and not target.netloc


@pytest.mark.parametrize(
    ("payload", "mime"),
    [
        (b"<!doctype html><script>alert(1)</script>", "text/plain; charset=utf-8"),
        (b"<!doctype html><html><svg onload='alert(1)'>", "text/plain; charset=utf-8"),
        (b"alert(1)", "text/plain; charset=utf-8"),
        (HOSTILE_SVG, "image/svg+xml"),
        (b"GIF89a<script>alert(1)</script>", "image/gif"),
        (b"%PDF-1.7\n\xff\xfe", "application/octet-stream"),
    ],
)
def test_a_payload_is_sandboxed_and_never_a_page(db, payload, mime):
    key = 'x"\r\nSet-Cookie: a=b'
    db.create_table("p", [{"k": key, "b": payload}], "k", "b")
    with serving(db.uri) as client:
        whole, small = (client.request(p, table="p", key=key, column="b") for p in ROUTES[6:8])
    assert (whole.data, whole.headers["content-type"]) == (payload, mime)
    for response in (whole, small):
        assert response.headers["content-security-policy"].startswith("sandbox; default-src 'none'")
        assert response.headers["x-content-type-options"] == "nosniff"
        assert response.headers["cross-origin-resource-policy"] == "same-origin"
        assert "set-cookie" not in response.headers


def test_a_wrong_token_is_refused(db):
    def basic(text):
        return "Basic " + base64.b64encode(text.encode()).decode()

    with serving(db.uri, token="s3cret", write=True) as client:
        for wrong in (
            "",
            "Bearer ",
            "Bearer s3cre",
            "s3cret",
            basic("s3cret:"),
            "Basic é",
            "Bearer é",
        ):
            for path in (*ROUTES, "merge", "nowhere"):
                response = client.request(path, headers={"Authorization": wrong})
                assert response.status == 401 and "Basic" in response.headers["www-authenticate"]
        assert json.loads(client.request("").data)["error"]["code"] == "UNAUTHORIZED"
        for right in ("Bearer s3cret", basic("anyone:s3cret")):
            assert client.request("", headers={"Authorization": right}).status == 200


def test_a_wrong_host_or_origin_is_refused(db):
    with serving(db.uri, write=True, hosts=["Data.example"]) as client:
        own = f"127.0.0.1:{client.port}"
        for host in (
            "other.example",
            "localhost.other.example",
            "127.0.0.1.other.example",
            "",
            "a b",
        ):
            assert {client.request(p, headers={"Host": host}).status for p in ROUTES} == {403}
        for host in (own, "localhost:9", "[::1]:80", "data.EXAMPLE"):
            assert client.request("", headers={"Host": host}).status == 200

        db.fork("f")["t"].insert({"id": 2})
        fields = client.page("compare", ref="f").all(".merge input")
        form = "&".join(f"{field['name']}={field['value']}" for field in fields)
        for origin in (
            "http://other.example",
            "null",
            "http://127.0.0.1:1",
            f"http://{own}.example",
        ):
            assert client.request("merge", "POST", form, {"Origin": origin}).status == 403
        assert db.version == 1
        assert client.request("merge", "POST", form, {"Origin": f"http://{own}"}).status == 303
        assert db.version == 2


def test_no_request_reads_outside_the_store(db, tmp_path):
    secret = tmp_path / "outside" / "secret.txt"
    secret.parent.mkdir()
    secret.write_text("classified")
    with ramet.open(tmp_path / "other") as other:
        other.create_table("classified", [{"a": 1}])
    db.fork("f")["t"].insert({"id": 2, "b": ramet.External(secret)})
    good = {"table": "t", "ref": "f", "key": 2, "column": "b"}
    with serving(db.uri) as client:
        assert "allow" in client.page("row", **good).texts(".error")[0]
        answers = [client.request(path, **good) for path in ROUTES]
        for where in ("b = 'classified'::BLOB", "length(b) = 10"):
            assert client.page("table", 400, where=where, **good).all("[data-row]") == []
        answers.append(client.request("payload", allow_external=str(tmp_path), **good))
        for place in (str(secret), "../outside/secret.txt", f"file://{secret}", "../other"):
            answers += [client.request(p, **good | {n: place}) for p in ROUTES for n in good]
            for start in ("", "pages.js/../", "%2e%2e/" * 9, "static/" + "../" * 9):
                answers.append(client.request(start + place))
                assert answers[-1].status == 404
        assert [a for a in answers if b"classified" in a.data or a.status >= 500] == []
    with serving(db.uri, allow_external=secret.parent) as client:
        assert client.request("payload", **good).data == b"classified"


def test_a_huge_body_is_refused_before_it_is_sent(db):
    def answer(*pieces):
        with socket.create_connection(("127.0.0.1", client.port), timeout=10) as peer:
            peer.sendall(b"POST /merge HTTP/1.1\r\nHost: localhost\r\n" + b"".join(pieces))
            return peer.recv(12)

    with serving(db.uri, write=True) as client:
        assert answer(b"Content-Length: 10000000000\r\n\r\n") == b"HTTP/1.1 413"
        unfinished = [b"8000\r\n" + bytes(0x8000) + b"\r\n"] * 3
        assert answer(b"Transfer-Encoding: chunked\r\n\r\n", *unfinished) == b"HTTP/1.1 413"
        assert client.request("").status == 200


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [8001, 12_000, 100_000])
def test_a_decompression_bomb_is_refused_without_decoding(db, side, monkeypatch):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT" + zlib.compress(bytes(min((side // 8 + 2) * side, 20 << 20)), 1))
    db["t"].insert({"id": 2, "b": b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND")})
    decoded = []
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", decoded.append)
    with serving(db.uri) as client:
        for page in (client.page("table", table="t"), client.page("row", table="t", key=2)):
            response = client.request(page.all(".picture")[-1]["src"])
            assert response.status == 422 and b"more than 64,000,000 pixels" in response.data
    assert decoded == []


def test_the_command(db, cli):
    cli.write("token", "\ufeffs3cret\r\n")
    db.fork("f")["t"].insert({"id": 2})
    line = ("s", "--token-file", "token", "-b", "f", "--allow-host", "data.example")
    options = {"cwd": cli.folder, "stderr": subprocess.PIPE}
    with command_serving(cli.command, *line, **options) as (process, address):
        client = Client(port := urlsplit(address).port)
        assert address == f"http://127.0.0.1:{port}/" and client.request("").status == 401
        headers = {"Authorization": "Bearer s3cret", "Host": "data.example"}
        assert client.page("table", headers=headers, table="t").texts("[data-row]") == ["1", "2"]
        assert "in use" in cli.error(1, "serve", "s", "--port", port)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT and process.stderr.read() == ""


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("s --host 0.0.0.0", INVALID, "--token-file"),
        ("s --token-file absent", INVALID, "absent"),
        ("s --token-file empty", INVALID, "token"),
        ("s --port 70000", USAGE, "65535"),
        ("s --records --write", USAGE, "--write"),
        ("nowhere", NOT_FOUND, "nowhere"),
    ],
)
def test_the_command_refuses(db, cli, line, code, cause):
    cli.write("empty", "\n")
    port = [] if "--port" in line else ["--port", 0]
    assert cause in cli.error(code, "serve", *line.split(), *port, timeout=60)
    assert not (cli.folder / "nowhere").exists()
