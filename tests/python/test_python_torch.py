"""The PyTorch datasets. PyTorch is imported late, so that other test runs need not load it."""

import importlib

import numpy as np
import pyarrow as pa
import pytest
from stored_types import check_columns, every_column

import ramet

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")]

ROWS = 203


@pytest.fixture
def datasets():
    return importlib.import_module("ramet.torch")


@pytest.fixture
def loader():
    return importlib.import_module("torch.utils.data").DataLoader


@pytest.fixture
def table(open_store):
    rows = [{"id": i, "v": np.full(2, i, "float32"), "data": b"%d" % i} for i in range(ROWS)]
    return open_store().create_table("t", rows, key="id", blobs=["data"])


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def flat(batches):
    return [key for batch in ids(batches) for key in batch]


def test_indexing(datasets, table):
    dataset = datasets.Dataset(table, ["id", "data"], transform=lambda row: row["data"])
    table.delete(where="id < 100")
    assert (len(dataset), dataset[0], dataset[-1]) == (ROWS, b"0", b"202")
    assert dataset.__getitems__([7, 3, 7]) == [b"7", b"3", b"7"]
    with pytest.raises(IndexError):
        dataset[ROWS]


@pytest.mark.parametrize("key", [None, "a", ["a", "b"]])
def test_a_filter_chooses_the_rows(datasets, open_store, key):
    table = open_store().create_table("t", [{"a": i, "b": str(i)} for i in range(9)], key=key)
    dataset = datasets.Dataset(table, ["b"], where="a > ?", params=[6])
    assert list(dataset) == [{"b": "7"}, {"b": "8"}]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_read_one_version(datasets, loader, table, start_method):
    options = {"num_workers": 1, "multiprocessing_context": start_method}
    mapped = loader(datasets.Dataset(table), batch_size=50, **options)
    dataset = datasets.IterableDataset(table, batch_size=50)
    streamed = loader(dataset, batch_size=None, persistent_workers=True, **options)
    table.delete(where="id < 100")
    batches = list(mapped)
    assert flat(batches) == list(range(ROWS))
    assert batches[1]["v"].tolist() == [[i, i] for i in range(50, 100)]
    first = flat(streamed)
    dataset.set_epoch(1)
    second = flat(streamed)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(ROWS))


def test_two_ranks_of_two_workers_see_each_row_once_and_resume(datasets, loader, table):
    seen = []
    for rank in range(2):
        options = {"batch_size": 8, "seed": 5, "rank": rank, "world_size": 2}
        dataset = datasets.IterableDataset(table, **options)
        dataset.set_epoch(3)
        whole = ids(loader(dataset, batch_size=None, num_workers=2))
        assert (whole, len(whole)) == (ids(dataset), len(dataset))
        resumed = datasets.IterableDataset(table, **options)
        resumed.set_epoch(3, start=5)
        assert ids(loader(resumed, batch_size=None, num_workers=2)) == whole[5:]
        seen += [key for batch in whole for key in batch]
    assert seen != sorted(seen) == list(range(ROWS))


@pytest.mark.parametrize(
    ("remainder", "sizes", "distinct"),
    [("keep", [68, 68, 67], 203), ("drop", [67] * 3, 201), ("pad", [68] * 3, 203)],
)
def test_the_remainder(datasets, table, remainder, sizes, distinct):
    shards = [
        datasets.IterableDataset(table, rank=rank, world_size=3, remainder=remainder)
        for rank in range(3)
    ]
    assert [len(shard) for shard in shards] == [len(list(shard)) for shard in shards] == sizes
    assert len({row["id"] for shard in shards for row in shard}) == distinct


def test_the_seed_decides_the_order(datasets, table):
    def order(**options):
        return [row["id"] for row in datasets.IterableDataset(table, **options)]

    assert order(seed=1) == order(seed=1) != order(seed=2)
    assert order(shuffle=False) == list(range(ROWS))
    with pytest.raises(ramet.InvalidError, match="world_size"):
        order(rank=1)


@pytest.mark.disk_only
def test_every_type_passes_a_filter_with_a_view_as_the_key(datasets, open_store):
    rows = every_column().set_column(0, "id", pa.array(["a", "b", "c"], pa.string_view()))
    dataset = datasets.Dataset(open_store().create_table("t", rows, key="id"), where="id > 'a'")
    items = [dataset[index] for index in range(len(dataset))]
    check_columns(rows, lambda name: [item[name] for item in items], slice(1, None))


def test_blobs_in_structs_and_lists(datasets, open_store):
    row = {"image": {"bytes": b"i" * 5000, "path": "a.png"}, "frames": [b"f" * 5000, None]}
    table = open_store().create_table("t", [row], blobs=["image.bytes", "frames"])
    assert datasets.Dataset(table, ["image", "frames"])[0] == row
    assert datasets.Dataset(table, ["image.path"])[0] == {"image.path": "a.png"}
