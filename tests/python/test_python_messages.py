"""A wrong argument is reported by the names in the user's own call."""

import importlib
import inspect
import re
import sys
import types

import pytest

import ramet

GOOD = {
    **dict.fromkeys(("name", "new", "dest", "uri", "path"), "fresh"),
    **dict.fromkeys(("ref", "branch"), "main"),
    "key": 1,
    "keys": [1],
    "positions": [0],
    "n": 2,
    "bytes": 1 << 20,
    "tickets": [],
    "column": "b",
    "old": "s",
    "inputs": ["s"],
    "type": "int64",
    "query": "select 1",
    "data": {"id": 2},
    "values": {"s": "x"},
    "data_or_schema": [{"a": 1}],
    "fn": len,
}
VALUES = {"key", "keys", "params", "default", "data", "data_or_schema", "values", "vector"}
"""These take any value, and their errors speak of the value."""


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ramet.open("store", sync=False) as store:
        yield store.create_table("t", [{"id": 1, "s": "a", "b": b"x"}], key="id", blobs=["b"])


def calls(table):
    yield from (ramet.open, ramet.read_file, ramet.write_file, ramet.set_cache_size)
    for handle in (table, table.scan(), table.store):
        for name, _ in inspect.getmembers(type(handle), inspect.isfunction):
            if name[0] != "_" and name not in ("to_lance", "to_pandas", "scanner"):
                yield getattr(handle, name)


def good_arguments(call):
    parameters = inspect.signature(call).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    return {name: GOOD.get(name, "fresh") for name in needed}


def test_every_call_names_itself_and_an_unknown_keyword(table):
    for call in calls(table):
        wanted = rf"^{call.__qualname__}\(\) got an unexpected keyword argument 'colour'"
        with pytest.raises(TypeError, match=wanted):
            call(**good_arguments(call), colour=1)


def test_every_call_names_an_argument_of_the_wrong_type(table):
    anonymous = []
    for call in calls(table):
        parameters = inspect.signature(call).parameters
        names = [n for n, p in parameters.items() if "bool" not in p.annotation and n not in VALUES]
        if "write" in names:
            names += ["message", "author", "expected_version"]
        for name in set(names) - {"write", "options"}:
            with pytest.raises((TypeError, ramet.InvalidError)) as caught:
                call(**good_arguments(call) | {name: object()})
            if not re.search(rf"\b({name}|a ref|a pyarrow type)\b", str(caught.value)):
                anonymous.append(f"{call.__qualname__}({name}=): {caught.value}")
    assert not "\n".join(anonymous)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda t: t.insert({"id": 2}, mesage="x"),
            "Table.insert() got an unexpected keyword argument 'mesage'; did you mean 'message'?",
        ),
        (
            lambda t: t.search(text="a", where=5),
            "Table.search() argument 'where' must be str or None, not int",
        ),
        (
            lambda t: t.get(1, 5),
            "Table.get() argument 'columns' must be a list of str or None, not int",
        ),
        (
            lambda t: t.scan(limit=-1),
            "Table.scan() argument 'limit': expected a number from 0 to 2**64 - 1, not -1",
        ),
        (
            lambda t: ramet.Context.create("memory", synk=False),
            "Context.create() got an unexpected keyword argument 'synk'",
        ),
    ],
)
def test_the_wording(table, mistake, message):
    with pytest.raises((TypeError, ramet.InvalidError)) as caught:
        mistake(table)
    assert str(caught.value) == message


def test_a_type_error_from_the_users_function_comes_back_as_itself(table):
    own = TypeError("mine")

    def fail(batch):
        raise own

    with pytest.raises(TypeError) as caught:
        table.fill_column("n", fail, ["s"])
    assert caught.value is own


def test_every_error_is_a_runtime_error():
    errors = [getattr(ramet, name) for name in ramet.__all__ if name.endswith("Error")]
    assert len(errors) >= 10
    assert all(issubclass(error, RuntimeError) for error in errors)


def test_a_ray_that_is_too_old_is_refused_by_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", types.SimpleNamespace(__version__="2.53.0"))
    monkeypatch.delitem(sys.modules, "ramet.ray", raising=False)
    with pytest.raises(ImportError, match=r"needs ray 2\.57 or later, not 2\.53\.0"):
        importlib.import_module("ramet.ray")
