"""What buckets and services may ask for: encryption, a payer, checksums, equal parts."""

import base64
import io
import random
import re
from datetime import timedelta

import pytest
from s3_server import ACCESS_KEY, KMS_KEY, SECRET_KEY, Reply, error_reply

import ramet

PART = 5 << 20
SSE = "x-amz-server-side-encryption"
CUSTOMER_KEY = base64.b64encode(bytes(range(32))).decode()
NO_KEYS = {"aws_access_key_id": None, "aws_secret_access_key": None}
DENIED = error_reply(403, "AccessDenied")


def use(open_s3, proxy, settings, size=PART + 1):
    """Makes every kind of request, and reads back through a fresh handle."""
    payload = random.Random(1).randbytes(size)
    store = open_s3(via=proxy, settings={"part_size": PART} | settings)
    table = store.create_table("t", {"id": 1, "v": io.BytesIO(payload)}, key="id")
    table.stage({"id": 2, "v": b"never committed"})
    store.flush()
    store.cleanup(older_than=timedelta(0), grace=timedelta(0))
    assert open_s3(via=proxy, settings=settings)["t"].get_blob(1, "v") == payload
    assert {"delete=", "uploads="} <= {request.query for request in proxy.requests}


def begins_object(request):
    return request.query == "uploads=" or (request.method == "PUT" and not request.query)


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        ({"server_side_encryption": "AES256"}, {SSE: "AES256"}),
        (
            {"aws_sse_kms_key_id": KMS_KEY, "aws_sse_bucket_key_enabled": True},
            {SSE: "aws:kms", f"{SSE}-aws-kms-key-id": KMS_KEY, f"{SSE}-bucket-key-enabled": "true"},
        ),
    ],
)
def test_every_new_object_and_nothing_else_asks_for_encryption(open_s3, proxy, settings, headers):
    use(open_s3, proxy, settings)
    for request in proxy.requests:
        sent = {name: value for name, value in request.headers.items() if name.startswith(SSE)}
        assert sent == (headers if begins_object(request) else {})


def test_a_store_under_a_customer_key_opens_only_with_it(open_s3, proxy, s3_server):
    if s3_server.kind != "minio":
        pytest.skip("moto does not encrypt")
    use(open_s3, proxy, {"sse_customer_key_base64": CUSTOMER_KEY})
    wrong = base64.b64encode(bytes(32)).decode()
    for settings in ({}, {"sse_customer_key_base64": wrong}):
        with pytest.raises(ramet.StorageError) as caught:
            open_s3(settings=settings)
        assert wrong not in str(caught.value)


def test_the_requester_pays_for_every_request(open_s3, proxy):
    def rule(request, forward):
        agrees = request.headers.get("x-amz-request-payer") == "requester"
        signed = "x-amz-request-payer" in request.headers["authorization"]
        return forward() if agrees and signed else DENIED

    proxy.rule = rule
    use(open_s3, proxy, {"request_payer": True})
    assert 403 not in {request.status for request in proxy.requests}
    with pytest.raises(ramet.StorageError, match="request_payer"):
        open_s3(via=proxy)


@pytest.mark.parametrize(("settings", "refusals"), [({}, 1), ({"checksum_algorithm": "sha256"}, 0)])
def test_a_bucket_with_object_lock_gets_checksums(open_s3, proxy, settings, refusals):
    needed = "Content-MD5 OR x-amz-checksum- HTTP header is required for Put Object requests"

    def rule(request, forward):
        lacking = request.method == "PUT" and "content-md5" not in request.headers
        return error_reply(400, "InvalidRequest", needed) if lacking else forward()

    proxy.rule = rule
    use(open_s3, proxy, settings)
    assert [request.status for request in proxy.requests].count(400) == refusals


def test_a_service_that_lists_out_of_order_is_refused(open_s3, proxy):
    table = open_s3().create_table("t", {"id": 0}, key="id")
    for key in range(1, 5):
        table.insert({"id": key})

    def rule(request, forward):
        reply = forward()
        entry = re.compile(rb"<Contents>.*?</Contents>", re.S)
        entries = entry.findall(reply.body)
        return Reply(reply.status, reply.headers, entry.sub(lambda _: entries.pop(), reply.body))

    proxy.rule = rule
    with pytest.raises(ramet.UnsupportedError, match="lists objects out of order"):
        open_s3(via=proxy)["t"].count()


def test_a_directory_bucket_is_refused_before_any_request(open_s3, proxy):
    with pytest.raises(ramet.UnsupportedError, match="directory bucket"):
        open_s3("s3://pets--use1-az4--x-s3/store", via=proxy)
    assert proxy.requests == []


@pytest.fixture
def profiles(s3_back_end, tmp_path, monkeypatch):
    """A function that writes the config file. The variables hold keys that do not work."""
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "wrong")
    keys = f"aws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}\n"
    return lambda more="": (tmp_path / "config").write_text(f"[profile work]\n{keys}{more}")


@pytest.mark.parametrize("option", ["profile", "AWS_PROFILE"])
def test_botocore_takes_the_keys_of_the_profile_option(open_s3, proxy, profiles, option):
    profiles()
    open_s3(via=proxy, settings=NO_KEYS | {option: "work"}, credentials="botocore")
    assert all(f"={ACCESS_KEY}/" in r.headers["authorization"] for r in proxy.requests)


@pytest.mark.parametrize("section", ["", "services = mine\n[services mine]\n"])
def test_the_endpoint_that_a_profile_sets_for_s3_wins(
    s3_uri, s3_server, proxy, profiles, monkeypatch, section
):
    profiles(f"endpoint_url = {s3_server.url}\n{section}s3 =\n  endpoint_url = {proxy.url}\n")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3")
    ramet.open(s3_uri, storage_options={"profile": "work"}).close()
    assert proxy.requests


def test_a_token_among_the_options_joins_keys_from_elsewhere(open_s3, proxy):
    proxy.rule = lambda request, forward: DENIED
    with pytest.raises(ramet.StorageError):
        open_s3(via=proxy, settings=NO_KEYS | {"session_token": "mine"})
    assert {request.headers.get("x-amz-security-token") for request in proxy.requests} == {"mine"}


def test_the_proxy_option_carries_requests_unless_their_host_is_excluded(
    open_s3, s3_server, monkeypatch
):
    monkeypatch.delenv("no_proxy")
    # The server refuses to act as a proxy, which shows that it was asked to.
    through = {"proxy_url": f"http://127.0.0.1:{s3_server.port}", "max_retries": 0}
    with pytest.raises(ramet.StorageError, match="unreachable"):
        open_s3(settings=through | {"proxy_excludes": "elsewhere.test"})
    assert open_s3(settings=through | {"proxy_excludes": "127.0.0.1"}).tables() == []
