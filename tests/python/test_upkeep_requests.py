"""What verifying and repacking cost on S3."""

import random
import re

import pytest

import ramet

COUNT = 3000


def payload(key):
    return random.Random(key).randbytes(5000)


def test_packed_payloads_are_verified_and_moved_in_few_requests(open_s3, io_delta):
    store = open_s3(auto_maintain=False)
    data = [{"id": key, "v": payload(key)} for key in range(COUNT)]
    table = store.create_table("t", data, key="id", blobs=["v"])
    store.flush()
    with io_delta() as io:
        assert store.verify()["payloads"] == COUNT
    assert io["requests"] < 100

    kept = range(0, COUNT, 3)
    table.delete(keys=[key for key in range(COUNT) if key % 3])
    with io_delta() as io:
        assert store.repack()["bytes_moved"] == len(kept) * 5000
    assert io["requests"] < 100
    assert open_s3()["t"].get_blobs(kept, "v") == [payload(key) for key in kept]


def test_damage_among_payloads_that_are_read_together_is_laid_to_the_right_rows(
    open_s3, s3_uri, s3_server
):
    store = open_s3(auto_maintain=False)
    data = [{"id": key, "v": payload(key % 300)} for key in range(400)]
    store.create_table("t", data, key="id", blobs=["v"])
    store.flush()
    root = s3_uri.removeprefix("s3:/")
    listing = s3_server.request("GET", f"{root.removesuffix('/store')}?list-type=2").body.decode()
    for pack in re.findall(r"_blobs/\w+\.blob", listing):
        body = s3_server.request("GET", f"{root}/{pack}").body
        for key in (17, 250):
            body = body.replace(payload(key), bytes(5000))
        s3_server.request("PUT", f"{root}/{pack}", body)
    with pytest.raises(ramet.CorruptError) as caught:
        store.verify()
    problems = caught.value.report["problems"]
    assert sorted(key for problem in problems for key in problem["keys"]) == [17, 250, 317]
