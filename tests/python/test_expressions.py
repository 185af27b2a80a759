"""Expressions as values: `update(set=...)`, and the functions that filters share with it."""

import datetime as dt
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from format_columns import xxh3

import ramet

disk_only = pytest.mark.disk_only

MOMENTS = [dt.datetime(2020, 1, 31, 10), dt.datetime(1969, 12, 31, 23, 59, 59, 500), None]
ROWS = pa.table(
    {
        "id": [0, 1, 2],
        "n": pa.array([1250, -7, None], pa.int32()),
        "f": pa.array([2.5, -1.005, None], pa.float32()),
        "x": [1e308, -0.5, None],
        "m": pa.array([Decimal("155.555"), Decimal("-0.005"), None], pa.decimal128(9, 3)),
        "s": ["a\nB", "é\n", None],
        "b": [b"\xff", b"", None],
        "ts": pa.array(MOMENTS, pa.timestamp("us")),
        "day": [dt.date(2020, 2, 29), dt.date(1969, 12, 31), None],
        "clock": [dt.time(23), dt.time(0, 0, 1), None],
        "took": [dt.timedelta(hours=2), dt.timedelta(microseconds=-5), None],
        "l": pa.array([[1, None], [], None], pa.list_(pa.int32())),
        "p": [{"a": 1}, {"a": None}, None],
        "u": pa.array([uuid.UUID(int=2**100 + 10).bytes, bytes(16), None], pa.uuid()),
    }
)
EXPRESSIONS = r"""
abs(n); abs(f); abs(m); -m; round(n); round(n, -2); round(n, -50); round(f); round(f, 2)
round(x, 5); round(x, -400); round(x)
round(m, 2); round(m, -1); round(m, 5); round(f, id::INT); n * 2 - id; n / 4
s || n || day; n || m; s || NULL; b || b; b || s; u || ''; 1 + 2 || id; l || [id, NULL]; [] || l
[id, n]; [[id], l]; [1.5, id][2]; ['a', s]; ARRAY[day, '2000-01-01']; l = [1, NULL]; l < [1, 2]
CASE WHEN n > 0 THEN 'plus' WHEN n < 0 THEN s END; CASE id WHEN 0 THEN f WHEN NULL THEN 1 ELSE 2 END
CASE WHEN id = 0 THEN day ELSE ts END; CASE WHEN id = 1 THEN [5] ELSE l END; coalesce(l, [7])
CASE WHEN id < 2 THEN p END; CASE WHEN id > 5 THEN 'x'::INT ELSE id END; TRY_CAST(s AS INT); p.a
CASE WHEN id = 1 THEN '123e4567e89b12d3a456426614174000' ELSE u END; u::VARCHAR::UUID
ts + INTERVAL 1 MONTH; ts - INTERVAL '1 year 2 months 3 days 04:05:06'; day + INTERVAL 1 YEAR
INTERVAL '1.5 months' + ts; ts + INTERVAL '1.5 years'; ts + INTERVAL '2 weeks ago'; day + n; day - 1
ts + INTERVAL (id + 0.5) HOUR; ts + INTERVAL (id + 0.5) SECOND; ts - INTERVAL '3' QUARTER
ts + INTERVAL 1 MONTH * id; ts + INTERVAL 3 MONTH / 2; ts + INTERVAL '-1 day 2h30m'; ts - day
day - DATE '2000-01-01'; clock + took; clock - INTERVAL 2 SECOND; took * 3; took / 7; 1.5 * took
-took + INTERVAL '-01:30'; INTERVAL 1 YEAR > took * 4320
array_has_any(l, [NULL]); array_has_all(l, [NULL]); array_has_all(l, []); array_has_any([1], l)
array_has_all([1, 2], l); array_has_any(l, NULL); array_has_all(l, [1, 1]); 1 IN l || [id]
regexp_matches(s, 'a.b', 'i'); regexp_matches(s, 'a.b', 'is'); regexp_matches(s, 'É$', 'i')
regexp_matches(s, '(?m)^B'); regexp_matches(s, '^\w'); regexp_full_match(s, 'é|é\n')
regexp_matches(s, '.', 'l'); regexp_matches(s, NULL)
""".strip().replace("\n", ";")


def test_values_are_those_of_duckdb(tmp_path):
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as peer:
        peer.from_arrow(ROWS).create("t")
        texts = [text.strip() for text in EXPRESSIONS.split(";")]
        answers = [peer.sql(f"SELECT {text} FROM t ORDER BY id") for text in texts]
        special = {"INTERVAL": pa.duration("us"), "UUID": pa.uuid(), '"NULL"': pa.int8()}
        kinds = [
            special.get(str(a.types[0])) or a.to_arrow_table().schema.types[0] for a in answers
        ]
        wanted = {
            text: [v for (v,) in a.fetchall()] for text, a in zip(texts, answers, strict=True)
        }
    results = [pa.field(f"r{i}", kind) for i, kind in enumerate(kinds)]
    with ramet.open(tmp_path) as store:
        table = store.create_table("t", pa.schema([*ROWS.schema, *results]), key="id")
        table.insert(ROWS)
        table.update(set={f"r{i}": text for i, text in enumerate(texts)}, where="TRUE")
    with ramet.open(tmp_path) as store:
        got = store["t"].scan().to_arrow()
    assert {text: got[f"r{i}"].to_pylist() for i, text in enumerate(texts)} == wanted


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_all_expressions_see_the_old_row_and_take_the_first_parameters(open_store, format):
    count = 70_000
    store = open_store(auto_maintain=False)
    rows = pa.table({"id": range(count), "a": range(count), "b": [-1] * count, "s": ["x"] * count})
    table = store.create_table("t", rows, key="id", format=format)
    table.insert({"id": count, "a": 0, "b": -1})
    commit = table.update(
        {"s": "a + 1"}, set={"a": "b * ?", "b": "a + ?"}, where="id >= ?", params=[2, 3, 5]
    )
    table.update(set={"id": "id - ?"}, keys=[0, 1], params=[1])
    got = open_store()["t"].scan().to_arrow().sort_by("id").to_pydict()
    assert commit.rows == count - 4
    assert got["id"] == [-1, 0, *range(2, count + 1)]
    assert got["a"] == [*range(5), *[-2] * (count - 4)]
    assert got["b"] == [*[-1] * 5, *range(8, count + 3), 3]
    assert got["s"] == ["x"] * 5 + ["a + 1"] * (count - 4)


@disk_only
@pytest.mark.parametrize(
    ("column", "expression", "message"),
    [
        ("n", "n + 1", "128 does not fit int8"),
        ("n", "n / 2", r"63\.5 does not fit int8; round\(\)"),
        ("n", "s::INT", "cannot cast 'oops' to an integer"),
        ("n", "1 % (n - 127)", "division by zero"),
        ("n", "s->>'a' IS NULL AND NULL OR NULL", "not JSON"),
        ("n", "CASE WHEN n = 127 THEN s END", "oops"),
        ("must", "CASE WHEN n < 127 THEN 1 END", "got null"),
        ("took", "CASE WHEN n = 127 THEN INTERVAL 1 MONTH END", "no fixed duration"),
    ],
)
def test_an_expression_that_fails_on_one_row_changes_nothing(
    open_store, column, expression, message
):
    kinds = {"id": pa.int32(), "n": pa.int8(), "s": pa.string(), "took": pa.duration("s")}
    schema = pa.schema(kinds).append(pa.field("must", pa.int8(), nullable=False))
    store = open_store(auto_maintain=False)
    table = store.create_table("t", schema, key="id")
    table.insert(
        pa.table({"id": range(9000), "n": [2] * 9000, "s": ["1"] * 9000, "must": [0] * 9000})
    )
    version = table.insert({"id": -5, "n": 127, "s": "oops", "must": 0}).version
    with pytest.raises(ramet.InvalidError, match=f'column "{column}", key -5: .*{message}'):
        table.update(set={column: expression}, where="TRUE")
    assert open_store().version == version
    table.delete(keys=[-5])
    assert table.update(set={column: expression}, where="TRUE").rows == 9000


@disk_only
def test_mistakes_are_refused_even_if_no_row_is_chosen(open_store):
    table = open_store().create_table("t", [{"id": 1, "n": 1}, {"id": 2, "n": 2}], key="id")
    for arguments, error, message in [
        ({"set": {"n": "m + 1"}}, ramet.NotFoundError, 'expression at position 1: no column "m"'),
        ({"set": {"n": "n +"}}, ramet.InvalidError, "but the expression ends"),
        ({"set": {"n": 5}}, ramet.InvalidError, "an expression is SQL text"),
        ({"set": {"m": "1"}}, ramet.InvalidError, 'no column "m"'),
        ({"set": {"n": "?"}}, ramet.InvalidError, "has no parameter"),
        ({"set": {"n": "?"}, "params": [1, 2]}, ramet.InvalidError, "have no"),
        ({"set": {"n": "1"}, "values": {"n": 1}}, ramet.InvalidError, "given twice"),
        ({"set": {}}, ramet.InvalidError, "at least one column"),
        ({}, ramet.InvalidError, "at least one column"),
    ]:
        with pytest.raises(error, match=message):
            table.update(**arguments, keys=[])
    with pytest.raises(ramet.ExistsError):
        table.update(set={"id": "id + 1"}, keys=[1])


def test_increments_beside_each_other_all_count(open_store):
    open_store().create_table("t", [{"id": 1, "n": 0}], key="id")

    def add(writer):
        table = open_store()["t"]
        for _ in range(8):
            table.update(
                set={"n": "n + 1"}, **({"keys": [1]} if writer % 2 else {"where": "n >= 0"})
            )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    assert open_store()["t"].get(1)["n"] == 32


def test_payloads_are_read_only_for_their_values(open_store):
    rows = [{"id": i, "a": bytes([i]) * 9000 if i else None, "b": b"", "n": 0} for i in range(3)]
    table = open_store().create_table("t", rows, key="id", blobs=["a", "b"])
    before = ramet.io_stats()["blob_read_bytes"]
    table.update(set={"n": "CASE WHEN a IS NULL THEN -1 END"}, where="TRUE")
    assert ramet.io_stats()["blob_read_bytes"] == before
    table.update(set={"b": "a || x'ff'", "n": "coalesce(n, length(a))"}, where="TRUE")
    assert open_store()["t"].scan(["b", "n"]).to_pylist() == [
        {"b": row["a"] and row["a"] + b"\xff", "n": 9000 if row["a"] else -1} for row in rows
    ]


@disk_only
def test_now_is_one_time_for_all_rows(open_store):
    kinds = {"id": pa.int32(), "at": pa.timestamp("us", "UTC"), "day": pa.date32()}
    table = open_store().create_table("t", pa.schema(kinds), key="id")
    table.insert(pa.table({"id": range(5000)}))
    before = time.time()
    table.update(set={"at": "now()", "day": "current_date"}, where="TRUE")
    (at,) = table.scan(["at"]).to_arrow()["at"].unique().to_pylist()
    assert before - 1e-3 <= at.timestamp() <= time.time()
    assert table.count("at > now() - INTERVAL ? MINUTE AND today() - day <= 1", [5]) == 5000
    assert table.count("at > current_timestamp OR at < now() - INTERVAL '5 minutes'") == 0


@disk_only
def test_the_hash_is_the_documented_one(open_store):
    table = open_store().create_table("t", [{"id": 7, "h": None}], key="id")
    table.widen_column("h", pa.uint64())
    spellings = {
        "id; 7.00; 7e0; 7::FLOAT; '7'; x'37'": b"7",
        "0; -0e0; 0.00": b"0",
        "-0.050; -5e-2": b"-0.05",
        "1200; 12e2; INTERVAL '1200 ns'": b"1200",
        "0.1::FLOAT": b"0.10000000149011612",
        "12.5": b"12.5",
        "-'inf'::DOUBLE": b"-inf",
        "NULL; NULL::VARCHAR": b"\xff",
        "TRUE": b"true",
        "'é'": "é".encode(),
        "TIMESTAMPTZ '2020-01-01 09:00:00.50+09'": b"2020-01-01 00:00:00.5",
        "DATE '2020-01-01'": b"2020-01-01",
        f"UUID '{'A' * 32}'": str(uuid.UUID("a" * 32)).encode(),
    }
    for texts, spelled in spellings.items():
        for text in texts.split(";"):
            table.update(set={"h": f"hash({text})"}, keys=[7])
            assert table.get(7)["h"] == xxh3(spelled), text
    assert table.count("hash(id, 'salt') = ?", [xxh3(b"salt", xxh3(b"7"))]) == 1
    assert table.count("hash('') = ?", [0x2D06800538D394C2]) == 1


@disk_only
@pytest.mark.parametrize("kind", [pa.string(), pa.dictionary(pa.int8(), pa.string())])
def test_a_pattern_past_its_limit_fails_but_not_on_a_deleted_row(open_store, kind):
    texts = pa.array(["a" * 60 + "!", *["aa"] * 9], pa.string()).cast(kind)
    store = open_store(auto_maintain=False)
    table = store.create_table("t", pa.table({"id": range(10), "s": texts}), key="id")
    store.flush()
    where = "regexp_matches(s, '^(a|aa)+$')"
    with pytest.raises(ramet.InvalidError, match="match limit"):
        table.delete(where=f"NOT {where}")
    assert table.count(f"id > 0 AND {where}") == 9
    table.delete(keys=[0])
    table.insert({"id": 10, "s": "a" * 200_000})
    assert table.count(where) == 10


@disk_only
def test_columns_may_be_named_like_the_words_of_expressions(open_store):
    names = ["case", "end", "when", "interval", "current_date", "array"]
    row = dict.fromkeys(names, 1) | {"array": [1]}
    table = open_store().create_table("t", [row])
    assert table.count("case - 1 = 0 AND case NOT IN (2) AND interval = current_date") == 1
    assert table.count("CASE WHEN when = case THEN end END = array[1]") == 1
