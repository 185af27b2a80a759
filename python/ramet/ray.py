"""Reading and writing tables with Ray Data. It needs the `ray` extra.

Tasks get the table as a pickle, so every machine must reach its store.
"""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack

import pyarrow as pa

from . import _derive, _plain, _pushdown
from ._arguments import choice, positive, require, write_options
from ._calls import explained
from ._pushdown import Call, Field
from ._scan import Scan
from ._table import _MODES, Table
from ._types import Columns, Commit, Params, Report, WriteOptions

if not TYPE_CHECKING:
    # An older Ray leaves the renaming of columns to its data sources, which would go unnoticed.
    require("ray", "ray", oldest=(2, 57))

from ray.data import Dataset, Datasink, Datasource, ReadTask, expressions, read_datasource
from ray.data.block import BlockAccessor, BlockMetadata

__all__ = ["derive", "read_ramet", "write_ramet"]

_OPERATORS = {
    "eq": "=",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "and": "AND",
    "or": "OR",
    "not": "NOT",
    "is_null": "IS NULL",
    "is_not_null": "IS NOT NULL",
    "in": "IN",
}


@explained
def read_ramet(
    table: Table,
    columns: Columns = None,
    where: str | None = None,
    params: Params = None,
    **ray_options: Any,
) -> Dataset:
    """Give the table as it is now as a lazy dataset.

    `columns`, `where` and `params` are those of `Table.scan`. A later `select_columns` or
    `filter(expr=...)` narrows the scan too. `ray_options`, such as `override_num_blocks` and
    `concurrency`, go to `ray.data.read_datasource`.
    """
    return read_datasource(_Source(table.scan(columns, where, params)), **ray_options)


@explained
def write_ramet(
    dataset: Dataset,
    table: Table,
    mode: Literal["insert", "upsert"] = "insert",
    *,
    concurrency: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    **write: Unpack[WriteOptions],
) -> Commit:
    """Run a dataset and add its rows to a table, in one commit or not at all.

    Tasks only stage files, and Ray keeps the result of one attempt at each, so a retried task
    adds no row twice. `concurrency` and `ray_remote_args` go to `Dataset.write_datasink`.
    """
    # Bad arguments fail before the job, and not after it.
    choice("mode", mode, _MODES)
    write_options(**write)
    sink = _Sink(table)
    dataset.write_datasink(sink, concurrency=concurrency, ray_remote_args=ray_remote_args)
    return table.commit_staged(sink.tickets, mode, **write)


@explained
def derive(
    table: Table,
    name: str,
    fn: Callable[..., Any],
    inputs: Sequence[str],
    version: str | None = None,
    where: str | None = None,
    params: Params = None,
    batch_size: int | None = None,
    commit_seconds: float = 30,
    adopt: bool = False,
    *,
    concurrency: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    progress: bool | None = None,
    **write: Unpack[WriteOptions],
) -> Report:
    """Do what `Table.derive` does, on `concurrency` actors: by default, as many as fit the cluster.

    If `fn` is a class, each actor makes one instance of it, and calls that. `ray_remote_args`,
    such as `num_gpus`, are the options of the actors.
    """
    from . import _ray_derive

    job = _derive.Job(name, inputs, version, where, params, batch_size, commit_seconds, adopt)
    workers = None if concurrency is None else positive("concurrency", concurrency)
    options = write_options(**write)
    with _derive.show_progress(name, progress):
        return {"rows": _ray_derive.derive(table, job, fn, workers, ray_remote_args or {}, options)}


class _Source(Datasource):  # type: ignore[misc]
    """Ray's optimizer sets `_projection_map` and `_predicate_expr` on copies of this."""

    def __init__(self, scan: Scan) -> None:
        super().__init__()
        self._scan = scan
        self._projection_map = {name: name for name in scan.schema.names}
        self._predicate_expr = None

    def __deepcopy__(self, memo: object) -> _Source:
        return copy.copy(self)  # A scan never changes, and copying one opens the store again.

    def get_name(self) -> str:
        return "Ramet"

    def supports_projection_pushdown(self) -> bool:
        return True

    def supports_predicate_pushdown(self) -> bool:
        return True

    def estimate_inmemory_data_size(self) -> int | None:
        return None

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: object = None
    ) -> list[ReadTask]:
        scan, predicate, names = self._narrow_scan(), self._predicate_expr, [*self._projection_map]
        schema = _plain.schema(pa.schema(map(scan.schema.field, names)))
        rows_known = predicate is None and scan._query.where is None
        tasks: list[Any] = []
        for part in scan.parts(max(1, min(parallelism, len(scan._table)))):
            rows = part.count() if rows_known else None
            if rows == 0 and tasks:
                continue
            metadata = BlockMetadata(
                num_rows=rows, size_bytes=None, input_files=None, exec_stats=None
            )
            read = functools.partial(_read, part, predicate, names)
            tasks.append(ReadTask(read, metadata, schema, per_task_row_limit))
        return tasks

    def _narrow_scan(self) -> Scan:
        """Scan what the projection and the predicate need: at least the rows that it keeps."""
        table, query, predicate = self._scan._table, self._scan._query, self._predicate_expr
        filtered = _columns_of(predicate)
        known = self._scan.schema.names
        needed = [
            name
            for name in known
            if filtered is None or name in filtered or name in self._projection_map
        ]
        pushed = _pushdown.scan(table, needed, _tree_of(predicate), nan_is_greatest=False)
        extra = pushed._query
        if query.where is None:
            return pushed
        if extra.where is None:
            return table.scan(needed, query.where, query.params)
        params = [*(query.params or ()), *(extra.params or ())]
        return table.scan(needed, f"({query.where}\n) AND ({extra.where})", params)


def _read(part: Scan, predicate: object, names: list[str]) -> Iterator[pa.Table]:
    for batch in part:
        block = _plain.table(pa.Table.from_batches([batch]))
        if predicate is not None:
            block = BlockAccessor.for_block(block).filter(predicate)
        # Unlike pyarrow's, this keeps the count of rows when no column is wanted.
        yield BlockAccessor.for_block(block).select(names)


def _tree_of(expression: Any) -> object:
    """Give one of Ray's expressions in the terms of `_pushdown`, with None for what it lacks."""
    if isinstance(expression, expressions.ColumnExpr):
        return Field((expression.name,))
    if isinstance(expression, expressions.LiteralExpr):
        convert = pa.array if isinstance(expression.value, list) else pa.scalar
        try:
            return convert(expression.value)
        except (pa.ArrowException, OverflowError):
            return None
    operands = _operands_of(expression)
    if operands and expression.op.value in _OPERATORS:
        return Call(_OPERATORS[expression.op.value], [*map(_tree_of, operands)])
    return None


def _columns_of(expression: Any) -> set[str] | None:
    """Give the columns that an expression reads, or None if that may be any."""
    if expression is None or isinstance(expression, expressions.LiteralExpr):
        return set()
    if isinstance(expression, expressions.ColumnExpr):
        return {expression.name}
    found = [*map(_columns_of, _operands_of(expression))]
    if not found or None in found:
        return None
    return {name for names in found for name in names or ()}


def _operands_of(expression: Any) -> list[Any]:
    if isinstance(expression, expressions.BinaryExpr):
        return [expression.left, expression.right]
    return [expression.operand] if isinstance(expression, expressions.UnaryExpr) else []


class _Sink(Datasink):  # type: ignore[misc]
    def __init__(self, table: Table) -> None:
        self._table = table
        self.tickets: list[bytes] = []

    def get_name(self) -> str:
        return "Ramet"

    def write(self, blocks: Iterable[object], ctx: object) -> list[bytes]:
        schema = self._table.schema
        tables = (BlockAccessor.for_block(block).to_arrow() for block in blocks)
        fitted = (_without_tensors(rows, schema) for rows in tables if rows.num_rows)
        # Ray infers types block by block, so they can differ within a task.
        groups = itertools.groupby(fitted, lambda rows: rows.schema)
        return [self._table.stage(group) for _, group in groups]

    def on_write_complete(self, write_result: Any) -> None:
        self.tickets = [ticket for task in write_result.write_returns for ticket in task]


def _without_tensors(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Ray wraps NumPy vectors in its tensor types. Give them as the lists that `schema` has."""
    for index, field in enumerate(rows.schema):
        if isinstance(field.type, pa.BaseExtensionType) and field.name in schema.names:
            kind = schema.field(field.name).type
            if pa.types.is_nested(kind):
                lists = pa.chunked_array([chunk.storage for chunk in rows[index].chunks])
                rows = rows.set_column(index, field.name, lists.cast(kind))
    return rows
