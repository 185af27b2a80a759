"""Every stored feature survives a push, a pull and a lazy clone, and mirrors are as documented."""

import pytest
from format_columns import xxh3
from format_mirrors import SharedReader
from new_features import FEATURES, contents
from test_format_reader import compare
from test_remotes import NOW, row

import ramet

SEARCHES = {
    "text_index_with_a_language": lambda table: table.search(text="run"),
    "text_index_of_lists": lambda table: table.search(text="fox"),
    "vector_index": lambda table: table.search([3, 3, 3]),
}
ON_S3_TOO = {"blob_leaves", "derived_columns_and_ranged_files"}


def description(store, name):
    tables = {table: store[table].info() for table in store.tables()}
    indexes = {table: (info["indexes"], info["columns"]) for table, info in tables.items()}
    found = SEARCHES[name](store["t"]).to_pylist() if name in SEARCHES else None
    assert found != []
    return contents(store), indexes, found


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[] if n in ON_S3_TOO else pytest.mark.disk_only) for n in FEATURES],
)
def test_a_feature_travels(name, open_store, store_uri, tmp_path):
    home = open_store(tmp_path / "home", sync=False)
    FEATURES[name][0](home)
    home.add_remote("hub", store_uri)
    home.push("hub", all=True)
    hub = open_store()
    whole, lazy = hub.clone(tmp_path / "whole", track=True), hub.clone(tmp_path / "lazy", lazy=True)
    assert description(hub, name) == description(lazy, name) == description(home, name)

    lazy.create_table("lazy", [row(1)], key="id", blobs=["data"])
    whole.create_table("whole", [row(2)], key="id", blobs=["data"])
    for copy in (lazy, whole):
        copy.compact(), copy.pull(), copy.push()
    hub.cleanup(**NOW)
    lazy.pull(), home.pull("hub")
    for copy in (hub, whole, lazy, home):
        copy.cleanup(**NOW)
        assert description(open_store(copy.uri), name) == description(home, name)
        copy.verify()
    reader = SharedReader(whole.uri)
    for ref in [*reader.living(), *reader.tags]:
        compare(reader, reader.state(ref), whole.at(ref))


def test_the_independent_reader_reads_mirrors(tmp_path):
    hub = ramet.open(tmp_path / "hub", sync=False)
    hub.create_table("t", [row(0)], key="id", blobs=["data"])
    ann = hub.clone(tmp_path / "ann", track=True)
    for n in range(1, 4):
        commit = ann["t"].upsert(row(n))
        ann.tag(f"v{n}"), ann.push()
        if n == 2:
            ann.cleanup(**NOW), hub.cleanup(**NOW)
    ann.fork("side")["t"].delete(keys=[1])
    ann.push(all=True)
    bob = hub.clone(tmp_path / "bob", track=True)
    for store in (hub, ann, bob):
        reader = SharedReader(store.uri)
        for ref in [*reader.living(), *reader.tags, *reader.tracks]:
            compare(reader, reader.state(ref), store.at(ref))
    assert reader.seen["anchor"] and reader.seen["piece"]
    assert {name: remote.note for name, remote in reader.remotes.items()} == {"origin": hub.uri}
    ann.cleanup(**NOW)
    reader = SharedReader(ann.uri)
    assert reader.mark(*reader.tags["v3"].point) == xxh3(bytes.fromhex(commit.id)) % 2**32
