"""Processes write, fork, merge, restore, compact, repack and clean one store, retaining nothing.

Each writer owns some keys of `main` and keeps a model of them, so every acknowledged write can be
checked. Restores happen on private branches, where they undo nobody else's rows.
"""

import collections
import multiprocessing
import os
import random
import time
from datetime import timedelta

import pytest
from test_cleanup import NOW, create, read, rows

import ramet

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
WRITERS = 3
KEYS = 40
LOST_RACE = (ramet.ConflictError, ramet.ExpiredError)


class Writer:
    """Each step either is acknowledged and changes the model, or fails and changes nothing."""

    def __init__(self, store, index, seed):
        self.store = store
        self.name = f"w{index}"
        self.keys = range(index * KEYS, (index + 1) * KEYS)
        self.random = random.Random(f"{seed}/{index}")
        self.model = {}

    def some_keys(self):
        return self.random.sample(self.keys, self.random.choice([1, 3, 30]))

    def upsert(self, store, model):
        # Few values of x, so that payloads recur and are shared.
        x, size = self.random.randrange(3), self.random.choice([50, 9000, 60_000])
        new = rows(self.some_keys(), x, size)
        store["t"].upsert(new)
        model.update((row["id"], row) for row in new)

    def update(self, store, model):
        x, keys = self.random.randrange(100), self.some_keys()
        store["t"].update({"x": x}, where=f"id IN ({', '.join(map(str, keys))})")
        model.update((key, model[key] | {"x": x}) for key in keys if key in model)

    def delete(self, store, model):
        keys = self.some_keys()
        store["t"].delete(keys=keys)
        for key in keys:
            model.pop(key, None)

    def change(self, store, model):
        self.random.choice([self.upsert, self.upsert, self.update, self.delete])(store, model)

    def check(self, store, model):
        mine = [row for row in read(store) if row["id"] in self.keys]
        assert mine == [model[key] for key in sorted(model)]

    def write(self):
        self.change(self.store, self.model)

    def read(self):
        self.check(self.store, self.model)

    def merge(self):
        branch, model = self.store.fork(self.name), dict(self.model)
        try:
            self.change(branch, model)
            self.store.merge(self.name)
            self.model = dict(model)
            self.change(branch, model)
            self.random.choice([branch.compact, branch.repack, branch.flush])()
            self.store.merge(self.name)
            self.model = model
        finally:
            self.store.delete_branch(self.name)

    def restore(self):
        branch, model = self.store.fork(self.name), dict(self.model)
        try:
            self.change(branch, model)
            version = branch.version
            self.change(branch, dict(model))
            branch.compact()
            branch.restore(version)
            self.check(branch, model)
            self.store.merge(self.name)
            self.model = model
        finally:
            self.store.delete_branch(self.name)


def keep_doing(steps, chooser, until):
    """Takes random steps until the time is up and each has succeeded."""
    done = collections.Counter()
    while time.monotonic() < until or len(done) < len(steps):
        name = chooser.choice(list(steps))
        try:
            steps[name]()
            done[name] += 1
        except LOST_RACE:
            continue
    return done


def work(open_store, index, seed, until, results):
    with open_store() as store:
        writer = Writer(store, index, seed)
        if index < WRITERS:
            steps = {name: getattr(writer, name) for name in ("write", "read", "merge", "restore")}
        else:
            grace = NOW if index % 2 else timedelta(days=1)
            steps = {
                "compact": store.compact,
                "repack": store.repack,
                "cleanup": lambda: store.cleanup(NOW, grace=grace),
                "du": store.du,
            }
        done = keep_doing(steps, writer.random, until)
    results.send((done, writer.model))


@pytest.mark.parametrize("seconds", [5, pytest.param(120, marks=pytest.mark.long)])
def test_everything_at_once_loses_no_acknowledged_write(open_store, seconds):
    seed = int(os.environ.get("RAMET_TEST_SEED", random.randrange(1 << 32)))
    print(f"seed {seed}")
    create(open_store())
    until = time.monotonic() + seconds
    workers = []
    model = {}
    try:
        for index in range(WRITERS + 2):
            receiver, sender = FORK.Pipe(duplex=False)
            process = FORK.Process(target=work, args=(open_store, index, seed, until, sender))
            process.start()
            sender.close()
            workers.append((process, receiver))
        for _, receiver in workers:
            done, acknowledged = receiver.recv()
            print(dict(done))
            model |= acknowledged
    finally:
        for process, _ in workers:
            process.kill()
            process.join()

    store = open_store()
    store.verify()
    for _ in range(2):  # Ending a deleted branch can leave a lock file for the next.
        store.cleanup(NOW, grace=NOW)
    fresh = open_store()
    fresh.verify()
    assert read(fresh) == [model[key] for key in sorted(model)]
    usage = fresh.du()
    assert usage["historical_bytes"] == usage["pending_bytes"] == usage["reclaimable_bytes"] == 0
