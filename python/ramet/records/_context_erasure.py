"""Erasing a record from all of a context's history."""

from collections.abc import Collection

from .._errors import InvalidError
from .._store import Store
from ._context_rows import CLAIMS, RECORDS


def _ever(store: Store, table: str, column: str, values: Collection[str]) -> set[str]:
    """Give the keys of the rows that have one of the values in any version, on any branch."""
    if not values:
        return set()
    where = f"{column} IN ({', '.join('?' * len(values))})"
    found = store.erase(table, where=where, params=list(values), dry_run=True)
    return {*found["keys"], *found["ambiguous_keys"]}


def _with_predecessors(store: Store, ids: set[str]) -> set[str]:
    """The head tells most of them at once. Only deleted ones take a search of history each."""
    records, found = store[RECORDS], set[str]()
    while ids:
        added = set[str]()
        while ids:
            added |= ids
            rows = records.get_many(list(ids), ["supersedes_id"], missing="skip")
            ids = set(filter(None, rows["supersedes_id"].to_pylist())) - added - found
        found |= added
        ids = _ever(store, RECORDS, "superseded_by_id", added) - found
    return found


def erase(store: Store, id: str | None, external_id: str | None, message: str | None) -> list[str]:
    """Erase the records first, since the claims still tell their external ids after a failure."""
    if (id is None) == (external_id is None):
        raise InvalidError("give exactly one of id and external_id")
    names = {external_id} if external_id is not None else set()
    ids = {id} if id is not None else _ever(store, RECORDS, "external_id", names)
    ids = _with_predecessors(store, ids)
    names |= _ever(store, CLAIMS, "id", ids)
    erased: list[str] = store.erase(RECORDS, keys=sorted(ids), message=message)["keys"]
    unused = [name for name in names if not _ever(store, RECORDS, "external_id", [name])]
    store.erase(CLAIMS, keys=unused, message=message)
    return erased
