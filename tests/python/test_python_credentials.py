"""Credentials from Python reach the requests, as seen by a loopback server that refuses them."""

import threading
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import ramet

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

KEYS = {"access_key_id": "dummy-id", "secret_access_key": "dummy-secret"}


@pytest.fixture
def requests_with(monkeypatch, tmp_path):
    """A function that opens a store with some credentials, and gives the requests' headers."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "environment-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "environment-secret")
    seen = []

    class Refuse(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers)
            self.send_error(HTTPStatus.FORBIDDEN)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "allow_http": True}

        def requests_with(credentials):
            with pytest.raises(ramet.StorageError):
                ramet.open("s3://bucket/store", storage_options=options, credentials=credentials)
            return seen

        yield requests_with
        server.shutdown()


def test_a_function_gives_the_credentials(requests_with):
    extra = {"session_token": "dummy-token", "expires": datetime.now(UTC) + timedelta(hours=1)}
    headers = requests_with(lambda: KEYS | extra)[0]
    assert "Credential=dummy-id/" in headers["Authorization"]
    assert headers["x-amz-security-token"] == "dummy-token"


def test_botocore_gives_the_credentials(requests_with, monkeypatch):
    session = pytest.importorskip("botocore.session").get_session()
    session.set_credentials("botocore-id", "botocore-secret")
    monkeypatch.setattr("botocore.session.get_session", lambda: session)
    assert "Credential=botocore-id/" in requests_with("botocore")[0]["Authorization"]


@pytest.mark.parametrize(
    ("credentials", "error", "message"),
    [
        (lambda: 1 / 0, ZeroDivisionError, "zero"),
        (dict, ramet.InvalidError, "must give a dict"),
        (lambda: KEYS | {"access_key_id": "x" * 256}, ramet.InvalidError, "longer than"),
    ],
)
def test_a_failing_function_is_reported(requests_with, credentials, error, message):
    with pytest.raises(error, match=message):
        requests_with(credentials)
