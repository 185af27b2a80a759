"""Scans: lazy reads that are fixed to one snapshot."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _notebook, _output
from ._arguments import positive, require
from ._calls import explained
from ._errors import InvalidError
from ._types import Columns, Params

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    from . import _native
    from ._table import Table


class Query(NamedTuple):
    """What a scan reads, in the order that the extension takes."""

    columns: Columns = None
    where: str | None = None
    params: Params = None
    limit: int | None = None
    offset: int = 0
    part: int = 0
    parts: int = 0
    compact: Columns = None


@explained
class Scan:
    """Rows of a table as it was when the scan was made. It can be read again, and pickled."""

    def __init__(self, table: Table, query: Query) -> None:
        self._table = table
        self._query = query

    def __repr__(self) -> str:
        defaults = Query._field_defaults
        given = [f"{k}={v!r}" for k, v in self._query._asdict().items() if v != defaults[k]]
        return f"<ramet.Scan of {', '.join([repr(self._table._label), *given])}>"

    def _repr_html_(self) -> str:
        return _notebook.render_scan(self._table, self._query)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return _output.batches(self._open())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._open().detach()

    @property
    def schema(self) -> pa.Schema:
        """The columns that the scan gives."""
        import pyarrow as pa

        return pa.schema(self._table._handle.scan(self._query._replace(limit=0)))

    def count(self) -> int:
        """Count the rows that the scan gives."""
        query = self._query
        rows = self._table._handle.count(query._replace(columns=None, limit=None, offset=0))
        rows = max(rows - query.offset, 0)
        return rows if query.limit is None else min(rows, query.limit)

    def parts(self, n: int) -> list[Scan]:
        """Split into `n` scans that together give this one's rows, in order."""
        query = self._query
        if query.limit is not None or query.offset or query.parts:
            raise InvalidError("a scan with a limit or offset, or a part, cannot be split")
        n = positive("the number of parts", n)
        return [Scan(self._table, query._replace(part=part, parts=n)) for part in range(n)]

    def to_reader(self) -> pa.RecordBatchReader:
        """Read batch by batch."""
        return _output.to_reader(self._open())

    def to_arrow(self) -> pa.Table:
        """Read everything."""
        return _output.to_table(self._open())

    def to_pylist(self) -> list[dict[str, Any]]:
        """Read everything as dicts."""
        return list(self.to_arrow().to_pylist())

    def to_pandas(self, **options: Any) -> pd.DataFrame:
        """Read everything as a pandas frame. `options` go to `pyarrow.Table.to_pandas`.

        Integers with nulls get pandas' nullable types, because floats would round them.
        """
        require("pandas", "pandas")
        from . import _pandas

        return _pandas.to_frame(self.to_arrow(), options)

    def to_polars(self) -> pl.DataFrame:
        """Read everything as a Polars frame."""
        require("polars", "polars")
        from . import _polars

        return _polars.to_frame(self.to_arrow())

    def _open(self) -> _native.Stream:
        return self._table._handle.scan(self._query)
