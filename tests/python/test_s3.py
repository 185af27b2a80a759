"""Stores on S3: bad settings, secrets, large payloads, maintenance, and moves to and from disks."""

import io
import random
import socket
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from s3_server import ACCESS_KEY, HOST, SECRET_KEY

import ramet

KEYS = {"access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY}
NO_KEYS = {"aws_access_key_id": None, "aws_secret_access_key": None}
NOW = {"older_than": timedelta(0), "grace": timedelta(0)}


@pytest.fixture
def minio(s3_server):
    if s3_server.kind != "minio":
        pytest.skip("moto checks neither keys nor regions")


def rows(keys):
    """With inline and packed payloads."""
    return [{"id": k, "v": random.Random(k).randbytes(9000 if k % 2 else 9)} for k in keys]


def read(store):
    return store["t"].scan(["id", "v"]).to_pylist()


def fill(store):
    """Leaves segments, packs, a tag, a branch, and rows that are still in the log."""
    table = store.create_table("t", rows(range(20)), key="id", blobs=["v"])
    store.flush()
    store.tag("first")
    with store.fork("trial") as trial:
        trial["t"].delete(where="id >= 5")
    table.insert(rows([20]))
    table.insert(rows([21]))
    return store


def assert_filled(store, count):
    assert read(store) == rows(range(count))
    assert read(store.at("first")) == rows(range(20))
    assert read(store.at("trial")) == rows(range(5))
    store.verify()


@pytest.mark.usefixtures("minio")
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"aws_access_key_id": "nobody"}, "does not know the access key id"),
        ({"aws_secret_access_key": "wrong-secret"}, "the secret access key is wrong"),
        ({"aws_region": "eu-west-1"}, "in the region us-east-1, not eu-west-1"),
        ({"aws_session_token": "wrong-token"}, "token"),
    ],
)
def test_a_wrong_setting_is_named_without_retries_or_secrets(open_s3, proxy, settings, message):
    with pytest.raises(ramet.StorageError, match=message) as caught:
        open_s3(via=proxy, settings=settings)
    assert len(proxy.requests) <= 3  # Those that begin an opening together.
    assert not any(text in str(caught.value) for text in (SECRET_KEY, "wrong-"))


def test_a_missing_bucket_is_named(open_s3, proxy):
    with pytest.raises(ramet.StorageError, match='the bucket "absent" does not exist'):
        open_s3("s3://absent/store", via=proxy)
    assert len(proxy.requests) <= 3


def test_an_unreachable_endpoint_is_named_after_a_few_attempts(open_s3, io_delta):
    with socket.socket() as deaf, io_delta() as used:
        deaf.bind((HOST, 0))
        endpoint = f"http://{HOST}:{deaf.getsockname()[1]}"
        with pytest.raises(ramet.StorageError, match=f"{endpoint} is unreachable"):
            open_s3(settings={"aws_endpoint": endpoint})
    assert used["requests"] <= 15


def test_no_secret_is_stored_or_shown(open_s3, s3_server, s3_back_end, s3_uri, tmp_path):
    outside = f"{s3_back_end.root}/outside"
    s3_server.request("PUT", outside.removeprefix("s3:/") + "/photo", b"pixels")
    store = fill(open_s3(disk_cache=tmp_path / "cache", allow_external=outside))
    store["t"].insert({"id": -1, "v": ramet.External(f"{outside}/photo")})
    clone = store.clone(f"{s3_uri}-clone")
    assert clone["t"].get_blobs([-1, 1], "v") == [b"pixels", rows([1])[0]["v"]]

    shown = [clone, store, store["t"], store["t"].info(), store.log(), store.stats(), store.pins()]
    s3_server.sync(s3_back_end.root, tmp_path / "bucket")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert outside.encode() in stored
    for secret in (SECRET_KEY, ACCESS_KEY):
        assert secret not in repr(shown)
        assert secret.encode() not in stored


@pytest.mark.usefixtures("minio")
def test_credentials_are_fetched_again_when_they_expire_or_are_refused(open_s3):
    fill(open_s3())
    past = datetime.now(UTC) - timedelta(minutes=1)
    answers = [KEYS | {"expires": past}, KEYS | {"secret_access_key": "revoked"}, KEYS]
    # Requests that are sent together may each ask.
    store = open_s3(settings=NO_KEYS, credentials=lambda: answers.pop(0) if answers else KEYS)
    store["t"].insert(rows([22]))
    assert read(store) == rows(range(23))
    assert answers == []


def test_botocore_and_the_environment_each_give_working_keys(open_s3, s3_uri):
    fill(open_s3(settings=NO_KEYS, credentials="botocore"))
    with ramet.open(s3_uri) as store:
        assert_filled(store, 22)


def test_a_large_payload_goes_up_in_parts_and_is_read_by_range(open_s3, proxy):
    payload = random.Random(1).randbytes(12 << 20)
    store = open_s3(via=proxy, settings={"part_size": 5 << 20})
    store.create_table("t", {"id": 1, "v": io.BytesIO(payload)}, key="id")
    parts = [r for r in proxy.take_requests() if "partNumber" in r.query]
    assert sorted(int(r.headers["content-length"]) >> 20 for r in parts) == [2, 5, 5]

    table = open_s3(via=proxy)["t"]
    assert table.get_blob(1, "v") == payload
    with table.open_blob(1, "v") as file:
        proxy.take_requests()
        file.seek((10 << 20) - 50)
        assert file.read(100) == payload[(10 << 20) - 50 :][:100]
    assert sum(request.reply_bytes for request in proxy.requests) <= 2 << 20


def test_cleanup_deletes_what_nothing_needs_and_a_sleeping_writer_goes_on(
    open_s3, s3_server, s3_uri, tmp_path
):
    store = open_s3(auto_maintain=False)
    table = store.create_table("t", rows(range(10)), key="id", blobs=["v"])
    store.flush()
    sleeper = open_s3()["t"]
    table.delete(where="id < 10")
    table.stage(rows(range(50, 60)))
    table.insert(rows(range(10, 20)))
    store.compact()
    s3_server.sync(s3_uri, tmp_path)
    assert len(list(tmp_path.glob("_blobs/*"))) == 3

    store.cleanup(**NOW)
    s3_server.sync(s3_uri, tmp_path)
    assert [len(list(tmp_path.glob(f"{folder}/*"))) for folder in ("_blobs", "data")] == [1, 1]
    with pytest.raises(ramet.ExpiredError):
        store.at(1)
    sleeper.insert(rows([20]))
    assert read(open_s3()) == rows(range(10, 21))
    store.verify()


def test_clones_cross_between_s3_and_a_disk(open_s3, s3_uri, tmp_path):
    source = fill(open_s3())
    source.clone(tmp_path / "shallow").close()
    with source.clone(tmp_path / "deep", deep=True) as deep:
        deep.clone(f"{s3_uri}-back", deep=True).close()
    source["t"].delete(where="id >= 0")
    source.compact()
    source.cleanup(**NOW)
    for place in (tmp_path / "shallow", tmp_path / "deep", f"{s3_uri}-back"):
        clone = open_s3(place)
        assert read(clone) == rows(range(22))
        clone.verify()


def test_verify_names_a_damaged_object(open_s3, s3_server, s3_uri, tmp_path):
    fill(open_s3()).close()
    s3_server.sync(s3_uri, tmp_path)
    (pack,) = tmp_path.glob("_blobs/*")
    target = f"{s3_uri.removeprefix('s3:/')}/_blobs/{pack.name}"
    s3_server.request("PUT", target, pack.read_bytes()[::-1])
    with pytest.raises(ramet.CorruptError) as caught:
        open_s3().verify()
    assert pack.name in repr(caught.value.report)


@pytest.mark.parametrize("start", ["disk", "s3"])
def test_a_synced_store_opens_and_takes_writes_there_and_back(
    open_s3, s3_server, s3_uri, tmp_path, start
):
    here, there = (tmp_path, s3_uri) if start == "disk" else (s3_uri, tmp_path)
    fill(open_s3(here)).close()
    for count in (22, 23, 24):
        s3_server.sync(here, there)
        with open_s3(there, create=False) as store:
            assert_filled(store, count)
            store["t"].insert(rows([count]))
            store.tag(f"at-{count}")
            store.create_table(f"more{count}", pa.table({"x": range(5000)}))
        with open_s3(there) as store:
            assert_filled(store, count + 1)
            assert read(store.at(f"at-{count}")) == rows(range(count + 1))
            assert len(store[f"more{count}"]) == 5000
        here, there = there, here
