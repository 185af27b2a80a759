"""An S3 server on loopback, and a proxy that makes it misbehave, for tests and benchmarks.

with start_server() as server, Proxy(server, Faults(drop=0.1, slow_down=0.1)) as proxy:
    db = ramet.open(f"s3://{server.make_bucket()}/x", storage_options=proxy.storage_options)
"""

import base64
import contextlib
import dataclasses
import hashlib
import hmac
import http.client
import http.server
import importlib.util
import os
import random
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
import uuid
import warnings
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
ACCESS_KEY = "testkey"
SECRET_KEY = "testsecret123"
REGION = "us-east-1"
KMS_KEY = "test-key"


class NoServerError(RuntimeError):
    """Neither MinIO nor moto is installed."""


@dataclass
class Reply:
    status: int
    headers: list[tuple[str, str]]
    body: bytes


@dataclass(frozen=True)
class Certificates:
    """One for HOST, in the files where MinIO looks, and the authority that signed it."""

    folder: Path

    @property
    def bundle(self):
        """The system's authorities and ours, so that a client has as much to parse as a user's."""
        return str(self.folder / "bundle.pem")

    def issue(self):
        common = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
        for request in (
            "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
            "-subj /CN=server -keyout private.key -out public.crt -CA ca.pem -CAkey ca.key"
            f" -addext subjectAltName=IP:{HOST} -addext basicConstraints=CA:false",
        ):
            command = f"openssl {common} {request}".split()
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        files = [Path("/etc/ssl/certs/ca-certificates.crt"), self.folder / "ca.pem"]
        Path(self.bundle).write_bytes(b"".join(f.read_bytes() for f in files if f.exists()))
        return self

    def context(self, side):
        context = ssl.SSLContext(side)
        context.load_verify_locations(self.folder / "ca.pem")
        context.load_cert_chain(self.folder / "public.crt", self.folder / "private.key")
        return context


def _exchange(connection, method, target, headers, body):
    connection.request(method, target, body, headers)
    response = connection.getresponse()
    return Reply(response.status, response.getheaders(), response.read())


def _signed_headers(method, target, host, body):
    """Signature Version 4, for a target that is percent-encoded already."""
    path, _, query = target.partition("?")
    pairs = sorted(pair.partition("=")[::2] for pair in query.split("&") if pair)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    digest = hashlib.sha256(body).hexdigest()
    headers = {"host": host, "x-amz-content-sha256": digest, "x-amz-date": stamp}
    names = ";".join(headers)
    lines = [f"{name}:{value}" for name, value in headers.items()]
    request = "\n".join([method, path, "&".join(map("=".join, pairs)), *lines, "", names, digest])
    scope = f"{stamp[:8]}/{REGION}/s3/aws4_request"
    text = f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    key = f"AWS4{SECRET_KEY}".encode()
    for step in [*scope.split("/"), text]:
        key = hmac.digest(key, step.encode(), "sha256")
    proof = f"Credential={ACCESS_KEY}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {proof}"}


class Endpoint:
    """Something that speaks S3 on a loopback port, over TLS if it has `certificates`."""

    def __init__(self, port, certificates=None):
        self.port = port
        self.certificates = certificates
        self.url = f"{'https' if certificates else 'http'}://{HOST}:{port}"

    def connect(self):
        if not self.certificates:
            return http.client.HTTPConnection(HOST, self.port, timeout=60)
        context = self.certificates.context(ssl.PROTOCOL_TLS_CLIENT)
        return http.client.HTTPSConnection(HOST, self.port, timeout=60, context=context)

    @property
    def storage_options(self):
        """For Ramet, and for Lance."""
        trust = {"ca_bundle": self.certificates.bundle} if self.certificates else {}
        return trust | {
            "aws_endpoint": self.url,
            "aws_access_key_id": ACCESS_KEY,
            "aws_secret_access_key": SECRET_KEY,
            "aws_region": REGION,
            "allow_http": "true",
        }

    @property
    def environment(self):
        """The same as variables, for a child process."""
        names = ("AWS_CA_BUNDLE", "SSL_CERT_FILE")
        trust = dict.fromkeys(names, self.certificates.bundle) if self.certificates else {}
        return trust | {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_S3": self.url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_SESSION_TOKEN": "",
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": HOST,
            "RAMET_S3_RECHECK_AFTER": "1h",  # So that no count of requests depends on timing.
        }

    def obstore(self, bucket, **options):
        """obstore's client of a bucket here."""
        from obstore.store import S3Store

        client = {"allow_http": True}
        if self.certificates:
            client = {"root_certificate": (self.certificates.folder / "ca.pem").read_bytes()}
        keys = {"access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY}
        return S3Store(
            bucket, endpoint=self.url, region=REGION, client_options=client, **keys, **options
        )

    def request(self, method, target, body=b""):
        """One signed request, such as `request("GET", "/bucket/key")`."""
        headers = _signed_headers(method, target, f"{HOST}:{self.port}", body)
        with contextlib.closing(self.connect()) as connection:
            return _exchange(connection, method, target, headers, body)

    def make_bucket(self):
        """Makes an empty bucket, and gives its name."""
        name = f"test-{uuid.uuid4().hex[:12]}"
        reply = self.request("PUT", f"/{name}")
        if reply.status != 200:
            raise OSError(f"cannot make a bucket: HTTP {reply.status} {reply.body!r}")
        return name


class Server(Endpoint):
    """`kind` is "minio" or "moto". moto checks neither keys nor regions."""

    def __init__(self, port, kind, certificates):
        super().__init__(port, certificates)
        self.kind = kind

    def sync(self, source, destination):
        """Makes one folder or s3:// prefix a copy of another, with rclone."""
        remote = {"TYPE": "s3", "PROVIDER": "Minio", "ENDPOINT": self.url, "REGION": REGION}
        remote |= {"ACCESS_KEY_ID": ACCESS_KEY, "SECRET_ACCESS_KEY": SECRET_KEY}
        variables = {f"RCLONE_CONFIG_SERVER_{name}": value for name, value in remote.items()}
        places = [str(place).replace("s3://", "server:") for place in (source, destination)]
        command = [shutil.which("rclone"), "sync", "--quiet", "--config", "", *places]
        variables["AWS_CA_BUNDLE"] = ""  # rclone fails on it, and takes SSL_CERT_FILE.
        subprocess.run(command, env=self.environment | variables, check=True)


def _choose_server(port, tls):
    wanted = os.environ.get("RAMET_MINIO") or "minio"
    minio = shutil.which(wanted)
    if minio:
        address = f"{HOST}:{port}"
        program = os.path.abspath(minio)
        return "minio", [program, "server", "--quiet", "--address", address, "-S", ".", "data"]
    if not importlib.util.find_spec("moto"):
        raise NoServerError("no S3 server: set RAMET_MINIO to MinIO's program, or install moto")
    warnings.warn(f"MinIO was not found as {wanted}, so S3 is played by moto", stacklevel=4)
    files = ["-c", "public.crt", "-k", "private.key"] if tls else []
    return "moto", [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port), *files]


def _wait_until_ready(server, process, log):
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if server.request("GET", "/").status == 200:
                return
        time.sleep(0.05)
    raise OSError(f"{server.kind} did not start:\n{log.read_text()}")


@contextlib.contextmanager
def start_server(tls=False):
    """Runs MinIO ($RAMET_MINIO, or else from PATH), or moto with a warning. Yields a `Server`."""
    with socket.create_server((HOST, 0)) as spare:
        port = spare.getsockname()[1]
    kind, command = _choose_server(port, tls)
    if setpriv := shutil.which("setpriv"):  # The server then ends even if this process crashes.
        command = [setpriv, "--pdeathsig", "KILL", *command]
    with tempfile.TemporaryDirectory(prefix="ramet-s3-") as folder:
        certificates = Certificates(Path(folder)).issue() if tls else None
        variables = {
            "PATH": os.defpath,
            "HOME": folder,
            "AWS_EC2_METADATA_DISABLED": "true",
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_SITE_REGION": REGION,
            "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{base64.b64encode(bytes(32)).decode()}",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CI_CD": "on",  # Reserves less memory.
        }
        log = Path(folder, "log")
        with log.open("wb") as out:
            process = subprocess.Popen(command, cwd=folder, env=variables, stdout=out, stderr=out)
        try:
            server = Server(port, kind, certificates)
            _wait_until_ready(server, process, log)
            yield server
        finally:
            process.kill()
            process.wait()


@dataclass(frozen=True)
class Faults:
    """The chance of each fault. A request meets at most one, and only one that S3 could show it."""

    drop: float = 0  # The request takes effect, and the connection closes without a reply.
    delay: float = 0  # The request is held up for a while.
    cut: float = 0  # The reply's body stops half way.
    conflict: float = 0  # 409, for a conditional write.
    internal_error: float = 0  # 500, although the request took effect.
    slow_down: float = 0  # 503.
    error_in_200: float = 0  # For a POST, such as completing an upload.


@dataclass
class Request:
    """Times are those of `time.monotonic()`, and `end` is when the reply was ready."""

    method: str
    path: str
    query: str
    headers: dict[str, str]  # With names in lower case.
    start: float
    end: float | None = None
    fault: str | None = None
    status: int | None = None
    reply_bytes: int = 0


def round_trips(requests):
    """The length of the longest chain of requests in which each starts after the last has ended."""
    count, free = 0, float("-inf")
    for request in sorted((r for r in requests if r.end is not None), key=lambda r: r.end):
        if request.start >= free:
            count, free = count + 1, request.end
    return count


_ERRORS = {
    "conflict": (409, "ConditionalRequestConflict"),
    "internal_error": (500, "InternalError"),
    "slow_down": (503, "SlowDown"),
    "error_in_200": (200, "InternalError"),
}


def error_reply(status, code, message="Injected by the proxy."):
    body = f"  <Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Reply(status, [], body.encode())


_HUNG_UP = (ConnectionError, ssl.SSLError)


class _Handler(http.server.BaseHTTPRequestHandler):
    """One client's connection, with one of its own to the server."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.upstream = self.server.proxy.target.connect()
        with contextlib.closing(self.upstream), contextlib.suppress(*_HUNG_UP):
            super().handle()

    def forward(self, request, body):
        headers = {name: value for name, value in request.headers.items() if name != "expect"}
        if self.server.proxy.ignore_conditions and "if-none-match" in headers:
            # The condition was signed, so leaving it out takes a new signature.
            headers = _signed_headers(self.command, self.path, headers["host"], body)
        try:
            return _exchange(self.upstream, self.command, self.path, headers, body or None)
        except _HUNG_UP:  # The server has closed the kept connection.
            self.upstream.close()
            return _exchange(self.upstream, self.command, self.path, headers, body or None)

    def send_reply(self, reply, cut):
        self.send_response_only(reply.status)
        length = str(len(reply.body))
        for name, value in reply.headers:
            if name.lower() == "content-length":
                length = value  # That of a HEAD is not its body's.
            elif name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", length)
        self.end_headers()
        self.wfile.write(reply.body[: len(reply.body) // 2] if cut else reply.body)

    def relay(self):
        proxy = self.server.proxy
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(
            self.command, urllib.parse.unquote(path), query, headers, time.monotonic()
        )
        length = int(headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        time.sleep(proxy.admit(request))
        fault = request.fault
        if fault in ("conflict", "slow_down", "error_in_200"):
            reply = error_reply(*_ERRORS[fault])
        else:
            reply = proxy.rule(request, lambda: self.forward(request, body))
            if fault == "internal_error":
                reply = error_reply(*_ERRORS[fault])
        request.status, request.reply_bytes = reply.status, len(reply.body)
        request.end = time.monotonic()
        if fault != "drop":
            self.send_reply(reply, cut=fault == "cut")
        self.close_connection |= fault in ("drop", "cut")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class _Listener(http.server.ThreadingHTTPServer):
    request_queue_size = 1024


class Proxy(Endpoint):
    """Stands before `target` while in a `with` block, on threads of this process.

    `faults`, `latency` (seconds added to every request), `longest_delay` and `ignore_conditions`
    may be changed at any time. `requests` lists what came, in order. The seed fixes the series of
    faults; which request meets which also depends on their order of arrival.

    Set `rule(request, forward)` to play another service. It gives the reply, and `forward()` gives
    the target's.
    """

    def __init__(
        self, target, faults=None, *, seed=0, latency=0, longest_delay=0.1, ignore_conditions=False
    ):
        self._listener = _Listener((HOST, 0), _Handler)
        self._listener.proxy = self
        super().__init__(self._listener.server_address[1], target.certificates)
        if target.certificates:
            self._listener.socket = target.certificates.context(
                ssl.PROTOCOL_TLS_SERVER
            ).wrap_socket(self._listener.socket, server_side=True, do_handshake_on_connect=False)
        self.rule = lambda request, forward: forward()
        self.target = target
        self.faults = faults or Faults()
        self.latency = latency
        self.longest_delay = longest_delay
        self.ignore_conditions = ignore_conditions
        self.requests = []
        self._random = random.Random(seed)
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._listener.shutdown()
        self._listener.server_close()

    def take_requests(self):
        """The requests since the last call."""
        with self._lock:
            taken, self.requests = self.requests, []
        return taken

    def admit(self, request):
        """Records a request and chooses its fault. Gives the seconds to hold it."""
        chances = dataclasses.asdict(self.faults)
        if request.method != "PUT" or "if-none-match" not in request.headers:
            del chances["conflict"]
        if request.method != "POST":
            del chances["error_in_200"]
        weights = [*chances.values(), max(0, 1 - sum(chances.values()))]
        with self._lock:
            self.requests.append(request)
            [request.fault] = self._random.choices([*chances, None], weights)
            delay = self._random.uniform(0, self.longest_delay)
        return self.latency + (delay if request.fault == "delay" else 0)
