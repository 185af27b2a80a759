"""Taking over the changes of a copy that can no longer push."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Any, Literal

from ._errors import ExpiredError, InvalidError, NotFoundError
from ._types import Commit

if TYPE_CHECKING:
    import pyarrow as pa

    from ._store import Store
    from ._table import Table


def keys_of(rows: pa.Table, columns: list[str]) -> list[Any]:
    parts = [rows[name].to_pylist() for name in columns]
    return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))


def carry_table(source: Table, base: str, target: Table) -> None:
    """An update of a row that `target` lacks is left out, since that row may have been erased."""
    key = source.info()["key"]
    columns = list(dict.fromkeys([*key, *source.schema.names]))
    changes = source.diff(base, key)
    kinds = dict(zip(keys_of(changes, key), changes["_change"].to_pylist(), strict=True))
    present = set(keys_of(target.get_many(list(kinds), key, missing="skip"), key))
    target.delete(keys=[found for found, kind in kinds.items() if kind == "delete"])
    written = [
        found
        for found, kind in kinds.items()
        if kind == "insert" or (kind == "update" and found in present)
    ]
    step = 256 if source.info()["blobs"] else 65_536
    for start in range(0, len(written), step):
        target.upsert(source.get_many(written[start : start + step], columns))


def check_schemas(old: Store, work: Store, base: Store) -> None:
    for name in dict.fromkeys([*old, *base]):
        if (name in old) != (name in work) or (
            name in old and old[name].schema != work[name].schema
        ):
            raise InvalidError(
                f'table "{name}" was created, dropped or altered, and only rows are carried: '
                "make that change on a branch of this store first, and name the branch with onto="
            )


def carry(
    store: Store,
    old: Store,
    remote: str,
    onto: str | None,
    on_conflict: Literal["error", "ours", "theirs"],
) -> Commit:
    try:
        base = old.merge_base(f"{remote}/{old.branch_name}")
    except NotFoundError:
        base = old.merge_base(f"{remote}/main")
    old = old.at()
    name = f"carried-{uuid.uuid4().hex[:8]}"
    try:
        work = store.fork(name, old.at(base).log(1)[0]["id"] if onto is None else onto)
    except (ExpiredError, NotFoundError) as error:
        if onto is not None:
            raise
        raise ExpiredError(
            "this store lacks the commit that the changes were made on; with "
            f"onto={store.branch_name!r} they overwrite the rows here instead of being merged"
        ) from error
    try:
        check_schemas(old, work, old.at(base))
        message = f"Carry the unpushed changes of {old.uri}"
        with work.transaction(message=message) as transaction:
            for table in old:
                carry_table(old[table], base, transaction[table])
        return store.merge(name, on_conflict, message=message)
    finally:
        work.close()
        store.delete_branch(name)
