"""The commands that read, branch and look after a store, and the command's manners."""

import contextlib
import json
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess

import pytest
from cli_runner import CONFLICT, CORRUPT, INVALID, NOT_FOUND, USAGE


@pytest.fixture
def pets(cli):
    rows = [
        {"id": 1, "name": "black cat", "v": [1, 0]},
        {"id": -2, "name": "猫\x1b[2J", "v": [0, 1]},
        {"id": 30, "name": None, "v": [0.5, 0.5]},
    ]
    options = ["--key=id", "--schema=v:fixed_size_list<float32>[2]", "-m", "First", "--author=Al"]
    cli.load("\n".join(map(json.dumps, rows)), *options, name="in.jsonl")
    return cli


def commands(cli):
    return re.findall(r"^  (\w+) ", cli.text("help"), re.MULTILINE)


def test_help_manual_and_completions_cover_every_command(cli):
    names = commands(cli)
    assert {"import", "export", "verify", "index"} <= set(names)
    documents = [cli.text("manual"), *(cli.text("completion", s) for s in ("bash", "zsh", "fish"))]
    for name in names:
        assert all(name in document for document in documents)
        examples = cli.text(name, "--help").split("Examples:\n")[1].splitlines()
        assert examples
        for example in examples:
            if re.search("[<>|] ?[(a-z]", example) is None:
                assert "Usage:" in cli.text(*shlex.split(example)[1:], "--help")
    assert re.fullmatch(r"ramet \d+\.\d+\.\d+\n", cli.text("--version"))


@pytest.mark.parametrize(
    ("words", "offered"),
    [("im", "import"), ("scan s --wh", "--where"), ("import --dates d", "dmy")],
)
def test_bash_completes(cli, words, offered):
    script = cli.text("completion", "bash") + (
        f'COMP_WORDS=(ramet {words}); COMP_CWORD={len(words.split())}; _ramet; echo "$COMPREPLY"'
    )
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == offered


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("improt", 'did you mean "import"'),
        ("frobnicate", "ramet help"),
        ("--json scan", "comes before"),
        ("scan s t --colums a", "did you mean --columns"),
        ("scan s t -z", "ramet help scan"),
        ("scan s", "usage: ramet scan STORE TABLE"),
        ("scan s t u", "too many"),
        ("scan s t --limit x", "whole number"),
        ("scan s t --limit", "needs N"),
        ("scan s t --json=1", "takes no value"),
        ("scan s t --format xml", "table|jsonl"),
        ("scan s t --storage-option x", "NAME=VALUE"),
        ("delete s t", "either keys or --where"),
        ("delete s t -w a -w b", "AND"),
        ("search s t", "--text or --vector"),
        ("search s t --vector 1,x", '"x" is not a number'),
        ("cleanup s --older-than 6M", "such as 30d"),
        ("branch s --delete", "NAME"),
        ("completion csh", "bash, zsh or fish"),
    ],
)
def test_usage_errors(cli, line, cause):
    assert cause in cli.error(USAGE, *line.split())


@pytest.mark.parametrize("line", ["scan s t", "export s t o", "info s", "log s", "compact s"])
def test_only_import_makes_a_store(cli, line):
    cli.error(NOT_FOUND, *line.split())
    assert os.listdir(cli.folder) == []


def test_table_is_aligned_and_escaped(pets):
    assert pets.text("scan", "s", "t").splitlines() == [
        "id  name       v",
        " 1  black cat  [1.0,0.0]",
        r"-2  猫\x1b[2J  [0.0,1.0]",
        "30  null       [0.5,0.5]",
    ]


def test_scan_get_cat_and_delete(pets):
    assert pets.text("scan", "s", "t", "-cid", "-fcsv", "-n1", "--offset=1") == "id\n-2\n"
    assert pets.text("scan", "s", "t", "--count", "--where", "id > 0") == "2\n"
    assert pets.json("get", "s", "t", -2) == {"id": -2, "name": "猫\x1b[2J", "v": [0, 1]}
    assert pets.text("get", "s", "t", 1, "-c", "id,name") == "id    1\nname  black cat\n"
    assert pets.text("cat", "s", "t", 1, "name") == "black cat"
    assert "null" in pets.error(NOT_FOUND, "cat", "s", "t", 30, "name")
    assert pets.run("get", "s", "t", 9, code=NOT_FOUND).stdout == b""
    assert 'key column "id"' in pets.error(INVALID, "get", "s", "t", "x")
    assert pets.text("delete", "s", "t", 1, -2) == "Deleted 2 rows; main is at version 2.\n"
    assert pets.json("delete", "s", "t", "--where", "id = 5")["id"] is None
    assert pets.column("id") == [30]
    assert pets.column("id", "--at", 1) == [1, -2, 30]


def test_composite_and_hidden_keys(cli):
    cli.load("day,tag,n\n2024-01-02,-x,5\n", "--key", "day,tag")
    assert cli.text("cat", "s", "t", "--", "2024-01-02", "-x", "n") == "5"
    assert "2 operands: day, tag" in cli.error(USAGE, "get", "s", "t", "2024-01-02")
    cli.run("import", "s", "keyless", "in.csv")
    hidden = cli.json("scan", "s", "keyless", "--columns", "_id")["_id"]
    assert cli.json("get", "s", "keyless", "--", hidden)["n"] == 5


def test_info(pets):
    assert re.search(r"^  t +3 ", pets.text("info", "s"), re.MULTILINE)
    assert re.search(r"^  name +string ", pets.text("info", "s", "t"), re.MULTILINE)
    assert pets.json("info", "s", "t")["key"] == ["id"]


def test_index_and_search(pets):
    pets.run("index", "s", "t", "name", "--kind", "text")
    assert pets.json("index", "s", "t") == [{"column": "name", "kind": "text"}]
    assert pets.json("search", "s", "t", "--text", "cat")["id"] == 1
    pets.write("query", "[0.1, 0.9]\n")
    assert pets.json("search", "s", "t", "--vector", "@query", "-n", 1)["id"] == -2
    pets.run("index", "s", "t", "name", "--kind", "text", "--delete")
    assert pets.json("index", "s", "t") == []


def test_branch_diff_merge_and_log(pets):
    pets.run("branch", "s", "trial")
    pets.load("id,name\n1,theirs\n", "--upsert", "--branch", "trial")
    pets.load("id,name\n1,ours\n", "--upsert")
    assert pets.json("diff", "s", "t", "main", "-b", "trial")["_change"] == "update"
    assert b"theirs" in pets.run("merge", "s", "trial", code=CONFLICT).stdout

    def graph(*options):
        return [line[:3].rstrip() for line in pets.text("log", "s", *options).splitlines()[1:]]

    assert graph("--all") == ["●", "│ ●", "●─╯"]
    pets.run("merge", "s", "trial", "--on-conflict", "theirs")
    assert pets.json("get", "s", "t", 1)["name"] == "theirs"
    assert graph() == ["●─╮", "● │", "│ ●", "●─╯"]
    assert len(graph("-n", 2)) == 2
    pets.run("branch", "s", "trial", "--delete")
    assert [branch["name"] for branch in pets.json("branch", "s")] == ["main"]
    assert graph() == ["●", "●", "●"]
    first = pets.json("log", "s")[-1]
    assert (first["version"], first["message"], first["author"]) == (1, "First", "Al")


def test_tag_and_restore(pets):
    pets.run("delete", "s", "t", 1)
    assert pets.text("tag", "s", "v1", "--at", 1, "--quiet") == ""
    assert re.search(r"^v1 +main +1 ", pets.text("tag", "s"), re.MULTILINE)
    assert pets.json("restore", "s", "v1")["version"] == 3
    assert pets.column("id") == [1, -2, 30]
    pets.run("tag", "s", "v1", "--delete")
    assert pets.json("tag", "s") == []


def test_maintenance_keeps_the_rows(pets):
    pets.run("delete", "s", "t", 1)
    for command in ("flush", "compact", "repack", "du", "verify"):
        assert pets.text(command, "s")
    pets.run("cleanup", "s", "--older-than", 0, "--grace", "1.5h", "--dry-run")
    assert pets.column("id", "--at", 1) == [1, -2, 30]
    pets.run("cleanup", "s", "--older-than", 0)
    pets.error(NOT_FOUND, "scan", "s", "t", "--at", 1)
    assert pets.column("id") == [-2, 30]


def test_clones_and_pins(pets):
    pets.run("delete", "s", "t", 1)
    pets.run("clone", "s", "shallow", "--at", 1)
    pets.run("clone", "s", "deep", "--deep")
    assert len(pets.table(store="shallow")) == 3
    (pin,) = pets.json("pin", "s")
    pets.run("pin", "s", pin["name"], "--delete")
    assert pets.json("pin", "s") == []
    shutil.rmtree(pets.folder / "s")
    assert len(pets.table(store="deep")) == 2


def test_verify_names_damage(pets):
    pets.run("flush", "s")
    (segment,) = (pets.folder / "s/data").iterdir()
    segment.chmod(0o644)
    segment.write_bytes(segment.read_bytes().replace(b"black", b"white")[:-1])
    done = pets.run("verify", "s", code=CORRUPT)
    assert segment.name.encode() in done.stdout + done.stderr


def start(cli, *arguments, **streams):
    command = [cli.command, *arguments]
    return subprocess.Popen(command, cwd=cli.folder, stderr=subprocess.PIPE, **streams)


def test_closed_pipe_is_quiet(cli):
    cli.load("a\n" + "some text\n" * 50_000)
    with start(cli, "scan", "s", "t", stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"a\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == -signal.SIGPIPE


def test_full_output_is_an_error(pets):
    with open("/dev/full", "wb") as full, start(pets, "scan", "s", "t", stdout=full) as process:
        assert b"cannot write standard output" in process.stderr.read()
    assert process.returncode == 1


def test_interrupt_commits_nothing(pets):
    with start(pets, "import", "s", "t", "-", stdin=subprocess.PIPE) as process:
        # This is more than a pipe holds, so the command is reading when the write returns.
        process.stdin.write(b"id\n" + b"".join(b"%d\n" % n for n in range(100, 100_000)))
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == b""
    assert process.returncode == -signal.SIGINT
    assert pets.column("id") == [1, -2, 30]


def on_terminal(cli, *arguments, **variables):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    command = [cli.command, *arguments]
    subprocess.run(command, cwd=cli.folder, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    return shown.decode()


def test_terminal(cli):
    cli.load("a\n" + "猫" * 100 + "\n")
    assert "\x1b[1ma\x1b[0m" in on_terminal(cli, "scan", "s", "t")
    assert on_terminal(cli, "scan", "s", "t", NO_COLOR="1").split() == ["a", "猫" * 29 + "…"]
    assert "binary" in on_terminal(cli, "scan", "s", "t", "--format", "arrow")
