"""A small use of each thing that this build stores and the released one did not.

The released build imports this file too.
"""

import pyarrow as pa

FEATURES = {}
"""By name: a function of a new store, and the released build's refusal, if it must refuse."""


def feature(refusal=None):
    return lambda use: FEATURES.setdefault(use.__name__, (use, refusal))


def contents(store):
    """Every row of every table, at each branch and tag."""
    refs = [entry["name"] for entry in store.branches() + store.tags()]
    tables = {(ref, name): store.at(ref)[name] for ref in refs for name in store.at(ref).tables()}
    return {place: table.scan(table.schema.names).to_pylist() for place, table in tables.items()}


@feature()
def field_ids(store):
    own = pa.field("own", pa.int8(), metadata={"PARQUET:field_id": "7"})
    schema = pa.schema([("nested", pa.struct([("a", pa.list_(pa.string()))])), own])
    store.create_table("t", pa.table([[{"a": ["x", None]}], [1]], schema=schema))
    store.flush()
