"""A glob with `--format folder` imports the files that match it."""

import pytest
from cli_runner import INVALID, NOT_FOUND

NAMES = ["a.png", "a.txt", "cats/b.png", "cats/b.ogg", "cats/wild/c.png", ".hidden/d.png"]


@pytest.fixture(autouse=True)
def photos(cli):
    for name in NAMES:
        cli.write(f"photos/{name}", b"\0\0\0" + name.encode())


@pytest.mark.parametrize(
    ("glob", "paths", "labels"),
    [
        ("**/*.png", ["a.png", "cats/b.png", "cats/wild/c.png"], [None, "cats", "wild"]),
        ("*/b.*", ["cats/b.ogg", "cats/b.png"], ["cats", "cats"]),
    ],
)
def test_each_match_is_a_row(cli, glob, paths, labels):
    cli.run("import", "s", "t", f"photos/{glob}", "--format", "folder", "--label-folders")
    assert cli.column("path") == paths
    assert cli.column("label") == labels
    assert cli.column("data") == [b"\0\0\0" + path.encode() for path in paths]


def test_a_glob_that_matches_nothing_does_not_empty_the_table(cli):
    cli.run("import", "s", "t", "photos/**/*.png", "--format", "folder")
    arguments = ["import", "s", "t", "photos/**/*.pgn", "--format", "folder", "--sync"]
    assert "nothing matches photos/**/*.pgn" in cli.error(NOT_FOUND, *arguments)
    assert len(cli.column("path")) == 3


def test_the_error_without_the_option_names_it(cli):
    cli.write("photos/a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    assert "--format folder" in cli.error(INVALID, "import", "s", "t", "photos/*.png")
