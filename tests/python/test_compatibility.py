"""What released versions promised: their stores open, and their names keep working.

Run this file as a script to add the present build's names to the lists, and to write the store of a
new format version. Neither a list's old lines nor an old store is ever changed.
"""

import datetime
import decimal
import inspect
import re
import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from header_layout import layout

import ramet

ROOT = Path(__file__).parents[2]
KEPT = ROOT / "tests" / "compatibility"
BUILD = Path(ramet._native.__file__).parents[2]
LICENCES = Path("/usr/share/common-licenses")
BLOB = ramet.Blob(inline_bytes=8, packed_bytes=100)
MANY = 4200


def every_type():
    def column(values, kind):
        return pa.array([*values, None], kind)

    day = datetime.date(2020, 2, 29)
    numbers = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32()]
    numbers += [pa.uint64(), pa.float16(), pa.float32(), pa.float64()]
    times = [pa.time32("ms"), pa.time64("ns"), pa.timestamp("us", "Asia/Tokyo"), pa.duration("s")]
    texts = [
        pa.string(),
        pa.large_string(),
        pa.string_view(),
        pa.dictionary(pa.int8(), pa.string(), True),
    ]
    binaries = [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(16), pa.uuid()]
    lists = [pa.list_(pa.int8()), pa.large_list(pa.int8()), pa.list_(pa.float32(), 2)]
    columns = [
        column([None, None], pa.null()),
        column([True, False], pa.bool_()),
        *(column([1, 100], pa.int8()).cast(kind) for kind in numbers),
        *(column([1, 86_000], kind) for kind in times),
        *(column(["b", "a longer text, \u65e5\u672c"], kind) for kind in texts),
        *(column([b"0123456789abcdef", bytes(16)], kind) for kind in binaries),
        *(column([[1, 2], [3, None]], kind) for kind in lists),
        *(column([day, day], kind) for kind in (pa.date32(), pa.date64())),
        *(
            column([decimal.Decimal("-1.25"), 0], kind(30, 2))
            for kind in (pa.decimal128, pa.decimal256)
        ),
        column([[], []], pa.list_(pa.int8(), 0)),
        column([{"a": [1]}, {"a": None}], pa.struct([("a", pa.list_(pa.int8()))])),
        column([[("k", 1)], []], pa.map_(pa.string(), pa.int8())),
    ]
    return pa.table({f"c{i}": values for i, values in enumerate(columns)}, metadata={"by": "test"})


def document(number):
    body = [None, b"", b"tiny", b"packed " * 5, b"dedicated " * 14_000][number % 5]
    return {
        "name": f"doc-{number * 7 % 10}",
        "part": number,
        "text": f"word{number} both",
        "body": body,
    }


def write_store(path, scratch):
    """It starts as a deep clone, so that it has a binding under its own root."""
    source = ramet.open(scratch / "source", auto_maintain=False)
    documents = source.create_table(
        "docs", [document(i) for i in range(5)], key=["name", "part"], blobs={"body": BLOB}
    )
    documents.create_index("part")
    documents.create_index("text", "text")
    source.flush()
    source.clone(path, deep=True).close()

    store = ramet.open(path, auto_maintain=False)
    for format in ("parquet", "arrow"):
        store.create_table(format, every_type(), format=format)
    store.tag("logged")
    store["docs"].insert([document(i) for i in range(5, 10)])
    store.flush()
    store.cleanup(older_than=datetime.timedelta(0))

    many = store.create_table(
        "many", pa.table({"id": pa.array(range(0, 2 * MANY, 2), pa.int16())}), key="id"
    )
    many.delete(where="id % 6 = 0")
    many.fill_column("half", lambda rows: [i // 2 for i in rows["id"].to_pylist()], ["id"])
    many.widen_column("id", pa.int64())
    many.add_column("label", pa.string(), default="old")
    store.create_table("counting", pa.table({"n": range(150_000)}), key="n").delete(
        where="n % 3 = 0"
    )
    store.flush()
    store.tag("flushed")

    side = store.fork("side")
    side["many"].upsert({"id": 2, "label": "side"}, author="someone", message="on the side")
    side.fork("gone")["many"].delete(keys=[4])
    store.merge("side")
    store.delete_branch("gone")
    store.drop_table("arrow")
    store.restore(store.version - 1)
    store["docs"].insert(
        {"name": "outside", "part": -1, "body": ramet.External(str(LICENCES / "GPL-3"), 20, 26)}
    )
    store.close()
    for lock in path.rglob("lock"):
        lock.unlink()


@pytest.fixture
def old_store(tmp_path):
    shutil.copytree(KEPT / "store-1", tmp_path / "store")
    with ramet.open(tmp_path / "store", create=False, allow_external=[LICENCES]) as store:
        yield store


def check_store(store):
    assert store.tables() == ["arrow", "counting", "docs", "many", "parquet"]
    for state in (store, store.at("logged"), store.at("flushed"), store.branch("side")):
        for format in ("parquet", "arrow"):
            assert state[format].scan().to_arrow().equals(every_type(), check_metadata=True)
    documents = store["docs"]
    wanted = [document(i) for i in range(10)]
    assert documents.scan(list(wanted[0]), where="part >= 0").to_pylist() == wanted
    assert documents.get_blob(("doc-8", 4), "body") == wanted[4]["body"]
    with documents.open_blob(("doc-8", 4), "body") as file:
        file.seek(135_000)
        assert file.read(10) == b"dedicated "
    assert documents.scan(["name"], where="part = 3").to_pylist() == [{"name": "doc-1"}]
    assert documents.search(text="word7 both", k=1)["part"].to_pylist() == [7]
    if (LICENCES / "GPL-3").exists():
        assert documents.get_blob(("outside", -1), "body") == b"GNU GENERAL PUBLIC LICENSE"
    rows = [{"id": i, "half": i // 2, "label": "old"} for i in range(0, 2 * MANY, 2) if i % 6]
    assert store.at("flushed")["many"].scan().to_pylist() == rows
    assert store["many"].scan().to_pylist() == [*rows[1:], rows[0] | {"label": "side"}]
    assert store["many"].get(8000) == {"id": 8000, "half": 4000, "label": "old"}
    assert store["many"].diff("flushed")["id"].to_pylist() == [2]
    assert (len(store["counting"]), store["counting"].get(149_999)) == (100_000, {"n": 149_999})
    assert [branch["name"] for branch in store.branches()] == ["main", "side"]
    assert store.branch("side").log()[0]["message"] == "on the side"
    store.verify()


def test_the_store_of_format_1_reads_whole(old_store):
    check_store(old_store)
    assert [commit["operation"] for commit in old_store.log(limit=4)] == [
        "insert",
        "restore",
        "drop table",
        "merge",
    ]


def test_it_also_takes_writes_and_maintenance(old_store):
    old_store["counting"].upsert({"n": 1})
    old_store.compact()
    old_store.repack()
    old_store.cleanup(older_than=datetime.timedelta(0))
    check_store(ramet.open(old_store.uri, allow_external=[LICENCES]))


def c_symbols(library, *options):
    listing = subprocess.check_output(
        ["nm", "--defined-only", *options, BUILD / library], text=True
    )
    return sorted(re.findall(r"^\w+ [A-Z] (\S+)$", listing, re.M))


def parameters(function):
    """Each parameter, with its place if it can be given by position; an optional one twice."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = "*" if parameter.kind >= parameter.KEYWORD_ONLY else place
        yield f"{where}:{parameter.name}"
        if parameter.default is not parameter.empty:
            yield f"{where}:{parameter.name}="


def python_names():
    """A line for each public name, and one for each parameter of those that can be called."""
    for name in ramet.__all__:
        members = {name: getattr(ramet, name)}
        if inspect.isclass(members[name]):
            for cls in members[name].__mro__:
                public = [n for n in vars(cls) if n[0] != "_" or n == "__init__"]
                if cls.__module__.startswith("ramet"):
                    members |= {f"{name}.{n}": getattr(members[name], n) for n in public}
        for path, member in members.items():
            yield path
            if inspect.isfunction(member) or inspect.ismethod(member):
                yield from (f"{path} {parameter}" for parameter in parameters(member))


def command_flags():
    completion = subprocess.check_output([BUILD / "ramet", "completion", "fish"], text=True)
    return [
        " --".join(pair)
        for pair in re.findall(r"subcommand_from (\w+)\W.* -l ([\w-]+)", completion)
    ]


LISTS = {
    "c-symbols.txt": lambda: c_symbols("libramet.so", "--dynamic"),
    "python-names.txt": python_names,
    "command-flags.txt": command_flags,
}


@pytest.mark.parametrize("name", LISTS)
def test_released_names_are_still_there(name):
    released = (KEPT / name).read_text().splitlines()
    assert len(released) > 50
    assert sorted(set(released) - set(LISTS[name]())) == []


def test_both_libraries_export_what_the_header_declares_and_no_more():
    header = (ROOT / "include" / "ramet.h").read_text()
    declared = sorted(re.findall(r"^RAMET_API [^(]*?(\w+)\(", header, re.M))
    assert c_symbols("libramet.so", "--dynamic") == c_symbols("libramet.a") == declared


if __name__ == "__main__":
    import tempfile

    for name, current in LISTS.items():
        old = (KEPT / name).read_text().splitlines() if (KEPT / name).exists() else []
        (KEPT / name).write_text("".join(f"{line}\n" for line in sorted({*old, *current()})))
    (KEPT / "c-layouts.txt").write_text("\n".join(layout(ROOT / "include" / "ramet.h")) + "\n")
    if not (KEPT / "store-1").exists():
        with tempfile.TemporaryDirectory() as scratch:
            write_store(KEPT / "store-1", Path(scratch))
