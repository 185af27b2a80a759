"""The vector index, against exact search, which test_search.py checks against NumPy."""

import os
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import ramet

ROWS = 6000


def clouds(count, dimensions=96, seed=1):
    """Clusters of unequal sizes and spreads, with few true dimensions, as embeddings have."""
    shape = np.random.default_rng(0)
    centres, basis = shape.normal(size=(40, 12)), shape.normal(size=(12, dimensions))
    rng = np.random.default_rng(seed)
    cluster = (40 * rng.random(count) ** 2).astype(int)
    points = centres[cluster] + rng.normal(size=(count, 12)) * (0.3 + cluster[:, None] / 50)
    return (points @ basis + rng.normal(size=(count, dimensions))).astype(np.float32)


def rows_of(matrix, first=0):
    ids = np.arange(first, first + len(matrix))
    vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
    return pa.table(
        {"id": ids, "u": ids * 7919 % 1000, "x": matrix[:, 0].astype(float), "v": vectors}
    )


def indexed(store, matrix, metric="l2"):
    table = store.create_table("t", rows_of(matrix), key="id")
    store.flush()
    table.create_index("v", kind="vector", metric=metric)
    return table


def recall(table, queries, wanted=0.95, **options):
    """Also checks that every search is full, and has exact distances."""
    found, best = (
        table.search(queries, columns=["id"], recall=wanted, exact=exact, **options)
        for exact in (False, True)
    )
    assert found["_query"].equals(best["_query"])
    distances = {(row["_query"], row["id"]): row["_distance"] for row in best.to_pylist()}
    hits = [row for row in found.to_pylist() if (row["_query"], row["id"]) in distances]
    assert all(row["_distance"] == distances[row["_query"], row["id"]] for row in hits)
    return len(hits) / len(best)


def index_files(folder):
    return sorted(Path(folder).glob("index/*.index"))


def cold_bytes(io_delta, search):
    budget = ramet.cache_stats()["budget"]
    ramet.set_cache_size(0)
    ramet.set_cache_size(budget)
    with io_delta() as used:
        search()
    return used["read_bytes"]


QUERIES = clouds(60, seed=2)


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
def test_recall_holds_under_filters_and_after_replacements(tmp_path, metric):
    indexed(ramet.open(tmp_path), clouds(ROWS), metric)
    table = ramet.open(tmp_path)["t"]
    assert table.info()["indexes"] == [{"column": "v", "kind": "vector", "metric": metric}]
    for where in (None, "u < 500", "u < 50", "u < 1", "x > 6", "id < 0 OR x < -7"):
        assert recall(table, QUERIES, metric=metric, where=where) >= 0.95, where
    assert recall(table, QUERIES, 0.995, metric=metric, k=100) >= 0.995
    assert recall(table, QUERIES, 0.3, metric=metric) < 1
    table.upsert(rows_of(clouds(ROWS // 3, seed=3), first=1000))
    assert recall(table, QUERIES, metric=metric) >= 0.95


@pytest.mark.parametrize(
    ("dtype", "dimensions"),
    [("float32", 96), ("float16", 192), ("float64", 50), ("int8", 384), ("uint8", 384)],
)
def test_every_kind_of_number_fits_a_quarter(tmp_path, dtype, dimensions):
    both = 4 * clouds(3040, dimensions) + (128 if dtype == "uint8" else 0)
    matrix = both[40:].astype(dtype)
    table = indexed(ramet.open(tmp_path), matrix)
    (file,) = index_files(tmp_path)
    assert file.stat().st_size <= matrix.nbytes / 4
    assert recall(table, both[:40]) >= 0.95
    nearest = ((matrix.astype(float) - both[0]) ** 2).sum(axis=1).argmin()
    assert table.search(both[0], k=1, exact=True)["id"].to_pylist() == [nearest]


def word_sums(count, seed):
    """Each row is the sum of three words' vectors, so it belongs to no one cluster."""
    words = np.random.default_rng(0).normal(size=(150, 256)).astype(np.float32)
    return words[np.random.default_rng(seed).integers(150, size=(count, 3))].sum(axis=1)


def test_rows_in_two_lists_come_once_and_fit_a_quarter(tmp_path):
    matrix, queries = word_sums(ROWS, 1), word_sums(60, 2) + clouds(60, 256) / 50
    table = indexed(ramet.open(tmp_path), matrix)
    (file,) = index_files(tmp_path)
    assert matrix.nbytes / 5 < file.stat().st_size <= matrix.nbytes / 4
    assert recall(table, queries) >= 0.95
    found = table.search(queries, k=40, columns=["id"])
    assert len(set(zip(found["_query"].to_pylist(), found["id"].to_pylist(), strict=True))) == 2400


def test_a_filter_may_leave_out_the_querys_own_cluster(tmp_path):
    rng = np.random.default_rng(3)
    centres = 4 * rng.normal(size=(40, 64))
    matrix = (np.repeat(centres, 150, axis=0) + rng.normal(size=(ROWS, 64))).astype(np.float32)
    table = indexed(ramet.open(tmp_path), matrix)
    assert recall(table, matrix[:3000:30], where="id >= 3000") >= 0.95
    assert recall(table, 4 * rng.normal(size=(100, 64))) >= 0.95


@pytest.mark.parametrize("metric", ["l2", "dot"])
def test_lengths_may_be_very_uneven(tmp_path, metric):
    lengths = np.random.default_rng(4).lognormal(size=(ROWS + 100, 1)).astype(np.float32)
    both = clouds(ROWS + 100) * lengths
    table = indexed(ramet.open(tmp_path), both[100:], metric)
    assert recall(table, both[:100], metric=metric) >= 0.95


def test_a_search_reads_little_and_other_metrics_stay_exact(open_store, io_delta):
    matrix = clouds(ROWS)
    indexed(open_store(), matrix)
    table = open_store()["t"]
    search = lambda **options: table.search(QUERIES[0], columns=[], **options)  # noqa: E731
    assert cold_bytes(io_delta, search) < matrix.nbytes / 2
    assert cold_bytes(io_delta, lambda: search(metric="dot")) > matrix.nbytes * 0.8
    assert recall(table, QUERIES, 0.3, metric="dot") == 1
    assert recall(table, QUERIES) >= 0.95


class Rounds:
    """Holds requests until none has come for a while, and counts how often it lets them go."""

    def __init__(self):
        self.count = self.arrived = 0
        self.changed = threading.Condition()

    def __call__(self, request, forward):
        with self.changed:
            self.arrived += 1
            mine, round = self.arrived, self.count
        reply = forward()
        with self.changed:
            if not self.changed.wait_for(lambda: self.count > round, 0.7) and mine == self.arrived:
                self.count += 1
                self.changed.notify_all()
            self.changed.wait_for(lambda: self.count > round)
        return reply


def test_a_cold_search_on_s3_takes_at_most_six_round_trips(open_s3, proxy):
    indexed(open_s3(), clouds(20_000))
    table = open_s3(via=proxy)["t"].snapshot()
    # The proxy answers only when requests have stopped coming, so a slow machine adds no round.
    proxy.rule = in_rounds = Rounds()
    assert len(table.search(QUERIES[0], k=3, columns=["id", "v"])) == 3
    assert 3 <= in_rounds.count <= 6


def test_deleted_rows_never_appear_and_new_ones_do_at_once(open_store):
    store = open_store()
    table = indexed(store, clouds(2000))
    before = table.search(QUERIES[0], k=30)
    store.tag("before")
    table.delete(keys=before["id"].to_pylist())
    table.insert(rows_of(QUERIES[:1], first=-1))
    after = open_store()["t"].search(QUERIES[0], k=30)["id"].to_pylist()
    assert after[0] == -1 and len(after) == 30 and not set(after) & set(before["id"].to_pylist())
    assert open_store().at("before")["t"].search(QUERIES[0], k=30) == before
    table.delete(where="id > 3")
    assert len(table.search(QUERIES[0])) == table.count() <= 5


def test_results_are_the_same_alone_in_batches_and_on_other_threads(tmp_path):
    table = indexed(ramet.open(tmp_path / "store"), clouds(ROWS))
    batch = table.search(QUERIES, recall=0.5)["id"].to_pylist()
    assert batch == [id for q in QUERIES for id in table.search(q, recall=0.5)["id"].to_pylist()]
    script = (
        "import ramet, sys, test_vector_index as here\n"
        "table = here.indexed(ramet.open(sys.argv[1]), here.clouds(here.ROWS))\n"
        "print(table.search(here.QUERIES, recall=0.5)['id'].to_pylist())"
    )
    command = [sys.executable, "-c", script, tmp_path / "other"]
    variables = os.environ | {"RAMET_THREADS": "5"}
    printed = subprocess.check_output(command, env=variables, cwd=Path(__file__).parent, text=True)
    assert printed.strip() == str(batch)


def test_it_needs_no_upkeep(tmp_path, io_delta):
    matrix = clouds(24_000)
    with ramet.open(tmp_path) as store:
        table = store.create_table("t", rows_of(matrix).schema, key="id")
        table.create_index("v", kind="vector")
        assert len(table.search(QUERIES[0])) == 0
        table.insert(rows_of(matrix))
    table = ramet.open(tmp_path, read_only=True)["t"]
    assert cold_bytes(io_delta, lambda: table.search(QUERIES[0], columns=[])) < matrix.nbytes / 8
    assert recall(table, QUERIES) >= 0.95


def test_files_span_segments_and_survive_maintenance(tmp_path, io_delta):
    store = ramet.open(tmp_path / "store", auto_maintain=False)
    matrix = clouds(ROWS)
    table = store.create_table("t", rows_of(matrix).schema, key="id")
    for first in range(0, ROWS, 300):
        table.insert(rows_of(matrix[first : first + 300], first))
        store.flush()
    table.create_index("v", kind="vector")
    assert table.info()["segments"] == 20 and len(index_files(tmp_path / "store")) == 1
    wanted = table.search(QUERIES)

    fork = store.fork("other")
    entries = ramet.cache_stats()["entries"]
    assert fork["t"].search(QUERIES) == wanted
    assert ramet.cache_stats()["entries"] == entries and len(index_files(tmp_path / "store")) == 1
    store.clone(tmp_path / "copy", deep=True)
    assert ramet.open(tmp_path / "copy")["t"].search(QUERIES) == wanted

    fork["t"].update({"u": 0}, where="id % 2 = 0")
    fork["t"].insert(rows_of(clouds(1500, seed=4), ROWS))
    table.delete(where="id < 450")
    store.merge("other", on_conflict="theirs")
    assert recall(table, QUERIES, where="u = 0") >= 0.95
    store.delete_branch("other")
    store.compact()
    store.cleanup(timedelta(0), grace=timedelta(0))
    store.verify()
    assert len(index_files(tmp_path / "store")) == 1
    table = ramet.open(tmp_path / "store")["t"]
    assert cold_bytes(io_delta, lambda: table.search(QUERIES[0], columns=[])) < matrix.nbytes / 3
    assert recall(table, QUERIES) >= 0.95


def test_a_filled_column_is_not_searched_by_its_old_codes(tmp_path):
    table = indexed(ramet.open(tmp_path), clouds(2000))
    other = rows_of(clouds(2000, seed=5))["v"].chunk(0)
    table.fill_column("v", lambda batch: other.take(batch["id"]), ["id"])
    assert len(index_files(tmp_path)) == 2
    assert recall(ramet.open(tmp_path)["t"], QUERIES) >= 0.95


def test_derived_vectors_are_indexed_and_follow_their_inputs(tmp_path):
    vectors = rows_of(clouds(10_000))["v"].chunk(0)
    table = ramet.open(tmp_path).create_table(
        "t", pa.table({"id": range(5000), "n": range(5000)}), key="id"
    )
    embed = lambda batch: vectors.take(batch["n"])  # noqa: E731
    table.derive("v", embed, ["n"], where="id < 10")
    table.create_index("v", kind="vector")
    table.derive("v", embed, ["n"])
    assert len(index_files(tmp_path)) == 1 and recall(table, clouds(300, seed=2)) >= 0.95
    table.upsert(pa.table({"id": range(0, 5000, 2), "n": range(5000, 7500)}))
    assert all(id % 2 for id in table.search(QUERIES)["id"].to_pylist())
    table.derive("v", embed, ["n"])
    assert recall(ramet.open(tmp_path)["t"], clouds(300, seed=2)) >= 0.95


def test_a_small_budget_builds_in_passes(tmp_path):
    table = indexed(ramet.open(tmp_path, memory_bytes=100_000), clouds(ROWS))
    assert recall(table, QUERIES) >= 0.95
    assert len(set(table.search(QUERIES[0], k=700, recall=0.999)["id"].to_pylist())) == 700


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
def test_odd_vectors_in_a_field_of_plain_lists(tmp_path, metric):
    vectors = clouds(1500, 5).tolist() + [[1, 2, 3, 4, 5]] * 3000
    vectors += [None, [], [None] * 5, [float("nan")] * 5, [0] * 5, [1e17] * 5]
    store = ramet.open(tmp_path)
    table = store.create_table(
        "t", [{"id": i, "d": {"v": v}} for i, v in enumerate(vectors)], key="id"
    )
    store.flush()
    table.create_index("d.v", kind="vector", metric=metric)
    assert len(index_files(tmp_path)) == 1
    queries = [[1, 2, 3, 4, 5], [0] * 5, [1e17] * 5, [1e-3] * 5, vectors[3]]
    for where in (None, "id > 4000"):
        found, best = (
            table.search(queries, k=3, metric=metric, where=where, recall=recall)["_distance"]
            for recall in (0.999, 1)
        )
        assert found == best
    with pytest.raises(ramet.InvalidError, match=r"has 4 dimensions.* vectors of 5"):
        table.search([1, 2, 3, 4], metric=metric)


def test_mistakes_are_named(tmp_path):
    wide = pa.list_(pa.float32(), 8193)
    schema = pa.schema([("n", pa.int8()), ("v", pa.list_(pa.float32(), 2)), ("wide", wide)])
    table = ramet.open(tmp_path).create_table("t", schema)
    for column in ("n", "wide"):
        with pytest.raises(ramet.InvalidError, match="cannot have a vector index"):
            table.create_index(column, kind="vector")
    with pytest.raises(ramet.InvalidError, match="only a vector index has a metric"):
        table.create_index("n", metric="dot")
    table.create_index("v", kind="vector", metric="dot")
    with pytest.raises(ramet.ExistsError):
        table.create_index("v", kind="vector")
    for wrong in (0, -1, 95, float("nan")):
        with pytest.raises(ramet.InvalidError, match="recall is a share"):
            table.search([1, 2], recall=wrong)
    table.drop_index("v", kind="vector")
    assert table.info()["indexes"] == []


@pytest.mark.parametrize("place", [0.3, 0.999], ids=["a list", "the header"])
def test_damage_is_an_error(tmp_path, place):
    indexed(ramet.open(tmp_path), clouds(2000))
    (file,) = index_files(tmp_path)
    content = bytearray(file.read_bytes())
    content[int(len(content) * place)] ^= 1
    file.write_bytes(content)
    ramet.set_cache_size(0)
    with pytest.raises(ramet.CorruptError, match=file.name):
        ramet.open(tmp_path)["t"].search(clouds(2000)[::10], recall=0.9999)
    with pytest.raises(ramet.CorruptError, match=file.name):
        ramet.open(tmp_path).verify()


def test_the_command_makes_and_uses_it(open_store, store_uri, run_command):
    matrix = clouds(5000)
    open_store().create_table("t", rows_of(matrix), key="id")
    run_command("index", store_uri, "t", "v", "--kind", "vector", "--metric", "cosine")
    assert open_store()["t"].info()["indexes"][0]["metric"] == "cosine"
    query = [
        "--vector",
        str(matrix[77].tolist()),
        "--metric",
        "cosine",
        "-n",
        "1",
        "--columns",
        "id",
    ]
    for option in (["--recall", "0.9"], ["--exact"]):
        assert b"77" in run_command("search", store_uri, "t", *query, *option).split(b"\n")[1]
