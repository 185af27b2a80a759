"""A long CSV file is read in pieces on all cores, which must change nothing."""

import gzip
import os
import subprocess

import pyarrow as pa
import pyarrow.csv
import pytest

import ramet

ROWS = 24_000  # About 1.3 MB, of which the last half is read in pieces.
LATE = 20_000


def line(i):
    return f'{i},{i % 97}.25,2024-01-{i % 28 + 1:02},"note {i}, in some words",{i % 5},'


def text(changes=(), row=line, ending="\n"):
    lines = ["id,price,day,note,kind,", *map(row, range(ROWS))]
    for number, changed in dict(changes).items():
        lines[number + 1] = changed
    return (ending.join(lines) + ending).encode()


def with_cell(index, value):
    cells = line(LATE).replace(", in", " in").split(",")
    cells[index] = value
    return text({LATE: ",".join(cells)})


def with_words(share):
    return text(row=lambda i: line(i)[:-2] + ("word," if i > 9000 and i % 10 < share else "1,"))


FILES = {
    "clean": text,
    "windows": lambda: text(ending="\r\n"),
    "a late fraction": lambda: with_cell(4, "1.5"),
    "a late word": lambda: with_cell(1, "free"),
    "a late null": lambda: with_cell(4, "NA"),
    "a late time": lambda: with_cell(2, "2024-01-31 12:00:00"),
    "a late cell without a name": lambda: with_cell(5, "more"),
    "a late stray quote": lambda: with_cell(3, '5" disk'),
    "a late open quote": lambda: with_cell(3, '"never closed'),
    "a late zero byte": lambda: with_cell(3, "a\0b"),
    "a late long row": lambda: with_cell(5, "a,b"),
    "a late short row": lambda: text({LATE: f"{LATE},1.25,2024-01-01"}),
    "a late header": lambda: text({LATE: "id,price,day,note,kind,"}),
    "a late key again": lambda: text({LATE: line(3)}),
    "totals": lambda: text({ROWS - 1: "Total,1.25,,,1,"}),
    "empty rows": lambda: text(row=lambda i: line(i) + "\n" * (300_000 if i == LATE else 1)),
    "cells of many lines": lambda: text(row=lambda i: line(i).replace(" ", "\n")),
    "and stray quotes": lambda: text(
        row=lambda i: line(i).replace(" ", "\n") + ('5"' if i % 1000 == 0 else "")
    ),
    "some words": lambda: with_words(3),
    "mostly words": lambda: with_words(9),
    "late windows-1252": lambda: with_cell(3, "Zoë").decode().encode("cp1252"),
    "utf-16": lambda: text().decode().encode("utf-16"),
    "gzip": lambda: gzip.compress(text(), 1),
}


def imported(cli, threads, *options):
    store = f"s{threads}"
    done = subprocess.run(
        [cli.command, "import", store, "t", "in.csv", "--key", "id", *options],
        cwd=cli.folder,
        env=os.environ | {"RAMET_THREADS": str(threads)},
        capture_output=True,
        text=True,
    )
    rows = None if done.returncode else ramet.open(cli.folder / store)["t"].scan().to_arrow()
    return done.returncode, done.stderr, rows


@pytest.mark.parametrize("name", FILES)
def test_rows_notes_and_errors_are_those_of_one_thread(cli, name):
    cli.write("in.csv", FILES[name]())
    alone = imported(cli, 1)
    assert imported(cli, 4) == alone
    refused = ("open quote", "zero byte", "long row", "key again")
    assert (alone[2] is None) == name.endswith(refused)


def test_an_escaped_line_ending_is_no_place_to_cut(cli):
    cli.write("in.csv", text(row=lambda i: line(i).replace('"', "").replace(", ", "\\\n")))
    options = ["--quote", "none", "--escape", "\\"]
    result = imported(cli, 4, *options)
    assert result == imported(cli, 1, *options)
    assert result[2]["note"][LATE].as_py() == f"note {LATE}\nin some words"


def test_a_late_value_that_does_not_fit_names_its_line(cli):
    cli.write("in.csv", with_cell(4, "300"))
    code, message, _ = imported(cli, 4, "--schema", "kind:int8")
    assert code != 0
    assert f"line {LATE + 2}" in message


def test_the_rows_are_those_of_another_reader(cli):
    cli.write("in.csv", text())
    theirs = pyarrow.csv.read_csv(cli.folder / "in.csv").drop_columns([""])
    assert imported(cli, 4)[2].equals(theirs)
    assert pa.table(ramet.read(cli.folder / "in.csv")).equals(theirs)
