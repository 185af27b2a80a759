"""Import of CSV and JSON, as people save them."""

import gzip
import json
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from cli_runner import CONFLICT, INVALID, NOT_FOUND, USAGE

CLEAN = """id,name,zip,price,day
1,Zoë,01067,1250.5,2024-01-31
2,"Bo, ""B""
Jr",80331,,2024-02-01
3,Al,00501,-0.25,2023-12-05
"""
ROWS = [
    {"id": 1, "name": "Zoë", "zip": "01067", "price": 1250.5, "day": date(2024, 1, 31)},
    {"id": 2, "name": 'Bo, "B"\nJr', "zip": "80331", "price": None, "day": date(2024, 2, 1)},
    {"id": 3, "name": "Al", "zip": "00501", "price": -0.25, "day": date(2023, 12, 5)},
]
TYPES = [pa.int64(), pa.string(), pa.string(), pa.float64(), pa.date32()]
HEADER, BODY = CLEAN.split("\n", 1)
LINES = "".join(json.dumps(row, default=str, ensure_ascii=False) + "\n" for row in ROWS)


def delimited(separator):
    return CLEAN.replace(",", separator).replace(f"Bo{separator}", "Bo,")


def dated(*spellings):
    text = CLEAN
    for row, spelling in zip(ROWS, spellings, strict=True):
        text = text.replace(str(row["day"]), spelling)
    return text


SAVED_CSV = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-be-without-bom": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r").replace("\rJr", "\nJr"),
    "no-final-newline": CLEAN.rstrip(),
    "dos-end-of-file": CLEAN + "\x1a",
    "tabs": delimited("\t"),
    "bars": delimited("|"),
    "sep-line": "sep=;\n" + delimited(";"),
    "decimal-commas": delimited(";").replace("1250.5", "1.250,5").replace("0.25", "0,25"),
    "thousands": CLEAN.replace("1250.5", '"1,250.50"'),
    "spaced-thousands": CLEAN.replace("1250.5", "1\u202f250.5").replace("-0.25", "\u22120.25"),
    "bracketed-negative": CLEAN.replace("-0.25", "(0.25)"),
    "trailing-minus": CLEAN.replace("-0.25", "0.25-"),
    "titles": "Sales\nExported by Al, 2024\n\n" + CLEAN,
    "padded-title": "Sales,,,,\n,,,,\n" + CLEAN,
    "blank-rows": f"\n{HEADER}\n,,,,\n \n{BODY}\n\n,,,,\n",
    "empty-columns": CLEAN.replace("\n", ",,\n").replace(",,\nJr", "\nJr"),
    "spaces": CLEAN.replace(",", ", ").replace("Bo,  ", "Bo, "),
    "all-quoted": '"id","name","zip","price","day"\n'
    + BODY.replace("3,Al,00501,-0.25,", '"3","Al","00501","-0.25",').replace(",,", ',"",'),
    "repeated-header": CLEAN.replace("3,Al", f"\ufeff{HEADER}\n3,Al"),
    "missing-marker": CLEAN.replace(",,", ",N/A,"),
    "formula-text": CLEAN.replace("01067", '="01067"'),
    "day-first": dated("31.01.2024", "01.02.2024", "05.12.2023"),
    "month-first": dated("1/31/2024", "2/1/2024", "12/5/2023"),
    "month-names": dated("31-Jan-24", '"Thursday, February 1st, 2024"', "5 Dec 2023"),
}
SAVED_JSON = {
    "clean": LINES,
    "bom-crlf": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "utf-16": LINES.encode("utf-16"),
    "gzip": gzip.compress(LINES.encode()),
    "array": json.dumps(ROWS, default=str, indent=2),
    "trailing-commas": LINES.replace("}\n", ",},\n"),
    "absent-nulls": LINES.replace('"price": null, ', ""),
}


def assert_clean(cli):
    table = cli.table()
    assert table.to_pylist() == ROWS
    assert table.schema.types == TYPES


@pytest.mark.parametrize("kind", SAVED_CSV)
def test_saved_csv_gives_the_clean_table(cli, kind):
    cli.load(SAVED_CSV[kind], name="IN.CSV")
    assert_clean(cli)


@pytest.mark.parametrize("kind", SAVED_JSON)
def test_saved_json_gives_the_clean_table(cli, kind):
    cli.run("import", "s", "t", cli.write("no-extension", SAVED_JSON[kind]))
    assert_clean(cli)


@pytest.mark.parametrize("path", ["-", "/dev/stdin"])
def test_pipe(cli, path):
    cli.run("import", "s", "t", path, stdin=SAVED_CSV["gzip"])
    assert_clean(cli)


def test_each_column_gets_the_type_that_loses_nothing(cli):
    columns = {
        "long": (["9007199254740993", "1"], [9007199254740993, 1]),
        "longer": (["123456789012345678901", "1"], None),
        "long_and_float": (["9007199254740993", "1.5"], None),
        "phone": (["+4930123456", "+15551234567"], None),
        "flag": (["TRUE", "false"], [True, False]),
        "country": (["NA", "DE"], None),
        "version": (["1.2.10", "3.4.11"], None),
        "huge": (["12e999", "1"], None),
        "infinite": (["-inf", "1e-3"], [float("-inf"), 0.001]),
        "both_orders": (["31/01/2024", "01/31/2024"], None),
        "some_zoned": (["2024-01-01T00:00Z", "2024-01-01T00:00"], None),
        "local": (
            ["2024-01-31 12:05 AM", "2024-02-29"],
            [datetime(2024, 1, 31, 0, 5), datetime(2024, 2, 29)],
        ),
        "zoned": (
            ["2024-01-01T01:00:00.5+01:00", ""],
            [datetime(2024, 1, 1, 0, 0, 0, 500000, UTC), None],
        ),
    }
    rows = [list(columns), *zip(*(cells for cells, _ in columns.values()), strict=True)]
    cli.load("".join(",".join(row) + "\n" for row in rows))
    expected = {name: values or cells for name, (cells, values) in columns.items()}
    assert cli.table().to_pydict() == expected


def test_the_last_row_counts(cli):
    notes = cli.load("a,b,c\n" + "1,2,é\n" * 40_000 + "1.5,x,é\n")
    assert cli.table().schema.types == [pa.float64(), pa.string(), pa.string()]
    assert set(cli.column("c")) == {"é"}
    assert 'column "b" is kept as text, because of "x" (in.csv, line 40002)' in notes


@pytest.mark.parametrize(
    ("content", "option", "expected"),
    [
        ("k,v\na,01/02/2024\n", "--dates dmy", date(2024, 2, 1)),
        ("k,v\na,01/02/2024\n", "--dates mdy", date(2024, 1, 2)),
        ("k,v\na,31/12/24\n", "--dates ymd", date(2031, 12, 24)),
        ("k;v\na;1.234\n", "--decimal comma", 1234),
        ('k,v\na,"1,234"\n', "--decimal point", 1234),
        ("k;v\na;1,234\n", "--decimal comma", 1.234),
    ],
)
def test_ambiguity_names_the_column_and_the_option(cli, content, option, expected):
    message = cli.refusal(content)
    assert 'in.csv, line 2: column "v"' in message
    assert option in message
    assert not (cli.folder / "s").exists()
    cli.load(content, *option.split())
    assert cli.column("v") == [expected]


def test_other_columns_settle_the_decimal_mark(cli):
    assert "like the other columns" in cli.load("a;b\n1.234;0,5\n")
    assert cli.table().to_pylist() == [{"a": 1234, "b": 0.5}]


def test_a_list_of_ids_does_not_make_thousands(cli):
    assert "--decimal" in cli.refusal('a,ids\n1.234,"1,2"\n')


@pytest.mark.parametrize(
    ("last", "note"),
    [
        ("b,$1.50", 'numbers such as "$1.50" have a unit'),
        ("b,12 %", "have a unit"),
        ("b,1\nc,\uff11", 'because of "\uff11" (in.csv, line 4)'),
        ("Total,$2", "line 3: this looks like a row of totals"),
    ],
)
def test_what_stays_as_written_gets_a_note(cli, last, note):
    assert note in cli.load(f"k,v\na,\n{last}\n")
    assert cli.column("v")[-1] == last.split(",")[-1]


def test_lines_within_cells_do_not_choose_the_delimiter(cli):
    code = "x = 1;\n" * 30
    cli.load(f'id,code\n1,"{code}"\n')
    assert cli.table().to_pylist() == [{"id": 1, "code": code}]


def test_file_without_a_header(cli):
    assert "--header 0" in cli.refusal("1,Tom\n2,Rex\n")
    cli.load("1,Tom\n2,Rex\n", "--header", 0)
    assert cli.table().to_pydict() == {"column_1": [1, 2], "column_2": ["Tom", "Rex"]}


def test_options_overrule_detection(cli):
    content = "a:b:c\nname:2024\n猫:3\n".encode("shift_jis")
    cli.load(content, "--header", 2, "--delimiter", ":", "--encoding", "shift_jis")
    assert cli.table().to_pylist() == [{"name": "猫", "2024": 3}]


def test_unnamed_column_short_row_and_literal_quotes(cli):
    assert "line 3: this row is short" in cli.load(',a,b\n0,"Big" Joe,5" nail\n1,x\n')
    assert cli.table().to_pydict() == {
        "column_1": [0, 1],
        "a": ['"Big" Joe', "x"],
        "b": ['5" nail', None],
    }


def test_header_alone_makes_an_empty_table(cli):
    cli.load("a,b\n")
    assert cli.table().to_pydict() == {"a": [], "b": []}


BAD_CSV = {
    "line 1: the file ends before its header": b"",
    "line 3: the row has 3 cells": b"a,b\n1,2\n1,2,3\n4,5\n",
    "line 3: the row has 1 cell": b"a,b\n1,2\nTotal\n",
    "line 3: the row has 2 cells": b"a,b,c\n1,2,3\n4,5",
    "line 2: the quote that opens cell 2": b'a,b\n1,"x\n2,y\n',
    "line 2: text follows the closing quote": b'a,b\n1,"say \\"hi\\""\n',
    'both named "a"': b"a,b,a\n1,2,3\n",
    "line 3: the text is neither": "a,b\né,1\n".encode() + "é,2\n".encode("cp1252"),
    "line 4: the text is neither": "a,b\né,1\nx,2\n".encode("cp1252") + "é,2\n".encode(),
    "not UTF-16LE": "a,b\n1,2\n".encode("utf-16") + b"x",
    "zero byte": b"name,b\n1,\0\n",
    "gzip data is cut short": gzip.compress(CLEAN.encode())[:-9],
    "workbook": b"PK\3\4rest",
    "Zstandard data is cut short": b"\x28\xb5\x2f\xfdrest",
    "more than 4096 cells": b"a,b\n" + b"," * 5000,
}
BAD_JSON = {
    "line 2: not valid JSON: expected a colon": '{"a":1}\n{"a" 1}\n',
    "line 2: the JSON ends": '{"a":1}\n{"a":',
    "the JSON ends where an object": '[{"a":1}',
    "expected an object": "[1, 2]",
    "`None` is no value": '{"a":None}',
    "name in double quotes": "{'a':1}",
    "not closed": '{"a":"x\n"}',
    "half of a character": r'{"a":"\ud800"}',
    "second backslash": r'{"a":"C:\dir"}',
    "hexadecimal": r'{"a":"\u12"}',
    '"a" comes twice': '{"a":1,"a":2}',
    "nested more than 32": '{"a":' + "[" * 100_000,
    "more than 4096 columns": "".join(f'{{"m":{{"k{i}":1}}}}\n' for i in range(5000)),
    "no columns": "\n",
}


@pytest.mark.parametrize("cause", [*BAD_CSV, *BAD_JSON])
def test_bad_input_is_explained_and_makes_no_store(cli, cause):
    name = "in.csv" if cause in BAD_CSV else "in.jsonl"
    message = cli.refusal((BAD_CSV | BAD_JSON)[cause], name=name)
    assert name in message
    assert cause in message
    assert not (cli.folder / "s").exists()


@pytest.mark.parametrize(("name", "start"), [("in.csv", b'a,b\n1,"'), ("in.json", b'{"a":"')])
def test_endless_row_is_refused(cli, name, start):
    content = gzip.compress(start) + gzip.compress(b"x" * (1 << 20)) * 2000
    assert "64 MiB" in cli.refusal(content, name=name)


def test_nested_and_mixed_json(cli):
    notes = cli.load(
        '{"v":[1,2.5],"o":{"x":1},"m":1,"e":{},"s":"12","u":"\\ud83d\\ude00\\t"}\n'
        '{"v":[],"o":{"y":["a"]},"m":[true,"b"],"id":123456789012345678901234567890}\n',
        name="in.jsonl",
    )
    assert cli.table().to_pydict() == {
        "v": [[1.0, 2.5], []],
        "o": [{"x": 1, "y": None}, {"x": None, "y": ["a"]}],
        "m": ["1", '[true,"b"]'],
        "e": ["{}", None],
        "s": ["12", None],
        "u": ["😀\t", None],
        "id": [None, "123456789012345678901234567890"],
    }
    assert 'column "m" is kept as text' in notes


def test_schema_sets_types(cli):
    schema = "a:string,b:decimal(6, 2),c:fixed_size_list<float32>[2],d:map<string,int8>,e:bool"
    cli.load(
        'a,b,c,d,e,f\n1,2.5,"[1,2]","{""k"":1}",yes,007\n', "--schema", schema, "--schema=f:int"
    )
    assert cli.table().to_pylist() == [
        {"a": "1", "b": Decimal("2.50"), "c": [1.0, 2.0], "d": [("k", 1)], "e": True, "f": 7}
    ]


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ("--schema name:integre", USAGE, '"integre"'),
        ("--schema nmae:string", NOT_FOUND, 'did you mean "name"'),
        ("--schema name:int", INVALID, 'line 2: column "name": "Zoë" is not a whole number'),
        ("--schema price:int", INVALID, '"1250.5" is not a whole number'),
        ("--schema zip:int8", INVALID, "line 2"),
        ("--key ID", NOT_FOUND, 'did you mean "id"'),
        ("--upsert", USAGE, "--key"),
        ("--encoding klingon", USAGE, "unknown encoding"),
        ("--delimiter ab", USAGE, "one ASCII character"),
        ("--format folder", USAGE, "not a folder"),
    ],
)
def test_options_that_do_not_fit(cli, options, code, cause):
    assert cause in cli.refusal(CLEAN, *options.split(), code=code)


def test_several_files_match_by_name(cli):
    cli.run("import", "s", "t", cli.write("a.csv", "x,y\n1,a\n"), cli.write("b.json", '{"x":0.5}'))
    assert cli.table().to_pydict() == {"x": [1.0, 0.5], "y": ["a", None]}


def test_existing_table_keeps_its_types_and_survives_failures(cli):
    cli.load(CLEAN, "--key", "id")
    assert "--upsert" in cli.refusal("id,zip\n4,1\n1,2\n", code=CONFLICT)
    assert 'line 3: column "day"' in cli.refusal("id,day\n4,2024-01-01\n5,soon\n")
    assert 'did you mean "price"' in cli.refusal("id,prices\n4,1\n")
    assert "--key differs" in cli.refusal(CLEAN, "--key", "zip")
    assert_clean(cli)
    cli.load("id,zip\n3,12345\n", "--upsert")
    assert cli.table().to_pylist() == [*ROWS[:2], ROWS[2] | {"zip": "12345"}]


@pytest.mark.long
def test_ten_times_the_input_takes_the_same_memory(cli):
    # A child's peak memory starts at its parent's, so a small process runs the command.
    script = """if True:
        import resource, subprocess, sys
        subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    """
    rng = np.random.default_rng(1)
    count = 1_000_000
    notes = [rng.bytes(60).hex() + "x" for _ in range(count)]
    peaks = []
    for scale in (1, 10):
        with open(cli.folder / "in.csv", "wb") as file:
            for first in range(0, scale * count, count):
                rows = {"id": range(first, first + count), "x": rng.random(count), "note": notes}
                options = pyarrow.csv.WriteOptions(include_header=first == 0)
                pyarrow.csv.write_csv(pa.table(rows), file, options)
        command = [cli.command, "import", "s", "t", "in.csv", "--key", "id"]
        printed = subprocess.check_output([sys.executable, "-c", script, *command], cwd=cli.folder)
        peaks.append(int(printed) << 10)
        assert int(cli.text("scan", "s", "t", "--count")) == scale * count
        shutil.rmtree(cli.folder / "s")
        (cli.folder / "in.csv").unlink()
    # The keys of a full segment take 32 MiB, and each thread's heap keeps what it has freed.
    assert peaks[1] < peaks[0] + (80 << 20)
    assert peaks[1] < 256 << 20
