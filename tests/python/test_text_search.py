"""Languages, the query syntax and weights, against a plain implementation and by example."""

import functools
import math
import os
import random
from collections import Counter

import pyarrow as pa
import pytest
from cli_runner import INVALID, USAGE
from format_indexes import read_text_index

import ramet

SEED = int(os.environ.get("RAMET_TEST_SEED", "1"))
FAMILIES = {"run": "run runs running", "cat": "cat cats", "pars": "parse parsing", "cafe": "café"}
STEMS = {word: stem for stem, words in FAMILIES.items() for word in words.split()}
WORDS = ["the", "of", *STEMS, "cafe", "act", "cut", "part", "color", "colour", "zebra"]


@pytest.fixture
def db(tmp_path):
    with ramet.open(tmp_path / "store", auto_maintain=False, sync=False) as store:
        yield store


def texts(db, bodies, language="english", flush=True, kind=None):
    rows = pa.table({"id": range(len(bodies)), "body": pa.array(bodies, kind)})
    table = db.create_table("t", rows, key="id")
    table.create_index("body", kind="text", language=language)
    if flush:
        db.flush()
    return table


def ids(table, query, **options):
    return sorted(table.search(query=query, k=100, **options)["id"].to_pylist())


@functools.cache
def distance(a, b):
    if not a or not b:
        return len(a) + len(b)
    if a[0] == b[0]:
        return distance(a[1:], b[1:])
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:])]
    return 1 + min(distance(*rest) for rest in rests + [(a[2:], b[2:])] * (a[:2] == b[1::-1]))


def stands_for(term, language):
    def fold(word):
        return word.replace("é", "e") if language else word

    def stem(word):
        return STEMS.get(word, word) if language == "english" else fold(word)

    word = term.rstrip("*~12")
    if term.endswith("*"):
        return {w for w in WORDS if fold(w).startswith(fold(word))}
    typos = {"": 0, "~": 1, "~2": 2}[term[len(word) :]]
    return {w for w in WORDS if stem(w) == stem(word) or distance(fold(w), fold(word)) <= typos}


def expected_scores(rows, columns, clauses, language):
    """`rows` maps an id to the words of each column."""
    scores, has = Counter(), [set() for _ in clauses]
    for name, weight in columns.items():
        lengths = [len(row[name]) for row in rows.values() if row[name]]
        mean = sum(lengths) / len(lengths)
        phrases = [(sign, terms, found) for (sign, terms), found in zip(clauses, has, strict=True)]
        phrases += [
            ("", [terms[0].rstrip("~2")], set())
            for sign, terms in clauses
            if "~" in terms[0] and sign != "-"
        ]
        for sign, terms, found in phrases:
            sets = [stands_for(term, language) for term in terms]
            counts = Counter(
                id
                for id, row in rows.items()
                for at in range(len(row[name]) - len(sets) + 1)
                if row[name][at] in sets[0]
                and all(row[name][at + i] in words for i, words in enumerate(sets))
            )
            found |= set(counts)
            rarity = math.log1p((len(lengths) - len(counts) + 0.5) / (len(counts) + 0.5))
            for id, f in counts.items() if sign != "-" else ():
                damping = 1.2 * (0.25 + 0.75 * len(rows[id][name]) / mean)
                scores[id] += weight * rarity * f * 2.2 / (f + damping)
    for (sign, _), found in zip(clauses, has, strict=True):
        if sign:
            scores = {id: score for id, score in scores.items() if (id in found) == (sign == "+")}
    return scores


def random_clauses(rng):
    """No word comes twice, since a repeat scores once."""
    words = rng.sample(["the", "of", "runs", "cat", "parsing", "café", "colour", "zebra"], 4)
    clauses = []
    for word in words[: rng.randint(1, 4)]:
        phrase = rng.choices(WORDS[:7], k=rng.randint(1, 2))
        terms = rng.choice([[word], [word], [word[:3] + "*"], [word + "~"], [word, *phrase]])
        clauses.append((rng.choice(["", "", "+", "-"] if clauses else ["", "+"]), terms))
    return clauses


@pytest.mark.parametrize("language", [None, "none", "english"])
def test_queries_agree_with_a_plain_implementation_however_rows_are_stored(db, language):
    print(f"seed {SEED}")
    rng = random.Random(SEED)
    schema = pa.schema([("id", pa.int64()), ("title", pa.string()), ("body", pa.string())])
    table = db.create_table("t", schema, key="id")
    rows = {}

    def write(keys):
        shares = [1 / (rank + 1) ** 1.5 for rank in range(len(WORDS))]
        for id in keys:
            sizes = {"title": rng.randint(0, 2), "body": rng.choice([0, 1, 3, 5, 8, 12])}
            rows[id] = {name: rng.choices(WORDS, shares, k=size) for name, size in sizes.items()}
        table.upsert(
            [{"id": id} | {n: " ".join(w) or None for n, w in rows[id].items()} for id in keys]
        )

    write(range(9000))
    for name in ("title", "body"):
        table.create_index(name, kind="text", language=language)
    db.flush()
    write(rng.sample(range(9300), 300))
    db.flush()
    write(rng.sample(range(9400), 200))
    table.delete(where="id % 97 = 0")
    rows = {id: row for id, row in rows.items() if id % 97}
    results = []
    for number in range(24):
        clauses = random_clauses(rng) if number else [("", ["colour~2"])]
        columns = rng.choice([{"body": 1}, {"title": 2.5, "body": 1}])
        query = " ".join(s + (f'"{" ".join(t)}"' if t[1:] else t[0]) for s, t in clauses)
        options = {"query": query, "text_column": columns, "columns": ["id"]}
        everything = table.search(k=10**6, **options)
        found = dict(zip(*everything.to_pydict().values(), strict=True))
        expected = expected_scores(rows, columns, clauses, language)
        assert found.keys() == expected.keys(), query
        assert all(math.isclose(found[id], expected[id], rel_tol=1e-6) for id in found), query
        assert table.search(k=3, **options) == everything[:3], query
        assert table.search(k=20, offset=7, **options) == everything[7:27], query
        kept = table.search(k=5, where="id % 3 = 1", **options)["id"].to_pylist()
        assert kept == [id for id in found if id % 3 == 1][:5], query
        results.append((options, everything))
    db.compact()
    for options, everything in results:
        assert table.search(k=50, **options) == everything[:50], options
    db.verify()


@pytest.mark.parametrize("flush", [False, True])
@pytest.mark.parametrize(
    ("language", "bodies", "answers"),
    [
        ("english", ["Résumés", "resumed", "happiness"], {"resume": [0, 1], "happin*": [2]}),
        ("english", ["running", "snake_case", "case snake"], {"runnign~": [0], "snake_ca*": [1]}),
        ("french", ["mangées", "manger", "mangees"], {"mangé": [0, 1], "mangees": [0, 2]}),
        ("spanish", ["información", "informaciones"], {"información": [0, 1], "informacion": [0]}),
        ("russian", ["ёлки", "мой", "мои"], {"елка": [0], "мой*": [1]}),
        ("none", ["Łódź Søren", "cats", "हिन्दी"], {"+lodz +soren": [0], "cat": [], "हिन्दी": [2]}),
        ("none", ["ฉันชอบแมวดำ", "มแว", "ພາສາລາວ"], {"แมว": [0], "ລາວ": [2], "แม*": [0]}),
        ("none", ["ភាសាខ្មែរ", "東京都", "京東"], {"ខ្មែរ": [0], "東京": [1], "京\u3000-都": [2]}),
        (None, ["ฉันชอบแมวดำ", "café cats", "cats café"], {"แมว cafe cat": [], '"café cats"': [1]}),
    ],
)
def test_languages(db, language, bodies, answers, flush):
    table = texts(db, bodies, language, flush)
    assert {query: ids(table, query) for query in answers} == answers


def test_plain_text_has_no_syntax_and_a_repeat_scores_once(db):
    table = texts(db, ["cats", "dog", "cat dog", "catalog"])
    plain = table.search(text='"cat* -dogs')
    assert sorted(plain["id"].to_pylist()) == [0, 1, 2]
    assert plain == table.search(query="cat & dog cats")
    assert table.search(query="cat +cats") == table.search(query="cat")
    assert table.search(query=" ").num_rows == 0


@pytest.mark.parametrize("language", [None, "english"])
@pytest.mark.parametrize("flush", [False, True])
def test_lists_and_fields(db, language, flush):
    tags = [["red", "fox"], None, [None, "a red fox"], []]
    rows = [
        {"id": id, "tags": item, "doc": item and {"title": item[-1], "parts": [{"s": item[-1]}]}}
        for id, item in enumerate(tags[:3])
    ]
    table = db.create_table("t", [*rows, {"id": 3, "tags": []}], key="id")
    for name in ("tags", "doc.title", "doc.parts.s"):
        table.create_index(name, kind="text", language=language)
    if flush:
        db.flush()
    for name in ("tags", "doc.title", "doc.parts.s"):
        assert ids(table, "fox", text_column=name) == [0, 2]
        assert ids(table, '"red fox"', text_column=name) == [2]
        assert ids(table, "foxes", text_column=name) == ([0, 2] if language else [])
    assert ids(table, "+red -a", text_column=["doc.title", "tags"]) == [0]


def test_a_language_lasts_through_branches_and_a_fresh_handle(open_store):
    db = open_store()
    table = texts(db, ["the running dogs", "dog runs"])
    db.fork("side")["t"].insert([{"id": 2, "body": "run, dog"}])
    db.merge("side")
    db.compact()
    assert table.info()["indexes"] == [{"column": "body", "kind": "text", "language": "english"}]
    assert ids(open_store()["t"], '"runs dog" zebr~') == [0, 2]
    table.drop_index("body", kind="text")
    assert ids(table, "runs") == [1]


@pytest.mark.parametrize(
    ("query", "place", "cause"),
    [
        ('é "red fox', 3, "never closed"),
        ("red + fox", 5, "must follow"),
        ('red ""', 5, "no word"),
        ("red *", 5, "must follow a word"),
        ("r*d", 2, "must end its word"),
        ("red~3", 4, "~1 or ~2"),
        ('"red fox"~2', 10, "one word"),
        ("ab~2", 3, "more characters"),
        ("-red", 5, "only excludes"),
        ("a* " * 33, 98, "at most 32"),
    ],
)
def test_a_malformed_query_names_its_place(db, query, place, cause):
    with pytest.raises(ramet.InvalidError, match=f"at character {place}: .*{cause}"):
        texts(db, ["red"], flush=False).search(query=query)


def test_bad_options(db):
    table = texts(db, ["red"])
    for options, cause in [
        ({"query": "a " * 1025}, "at most 1024 tokens"),
        ({"query": "a", "text": "a"}, "not both"),
        ({"text": "a", "text_column": []}, "no column"),
        ({"text": "a", "text_column": ["body", "body"]}, "twice"),
        ({"text": "a", "text_column": {"body": math.nan}}, 'weight of "body"'),
        ({"text": "a", "offset": -1}, "offset"),
        ({"text": "a", "weights": {"words": 1}}, "weights"),
        ({"text": "a", "vector": [1], "weights": {"text": -1}}, "weights"),
    ]:
        with pytest.raises(ramet.InvalidError, match=cause):
            table.search(**options)
    with pytest.raises(ramet.InvalidError, match=r'no language "en".* english, .* yiddish'):
        table.create_index("body", kind="text", language="en")
    with pytest.raises(ramet.InvalidError, match="only a text index"):
        table.create_index("id", language="english")
    assert ids(table, "red " * 1024) == [0]


def hybrid(db):
    vectors = pa.array([[0], [1], [2]], pa.list_(pa.float32(), 1))
    rows = {"id": range(3), "body": ["dog", "cats and more", "cats"], "v": vectors}
    return db.create_table("t", pa.table(rows), key="id")


def test_weights_and_offsets_of_vectors(db):
    table = hybrid(db)
    found = table.search([0], query="cat*", weights={"text": 2, "vector": 0.5})
    assert found["id"].to_pylist() == [2, 1, 0]
    assert found["_score"].to_pylist() == pytest.approx([0.5 / 63 + 2 / 61, 2.5 / 62, 0.5 / 61])
    assert table.search([0], "cats", weights={"vector": 0})["id"].to_pylist() == [2, 1]
    assert table.search([0], "cats", k=1, offset=1) == table.search([0], "cats")[1:2]
    batch = table.search([[0], [2]], k=2, offset=2, columns=["id"])
    assert (batch["id"].to_pylist(), batch["_query"].to_pylist()) == ([2, 0], [0, 1])
    assert table.search([0], offset=2**32 - 1).num_rows == 0


def test_the_command(cli):
    with ramet.open(cli.folder / "s") as db:
        hybrid(db)
    cli.run("index", "s", "t", "body", "--kind", "text", "--language", "english")

    def found(*options):
        return cli.text("search", "s", "t", "-c", "id", "-f", "csv", *options).split()[1:]

    assert [line[0] for line in found("--query", "cat -more")] == ["2"]
    once, twice = (found("--text", "dog", "--text-columns", c)[0][2:] for c in ("body", "body=2"))
    assert float(twice) == pytest.approx(2 * float(once))
    both = found("--text", "cat", "--vector", "0", "--weights", "vector=9,text=0", "--offset", "1")
    assert [line[0] for line in both] == ["1", "2"]
    assert "at character 1" in cli.error(INVALID, "search", "s", "t", "--query", '"cat')
    assert "not a number" in cli.error(USAGE, "search", "s", "t", "--text", "a", "--weights", "a=b")


def test_the_sidecar_is_as_documented_and_verify_checks_it(db, tmp_path):
    texts(db, ["Cafés run", None, "cafe, running cafés cafés"])
    (path,) = (tmp_path / "store" / "index").glob("*.index")
    data = path.read_bytes()
    assert read_text_index(data) == {
        "lengths": [2, 0, 4],
        "stems": {"cafe": {"cafe", "cafés"}, "run": {"run", "running"}},
        "folded": {"cafe": {"cafe"}, "cafes": {"cafés"}, "run": {"run"}, "running": {"running"}},
        "positions": {
            "cafe": [(2, 0)],
            "cafés": [(0, 0), (2, 2), (2, 3)],
            "run": [(0, 1)],
            "running": [(2, 1)],
        },
        "postings": {
            "cafe": [(2, 1)],
            "cafés": [(0, 1), (2, 2)],
            "run": [(0, 1)],
            "running": [(2, 1)],
        },
    }
    path.chmod(0o644)
    path.write_bytes(data.replace(b"run", b"ran", 1))
    with pytest.raises(ramet.CorruptError, match=path.name):
        db.verify()


def test_record_stores_can_index_their_vectors(tmp_path):
    for _ in range(2):
        options = {"embedding_dim": 2, "distance_metric": "cosine", "vector_index": True}
        memory = ramet.Context.create(tmp_path / "context", **options)
    memory.add("user", "tea", embedding=[1, 0])
    assert memory.search([2, 0])[0]["text"] == "tea"
    schema = {
        "id": {"type": "string", "nullable": False},
        "v": {"type": "vector", "dim": 2, "metric": "cosine"},
    }
    rows = ramet.GenericStore.open(tmp_path / "generic", schema, vector_index=True)
    rows.add([{"id": "a", "v": [1, 0]}, {"id": "b", "v": [0, 1]}])
    assert rows.search("v", [0, 3], limit=1) == [{"id": "b", "v": [0, 1], "_distance": 0}]
    for table, column in [(memory.store["context"], "embedding"), (rows.store["rows"], "v")]:
        assert {"column": column, "kind": "vector", "metric": "cosine"} in table.info()["indexes"]
