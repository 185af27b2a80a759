"""Filters give DuckDB's answers, wherever the rows lie, with pruning on and off."""

import datetime as dt
import itertools
import json
import math
import os
import random
import re
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import ramet

pytestmark = pytest.mark.disk_only

SEED = int(os.environ.get("RAMET_TEST_SEED", "1"))
ROWS = 26000  # Several pages, even of the narrowest column.
UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
DAY = 1709164800  # 2024-02-29

WORDS = ["", " ", "a", "A", "ab", "abc", "a%b", "a_b", "a\\b", "it's", "é", "É", "ß", "猫", "猫が"]
WORDS += ["\U0010ffff", "z" * 90 + "a", "z" * 90 + "b", "12", " 7 ", "-2.5", "1e2", "true", "nan"]
FLOATS = [-math.inf, -1e30, -2.5, -0.0, 0.0, 0.1, 0.5, 1, 2.5, 2**24, 2**53, math.inf, math.nan]
DOCUMENTS = [
    '{"a": 1, "b": {"c": "x"}, "t": ["p", "q"]}',
    '{"a": "1", "b": null, "t": []}',
    '{"a": -2.50, "b": {"c": "\\u00e9\\n\\ud83d\\ude00", "d": [1, 2]}}',
    '{"a": true, "a.b": 1e21, "t": ["q", {"k": 1e-7}]}',
    ' [1, [2, 3], {"a": 4}, 18446744073709551616] ',
    '"text"',
    "null",
    "{}",
]


def integers(bits, signed):
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    return sorted({low, low + 1, max(low, -3), 0, 1, 2, 3, 7, 100, high - 1, high})


def instants(unit):
    ticks = UNITS[unit]
    return [-ticks, -1, 0, *(DAY * ticks + step for step in (-1, 0, 1, 36000 * ticks))]


def decimals(*texts):
    return [Decimal(text) for text in texts]


INTEGERS = {
    f"{'i' if signed else 'u'}{bits}": (
        getattr(pa, f"{'' if signed else 'u'}int{bits}")(),
        integers(bits, signed),
    )
    for bits in (8, 16, 32, 64)
    for signed in (True, False)
}
NUMBERS = INTEGERS | {
    "f32": (pa.float32(), [float(value) for value in FLOATS]),
    "f64": (pa.float64(), [float(value) for value in FLOATS]),
    "money": (pa.decimal128(9, 2), decimals("-9999999.99", "-2.5", "0", "0.1", "1", "2.5")),
    "wide": (pa.decimal128(30, 4), decimals("-1e24", "-0.0001", "0", "1", "100", "1e24")),
}
TEXTS = {
    "s": (pa.string(), sorted(WORDS)),
    "large": (pa.large_string(), sorted(WORDS)),
    "kind": (pa.dictionary(pa.int8(), pa.string()), sorted(WORDS)),
}
INSTANTS = {
    **{f"at_{unit}": (pa.timestamp(unit), instants(unit)) for unit in UNITS},
    **{f"tz_{unit}": (pa.timestamp(unit, "Asia/Tokyo"), instants(unit)) for unit in UNITS},
    "d32": (pa.date32(), [-1, 0, DAY // 86400 - 1, DAY // 86400]),
    "d64": (pa.date64(), [-86400000, 0, DAY * 1000]),
}
COLUMNS = (NUMBERS | TEXTS | INSTANTS) | {
    "flag": (pa.bool_(), [False, True]),
    "clock": (pa.time64("us"), [0, 1, 36000 * 10**6, 86400 * 10**6 - 1]),
    "coarse": (pa.time32("s"), [0, 1, 36000]),
    "took": (pa.duration("ms"), [-1000, 0, 1500, 3600000]),
    "raw": (pa.binary(), [b"", b"\x00", b"a", b"a\xff", b"\xff" * 70, b"\xff" * 71]),
    "pair": (pa.binary(2), [b"\x00\x00", b"a\xff", b"ab"]),
    "nums": (pa.list_(pa.int32()), [[], [1], [1, 2, 3], [None], [2, None, 7]]),
    "tags": (pa.large_list(pa.string()), [[], ["a"], ["ab", "é"], [None, "a"]]),
    "point": (
        pa.struct([("x", pa.int16()), ("in", pa.struct([("name", pa.string())]))]),
        [{"x": None, "in": None}, {"x": 1, "in": {"name": None}}, {"x": 7, "in": {"name": "ab"}}],
    ),
    "attrs": (pa.map_(pa.string(), pa.int64()), [[], [("a", 1)], [("b", 2), ("a", None)]]),
    "doc": (pa.string(), DOCUMENTS),
}
INDEXED = [*NUMBERS, *TEXTS, *INSTANTS, "flag", "clock", "took", "raw", "pair", "nums", "tags"]
INDEXED += ["point.x", "point.in.name"]


def make_column(rng, arrow_type, pool):
    """Long stretches draw on few values, so that the statistics of pages differ."""
    values = []
    while len(values) < ROWS:
        first = rng.randrange(len(pool))
        choices = rng.choice([pool[first : first + 1], pool[first : first + 3], [*pool, None]])
        choices = rng.choice([choices, choices, [*choices, None], [None]])
        values += rng.choices(choices, k=rng.choice([20, 20, 20, 20, 300, 300, 1500, 9000]))
    values[: len(pool)] = pool
    return pa.array(values[:ROWS], arrow_type)


def quote(text):
    return "'" + text.replace("'", "''") + "'"


class Filters:
    """Makes random filters. Each method gives SQL, and notes the values of its ? marks."""

    def __init__(self, rng):
        self.rng = rng
        self.params = []

    def pick(self, *choices):
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def bind(self, *values):
        self.params.append(self.rng.choice(values))
        return "?"

    def number(self):
        whole = self.rng.choice(self.rng.choice(list(INTEGERS.values()))[1])
        return self.pick(
            str(whole),
            str(whole + self.pick(-1, 1)),
            self.pick("0.1", "-2.5", "2.50", "0.095", "-0.0", "1.0", "16777217", "-" + "9" * 25),
            self.pick("1e-1", "25e-1", "-1e30", "9007199254740992e0", "'nan'::DOUBLE"),
            self.pick("'2'", "'inf'::FLOAT", "NULL", "1", "2", "7"),
            lambda: self.bind(whole, 0.1, -0.0, math.nan, Decimal("2.5")),
        )

    def text(self):
        return self.pick(quote(self.rng.choice(WORDS)), lambda: self.bind(*WORDS))

    def instant(self):
        day = self.pick("2024-02-29", "2024-02-28", "1970-01-01", "1969-12-31")
        clock = self.pick("00:00:00", "10:00:00", "23:59:59", "23:59:59.999", "00:00:00.000001")
        moment = dt.datetime.fromisoformat(f"{day} {clock}")
        return self.pick(
            f"DATE '{day}'",
            f"'{day}'",
            f"'{day}T{clock}'",
            f"'{day} {self.pick('00:00:00.6', '23:59:59.999999999', '00:00:00.0004')}'",
            f"TIMESTAMP '{day} {clock}'",
            f"TIMESTAMPTZ '{day} 19:00:00+09'",
            lambda: self.bind(moment, moment.date(), moment.replace(tzinfo=dt.UTC)),
        )

    def blob(self):
        return self.pick(
            "x'61ff'", "''::BLOB", "'\\x00\\x00'", lambda: self.bind(b"a", b"\xff" * 70)
        )

    def clock(self):
        return self.pick("TIME '10:00:00'", "'00:00:01'", lambda: self.bind(dt.time(0, 0, 0, 1)))

    def duration(self):
        return self.pick("INTERVAL '1 hour'", lambda: self.bind(dt.timedelta(seconds=1.5)))

    def number_column(self):
        return self.pick(*NUMBERS)

    def computed_number(self):
        small = self.pick("i8", "u16", "i32", "money", "f32", "f64", "point.x")
        cast = self.pick("INT", "UTINYINT", "BIGINT", "DOUBLE", "FLOAT", "DECIMAL(6, 1)")
        return self.pick(
            f"({small} {self.pick(*'+-*/%')} {self.pick('2.5', '3::BIGINT', '-7e0', 'money')})",
            f"((i64 + 0::HUGEINT) {self.pick(*'+-*%')} {self.pick('i8', 'u64', 'i64', '7')})",
            f"(f32 * {self.pick('i32', 'f32', '0.1')} - {self.pick('f64', 'u8', 'i64 / 3')})",
            f"TRY_CAST({self.pick(*NUMBERS, 's', 'flag', '(doc->>$a)', '(doc->$a)')} AS {cast})",
            f"coalesce({self.number_column()}, {self.pick('i16', '1', '0.5')})",
            f"length({self.pick('s', 'kind', 'nums')})",
            f"abs({small})",
            f"round({small}{self.pick('', ', 1', ', -1', ', 3', ', -7')})",
            f"CASE WHEN {self.pick('flag', 'u8 > 2')} THEN {small} {self.pick('', 'ELSE 1')} END",
            "CASE kind WHEN 'a' THEN i8 WHEN large THEN 2.5 ELSE nums[1] END",
            self.pick("(d32 - DATE '1970-01-02')", "[i8, 2, u16][u8]", "length(nums || [i8])"),
            self.pick("nums[1]", "nums[-1]", "nums[i8]", "attrs['a']", "point.x", "-money"),
        ).replace("$a", "'a'")

    def computed_text(self):
        return self.pick(
            f"{self.pick('lower', 'upper')}({self.pick(*TEXTS)})",
            f"CAST({self.pick(*INTEGERS, 'money', 'f64', 'flag', 'd32', 'at_ms')} AS VARCHAR)",
            f"({self.pick(*TEXTS)} || {self.pick('s', 'i8', 'money', 'd32', 'NULL', quote('b'))})",
            "CASE WHEN i8 > 1 THEN s WHEN flag THEN 'ab' END",
            self.pick('point."in".name', "tags[1]", "coalesce(kind, s)", "coalesce(kind, 'a')"),
        )

    def computed_instant(self):
        step = self.pick(
            "INTERVAL 1 DAY",
            "INTERVAL '1' MONTH",
            "INTERVAL (u8) HOUR",
            "INTERVAL '54 years 1 month 28 days 10:00:00'",
            "took",
            "took * 2",
        )
        return self.pick(
            f"({self.pick('at_s', 'at_us', 'tz_ms', 'd32')} {self.pick(*'+-')} {step})",
            f"(d32 {self.pick(*'+-')} i8)",
        )

    def test(self, subject, value):
        negated = self.pick("", "", "NOT ")
        count = self.pick(1, 2, 3, 30)
        return subject + self.pick(
            lambda: f" {self.pick('=', '==', '!=', '<>', '<', '<=', '>', '>=')} {value()}",
            lambda: f" {self.pick('=', '<', '>=')} {value()}",
            lambda: f" {negated}BETWEEN {value()} AND {value()}",
            lambda: f" {negated}IN ({', '.join(value() for _ in range(count))})",
            lambda: self.pick(
                f" IS {negated}NULL", lambda: f" IS {negated}DISTINCT FROM {value()}"
            ),
        )

    def pattern(self):
        parts = ["%", "%", "_", "a", "b", "A", "é", "猫", "z" * 90, "!%", "!_", "\\"]
        pattern = quote("".join(self.rng.choices(parts, k=self.rng.randint(0, 3))))
        subject = self.pick(*TEXTS, self.computed_text)
        atoms = ["a", "b?", "^", "$", ".", ".*", "É", "\\w+", "\\d", "[^a]", "(ab|猫)", "z{90}"]
        expression = "".join(self.rng.choices(atoms, k=self.rng.randint(0, 3)))
        options = self.pick("", "", ", 'i'", ", 'l'", ", 'sc'")
        return self.pick(
            f"{subject} {self.pick('LIKE', 'NOT LIKE', 'ILIKE')} {pattern}",
            f"{subject} {self.pick('LIKE', 'NOT ILIKE')} {pattern} ESCAPE '!'",
            lambda: (
                f"{self.pick('starts_with', 'ends_with', 'contains')}({subject}, {self.text()})"
            ),
            f"{subject} LIKE large",
            f"regexp_{self.pick('matches', 'full_match')}({subject}, {quote(expression)}{options})",
        )

    def membership(self):
        column, item = self.pick(
            ("nums", self.pick("1", "2", "2.5", "i8", "NULL")), ("tags", self.pick("'a'", "s"))
        )
        pool = ["1", "2", "3", "7", "i8"] if column == "nums" else ["'a'", "'ab'", "'é'", "s"]
        items = f"[{', '.join(self.rng.choices([*pool, 'NULL'], k=self.pick(0, 1, 1, 2, 2, 12)))}]"
        both = self.rng.sample([column, items], 2)
        return self.pick(
            f"{self.pick('list_contains', 'array_has', 'contains')}({column}, {item})",
            f"{item} {self.pick('IN', 'NOT IN')} {column}",
            f"{item} = ANY({column})",
            f"array_has_{self.pick('any', 'all')}({', '.join(both)})",
            f"{column} {self.pick('=', '<', '>=', 'IS DISTINCT FROM')} {items}",
            lambda: f"{self.pick(*INTEGERS)} IN {self.bind([1, 2, None], [*range(-5, 200, 3)])}",
            lambda: f"kind = ANY({self.bind(['a', None], WORDS[::2])})",
        )

    def json(self):
        paths = [
            "a",
            "a.b",
            "$",
            "$.b.c",
            "$.b",
            '$."a.b"',
            "$.t[1]",
            "$[#-1]",
            "/b/d/0",
            "$[1][0]",
        ]
        path = self.pick(*map(quote, paths), "1", "-2")
        texts = [
            "1",
            '"1"',
            "-2.5",
            "x",
            "é\n😀",
            '{"c":"x"}',
            "1e21",
            '{"k":1e-7}',
            "[2,3]",
            "null",
        ]
        needles = ["1", '"q"', '{"a": 1}', '{"d": [2]}', "[3]", "-2.5", "{}", "null"]
        return self.pick(
            lambda: self.test(f"(doc->>{path})", lambda: quote(self.rng.choice(texts))),
            f"json_extract(doc, {path})::VARCHAR >= {quote(self.rng.choice(texts))}",
            f"json_extract_string(doc->'b', 'c') {self.pick('IS NULL', 'LIKE $%')}".replace(
                "$%", "'é%'"
            ),
            f"json_type(doc->{path}) {self.pick('<', '=')} {quote(self.pick('DOUBLE', 'UBIGINT'))}",
            f"json_contains(doc, {quote(self.rng.choice(needles))})",
        )

    def leaf(self):
        return self.pick(
            lambda: self.test(self.number_column(), self.number),
            lambda: self.test(self.number_column(), self.number),
            lambda: self.test(self.computed_number(), self.number),
            lambda: f"{self.number_column()} {self.pick('=', '<', '>=')} {self.number_column()}",
            lambda: f"{self.computed_number()} {self.pick('<>', '<=', '>')} {self.number_column()}",
            lambda: self.test(self.pick(*TEXTS), self.text),
            lambda: self.test(self.computed_text(), lambda: self.pick(self.text, *TEXTS)),
            lambda: self.test(self.pick(*INSTANTS), self.instant),
            lambda: self.test(self.computed_instant(), self.instant),
            lambda: self.pick(
                lambda: self.test(self.pick("raw", "pair"), self.blob),
                lambda: self.test(self.pick("clock", "coarse"), self.clock),
                lambda: self.test(self.pick("took", "(at_ms - at_s)", "-took"), self.duration),
                lambda: self.test("flag", lambda: self.pick("TRUE", "false", "NULL")),
                lambda: self.pick("flag", "isnan(f32)", "at_s < at_ns", "d32 = tz_ms"),
                lambda: f"{self.pick(*INSTANTS)} = '2024-02-29 19:00:00+09'",
                lambda: f"{self.pick(*COLUMNS)} IS NULL",
            ),
            self.pattern,
            self.membership,
            self.json,
        )

    def condition(self, depth):
        if depth == 0:
            return self.leaf()

        def inner():
            return f"({self.condition(depth - 1)})"

        return self.pick(
            lambda: f"NOT {inner()}",
            lambda: f"{inner()} IS {self.pick('TRUE', 'NOT TRUE', 'FALSE', 'NOT FALSE', 'NULL')}",
            lambda: f"{inner()} AND {inner()}",
            lambda: f"{inner()} OR {inner()} AND NOT {inner()}",
        )


@pytest.fixture(scope="module")
def sample():
    print(f"seed {SEED}")
    rng = random.Random(SEED)
    columns = {name: make_column(rng, *description) for name, description in COLUMNS.items()}
    return pa.table({"id": pa.array(range(ROWS), pa.int64()), **columns})


@pytest.fixture(scope="module")
def cases(sample):
    """Filters, their parameters, and the ids that DuckDB chooses."""
    rng = random.Random(SEED)
    config = {"autoinstall_known_extensions": False, "threads": 1}
    found = []
    with duckdb.connect(config=config) as peer:
        # Its optimizer rewrites some comparisons in ways that change their answers.
        peer.execute("SET TimeZone = 'UTC'; PRAGMA disable_optimizer")
        peer.from_arrow(sample).create("t")
        for _ in range(int(os.environ.get("RAMET_TEST_FILTERS", "500"))):
            filters = Filters(rng)
            where = filters.condition(rng.choice([0, 0, 0, 1, 1, 2]))
            try:
                answer = peer.execute(f"SELECT id FROM t WHERE {where} ORDER BY id", filters.params)
                found.append((where, filters.params, answer.fetchnumpy()["id"]))
            except (duckdb.DataError, duckdb.BinderException, duckdb.InvalidInputException):
                continue  # It overflows, or finds no common type, where Ramet has an answer.
    assert sum(0 < len(ids) < ROWS for _, _, ids in found) > 250
    return found


def chosen(table, where, params=None):
    return table.scan(columns=["id"], where=where, params=params).to_arrow()["id"].to_pylist()


@pytest.mark.parametrize(
    "layout", ["log", "parquet", "arrow", "parquet with indexes", "arrow with indexes"]
)
def test_random_filters_agree_with_duckdb(tmp_path, monkeypatch, sample, cases, layout):
    with ramet.open(tmp_path / "store", auto_maintain=False, sync=False) as db:
        table = db.create_table(
            "t", sample.schema, key="id", format="arrow" if "arrow" in layout else "parquet"
        )
        for column in INDEXED if "indexes" in layout else []:
            table.create_index(column)
        for first in range(0, ROWS, 200):
            table.insert(sample.slice(first, 200))
            if layout != "log" and first + 200 in (200, 400, ROWS):
                db.flush()
    with ramet.open(tmp_path / "store", read_only=True) as db:
        assert (db.stats()["segments"] == 0) == (layout == "log")
        table = db["t"]
        wrong = []
        for pruning in ("on", "off"):
            monkeypatch.setenv("RAMET_NO_PRUNING", "1" if pruning == "off" else "0")
            for where, params, ids in cases:
                got = table.scan(["id"], where, params).to_arrow()["id"].to_numpy()
                if not np.array_equal(got, ids):
                    first = int(min(np.setxor1d(got, ids), default=0))
                    named = [name for name in COLUMNS if re.search(rf"\b{name}\b", where)]
                    row = {name: str(sample[name][first]) for name in named}
                    wrong.append(f"pruning {pruning}: {where} with {params} on {row}")
        assert not wrong, f"seed {SEED}\n" + "\n".join(sorted(wrong, key=len)[:20])


@pytest.mark.parametrize("file_format", ["parquet", "arrow"])
def test_pruning_reads_less_and_answers_the_same(tmp_path, monkeypatch, file_format):
    count = 100_000
    rng = random.Random(SEED)
    rows = {
        "id": range(count),
        "x": [i + rng.random() for i in range(count)],
        "name": [f"{i:06}-{rng.getrandbits(60):x}" for i in range(count)],
    }
    with ramet.open(tmp_path / "store", auto_maintain=False) as db:
        table = db.create_table("t", pa.table(rows), key="id", format=file_format)
        db.flush()
        ramet.set_cache_size(0)
        for where in ("x BETWEEN 70000 AND 70010", "name LIKE '07000_-%' AND x > 70000"):
            read = {}
            for off in "01":
                monkeypatch.setenv("RAMET_NO_PRUNING", off)
                before = ramet.io_stats()["data_read_bytes"]
                assert chosen(table, where) == list(range(70000, 70010))
                read[off] = ramet.io_stats()["data_read_bytes"] - before
            assert read["0"] * 3 < read["1"]


@pytest.mark.parametrize("indexed", [False, True])
def test_an_overwritten_value_matches_at_no_tier(open_store, indexed):
    db = open_store(auto_maintain=False)
    table = db.create_table("t", [{"id": i, "x": i} for i in (1, 5, 6)], key="id")
    if indexed:
        table.create_index("x")
    db.flush()
    table.update({"x": 2}, where="x = 1")
    for step in (db.tables, db.flush, db.compact):
        step()
        fresh = open_store(read_only=True)["t"]
        assert chosen(fresh, "x = 1") == []
        assert chosen(fresh, "x = 2") == [1]


@pytest.fixture(params=["0", "1"], ids=["pruned", "unpruned"])
def pruning(request, monkeypatch):
    monkeypatch.setenv("RAMET_NO_PRUNING", request.param)


@pytest.mark.usefixtures("pruning")
def test_odd_column_names(open_store):
    names = ["a b", 'say "hi"', "select", "not", "a.b", "名前", "Case", "case", "date", "?", "1"]
    rows = [{"id": i} | {name: int(i == n) for n, name in enumerate(names)} for i in range(11)]
    db = open_store(auto_maintain=False)
    db.create_table("t", rows, key="id")
    for step in (lambda: None, db.flush):
        step()
        table = open_store()["t"]
        for i, name in enumerate(names):
            assert chosen(table, '"' + name.replace('"', '""') + '" = 1') == [i]
        assert chosen(table, "名前 = 1 OR Case = 1 OR DATE = 1") == [5, 6, 8]


@pytest.mark.usefixtures("pruning")
@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kathmandu", "-03:30"])
def test_every_unit_in_other_zones_agrees_with_duckdb(open_store, zone):
    ticks = {unit: instants(unit) for unit in UNITS}
    ticks["ns"] = [1000 * tick for tick in ticks["us"]]  # DuckDB's zoned times hold no more.
    columns = {f"at_{unit}": pa.array(ticks[unit], pa.timestamp(unit, zone)) for unit in UNITS}
    rows = pa.table({"id": range(7), **columns})
    db = open_store(auto_maintain=False, sync=False)
    table = db.create_table("t", rows.schema, key="id")
    for first in range(0, 7, 2):
        table.insert(rows.slice(first, 2))
        db.flush()
    fresh = open_store()["t"]
    moments = ["TIMESTAMPTZ '2024-02-28 19:00:00-05'", "TIMESTAMP '1970-01-01'", "'2024-02-29'"]
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as peer:
        peer.execute("SET TimeZone = 'UTC'")
        peer.from_arrow(rows).create("t")
        for parts in itertools.product(columns, ["<", "=", ">="], moments):
            where = " ".join(parts)
            answer = peer.execute(f"SELECT id FROM t WHERE {where} ORDER BY id").fetchall()
            assert chosen(fresh, where) == [key for (key,) in answer] != [], where


def test_statistics_of_a_narrower_type_still_hold(open_store):
    db = open_store(auto_maintain=False)
    narrow = {
        "n": pa.array([-128, 127], pa.int8()),
        "real": pa.array([1, 3], pa.int16()),
        "f": pa.array([0.1, 0.1], pa.float32()),
        "money": pa.array(decimals("1.5", "2.5"), pa.decimal128(3, 1)),
    }
    table = db.create_table("t", pa.table({"id": [0, 1], **narrow}), key="id")
    db.flush()
    wide = [pa.int64(), pa.float32(), pa.float64(), pa.decimal128(12, 4)]
    for name, arrow_type in zip(narrow, wide, strict=True):
        table.widen_column(name, arrow_type)
    assert chosen(table, "n < 1000 AND n > 126") == [1]
    assert chosen(table, "real > 2.5") == [1]
    assert chosen(table, "f > 0.1") == [0, 1]
    assert chosen(table, "money < 1.5001") == [0]


def test_values_that_duckdb_fails_on_are_null(open_store):
    documents = ["{", '{"a": 01}', '{"a": "\\ud800"}', '{"a": 1} x', "", json.dumps({"a": 1})]
    rows = [{"id": i, "doc": document} for i, document in enumerate(documents)]
    table = open_store().create_table("t", rows, key="id")
    assert chosen(table, "doc->>'a' IS NOT NULL") == [5]
    assert table.count(where="CAST(doc AS INT) IS NULL AND id % 0 IS NULL") == len(rows)


def test_a_list_parameter_may_be_long(open_store):
    table = open_store().create_table("t", pa.table({"id": range(100), "x": range(100)}), key="id")
    for column in ("id", "x"):
        assert chosen(table, f"{column} IN ?", [list(range(0, 10**6, 30))]) == [0, 30, 60, 90]


def test_errors_point_into_the_filter(open_store):
    table = open_store().create_table("t", [{"id": 1, "label": "cat"}], key="id")
    with pytest.raises(ramet.NotFoundError, match=r'position 12.*did you mean "label"'):
        chosen(table, "id = 1 AND lable = 'cat'")
    with pytest.raises(ramet.InvalidError, match="position 7: cannot compare"):
        table.delete(where="label = 1")
    assert len(table) == 1
