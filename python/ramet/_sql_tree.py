"""Which clauses of a SELECT can choose its rows beforehand, going by DuckDB's parse tree."""

from __future__ import annotations

import functools
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb

if TYPE_CHECKING:
    from ._table import Table

Node = dict[str, Any]

_PLAIN_CLASSES = {
    *("BETWEEN", "CASE", "CAST", "COLLATE", "COMPARISON", "CONJUNCTION", "CONSTANT", "LAMBDA"),
    *("OPERATOR", "PARAMETER", "STAR", "SUBQUERY", "TYPE"),
}
_EXACT_AGGREGATES = {"count", "count_star", "max", "min"}
_CLOCK = re.compile(r"(current_(date|time|timestamp)|localtime(stamp)?)$", re.I)
_WHOLE_TABLE = ("sample", "schema_name", "catalog_name", "column_name_alias", "at_clause")
_ACROSS_ROWS = ("group_expressions", "group_sets", "having", "qualify")


def folded(name: str) -> bytes:
    """Give a name as DuckDB compares it."""
    return name.encode().lower()


def _children(tree: Any) -> Iterable[Any]:
    return tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()


def _nodes(tree: Any) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    for child in _children(tree):
        yield from _nodes(child)


def parameters(tree: Node) -> set[str]:
    """Name the parameters that a tree uses."""
    return {node["identifier"] for node in _nodes(tree) if node.get("class") == "PARAMETER"}


def selects_from(root: Node, tables: Mapping[bytes, Table]) -> list[tuple[Node, Table]]:
    """Find the SELECTs from just one of `tables`, inner ones first."""
    ctes = [cte for node in _nodes(root) for cte in node.get("cte_map", {}).get("map", [])]
    if any(folded(cte["key"]) in tables for cte in ctes):
        return []

    def find(tree: Any) -> Iterator[tuple[Node, Table]]:
        # The text of an expression may be the name of a column, so those stay as they are.
        if isinstance(tree, dict) and "class" in tree:
            return
        for child in _children(tree):
            yield from find(child)
        source = tree.get("from_table", {}) if isinstance(tree, dict) else {}
        whole = source.get("type") == "BASE_TABLE" and not any(source[k] for k in _WHOLE_TABLE)
        if whole and not tree["sample"] and folded(source["table_name"]) in tables:
            yield tree, tables[folded(source["table_name"])]

    return list(find(root))


@functools.cache
def _row_functions() -> set[str]:
    """Name the functions that give one value for each row, and the same one every time."""
    query = """
        SELECT lower(function_name), function_type, stability, len(parameters), macro_definition
        FROM duckdb_functions() WHERE function_type NOT IN ('pragma', 'table', 'table_macro')
    """
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        rows = connection.sql(query).fetchall()
    # Whatever depends on the time zone is "consistent within a query" too, as the clock is.
    unfit = {"age", "unnest", "unlist", "select", "current_timestamp", "current_date"} | {
        name
        for name, kind, stability, _, _ in rows
        if kind in ("aggregate", "window") or stability == "VOLATILE"
    }
    unfit |= {
        name for name, _, stability, arity, _ in rows if not arity and stability != "CONSISTENT"
    }
    macros = [(row[0], set(re.findall(r"\w+", row[4].lower()))) for row in rows if row[4]]
    while more := {name for name, words in macros if words & unfit} - unfit:
        unfit |= more
    return {row[0] for row in rows} - unfit


def _is_steady(tree: Any, tables: Container[bytes], functions: Container[str] = ()) -> bool:
    """Tell whether an expression has the same value wherever, and whenever, it is worked out."""

    def steady(node: Node) -> bool:
        match node:
            case {"class": "FUNCTION", "function_name": name}:
                return name.lower() in _row_functions() or name.lower() in functions
            case {"class": "COLUMN_REF", "column_names": names}:
                return not _CLOCK.match(names[0])
            case {"class": kind}:
                return kind in _PLAIN_CLASSES and not node.get("columns")
            case {"type": "BASE_TABLE", "table_name": name}:
                return folded(name) in tables and not node["sample"]
        return not (node.get("sample") or node.get("modifiers") or "function" in node)

    return all(map(steady, _nodes(tree)))


def _names(tree: Any) -> set[bytes]:
    return {folded(name) for node in _nodes(tree) for name in node.get("column_names", [])}


class Choice(NamedTuple):
    """The clauses of `select` that choose rows, and need no payload."""

    select: Node
    conditions: list[Node]
    modifiers: list[Node]
    """ORDER BY, if any, and LIMIT; or none."""
    skips: bool
    """Whether those have an OFFSET, which the SELECT then loses."""

    def query(self, source: str, columns: list[str]) -> Node:
        """Give a query for `columns` of the chosen rows."""
        every = {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": self.conditions}
        return {
            "type": "SELECT_NODE",
            "select_list": [
                {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": [name]}
                for name in columns
            ],
            "from_table": self._renamed(source),
            "where_clause": every if self.conditions else None,
            "modifiers": self.modifiers,
            "cte_map": {"map": []},
            "aggregate_handling": "STANDARD_HANDLING",
        }

    def apply(self, source: str) -> None:
        """Make the SELECT read `source`, which holds the chosen rows."""
        self.select["from_table"] = self._renamed(source)
        if self.skips:
            self.select["modifiers"][-1]["offset"] = None

    def only_equates(self, columns: Container[str]) -> bool:
        """Tell whether it is no more than values for some of `columns`."""

        def equates(term: Node) -> bool:
            return (
                term["type"] == "COMPARE_EQUAL"
                and term["right"]["class"] in ("CONSTANT", "PARAMETER")
                and ".".join(term["left"].get("column_names", [])) in columns
            )

        return not self.modifiers and all(map(equates, self.conditions))

    def _renamed(self, name: str) -> Node:
        table: Node = self.select["from_table"]
        alias = table["alias"] or table["table_name"]
        return table | {"alias": alias, "table_name": name, "qualified_name": {"path": [name]}}


def choice_of(select: Node, blob_columns: set[str], tables: Container[bytes]) -> Choice | None:
    """Give None if the SELECT reads no payload, or nothing narrows it."""
    blobs = set(map(folded, blob_columns))
    stars = [node for node in _nodes(select["select_list"]) if node.get("class") == "STAR"]
    starred = any(blobs - set(map(folded, star["exclude_list"])) for star in stars)
    if not starred and blobs.isdisjoint(_names(select)):
        return None
    source = select["from_table"]
    whole_row = folded(source["alias"] or source["table_name"])

    def usable(tree: Node, functions: Container[str]) -> bool:
        bare = [node["column_names"] for node in _nodes(tree) if "column_names" in node]
        return (
            _is_steady(tree, tables, functions)
            and blobs.isdisjoint(_names(tree))
            and not any(len(names) == 1 and folded(names[0]) == whole_row for names in bare)
        )

    where = select["where_clause"]
    terms = where["children"] if where and where["type"] == "CONJUNCTION_AND" else [where]
    conditions = [term for term in terms if term and usable(term, _EXACT_AGGREGATES)]
    *orders, limit = select["modifiers"] or [{}]
    sort_keys = [order["expression"] for part in orders for order in part.get("orders", [])]
    limited = (
        limit.get("limit_type") == "ROW_COUNT"
        and limit["limit"] is not None
        and usable(limit, ())
        and (not where or len(conditions) == len(terms))
        and _gives_a_row_for_each(select, tables)
        and all(part["type"] == "ORDER_MODIFIER" for part in orders)
        and all(_is_shuffle(key) or (_names(key) and usable(key, ())) for key in sort_keys)
        and not any(_may_name(item, _names(sort_keys), whole_row) for item in select["select_list"])
    )
    if limited:
        return Choice(select, conditions, select["modifiers"], limit["offset"] is not None)
    return Choice(select, conditions, [], False) if conditions else None


def _may_name(item: Node, names: set[bytes], table: bytes) -> bool:
    """Tell whether ORDER BY might take one of `names` for this result, and not for a column."""
    match item:
        case {"class": "STAR"}:
            own = folded(item["relation_name"]) in (b"", table)
            return bool(names) and (not own or bool(item["replace_list"] or item["rename_list"]))
        case {"alias": "", "column_names": [*path, name]}:
            return list(map(folded, path)) not in ([], [table]) and folded(name) in names
    return folded(item["alias"]) in names


def _is_shuffle(sort_key: Node) -> bool:
    return sort_key.get("function_name") == "random"


def _gives_a_row_for_each(select: Node, tables: Container[bytes]) -> bool:
    return not any(select[clause] for clause in _ACROSS_ROWS) and (
        select["aggregate_handling"] == "STANDARD_HANDLING"
        and _is_steady(select["select_list"], tables)
    )
