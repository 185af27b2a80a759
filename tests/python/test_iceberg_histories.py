"""After any history, pyiceberg and Polars read from a publication exactly what `scan` gives."""

from datetime import UTC

import iceberg_readers as readers
import polars as pl
import pytest
from iceberg_histories import History
from pyiceberg.expressions import GreaterThanOrEqual, IsNull
from test_released import RELEASED, released

import ramet


def seeds(quick, long):
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.long) for n in range(quick, long))]


def check_filters(published, wanted, rng):
    """Readers skip files by our statistics, and must lose no row by it."""
    name = rng.choice(list(wanted))
    cells = list(zip(wanted["id"], wanted[name], strict=True))
    known = [value for _, value in cells if value is not None]
    if known and isinstance(known[0], list | dict):
        return
    if known and rng.random() < 0.7:
        least = rng.choice(known)
        # Iceberg has no zones, and Polars compares times only within one.
        if getattr(least, "tzinfo", None):
            least = least.astimezone(UTC)
        ids = [key for key, value in cells if value is not None and value >= least]
        theirs, ours = GreaterThanOrEqual(name, least), pl.col(name) >= least
    else:
        ids = [key for key, value in cells if value is None]
        theirs, ours = IsNull(name), pl.col(name).is_null()
    if not readers.load(published).schema().find_type(name).is_primitive:
        return
    assert readers.with_pyiceberg(published, row_filter=theirs)["id"] == ids
    assert readers.with_polars(published, ours)["id"] == ids


def follow(history, rounds):
    kept = []
    for _ in range(rounds):
        table = history.advance()
        published, wanted = table.to_iceberg(), readers.scanned(table)
        readers.check(published.location, wanted)
        check_filters(published, wanted, history.rng)
        kept = [*kept[-2:], (published, wanted)]
    history.main.compact()
    readers.clean(history.main)
    listed = {snapshot.snapshot_id for snapshot in readers.load(published).snapshots()}
    for earlier, wanted in kept:
        readers.check(earlier, wanted)
        if earlier.snapshot_id in listed:
            assert readers.with_pyiceberg(published, snapshot_id=earlier.snapshot_id) == wanted
    history.main.verify()


@pytest.mark.parametrize("seed", seeds(4, 24))
def test_readers_get_what_scan_gives(tmp_path, seed):
    with ramet.open(tmp_path, sync=False, auto_maintain=seed % 3 == 0) as store:
        follow(History(store, seed), 6 if seed < 4 else 12)


@pytest.mark.skipif(not (RELEASED / "built").exists(), reason="the released commit is not built")
@pytest.mark.parametrize("seed", seeds(1, 4))
def test_the_same_of_a_store_that_the_released_build_wrote(tmp_path, seed):
    released(
        "import contextlib, iceberg_histories\n"
        "with ramet.open(path, sync=False) as store, contextlib.redirect_stdout(None):\n"
        f"    history = iceberg_histories.History(store, {seed}, new=False)\n"
        "    for _ in range(5): history.advance()\n"
        "    history.load()",
        tmp_path,
    )
    with ramet.open(tmp_path, sync=False) as store:
        fixed = store["t"].snapshot()
        published = fixed.to_iceberg()
        assert not any(readers.in_place(published))
        readers.check(published, fixed)
        follow(History(store, seed + 1), 4)
