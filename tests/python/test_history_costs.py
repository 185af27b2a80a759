"""Branches, tags and commits by the thousand: nothing pays for those that it does not touch."""

import contextlib
import json
import random
from datetime import timedelta

import pytest
from format_reader import Reader
from test_cleanup import NOW, files

import ramet


def size_of(root):
    return sum(files(root).values())


def format_of(root):
    return json.loads((root / "ramet.json").read_text())["format_version"]


def ids(store):
    return sorted(row["id"] for row in store["t"].scan().to_pylist())


def start(root, **options):
    store = ramet.open(root, sync=False, **options)
    store.create_table("t", [{"id": -1, "x": ""}], key="id")
    return store


def try_and_merge(store, keys):
    for key in keys:
        with store.fork("trial") as trial:
            trial["t"].upsert({"id": key, "x": str(store.version)})
        store.merge("trial")
        store.delete_branch("trial")


def test_what_dead_branches_leave_is_bounded(tmp_path):
    left = []
    with start(tmp_path) as store:
        for _ in range(5):
            try_and_merge(store, range(80))
            store.compact()
            store.cleanup(NOW)
            checkpoints = files(tmp_path / "branches", *(b["id"] for b in store.branches()))
            held = sum(size for path, size in checkpoints.items() if "checkpoints" in path.parts)
            left.append((len(list(tmp_path.glob("branches/*"))), held))
        assert store.log(1)[0]["merged"]["branch"] == "trial"
    assert [folders for folders, _ in left] == [1] * 5
    assert max(held for _, held in left) < 2.1 * left[0][1]
    assert len(Reader(tmp_path).branches) == 2
    with ramet.open(tmp_path) as fresh:
        assert ids(fresh) == list(range(-1, 80))
        fresh.verify()


def test_a_few_dead_branches_or_tags_do_not_raise_the_format(tmp_path):
    with start(tmp_path) as store:
        for key in range(10):
            try_and_merge(store, [key])
            store.tag(f"v{key}")
        store.set_retention(None)
        store.cleanup(NOW)
    assert format_of(tmp_path) == 1


def test_a_round_reads_as_little_after_many(tmp_path, io_delta):
    with start(tmp_path, auto_maintain=False) as store:
        read = []
        for count in (5, 100):
            try_and_merge(store, range(count))
            store.flush()
            with io_delta() as io:
                try_and_merge(store, [-1])
            read.append(io["checkpoint_reads"])
    assert read == [0, 0]


def test_a_chain_of_forks_opens_quickly_and_is_forgotten(tmp_path, io_delta):
    with start(tmp_path) as store:
        store.tag("first")
        last = store.fork("b0")
        for number in range(1, 300):
            with last:
                last["t"].insert({"id": number})
                last = last.fork(f"b{number}")
            store.delete_branch(f"b{number - 1}")
        last.close()
        with io_delta() as io:
            ramet.open(tmp_path, branch="b299").close()
        assert io["lists"] < 100
        store.cleanup(NOW)
    assert len(Reader(tmp_path).branches) == 4
    with ramet.open(tmp_path, branch="b299") as fresh:
        assert ids(fresh.at(1)) == [-1]
        assert fresh.branches()[1]["parent"] == "b298"
        fresh.branch("main").merge("b299")
        assert len(fresh.branch("main")["t"]) == 300


@pytest.mark.parametrize(("hold", "every"), [("tag", 1), ("tag", 10), ("fork", 5)])
def test_cleanup_does_not_multiply_the_rows_of_tagged_commits(tmp_path, hold, every):
    held = range(0, 1000, every)
    with start(tmp_path) as store:
        for key in range(1000):
            store["t"].insert({"id": key, "x": random.Random(key).randbytes(100).hex()})
            if key in held:
                getattr(store, hold)(f"v{key}")
    with ramet.open(tmp_path, sync=False) as store:
        before = files(tmp_path)
        predicted = store.cleanup(NOW, dry_run=True)
        report = store.cleanup(NOW)
    assert predicted == report | {"dry_run": True}
    saved = {
        path: size
        for path, size in files(tmp_path, "branches").items()
        if path.parent.name != "log"
    }
    assert sum(saved.values()) < 1.5 * sum(before.values())
    assert hold == "fork" or size_of(tmp_path) < 2 * sum(before.values())
    assert (report["files_written"], report["bytes_written"]) == (len(saved), sum(saved.values()))
    reader = Reader(tmp_path)
    with ramet.open(tmp_path) as fresh:
        for key in held[:: len(held) // 7]:
            assert ids(fresh.at(f"v{key}")) == list(range(-1, key + 1))
            assert reader.state(f"v{key}").version == key + 2
        fresh.verify()


def test_a_trail_keeps_nothing_after_its_last_tag(open_store):
    store = open_store(sync=False)
    store.create_table("t", [{"id": -1, "x": ""}], key="id")
    for key in range(20):
        store["t"].insert({"id": key, "x": "big" * 20_000 if key == 19 else ""})
        store.tag(f"v{key}")
    store["t"].delete(keys=[19])
    store.compact()
    store.cleanup(NOW)
    before = store.du()["metadata_bytes"]
    for key in (0, 7, 19):
        store.delete_tag(f"v{key}")
    store.cleanup(NOW)
    assert store.du()["metadata_bytes"] < before - 40_000
    fresh = open_store()
    with pytest.raises(ramet.ExpiredError):
        fresh.at(9)
    assert ids(fresh.at(10)) == list(range(-1, 9))
    assert [commit["version"] for commit in fresh.at("v18").log()] == [20]
    fresh.fork("again", "v12")["t"].insert({"id": 99})
    assert ids(open_store(branch="again")) == [*range(-1, 13), 99]


class Twins:
    """Does the same to a store that is cleaned and to one that never is."""

    def __init__(self, root, seed):
        self.random = random.Random(seed)
        self.stores = [start(root / name, auto_maintain=False) for name in ("cleaned", "whole")]
        self.stores[0].set_retention(timedelta(days=1))
        self.branches, self.tags, self.from_tags = ["main"], [], False

    def on(self, branch, action):
        """False if the cleaned store refuses, which it may only once a tag has been drawn on."""
        try:
            action(self.stores[0].branch(branch))
        except ramet.ExpiredError:
            assert self.from_tags
            return False
        action(self.stores[1].branch(branch))
        cleaned, whole = (store.branch(branch)["t"].scan().to_pylist() for store in self.stores)
        assert sorted(map(str, cleaned)) == sorted(map(str, whole))
        return True

    def step(self, name, use_tags):
        pick = self.random.choice
        branch, other = pick(self.branches), pick(self.branches + self.tags * use_tags)
        row = {"id": self.random.randrange(4), "x": pick("abc")}
        action = pick(
            ["write"] * 5 + ["merge"] * 6 + ["fork", "delete", "clean"] * 2 + ["tag", "restore"]
        )
        self.from_tags |= other in self.tags and action in ("merge", "fork", "restore")
        if action == "write":
            self.on(branch, lambda store: store["t"].upsert(row))
        elif action == "merge":
            self.on(branch, lambda store: store.merge(other, on_conflict="ours"))
        elif action == "restore":
            self.on(branch, lambda store: store.restore(other))
        elif action == "fork" and len(self.branches) < 5:
            self.on(branch, lambda store: store.fork(name, other))
            self.branches.append(name)
        elif action == "delete" and branch != "main":
            self.on("main", lambda store: store.delete_branch(branch))
            self.branches.remove(branch)
        elif action == "tag":
            self.on(branch, lambda store: store.tag(name))
            self.tags.append(name)
            if len(self.tags) > 2:
                oldest = self.tags.pop(0)
                self.on("main", lambda store: store.delete_tag(oldest))
        elif action == "clean":
            self.stores[0].cleanup(NOW)


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.long) for n in range(2, 30))]
)
def test_forgetting_branches_changes_no_merge(tmp_path, seed):
    twins = Twins(tmp_path, seed)
    with contextlib.ExitStack() as stack:
        for store in twins.stores:
            try_and_merge(stack.enter_context(store), [-1] * 50)
        for number in range(500):
            twins.step(f"n{number}", use_tags=seed % 2)
        twins.stores[0].verify()
    cleaned, whole = (len(Reader(tmp_path / name).branches) for name in ("cleaned", "whole"))
    assert cleaned < whole - 50
