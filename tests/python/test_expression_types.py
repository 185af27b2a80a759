"""Every form of expression, with operands of every type, gives an answer or names its fault."""

import contextlib
import itertools

import pyarrow as pa
import pytest
from test_compatibility import every_type

import ramet

FUNCTIONS = """lower upper length starts_with ends_with contains list_contains isnan coalesce abs
    round hash json_extract json_extract_string json_type json_contains array_has_any array_has_all
    regexp_matches regexp_full_match"""
OPERATORS = "=,<,+,-,*,/,%,||,->,->>,IN,NOT IN,LIKE,ILIKE,AND,IS DISTINCT FROM"
CASTS = "BOOLEAN TINYINT UBIGINT DECIMAL(4,1) FLOAT VARCHAR JSON BLOB UUID DATE TIME INTERVAL"
FORMS = [
    *(f"{name}({{0}}{more})" for name in FUNCTIONS.split() for more in ("", ", {1}")),
    *(f"{{0}} {operator} {{1}}" for operator in OPERATORS.split(",")),
    *(f"TRY_CAST({{0}} AS {kind})" for kind in CASTS.split()),
    *("{0} = ANY({1})", "{0} IN ({1}, NULL)", "{0} BETWEEN {1} AND {1}", "[{0}, {1}]", "{0}[{1}]"),
    *("{0}.a", "-{0}", "NOT {0}", "INTERVAL ({0}) DAY", "CASE {0} WHEN {1} THEN {0} ELSE {1} END"),
]
LITERALS = ["NULL", "1", "1e0", "'a'", "[]", "[NULL]", "[1]", "x'00'", "INTERVAL 1 DAY"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows = every_type().append_column("nulls", pa.array([[None], [], None]))
    with ramet.open(tmp_path_factory.mktemp("store")) as store:
        store.create_table("t", rows)
        store.flush()
        yield store["t"]


def test_each_row_is_null_or_not_whatever_the_types(table):
    operands, answered = [*table.schema.names, *LITERALS], 0
    pairs = list(itertools.product(operands, repeat=2))
    for text in {form.format(*pair) for form in FORMS for pair in pairs}:
        with contextlib.suppress(ramet.InvalidError):
            assert table.count(f"({text}) IS NULL") + table.count(f"({text}) IS NOT NULL") == 3, (
                text
            )
            answered += 1
    assert answered > 10_000


def test_nothing_is_found_in_a_column_without_a_type(table):
    for text in "(1 IN c0) IS NULL", "list_contains(c0, 1) IS NULL", "NOT (1 = ANY(c0))":
        assert table.count(text) == 3
