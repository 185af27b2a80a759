"""Every column type against every kind of literal and parameter, with every operator.

The answer is DuckDB's or a refusal, in the log, through statistics and an index, and by key.
"""

import contextlib
import datetime as dt
import math
import operator
import os
import random
import re
import uuid
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from stored_types import leaves

import ramet
from ramet import _plain, _pushdown

SEED = int(os.environ.get("RAMET_TEST_SEED", "1"))
FIRST = uuid.UUID("123e4567-e89b-12d3-a456-426614174000")
MOMENT = dt.datetime(2020, 2, 29, 1, 2, 3)

TEXTS = ["", "b", "1", " 100 ", "1.0", "0.6", "-1.25", "1e2", "300", "nan", "true", "t", "[]"]
TEXTS += ["2020-02-29", "2020-02-29 01:02:03", "2020-02-29T10:02:03+09:00", "01:02:03", "5 seconds"]
TEXTS += [
    "0123456789abcdef",
    "\\x00" * 16,
    '{"a":1}',
    str(FIRST),
    FIRST.hex.upper(),
    f"{{{FIRST}}}",
]
TEXTS += [str(uuid.UUID(int=1)), str(FIRST)[:-1]]
PARAMETERS = [*TEXTS, None, True, 1, 100, -1, 2**63, 2**70, 1.0, 0.6, -1.25, math.nan, math.inf]
PARAMETERS += [Decimal("-1.25"), Decimal(100), b"b", b"0123456789abcdef", FIRST.bytes, FIRST]
PARAMETERS += [str(FIRST).encode(), MOMENT, MOMENT.replace(tzinfo=dt.UTC), MOMENT.date()]
PARAMETERS += [MOMENT.time(), dt.timedelta(seconds=5), [1], {"a": 1}]
LITERALS = [f"'{text}'" for text in TEXTS]
LITERALS += ["NULL", "TRUE", "FALSE", "0", "1", "100", "-1", "1.0", "0.6", "-1.25", "1e0", "9" * 25]
LITERALS += ["'b'::BLOB", "'0123456789abcdef'::BLOB", f"UUID '{FIRST}'", f"'{FIRST}'::UUID"]
LITERALS += ["DATE '2020-02-29'", "TIME '01:02:03'", f"TIMESTAMP '{MOMENT}'", "[1]", "['b']"]
LITERALS += [f"TIMESTAMPTZ '{MOMENT}+00'", "INTERVAL 5 SECOND", "INTERVAL '-2 days'"]
OPERATORS = [f"c {sign} $" for sign in ("=", "!=", "<", "<=", ">", ">=")]
OPERATORS += ["$ < c", "c IN ($)", "c NOT IN ($, $)", "c BETWEEN $ AND $", "c NOT BETWEEN $ AND $"]
OPERATORS += ["c IS DISTINCT FROM $", "coalesce(c, $) = c", "CASE c WHEN $ THEN TRUE END"]
OPERATORS += ["c LIKE $", "list_contains(items, $)", "NOT array_has_any(items, [$])"]
# DuckDB converts no text inside a list.
THEIRS = {OPERATORS[-1]: "NOT coalesce(list_contains(items, $), FALSE)"}


def columns():
    """Each has distinct values, and then a null."""
    yield from leaves()
    ids = [FIRST.bytes, uuid.UUID(int=1).bytes, b"\xff" * 16, b"0123456789abcdef", None]
    yield pa.array(ids, pa.uuid())
    yield pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1, 2, None], pa.int8()))
    yield pa.array([1, 100, None], pa.int16()).dictionary_encode()
    yield pa.array([[1], [], None])
    yield pa.array([{"a": 1}, {"a": 2}, None])
    rng = random.Random(SEED)
    yield pa.array([*rng.sample(range(-128, 128), 4), None], pa.int8())
    yield pa.array([rng.random(), -0.0, math.inf, math.nan, None], pa.float32())
    yield pa.array([*rng.sample(TEXTS, 8), None])


def rows_of(column):
    ids = pa.array(range(len(column)), pa.int32())
    items = pa.ListArray.from_arrays(pa.array(range(len(column) + 1), pa.int32()), column)
    return pa.table({"id": ids, "c": column, "items": items})


def connect(rows):
    peer = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    peer.execute("SET TimeZone = 'UTC'; PRAGMA disable_optimizer")
    peer.from_arrow(_plain.table(rows, _plain.for_sql)).create("t")
    return peer


def layouts(store, rows):
    """Tables of these rows, each with the ids that it lacks."""
    indexed = store.create_table("indexed", rows, key="id")
    for name in ("c", "items"):
        with contextlib.suppress(ramet.InvalidError):
            indexed.create_index(name)
    tables = [(indexed, set())]
    with contextlib.suppress(ramet.InvalidError):
        tables += [(store.create_table("keyed", rows[:-1], key="c"), {len(rows) - 1})]
    store.flush()
    return [*tables, (store.create_table("logged", rows, key="id"), set())]


def chosen(table, where, params):
    try:
        return set(table.scan(["id"], where, params).to_arrow()["id"].to_pylist())
    except ramet.InvalidError:
        return None


def ask(peer, conditions, params):
    """The ids that each condition chooses, or None for one that DuckDB refuses."""
    if not conditions:
        return []
    query = f"SELECT {', '.join(conditions)} FROM t ORDER BY id"
    try:
        answers = peer.execute(query, params * query.count("?")).fetchall()
    except duckdb.Error:
        if len(conditions) == 1:
            return [None]
        return [ask(peer, [condition], params)[0] for condition in conditions]
    return [{id for id, true in enumerate(column) if true} for column in zip(*answers, strict=True)]


def with_casts(form, text, params, kind):
    """Casts the value to the column's type; but a boolean meets a number as 0 or 1."""
    if kind == "BOOLEAN" and not (isinstance(params[0], str) if params else text[0] == "'"):
        return re.sub(r"\bc\b", "c::INT", form).replace("items", "items::INT[]").replace("$", text)
    return form.replace("$", f"({text})::{kind}")


@pytest.mark.parametrize("column", list(columns()), ids=lambda column: str(column.type))
def test_the_rows_of_duckdb_or_a_refusal(tmp_path, column):
    rows, rng = rows_of(column), random.Random(f"{SEED} {column.type}")
    values = [(text, []) for text in LITERALS] + [("?", [value]) for value in PARAMETERS]
    wrong, compared = [], 0
    with ramet.open(tmp_path, auto_maintain=False, sync=False) as store, connect(rows) as peer:
        tables = layouts(store, rows)
        kind = str(peer.sql("SELECT c FROM t").types[0])
        kind = "HUGEINT" if "INT" in kind and kind != "INTERVAL" else kind
        for text, params in values:
            answers = {}
            for form in OPERATORS:
                (table, absent), where = rng.choice(tables), form.replace("$", text)
                if (ids := chosen(table, where, params * form.count("$"))) is not None:
                    answers[THEIRS.get(form, form)] = ids, absent
            theirs = ask(peer, [form.replace("$", text) for form in answers], params)
            # Where DuckDB wants a cast, the answer must be the one that it gives with the cast.
            refused = [form for form, ids in zip(answers, theirs, strict=True) if ids is None]
            cast = iter(
                ask(peer, [with_casts(form, text, params, kind) for form in refused], params)
            )
            for (form, (ids, absent)), found in zip(answers.items(), theirs, strict=True):
                wanted = next(cast) if found is None else found
                compared += 1
                if wanted is None or ids != wanted - absent:
                    wrong.append(f"{form} with {params or text}: {ids}, not {wanted}")
    assert not wrong, f"seed {SEED}\n" + "\n".join(wrong)
    assert compared > 0


@pytest.mark.parametrize("flushed", [False, True])
def test_a_uuid_in_text_is_that_uuid_in_filters_keys_and_writes(open_store, flushed):
    ids = [FIRST, uuid.UUID(int=1), uuid.UUID(int=2)]
    store = open_store(auto_maintain=False)
    table = store.create_table(
        "t", pa.table({"u": pa.array([u.bytes for u in ids], pa.uuid())}), "u"
    )
    if flushed:
        store.flush()
    assert table.delete(where=f"u != '{FIRST}'").rows == 2
    assert open_store()["t"].scan().to_pylist() == [{"u": FIRST}]
    assert table.count(f"u::VARCHAR = '{FIRST}'") == 1
    table.insert({"u": str(ids[1])})
    table.insert(pa.table({"u": [ids[2].hex]}))
    assert [open_store()["t"].get(str(u)) for u in ids] == [{"u": u} for u in ids]
    assert table.delete(keys=[str(FIRST)]).rows == 1
    for call in (lambda: table.get("junk"), lambda: table.delete(where="u != 'junk'")):
        with pytest.raises(ramet.InvalidError, match="junk"):
            call()


@pytest.mark.disk_only
def test_the_hidden_key_in_hexadecimal_text_is_refused(open_store):
    table = open_store().create_table("t", [{"n": 1}, {"n": 2}])
    spelled = table.scan(["_id"]).to_pylist()[0]["_id"].hex()
    with pytest.raises(ramet.InvalidError, match="not 16 bytes; write bytes as x'"):
        table.delete(where="_id != ?", params=[spelled])
    with pytest.raises(ramet.InvalidError):
        table.get(spelled)
    assert table.delete(where=f"_id != x'{spelled}'").rows == 1


SIGNS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}
KERNELS = {"=": pc.equal, "!=": pc.not_equal, "<": pc.less, ">=": pc.greater_equal}


@pytest.mark.parametrize("column", list(columns()), ids=lambda column: str(column.type))
def test_what_other_engines_push_down_keeps_their_rows(tmp_path, column):
    rows, rng = rows_of(column).drop_columns("items"), random.Random(f"{SEED} {column.type}")
    scalars = [other[0] for other in columns()]
    with ramet.open(tmp_path, sync=False) as store, connect(rows) as peer:
        table = store.create_table("t", rows, key="id")
        store.flush()
        plain = _plain.table(rows)
        # Ray's filters, and DuckDB's, come as such trees, and are then run by Arrow's kernels.
        for scalar, sign in ((scalar, rng.choice(list(SIGNS))) for scalar in scalars):
            try:
                kept = plain.filter(KERNELS[sign](plain["c"], scalar))["id"].to_pylist()
            except pa.ArrowException:
                continue
            tree = _pushdown.Call(sign, [_pushdown.Field(("c",)), scalar])
            scan = _pushdown.scan(table, ["id"], tree, nan_is_greatest=False)
            assert set(kept) <= set(scan.to_arrow()["id"].to_pylist()), (sign, scalar)

        conditions = [f"c {rng.choice(list(SIGNS))} {text}" for text in LITERALS]
        answered = [(c, ids) for c in conditions if (ids := ask(peer, [c], [])[0])]
        for condition, ids in rng.sample(answered, min(len(answered), 3)):
            got = store.sql(f"SELECT id FROM t WHERE {condition}").fetchall()
            assert {id for (id,) in got} == ids, condition

        frame = table.scan().to_polars()
        for value in [*frame["c"][:1], *rng.sample(PARAMETERS, 6)]:
            try:
                predicate = rng.choice(list(SIGNS.values()))(pl.col("c"), pl.lit(value))
                kept = frame.filter(predicate)["id"].to_list()
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException, TypeError):
                continue
            assert table.to_polars_lazy().filter(predicate).collect()["id"].to_list() == kept
