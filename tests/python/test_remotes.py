"""Tracking clones, fetch, pull and push."""

import random
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from format_mirrors import SharedReader

import ramet

NOW = {"older_than": timedelta(0), "grace": timedelta(0)}


def payload(n, size=6000):
    return random.Random(n).randbytes(size)


def row(n, label="x", size=6000):
    return {"id": n, "label": label, "data": payload(n, size)}


def rows(store):
    return store["t"].scan(["id", "label", "data"]).to_pylist()


def standing(store):
    return [(entry["ahead"], entry["behind"]) for entry in store.stats()["tracking"]]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def hub(open_store):
    hub = open_store(sync=False)
    hub.create_table("t", [row(n) for n in range(3)], key="id", blobs=["data"])
    hub.flush()
    return hub


@pytest.fixture
def ann(hub, tmp_path):
    with hub.clone(tmp_path / "ann", track=True) as ann:
        yield ann


@pytest.fixture
def bob(hub, tmp_path):
    with hub.clone(tmp_path / "bob", track=True) as bob:
        yield bob


def test_two_people_share_rows_and_commits_through_a_conflict(hub, ann, bob, open_store):
    first = ann["t"].upsert([row(0, "ann"), row(7)], author="ann", message="Hers")
    assert standing(ann) == [(1, 0)] and 6000 < ann.push()["bytes"] < 12_000
    assert standing(ann) == [(0, 0)] and ann.push()["bytes"] == 0
    second = bob["t"].upsert([row(0, "bob"), row(8)])
    with pytest.raises(ramet.ConflictError, match="pull"):
        bob.push()
    with pytest.raises(ramet.ConflictError) as caught:
        bob.pull()
    assert [(c["ours"], c["theirs"]) for c in caught.value.conflicts] == [("bob", "ann")]
    assert standing(bob) == [(1, 1)]
    bob.pull(on_conflict="theirs")
    bob.push()
    assert ann.pull()["commit"] and ann.pull()["commit"] is None
    for copy in (open_store(uri) for uri in (hub.uri, ann.uri, bob.uri)):
        assert rows(copy) == rows(bob) and len(rows(copy)) == 5
        log = {commit["id"]: commit for commit in copy.log()}
        assert second.id in log and log[first.id]["message"] == "Hers"
        assert rows(copy.at(first.id[-12:])) == rows(ann.at(first.version))
        copy.verify()


def test_work_goes_on_through_cleanups_everywhere(hub, ann, bob):
    for n in range(10, 14):
        for copy in (ann, bob):
            copy["t"].upsert(row(n + 100 * (copy is bob)))
            copy.compact()
            copy.cleanup(**NOW)
            copy.pull()
            copy.push()
            hub.cleanup(**NOW)
    ann.pull()
    assert rows(ann) == rows(bob) == rows(hub) and len(rows(hub)) == 11
    for copy in (ann, bob, hub):
        copy.cleanup(**NOW)
        copy.verify()


def test_pushing_all_to_an_empty_place_makes_a_backup(hub, store_uri, open_store, tmp_path):
    hub.tag("v1", message="First")
    hub.fork("side")["t"].delete(keys=[1])
    hub["t"].upsert(row(5))
    hub.cleanup(**NOW)
    hub.add_remote("backup", store_uri + "-backup")
    assert hub.push("backup", all=True)["branches"] == ["main", "side"]
    again = open_store(store_uri + "-backup").clone(tmp_path / "again", track=True)
    for ref in ("main", "side", "v1"):
        assert rows(again.at(ref)) == rows(hub.at(ref))
    assert again.tags()[0]["message"] == "First" and rows(again.at("origin/side"))
    assert rows(again.clone(tmp_path / "shallow")) == rows(hub)
    assert rows(again.clone(tmp_path / "deep", deep=True)) == rows(hub)
    again.verify()


def test_one_tag_on_two_commits_is_a_conflict(ann, bob):
    ann["t"].delete(keys=[0])
    ann.tag("v1"), ann.push(), bob.tag("v1")
    with pytest.raises(ramet.ConflictError, match="v1"):
        bob.fetch()


@pytest.mark.disk_only
@pytest.mark.parametrize("folder", ["data", "index", "_blobs"])
def test_a_damaged_remote_changes_nothing(hub, ann, tmp_path, folder):
    old = set((tmp_path / "store" / folder).iterdir())
    hub["t"].upsert([row(n, size=50_000) for n in range(20, 40)])
    hub.flush()
    for path in set((tmp_path / "store" / folder).iterdir()) - old:
        data = bytearray(path.read_bytes())
        data[len(data) // 3] ^= 1
        path.write_bytes(data)
    with pytest.raises(ramet.CorruptError):
        ann.pull()
    assert len(rows(ann)) == len(rows(ann.at("origin/main"))) == 3
    ann.verify()


@pytest.mark.disk_only
def test_a_failed_push_changes_no_ref_and_the_next_sends_the_rest(hub, ann, tmp_path):
    def files(store):
        return {path.name for path in (tmp_path / store).glob("[d_]*/*")}

    for n in range(10, 14):
        ann["t"].upsert(row(n, size=600_000))
        ann.flush()
    last = tmp_path / "ann" / "_blobs" / max(n for n in files("ann") if n.endswith(".blob"))
    last.rename(tmp_path / "away")
    with pytest.raises(ramet.Error):
        ann.push()
    assert len(rows(hub)) == 3
    (tmp_path / "away").rename(last)
    missing = files("ann") - files("store")
    assert ann.push()["files"] == len(missing) <= 4 and rows(hub) == rows(ann)


def test_a_lazy_clone_fetches_what_it_reads_once(hub, tmp_path):
    hub["t"].upsert([row(n, size=100_000) for n in range(300)])
    hub.flush()
    lazy = hub.clone(tmp_path / "lazy", lazy=True)
    before = size_of(tmp_path / "lazy")
    assert before < 700_000  # The log held up to 512 KiB of the payloads, and is history.
    hub["t"].delete(where="true"), hub.compact(), hub.cleanup(**NOW)
    for _ in range(2):
        for n in range(0, 300, 30):
            assert lazy["t"].get(n, ["data"])["data"] == payload(n, 100_000)
        assert size_of(tmp_path / "lazy") - before == 1_000_000


@pytest.mark.disk_only
def test_a_lazy_clone_follows_a_remote_that_moves(hub, tmp_path):
    hub["t"].upsert(row(9, size=1_000_000))
    with hub.clone(tmp_path / "lazy", lazy=True) as lazy:
        with pytest.raises(ramet.InvalidError, match="add it again"):
            lazy.remove_remote("origin")
        lazy.add_remote("origin", shutil.move(hub.uri, tmp_path / "moved"))
    assert ramet.open(tmp_path / "lazy")["t"].get_blob(9, "data") == payload(9, 1_000_000)


@pytest.mark.disk_only
def test_a_clone_of_a_lazy_clone_must_be_deep(hub, tmp_path):
    hub["t"].upsert(row(9, size=1_000_000))
    lazy = hub.clone(tmp_path / "lazy", lazy=True)
    for kind in {}, {"track": True}, {"lazy": True}:
        with pytest.raises(ramet.InvalidError, match="is a lazy clone"):
            lazy.clone(tmp_path / "next", **kind)
    lazy.clone(tmp_path / "next", deep=True).close()
    assert ramet.open(tmp_path / "next")["t"].get_blob(9, "data") == payload(9, 1_000_000)


def test_a_lazy_clone_may_lie_anywhere_and_pushes(hub, store_uri, open_store):
    hub.clone(store_uri + "-lazy", lazy=True).close()
    lazy = open_store(store_uri + "-lazy")
    lazy["t"].upsert(row(7))
    lazy.push()
    assert rows(open_store(lazy.uri)) == rows(hub) == [row(n) for n in (0, 1, 2, 7)]
    lazy.verify()


@pytest.mark.disk_only
def test_a_payload_of_a_small_commit_travels_once(hub, ann, bob, tmp_path):
    def stored(name):
        return sum(size_of(tmp_path / name / folder) for folder in ("_blobs", "index", "branches"))

    before = {name: stored(name) for name in ("store", "bob")}
    for n in range(10, 20):
        ann["t"].upsert(row(n, size=200_000))
        if n % 3 == 0:
            ann.push()
    ann.push(), bob.pull()
    for name, size in before.items():
        assert 2_000_000 < stored(name) - size < 2_200_000
    for commit in ann.log(limit=10):
        assert rows(bob.at(commit["id"])) == rows(ann.at(commit["id"]))
    assert size_of(Path(ann.clone(tmp_path / "lazy", lazy=True).uri)) < 200_000
    bob.verify()


def test_every_small_push_and_idle_pull_takes_few_requests(open_s3, proxy, s3_uri, tmp_path):
    db = open_s3(tmp_path / "db", via=proxy, sync=False, auto_maintain=False)
    db.create_table("t", [row(n, size=100_000) for n in range(50)], key="id", blobs=["data"])
    db.add_remote("origin", s3_uri)
    db.push()
    db["t"].upsert([row(n, payload(n, 900).hex(), 1) for n in range(100, 200)])
    db.push()
    for n in range(36):
        db["t"].upsert({"id": n, "label": str(n)})
        proxy.take_requests()
        db.push()
        sent = proxy.take_requests()
        assert len(sent) <= 25
        assert sum(int(r.headers.get("content-length", 0)) for r in sent) < 100_000
    db["t"].delete(keys=[0]), db.flush(), db.push()
    db["t"].upsert(row(1, "new", 70_000))
    proxy.take_requests()
    assert 70_000 < db.push()["bytes"] < 90_000 and len(proxy.take_requests()) <= 25
    assert db.pull()["commit"] is None and len(proxy.take_requests()) <= 10


def test_a_cleanup_at_home_costs_the_hub_no_history(hub, ann):
    first = ann["t"].upsert(row(5))
    ann.push(), ann.compact(), ann.cleanup(**NOW)
    ann["t"].upsert(row(6))
    ann.push()
    assert first.id in {commit["id"] for commit in hub.log()}


@pytest.mark.disk_only
def test_shared_stores_forget_abandoned_branches(hub, ann, bob):
    for copy in (hub, ann):
        copy.fork("trial")["t"].upsert(row(5))
        copy.fork("kept")["t"].upsert(row(6 + (copy is ann)))
        copy.merge("kept"), copy.delete_branch("kept")
        if copy is hub:
            bob.fetch(), bob.fork("mine", at="origin/trial")
        copy.delete_branch("trial")
    ann.pull(), ann.push(), ann.cleanup(**NOW), hub.cleanup(**NOW)
    names = [branch.name.partition("@")[0] for branch in SharedReader(ann.uri).branches.values()]
    assert "trial" not in names and names.count("kept") == 2
    bob.merge("mine"), bob.pull(), bob.push(), ann.pull()
    assert sorted(r["id"] for r in rows(ann)) == [0, 1, 2, 5, 6, 7]
    hub.verify()


def test_a_pull_fetches_a_base_that_only_the_remote_has(hub, ann, bob):
    hub["t"].upsert(row(5)), ann.pull(), ann["t"].upsert(row(6))
    hub["t"].upsert(row(7)), bob.pull(), bob.cleanup(**NOW)
    bob.add_remote("ann", ann.uri)
    bob.pull("ann")
    assert sorted(r["id"] for r in rows(bob)) == [0, 1, 2, 5, 6, 7]


@pytest.mark.disk_only
@pytest.mark.parametrize("shallow_sends", [True, False])
def test_a_shallow_clone_is_refused_and_a_deep_one_is_not(hub, tmp_path, shallow_sends):
    shallow = hub.clone(tmp_path / "shallow")
    with ramet.open(tmp_path / "far") as far:
        if not shallow_sends:
            far.create_table("u", [{"id": 1}])
    shallow.add_remote("origin", tmp_path / "far")
    with pytest.raises(ramet.UnsupportedError, match="a deep clone of it can"):
        shallow.push() if shallow_sends else shallow.fetch()
    deep = shallow.clone(tmp_path / "deep", deep=True)
    deep.add_remote("origin", tmp_path / "new")
    deep.push()
    assert rows(ramet.open(tmp_path / "new").clone(tmp_path / "next", lazy=True)) == rows(hub)


def test_secrets_are_not_stored(hub):
    with pytest.raises(ramet.InvalidError, match="stored"):
        hub.add_remote("origin", "s3://key:secret@bucket/store")
    assert hub.remotes() == []
