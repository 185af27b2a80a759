"""One store cannot change what another reads, whatever digests its files claim."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

import ramet

COUNT, FORGED = 20_000, 777
CRC32_POLYNOMIAL = 0x1DB710641


def sample():
    values = np.random.default_rng(1).integers(0, 2**63, COUNT)
    return pa.table({"id": range(COUNT), "n": values, "text": [f"w{i}" for i in range(COUNT)]})


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize("order", [("honest", "forged"), ("forged", "honest")])
@pytest.mark.parametrize("by_key", [False, True])
def test_a_footer_with_another_stores_digest_changes_nothing_there(tmp_path, format, order, by_key):
    rows = sample()
    with ramet.open(tmp_path / "honest") as store:
        store.create_table("t", rows, key="id", format=format)
    shutil.copytree(tmp_path / "honest", tmp_path / "forged")
    # This change keeps every CRC, so the copy has another value under the very same footer.
    true = rows["n"][FORGED].as_py()
    held = {"honest": true, "forged": true ^ CRC32_POLYNOMIAL}
    (path,) = tmp_path.glob("forged/data/*")
    old, new = (value.to_bytes(8, "little") for value in held.values())
    path.chmod(0o644)
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    for name in order * 2:
        with ramet.open(tmp_path / name) as store:
            table = store["t"]
            found = table.get(FORGED) if by_key else table.scan().to_pylist()[FORGED]
            assert found["n"] == held[name]


def test_a_copy_reads_its_own_sidecars(tmp_path, io_delta):
    with ramet.open(tmp_path / "a") as store:
        table = store.create_table("t", sample(), key="text")
        table.create_index("n")
        table.create_index("text", kind="text")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    read = []
    for name in "ab":
        with ramet.open(tmp_path / name) as store, io_delta() as used:
            assert store["t"].count("n = ?", [store["t"].get("w5")["n"]]) == 1
            assert len(store["t"].search(text="w7")) == 1
        read.append(used["index_read_bytes"])
    assert read[0] == read[1] > 0


def test_clones_and_stores_with_equal_values_share_memory(open_store, store_uri, io_delta):
    rows = sample()
    store = open_store()
    store.create_table("t", rows, key="id")
    store.clone(store_uri + "-shallow")
    store.clone(store_uri + "-deep", deep=True)
    open_store(store_uri + "-other").create_table("t", rows, key="id")

    def read(suffix):
        with io_delta() as used:
            found = open_store(store_uri + suffix)["t"].scan().to_arrow()
        assert found.equals(rows)
        return found, used["data_read_bytes"]

    first, first_bytes = read("")
    cached = ramet.cache_stats()["bytes"]
    for suffix, shows_its_bytes in [("-shallow", False), ("-deep", True), ("-other", True)]:
        for again in (False, True):
            found, used = read(suffix)
            assert (used > first_bytes / 2) == (shows_its_bytes and not again)
            addresses = {t["n"].chunk(0).buffers()[1].address for t in (first, found)}
            assert len(addresses) == 1
    assert ramet.cache_stats()["bytes"] == cached
