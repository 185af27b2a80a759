"""The changes to a context that touch more than one row. Each runs inside a transaction.

A record with an external id and no successor is the one that the id's claim points to. Writers
that disagree about either therefore change the same key, and one of them starts again.
"""

from collections.abc import Sequence

from .._errors import ExistsError
from .._store import Store
from ._context_rows import CLAIMS, RECORDS
from ._values import Record


def holder(store: Store, external_id: str) -> str | None:
    """Give the id of the newest record that has an external id."""
    claim = store[CLAIMS].get(external_id)
    return None if claim is None else str(claim["id"])


def claims_of(rows: Sequence[Record]) -> list[Record]:
    """Give the claims that new rows make, which must differ."""
    claims: dict[str, Record] = {}
    for row in rows:
        external_id = row.get("external_id")
        if external_id in claims:
            raise ExistsError(f"the external_id {external_id!r} is in the batch twice")
        if external_id is not None:
            claims[external_id] = {"external_id": external_id, "id": row["id"]}
    return list(claims.values())


def add(transaction: Store, rows: Sequence[Record]) -> None:
    """Add rows whose external ids must be new."""
    claims = claims_of(rows)
    try:
        transaction[CLAIMS].insert(claims)
    except ExistsError as error:
        names = (claim["external_id"] for claim in claims)
        taken = next(name for name in names if holder(transaction, name))
        raise ExistsError(
            f"the external_id {taken!r} already exists; use upsert to replace its record"
        ) from error
    _append(transaction, rows)


def replace(transaction: Store, rows: Sequence[Record]) -> None:
    """Add rows that take over their external ids from the records that they supersede."""
    transaction[CLAIMS].upsert(claims_of(rows))
    _append(transaction, rows)


def delete(transaction: Store, record_id: str | None) -> bool:
    """Delete a record, if it exists, and free its external id."""
    records = transaction[RECORDS]
    row = None if record_id is None else records.get(record_id, ["external_id"])
    if row is None:
        return False
    records.delete(keys=[record_id])
    if row["external_id"] is not None and holder(transaction, row["external_id"]) == record_id:
        transaction[CLAIMS].delete(keys=[row["external_id"]])
    return True


def _append(transaction: Store, rows: Sequence[Record]) -> None:
    records = transaction[RECORDS]
    successors = {row["supersedes_id"]: row["id"] for row in rows if row.get("supersedes_id")}
    marks = [
        {"id": old, "superseded_by_id": new}
        for old, new in successors.items()
        if records.get(old, ["id"])
    ]
    if marks:
        records.upsert(marks)
    records.insert(rows)
