"""Vector search against NumPy, and BM25 against a plain implementation."""

import math
import os
import random
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import ramet

SEED = int(os.environ.get("RAMET_TEST_SEED", "1"))
METRICS = ["l2", "cosine", "dot"]


@pytest.fixture
def rng():
    print(f"seed {SEED}")
    return np.random.default_rng(SEED)


@pytest.fixture
def db(tmp_path):
    with ramet.open(tmp_path / "store", auto_maintain=False, sync=False) as store:
        yield store


@pytest.fixture(params=["portable", "avx2", "avx512", "neon"])
def kernel(request, monkeypatch, db):
    monkeypatch.setenv("RAMET_KERNEL", request.param)
    try:
        db.create_table("probe", vector_rows(np.ones((1, 1)))).search([1])
    except ramet.UnsupportedError as error:
        assert "portable" in str(error) and request.param != "portable"
        pytest.skip(str(error))


def vector_rows(vectors, nulls=None, first=0):
    mask = None if nulls is None else pa.array(nulls)
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1], mask=mask)
    ids = np.arange(first, first + len(vectors))
    return pa.table({"id": ids, "group": ids % 50, "v": column})


def distances(vectors, query, metric):
    vectors, query = vectors.astype(np.float64), query.astype(np.float64)
    if metric == "l2":
        return ((vectors - query) ** 2).sum(axis=1)
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(query) if metric == "cosine" else 1
    return 1 - vectors @ query / lengths


def assert_nearest(found, exact, allowed, k):
    """Rows whose distances are within rounding of each other may come in either order."""
    ids, got = found["id"].to_numpy(), found["_distance"].to_numpy()
    assert allowed[ids].all() and len(set(ids)) == len(ids)
    assert (np.diff(got) >= 0).all()
    np.testing.assert_allclose(got, exact[ids], rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(got, np.sort(exact[allowed])[:k], rtol=1e-5, atol=1e-4)


def vector_table(db, rng, dtype, size):
    """Gives a table with nulls, deletes and logged rows, its vectors, and what filters keep."""
    count = 1500
    vectors = rng.standard_normal((count, size)).astype(dtype)
    nulls = rng.random(count) < 0.1
    rows = vector_rows(vectors, nulls)
    table = db.create_table("t", rows[:1400], key="id", format="arrow" if size == 17 else "parquet")
    db.flush()
    table.insert(rows[1400:1460])
    table.insert(rows[1460:])
    table.delete(where="id % 7 = 0")
    ids = np.arange(count)
    live = ~nulls & (ids % 7 != 0)
    filters = {None: live, "id > 99": live & (ids > 99), '"group" = 3': live & (ids % 50 == 3)}
    return table, vectors, filters


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("size", [3, 17, 131])
def test_vectors_agree_with_numpy(db, rng, dtype, size):
    table, vectors, filters = vector_table(db, rng, dtype, size)
    queries = rng.standard_normal((19, size)).astype(np.float32)
    for metric in METRICS:
        for where, allowed in filters.items():
            batch = table.search(queries, metric=metric, where=where, k=40)
            assert batch["_query"].to_pylist() == sorted(batch["_query"].to_pylist())
            for index in (0, 5, 18):
                found = table.search(queries[index], metric=metric, where=where, k=40)
                assert_nearest(found, distances(vectors, queries[index], metric), allowed, 40)
                part = batch.filter(batch["_query"].to_numpy() == index)
                assert part.drop_columns("_query").equals(found)
    assert table.search(queries[0], k=10**6).num_rows == filters[None].sum()


@pytest.mark.neon
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("size", [3, 17, 131])
def test_so_do_those_of_an_arm64_build(db, rng, dtype, size):
    _, vectors, filters = vector_table(db, rng, dtype, size)
    command = ["qemu-aarch64", Path(__file__).parents[2] / "build" / "arm64" / "ramet", "search"]
    for metric in METRICS:
        for where, allowed in filters.items():
            query = rng.standard_normal(size).astype(np.float32)
            options = [f"--vector={','.join(map(repr, query.tolist()))}", f"--metric={metric}"]
            options += ["--limit=40", "--format=arrow", *([f"--where={where}"] if where else [])]
            printed = subprocess.check_output(
                [*command, db.uri, "t", *options], env=os.environ | {"RAMET_KERNEL": "neon"}
            )
            found = pa.ipc.open_stream(printed).read_all()
            assert_nearest(found, distances(vectors, query, metric), allowed, 40)


def test_a_large_table_with_ties_keeps_scan_order(db, rng):
    vectors = np.tile(rng.standard_normal((100, 64)).astype(np.float32), (400, 1))
    table = db.create_table("t", vector_rows(vectors), key="id")
    table.upsert(vector_rows(vectors[7:8], first=7))
    for step in (db.tables, db.flush, db.compact):
        step()
        found = table.search(vectors[7], k=400, columns=["id"])
        assert found["id"].to_pylist() == [*range(107, 40000, 100), 7]
        assert set(found["_distance"].to_pylist()) == {0}
        assert table.search(vectors[7], k=3)["id"].to_pylist() == [107, 207, 307]


def test_a_selective_filter_reads_only_its_vectors(db, rng):
    vectors = rng.standard_normal((20000, 128)).astype(np.float32)
    table = db.create_table("t", vector_rows(vectors), key="id")
    db.flush()
    before = ramet.io_stats()["data_read_bytes"]
    found = table.search(vectors[9000], where="id % ? = 0", params=[9000], columns=["id"])
    assert found["id"][0].as_py() == 9000 and found.num_rows == 3
    assert ramet.io_stats()["data_read_bytes"] - before < vectors.nbytes / 10


def test_vectors_without_a_distance_are_skipped(db):
    vectors = [[1.0, 0.0], None, [], [math.nan, 0.0], [None, 1.0], [0.0, 0.0], [-2.0, 0.0]]
    table = db.create_table("t", pa.table({"id": range(7), "v": vectors}), key="id")
    assert table.search([3, 0], metric="cosine", columns=["id"]).to_pydict() == {
        "id": [0, 5, 6],
        "_distance": [0, 1, 2],
    }
    table.insert({"id": 7, "v": [1.0]})
    with pytest.raises(ramet.InvalidError, match=r"2 dimensions.*vectors of 1"):
        table.search([3, 0])


def test_results_carry_blobs_only_when_named(db):
    rows = vector_rows(np.eye(2)).append_column("image", pa.array([b"x" * 10000, None]))
    table = db.create_table("t", rows, key="id", blobs=["image"])
    assert table.search([0, 1]).column_names == ["id", "group", "v", "_distance"]
    assert table.search([0, 1], columns=["image"])["image"].to_pylist() == [None, b"x" * 10000]
    assert table.search([0, 1], where="FALSE", columns=["id"]).to_pydict() == {
        "id": [],
        "_distance": [],
    }


def test_bad_queries_say_what_is_wrong(db):
    rows = vector_rows(np.eye(3)).append_column("a", pa.array("xyz"))
    table = db.create_table("t", rows, key="id")
    for query, message in [
        ({"vector": [1, 2]}, 'has 2 dimensions, but column "v" holds vectors of 3'),
        ({"vector": [[1, 2, 3], [1, math.nan, 3]]}, "vector 1 has NaN at index 1"),
        ({"vector": [math.inf, 2, 3]}, "infinity"),
        ({"vector": [1, 2, 3], "vector_column": "a"}, 'cannot search column "a"'),
        ({"text": "x", "text_column": "id"}, 'cannot search column "id"'),
        ({"text": "", "where": "id ="}, "position 5"),
        ({}, "needs a vector, text, or both"),
    ]:
        with pytest.raises(ramet.InvalidError, match=message):
            table.search(**query)
    with pytest.raises(ramet.NotFoundError, match="vec"):
        table.search([1, 2, 3], vector_column="vec")
    table.add_column("w", pa.list_(pa.float32(), 3))
    table.add_column("b", pa.string())
    with pytest.raises(ramet.InvalidError, match='"v" and "w"; name one with vector_column'):
        table.search([1, 2, 3])
    with pytest.raises(ramet.InvalidError, match='"a" and "b"; name one with text_column'):
        table.search(text="x")
    assert table.search([1, 2, 3], vector_column="w").num_rows == 0
    table.create_index("a", kind="text")
    assert table.search(text="y")["id"].to_pylist() == [1]
    table.add_column("_score", pa.int8())
    with pytest.raises(ramet.InvalidError, match='adds the column "_score"'):
        table.search(text="y")
    with pytest.raises(ramet.InvalidError, match="no column of lists of floats"):
        db.create_table("plain", [{"id": 1}]).search([1])


WORDS = [f"w{number}" for number in range(60)]
QUERIES = ["w0", "W3, w17!", "w59 w1 w1 absent", "absent", ""]


def random_text(rng):
    words = rng.choices(WORDS, [1 / (rank + 1) for rank in range(60)], k=rng.randint(0, 25))
    return None if rng.random() < 0.1 else " ".join(words)


def bm25(texts, query):
    """The score of each id whose text holds a word of the query."""
    documents = {key: Counter(text.split()) for key, text in texts.items() if text}
    mean = sum(words.total() for words in documents.values()) / len(documents)
    scores = Counter()
    for word in {word.strip(",!") for word in query.lower().split()}:
        holders = {key: words for key, words in documents.items() if word in words}
        weight = math.log(1 + (len(documents) - len(holders) + 0.5) / (len(holders) + 0.5))
        for key, words in holders.items():
            damping = 1.2 * (0.25 + 0.75 * words.total() / mean)
            scores[key] += weight * words[word] * 2.2 / (words[word] + damping)
    return scores


def checked_scores(table, texts):
    results = []
    for query in QUERIES:
        wanted = bm25(texts, query)
        found = table.search(text=query, k=10**4, columns=["id"]).to_pydict()
        ranked = list(zip(found["id"], found["_score"], strict=True))
        assert dict(ranked) == pytest.approx(dict(wanted), rel=1e-6)
        assert found["_score"] == sorted(found["_score"], reverse=True)
        best = table.search(text=query, k=5, where="id % 3 = 0", columns=["id"]).to_pydict()
        assert list(zip(*best.values(), strict=True)) == [h for h in ranked if h[0] % 3 == 0][:5]
        results.append(ranked)
    return results


@pytest.mark.parametrize("index", ["first", "later", "never"])
@pytest.mark.parametrize("text_type", [pa.string(), pa.dictionary(pa.int16(), pa.string())])
def test_bm25_counts_live_rows_at_every_tier(db, index, text_type):
    print(f"seed {SEED}")
    rng = random.Random(SEED)
    table = db.create_table("t", pa.schema([("id", pa.int64()), ("body", text_type)]), key="id")
    if index == "first":
        table.create_index("body", kind="text")
    texts = {}
    history = {}
    for step in range(4):
        written = {key: random_text(rng) for key in rng.sample(range(500), 150)}
        table.upsert([{"id": key, "body": text} for key, text in written.items()])
        table.delete(where="id % 11 = ?", params=[step])
        texts = {key: text for key, text in (texts | written).items() if key % 11 != step}
        history[db.version] = texts
        before = checked_scores(table, texts)
        db.flush()
        assert checked_scores(table, texts) == before
        if index == "later" and step == 1:
            table.create_index("body", kind="text")
    with db.fork("trial") as branch:
        branch["t"].upsert({"id": 999, "body": "w0 w0 w17"})
        db.compact()
        assert checked_scores(table, texts) == before
        checked_scores(branch["t"], texts | {999: "w0 w0 w17"})
    for version, old_texts in history.items():
        checked_scores(db.at(version)["t"], old_texts)


def test_vectors_follow_branches_versions_and_transactions(db):
    table = db.create_table("t", vector_rows(np.eye(3)), key="id")
    version = db.version
    with db.fork("trial") as branch:
        branch["t"].delete(keys=[1])
        table.update({"v": [0, 9, 0]}, keys=[1])
        query = [0.1, 1, 0]
        assert table.search(query)["id"].to_pylist() == [0, 2, 1]
        assert branch["t"].search(query)["id"].to_pylist() == [0, 2]
        assert db.at(version)["t"].search(query)["id"].to_pylist() == [1, 0, 2]
    with db.transaction() as tx:
        tx["t"].insert({"id": 3, "v": query})
        assert tx["t"].search(query, k=1)["id"].to_pylist() == [3]


def test_chinese_and_japanese_are_findable(db):
    texts = ["我喜欢吃北京烤鸭", "東京タワーに行きました", "Crème BRÛLÉE"]
    table = db.create_table("t", pa.table({"id": range(3), "body": texts}), key="id")
    table.create_index("body", kind="text")
    for step in (db.tables, db.flush):
        step()
        for key, query in enumerate(["烤鸭", "タワー", "brûlée"]):
            assert table.search(text=query)["id"].to_pylist() == [key]


def test_hybrid_fuses_by_reciprocal_rank(db, rng):
    vectors = rng.standard_normal((300, 8)).astype(np.float32)
    words = random.Random(SEED)
    rows = vector_rows(vectors).append_column("body", [[random_text(words) for _ in vectors]])
    table = db.create_table("t", rows, key="id")
    queries = rng.standard_normal((2, 8)).astype(np.float32)
    batch = table.search(queries, text="w2 w9", where="id > 20").to_pylist()
    for index, query in enumerate(queries):
        scores = Counter()
        for side in ({"vector": query}, {"text": "w2 w9"}):
            ranked = table.search(**side, where="id > 20", k=100)["id"].to_pylist()
            scores.update({key: 1 / (60 + rank) for rank, key in enumerate(ranked, 1)})
        wanted = sorted(scores, key=lambda key: (-scores[key], key))[:10]
        found = [row for row in batch if row["_query"] == index]
        assert [row["id"] for row in found] == wanted
        assert [row["_score"] for row in found] == pytest.approx([scores[key] for key in wanted])
