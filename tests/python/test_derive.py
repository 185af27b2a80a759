"""Derived columns: a cell that is there is never stale, and none is computed twice."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import ramet

pytestmark = pytest.mark.filterwarnings("error")
NOW = timedelta(0)


def rows(ids):
    ids = list(ids)
    return pa.table({"id": ids, "txt": [f"t{i}" for i in ids], "label": [0] * len(ids)})


class Upper:
    """A function that notes what it is given, and lets another writer in during its first calls."""

    def __init__(self, *meanwhile):
        self.meanwhile, self.seen, self.sizes = list(meanwhile), [], []

    def __call__(self, batch):
        if self.meanwhile:
            self.meanwhile.pop(0)()
        self.seen += batch[0].to_pylist()
        self.sizes.append(len(batch))
        return pc.utf8_upper(batch[0])


def stale(store, name="up"):
    """The keys whose cells are null. The others must be right."""
    found = store["t"].scan(["id", "txt", name]).to_pylist()
    assert all(row[name] in (None, row["txt"].upper()) for row in found)
    return sorted(row["id"] for row in found if row[name] is None)


def derive(store, fn=None, **options):
    return store["t"].derive("up", fn or Upper(), ["txt"], **options)["rows"]


@pytest.fixture(params=[20, 20_000], ids=["log", "segment"])
def count(request):
    return request.param


@pytest.fixture
def store(open_store, count):
    store = open_store(sync=False, auto_maintain=False)
    store.create_table("t", rows(range(count)), key="id")
    return store


@pytest.fixture
def small(tmp_path):
    with ramet.open(tmp_path / "small", sync=False) as store:
        store.create_table("t", rows(range(6)), key="id")
        yield store


def test_only_what_is_new_is_computed(open_store, store, count):
    assert derive(store, version="1", batch_size=count // 4, commit_seconds=0) == count
    assert open_store()["t"].scan(["id"]).to_arrow() == rows(range(count)).select(["id"])
    table = store["t"]
    table.insert(rows([-1]))
    table.update({"txt": "edited"}, keys=[1])
    table.upsert(table.get(2) | {"txt": "whole"})
    table.upsert({"id": 3, "txt": "t3"})
    table.update({"label": 1}, keys=[4])
    assert stale(open_store()) == [-1, 1, 2]
    assert table.info()["derived"] == [
        {"column": "up", "inputs": ["txt"], "version": "1", "left": 3}
    ]
    upper = Upper()
    assert derive(store, upper) == 3
    assert (upper.seen, upper.sizes) == (["t-1", "edited", "whole"], [3])
    version = store.version
    assert (derive(store), store.version, stale(open_store())) == (0, version, [])
    assert store.verify()["problems"] == []


@pytest.mark.disk_only
@pytest.mark.parametrize("way", ["update", "upsert", "whole", "sync", "fill", "staged"])
def test_every_write_of_an_input_makes_its_cells_null(open_store, store, count, way):
    table = store["t"]
    derive(store)
    table.derive("size", lambda batch: pc.binary_length(batch[0]), ["up"])
    even = pa.array(np.arange(count) % 2 == 0)
    old = table.scan().to_arrow()
    new = old.set_column(1, "txt", pc.if_else(even, "t0", old["txt"]))
    if way == "update":
        table.update({"txt": "t0"}, where="id % 2 = 0")
    elif way == "fill":
        table.fill_column("txt", lambda b: pc.take(new["txt"], b["id"]), ["id"])
    elif way == "staged":
        table.commit_staged([table.stage(new)], "upsert")
    else:
        getattr(table, way.replace("whole", "upsert"))(
            new if way == "whole" else new.select([0, 1])
        )
    assert stale(open_store()) == list(range(2, count, 2))
    assert open_store()["t"].count("(size IS NULL) != (up IS NULL)") == 0


def test_a_write_may_give_the_cell_another_value(small):
    derive(small)
    small["t"].upsert({"id": 1, "txt": "new", "up": "NEW"})
    small["t"].insert({"id": 9, "txt": "x", "up": "X"})
    assert stale(small) == []


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_what_was_computed_outlasts_a_failure(open_store, store, count, error):
    def fail():
        raise error

    with pytest.raises(error):
        derive(store, Upper(int, int, fail), batch_size=count // 5)
    assert stale(open_store()) == list(range(count // 5 * 2, count))
    assert derive(store) == count // 5 * 3
    assert stale(open_store()) == []


def test_results_follow_their_rows(open_store, store, count):
    other = open_store(auto_maintain=False)

    def edit():
        other["t"].update({"label": 1}, keys=[1, count - 1])
        other["t"].update({"txt": "edited"}, keys=[2, count - 2])
        other["t"].update({"up": "T3"}, keys=[3])
        other["t"].delete(keys=[4])

    upper = Upper(int, edit, other.compact)
    assert derive(store, upper, batch_size=count // 4) == count == len(upper.seen)
    assert stale(open_store()) == [2, count - 2]
    assert store.log()[0]["rows"] == count - 4


@pytest.mark.disk_only
def test_it_goes_on_after_a_cleanup_takes_the_rows_that_it_was_reading(open_store, store, count):
    other = open_store(auto_maintain=False)

    def clean():
        other.compact()
        other.cleanup(NOW)
        ramet.set_cache_size(0)

    derive(store, Upper(int, clean), batch_size=count // 4, commit_seconds=0)
    assert stale(open_store()) == []


def test_null_results_are_offered_again(small):
    def odd(batch):
        return [text.upper() if int(text[1:]) in (3, 5) else None for text in batch[0].to_pylist()]

    assert derive(small, odd, batch_size=2) == 6
    version = small.version
    assert (derive(small, odd), small.version) == (4, version)
    assert stale(small) == [0, 1, 2, 4]


def test_a_filter_chooses_the_rows(small):
    assert derive(small, where="id < ?", params=[2]) == 2
    assert derive(small, where="id IN (1, 4)") == 1
    assert stale(small) == [2, 3, 5]


def test_a_new_version_makes_the_column_null_and_may_have_another_type(small, io_delta):
    table = small["t"]
    derive(small, version="1")
    table.derive("size", lambda batch: pc.binary_length(batch[0]), ["up"])
    with pytest.raises(ZeroDivisionError):
        derive(small, lambda _: 1 / 0, version="2")
    assert stale(small) == []
    with io_delta() as used:
        assert derive(small, version="2", where="false") == 0
    assert used["data_writes"] == 0
    assert [(d["version"], d["left"]) for d in table.info()["derived"]] == [("2", 6), (None, 6)]
    assert derive(small, version="1") == 6
    assert derive(small, lambda b: [np.ones(3, "float32")] * len(b), version="3") == 6
    assert table.schema.field("up").type == pa.list_(pa.float32(), 3)
    assert table.derive("up", lambda b: np.ones((len(b), 3)), ["id"]) == {"rows": 6}
    assert table.schema.names == ["id", "txt", "label", "up", "size"]


def test_an_input_that_gets_a_new_version_meanwhile_is_a_conflict(small):
    derive(small)
    with pytest.raises(ramet.ConflictError, match="or its inputs"):
        small["t"].derive("again", Upper(lambda: derive(small, version="2")), ["up"])
    assert "again" not in small["t"].schema.names


def test_values_are_adopted_only_on_request(small):
    small["t"].add_column("up", "string")
    small["t"].update({"up": "T1"}, keys=[1])
    with pytest.raises(ramet.InvalidError, match="adopt"):
        derive(small)
    with pytest.raises(ramet.ConflictError), small.transaction() as transaction:
        transaction["t"].update({"txt": "edited"}, keys=[1])
        assert derive(small, adopt=True, where="false") == 0
    assert derive(small) == 5
    assert stale(small) == []


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: t.drop_column("txt"), 'input of the derived column "up"'),
        (lambda t: t.derive("id", Upper(), ["txt"], adopt=True), "in the key"),
        (lambda t: t.derive("up", Upper(), ["up"]), "depend on itself"),
        (lambda t: t.derive("txt", Upper(), ["up"], adopt=True), "depend on itself"),
        (lambda t: t.derive("new", Upper(), []), "at least one input"),
        (lambda t: t.derive("new", Upper(), ["text"]), 'no column "text"'),
        (lambda t: t.derive("new", Upper(), ["txt"], where="nope"), "nope"),
        (lambda t: t.derive("new", lambda _: [1], ["txt"]), "1 values for 6 rows"),
        (lambda t: t.derive("new", Upper(), ["txt"], batch_size=0), "batch_size"),
        (lambda t: t.derive("new", Upper(), ["txt"], commit_seconds=-1), "commit_seconds"),
        (lambda t: t.derive("new", Upper(), ["txt"], expected_version=0), "not 0"),
        (lambda t: t.snapshot().derive("new", Upper(), ["txt"]), "read-only"),
    ],
)
def test_a_mistake_changes_nothing(small, mistake, message):
    derive(small)
    version = small.version
    with pytest.raises(ramet.Error, match=message):
        mistake(small["t"])
    assert small.version == version


def test_inputs_may_be_renamed_and_be_fields(small):
    table = small.create_table("d", [{"id": 1, "doc": {"a": "x", "b": "y"}}], key="id")
    table.derive("up", Upper(), ["doc.a"])
    table.rename_column("doc", "text")
    assert table.info()["derived"][0]["inputs"] == ["text.a"]
    assert table.derive("up", Upper(), ["text.a"]) == {"rows": 0}
    assert table.derive("up", Upper(), ["text.b"]) == {"rows": 1}
    assert table.get(1)["up"] == "Y"


@pytest.mark.parametrize("form", ["parquet", pytest.param("arrow", marks=pytest.mark.disk_only)])
def test_thumbnails_are_derived_from_payloads(open_store, tmp_path, form):
    def image(key):
        return key.to_bytes(2) * 40

    def thumbnails(batch):
        return [data[:40] for data in batch["image"].to_pylist()]

    count, packed = 5000, ramet.Blob(inline_bytes=8)
    store = open_store(sync=False, auto_maintain=False)
    data = pa.table({"id": range(count), "image": map(image, range(count))})
    table = store.create_table("t", data, key="id", blobs={"image": packed}, format=form)
    table.add_column("small", "binary", blob=packed)
    table.derive("small", thumbnails, ["image"], where="id >= 4000")
    table.derive("small", thumbnails, ["image"], batch_size=1500, commit_seconds=0)
    assert "ranged files" in store.stats()["capabilities"]
    table.upsert([{"id": 1, "image": image(1)}, {"id": 2, "image": b"other"}])
    expected = [None if key == 2 else image(key)[:40] for key in range(count)]
    for upkeep in (int, lambda: store.repack(full=True), store.compact):
        upkeep()
        store.cleanup(NOW, grace=NOW)
        assert store.verify()["problems"] == []
        assert open_store()["t"].get_blobs(range(count), "small") == expected


@pytest.mark.disk_only
def test_indexes_and_clones_cover_what_is_derived(open_store, store, count, tmp_path):
    store["t"].add_column("up", "string")
    store["t"].create_index("up", kind="text")
    store["t"].create_index("up")
    derive(store, batch_size=count // 3, commit_seconds=0)
    store.clone(tmp_path / "clone", deep=True)
    with ramet.open(tmp_path / "clone") as clone:
        assert clone["t"].search(text="T7")["id"].to_pylist() == [7]
        assert clone["t"].count("up = 'T13'") == 1
        clone["t"].update({"txt": "x"}, keys=[7])
        assert stale(clone) == [7]


def test_many_commits_write_the_column_about_once(small, io_delta):
    count = 300_000
    values = np.random.default_rng(0).integers(0, 2**62, count)
    table = small.create_table("n", pa.table({"id": np.arange(count), "x": values}), key="id")
    before = small.version
    with io_delta() as used:
        table.derive("y", lambda b: b["x"], ["x"], batch_size=count // 50, commit_seconds=0)
    assert small.version == before + 51
    assert used["write_bytes"] < 1.5 * values.nbytes
    assert table.count("x = y") == count
    assert len(table.diff(small.version - 1, [])) == count // 50


def test_a_segment_keeps_a_bounded_number_of_files(small):
    count = 50_000
    table = small.create_table("n", pa.table({"id": np.arange(count)}), key="id")
    table.derive("y", lambda b: b["id"], ["id"], batch_size=200, commit_seconds=0)
    assert len(table.info()["files"]) < 200
    assert table.count("id = y") == count


def test_progress_has_a_rate_and_the_time_left(small, capsys):
    derive(small, progress=True)
    assert capsys.readouterr().err.endswith(" rows/s, 0:00:00 left\n")
    reports = []
    with ramet.progress(lambda *report: reports.append(report)):
        derive(small, version="2")
    assert reports[-1] == ("derive", 6, 6)
    assert capsys.readouterr().err == ""


@pytest.mark.disk_only
@pytest.mark.parametrize("into_fork", [False, True])
@pytest.mark.parametrize("declared", [False, True])
def test_a_merge_keeps_the_cells_whose_inputs_it_keeps(store, count, declared, into_fork):
    if declared:
        derive(store, where="id = 0")
    fork = store.fork("fork")
    derive(fork)
    fork["t"].update({"label": 2}, keys=[4])
    store["t"].update({"txt": "edited"}, keys=[1, 4])
    store["t"].update({"label": 1}, keys=[2])
    store["t"].delete(keys=[3])
    store["t"].insert(rows([-1]))
    target = fork if into_fork else store
    target.merge("main" if into_fork else "fork")
    assert stale(target) == [-1, 1, 4]
    assert len(target["t"]) == count


@pytest.mark.parametrize("indexed", [False, True])
def test_branches_that_derive_the_same_column_do_not_conflict(small, indexed):
    fork = small.fork("fork")
    if indexed:
        fork["t"].create_index("label")
    derive(small, where="id < 3")
    derive(
        fork, lambda batch: ["other", *Upper()(batch).to_pylist()[1:]], where="id BETWEEN 2 AND 4"
    )
    small.merge("fork")
    assert stale(small) == ([3, 4, 5] if indexed else [5])


def test_a_merge_takes_a_new_version_and_refuses_two(small):
    derive(small, version="1", where="id < 3")
    fork, rival = small.fork("fork"), small.fork("rival")
    derive(small)
    small["t"].derive("size", lambda batch: pc.binary_length(batch[0]), ["up"])
    derive(fork, version="2", where="id = 0")
    derive(rival, version="3")
    small.merge("fork")
    found = [(d["column"], d["version"], d["left"]) for d in small["t"].info()["derived"]]
    assert found == [("up", "2", 5), ("size", None, 6)]
    with pytest.raises(ramet.ConflictError) as caught:
        small.merge("rival")
    (conflict,) = caught.value.conflicts
    assert [conflict[name] for name in ("kind", "base", "ours", "theirs")] == ["version", *"123"]
    small.merge("rival", "theirs")
    assert stale(small) == []


def test_a_merge_does_not_drop_an_input_in_silence(small):
    small.fork("fork")["t"].drop_column("txt")
    derive(small)
    with pytest.raises(ramet.ConflictError):
        small.merge("fork")
    small.merge("fork", "theirs")
    assert small["t"].schema.names == ["id", "label"]


def test_a_merge_does_not_trust_a_side_that_had_not_adopted_the_column(small):
    small["t"].fill_column("up", Upper(), ["txt"])
    derive(small.fork("fork"), adopt=True)
    small["t"].update({"txt": "edited"}, keys=[1])
    small.merge("fork")
    assert stale(small) == [1]
