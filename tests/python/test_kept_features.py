"""The kept store of format 4, which has each entry of `new_features` on a branch of that name.

Run this file as a script to write the store, if there is none. A released one is never changed.
"""

import hashlib
import json
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
from new_features import FEATURES, contents

import ramet

KEPT = Path(__file__).parents[1] / "compatibility" / "store-4"
NOTED = KEPT.with_suffix(".json")


def summary(store):
    """The number of rows and a digest of them, for each table at each branch and tag."""
    return {
        f"{ref}:{table}": f"{len(rows)} {hashlib.sha256(repr(rows).encode()).hexdigest()[:16]}"
        for (ref, table), rows in contents(store).items()
    }


def write_store(scratch):
    # An erasure takes its keys from every table of that name, so it goes first.
    for name in sorted(FEATURES, key=lambda name: name != "erasure"):
        with (
            ramet.open(scratch / "store", auto_maintain=False) as store,
            store.fork(name) as branch,
        ):
            FEATURES[name][0](branch)
    store = ramet.open(scratch / "store", auto_maintain=False)
    store.create_table("shared", [{"id": 1, "data": b"pushed" * 2000}], key="id", blobs=["data"])
    store.tag("pushed", message="A tag's message")
    store.push()
    with ramet.open(scratch / "store-hub").clone(scratch / "other", track=True) as other:
        other["shared"].insert({"id": 2, "data": b"pulled" * 2000}, message="From another copy")
        other.push()
    store.pull()
    NOTED.write_text(json.dumps(summary(store), indent=2) + "\n")
    store.close()
    shutil.copytree(scratch / "store", KEPT, ignore=shutil.ignore_patterns("lock", "reserve"))


@pytest.fixture
def kept(tmp_path):
    return shutil.copytree(KEPT, tmp_path / "store")


def check_store(path):
    with ramet.open(path, create=False, auto_maintain=False) as store:
        assert summary(store) == json.loads(NOTED.read_text())
        found = store.at("text_index_with_a_language")["t"].search(query='"runs dog"')
        assert found["body"].to_pylist() == ["running dogs"]
        found = store.at("text_index_of_lists")["t"].search(text="hen")
        assert found["tags"].to_pylist() == [["red fox", "hen"]]
        found = store.at("vector_index")["t"].search([700 % 37, 700 % 41, 700], k=1)
        assert found["_distance"].to_pylist() == [0]
        assert store.at("spanning_key_index")["t"].get(70) == {"id": 70}
        assert (
            store.at("blob_leaves")["t"].scan(["frames"]).to_pylist()[0]["frames"][0] == b"y" * 5000
        )
        assert store.at("erasure")["t"].scan().to_pylist() == [{"id": 1}]
        assert [erasure["finished"] for erasure in store.erasures()] == [True]
        assert store.at("origin/main")["shared"].get_blob(2, "data") == b"pulled" * 2000
        assert {tag["name"]: tag["message"] for tag in store.tags()}["pushed"] == "A tag's message"
        assert len(store.pins()) == 2
        store.verify()


def test_it_reads_whole(kept):
    assert json.loads((kept / "ramet.json").read_text())["format_version"] == 4
    check_store(kept)
    assert "From another copy" in [commit["message"] for commit in ramet.open(kept).log()]


def test_it_takes_maintenance(kept):
    with ramet.open(kept, auto_maintain=False) as store:
        for branch in store.branches():
            store.branch(branch["name"]).compact()
        store.repack()
        store.cleanup(timedelta(0))
    check_store(kept)


def test_its_derived_column_goes_on(kept):
    table = ramet.open(kept).branch("derived_columns_and_ranged_files")["t"]
    assert table.derive("copy", lambda rows: rows["id"], ["id"]) == {"rows": 11_900}
    assert ramet.open(kept).at("derived_columns_and_ranged_files")["t"].count("copy = id") == 12_000


if __name__ == "__main__" and not KEPT.exists():
    with tempfile.TemporaryDirectory() as scratch:
        write_store(Path(scratch))
