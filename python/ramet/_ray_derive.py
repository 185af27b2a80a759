"""Deriving a column with Ray's actors.

The driver hands out the keys of the null cells in one version. A worker reads their inputs from
that version, and stages the keys with their results. The driver commits the tickets, and the
library stores a result only where its inputs still hold. So a task may run twice, or never finish.
"""

from __future__ import annotations

import contextlib
import functools
import pickle
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray

from . import _hooks, _output
from ._derive import Job, Results
from ._errors import InvalidError

if TYPE_CHECKING:
    from . import _native
    from ._table import Table

_TASK_ROWS = 1024
_TASKS_AHEAD = 2  # For each worker, so that it need not wait for the driver.


@functools.lru_cache(maxsize=1)
def _open(tables: bytes) -> tuple[Table, Table]:
    live, seen = pickle.loads(tables)
    return live, seen


class _Worker:
    def __init__(self, job: Job, fn: Callable[..., Any]) -> None:
        self._job = job
        self._make = functools.cache(fn if isinstance(fn, type) else lambda: fn)

    def call(self, batch: pa.RecordBatch) -> Any:
        return self._make()(batch)

    def stage(self, tables: bytes, keys: pa.RecordBatch) -> tuple[bytes | None, int]:
        """Give a ticket, unless every result is null, and how many rows were computed."""
        (live, seen), job = _open(tables), self._job
        results, done = Results(job.name, seen.schema), 0
        wanted = keys[0] if keys.num_columns == 1 else list(zip(*keys.columns, strict=True))
        step, found = job.batch_size or _TASK_ROWS, []
        for inputs in _output.to_reader(seen._handle.get_many(wanted, job.inputs, 0)):
            for first in range(0, len(inputs), step):
                batch = inputs.slice(first, step)
                values = results.convert(self.call(batch))
                if len(values) != len(batch):
                    raise InvalidError(
                        f"the function gave {len(values)} values for {len(batch)} rows"
                    )
                if values.null_count < len(values):
                    found.append(keys.slice(done, len(batch)).append_column(job.name, values))
                done += len(batch)
        return live.stage(found) if found else None, done


def _cut(scan: Any, rows: int) -> Iterator[pa.RecordBatch]:
    for batch in scan:
        for first in range(0, len(batch), rows):
            # A slice would be sent with the whole batch, for some types.
            columns = [pa.concat_arrays([column]) for column in batch.slice(first, rows).columns]
            yield pa.RecordBatch.from_arrays(columns, schema=batch.schema)


class _Driver:
    def __init__(self, table: Table, job: Job, workers: list[Any], write: _native._Write) -> None:
        self._table, self._job, self._workers, self._write = table, job, workers, write
        self._seen = table.snapshot()
        self._running: dict[Any, Any] = {}
        self._tickets: list[bytes] = []
        self._due = time.monotonic() + job.commit_seconds
        self._done = self._total = 0

    def run(self) -> int:
        job, seen = self._job, self._seen
        quoted = job.name.replace('"', '""')
        where = f'"{quoted}" IS NULL' + (f" AND ({job.where}\n)" if job.where else "")
        self._total = seen.count(where, job.params)
        share = -(-self._total // len(self._workers))
        rows = max(1, min(max(job.batch_size or 0, _TASK_ROWS), share))
        tables, idle = pickle.dumps((self._table, seen)), self._workers * _TASKS_AHEAD
        try:
            for keys in _cut(seen.scan(seen.info()["key"], where, job.params), rows):
                worker = idle.pop() if idle else self._collect()
                self._running[worker.stage.remote(tables, keys)] = worker
            while self._running:
                self._collect()
        except BaseException:
            with contextlib.suppress(Exception):
                self._salvage()
            raise
        self._commit()
        return self._done

    def _collect(self) -> Any:
        """Wait for a task, and give its worker."""
        (task,), _ = ray.wait(list(self._running))
        worker = self._running.pop(task)
        ticket, rows = ray.get(task)
        self._tickets += [ticket] if ticket else []
        self._done += rows
        if time.monotonic() >= self._due:
            self._commit()
        _hooks.report_progress("derive", self._done, self._total)
        return worker

    def _salvage(self) -> None:
        """Commit the work of every task that has ended well."""
        tasks = list(self._running)
        for task in ray.wait(tasks, num_returns=len(tasks), timeout=0)[0] if tasks else ():
            with contextlib.suppress(ray.exceptions.RayError):
                self._tickets += filter(None, ray.get(task)[:1])
        self._commit()

    def _commit(self) -> None:
        if self._tickets:
            handle = self._table._handle
            handle.commit_derived(self._job.name, self._seen._handle, self._tickets, self._write)
        self._tickets = []
        self._due = time.monotonic() + self._job.commit_seconds


def derive(
    table: Table,
    job: Job,
    fn: Callable[..., Any],
    concurrency: int | None,
    remote_args: dict[str, Any],
    write: _native._Write,
) -> int:
    """Give how many rows were computed."""
    if not ray.is_initialized():
        ray.init()
    options: dict[str, Any] = {"num_cpus": 1, "max_restarts": -1, "max_task_retries": 3}
    options |= remote_args
    if concurrency is None:
        cluster = ray.cluster_resources()
        needs = {"CPU": options["num_cpus"], "GPU": options.get("num_gpus")}
        needs |= options.get("resources", {})
        fits = [int(cluster.get(name, 0) / need) for name, need in needs.items() if need]
        concurrency = max(1, min(fits, default=1))
    workers = [ray.remote(_Worker).options(**options).remote(job, fn) for _ in range(concurrency)]

    def on_a_worker(batch: pa.RecordBatch) -> Any:
        return ray.get(workers[0].call.remote(batch))

    try:
        rows = job.run(table._handle, on_a_worker, write, declare_only=True)
        if job.name not in table.schema.names or table.schema.field(job.name).type == pa.null():
            return rows
        later = write[0], write[1], None
        rows += _Driver(table, job, workers, later).run()
        # This builds the column's indexes.
        return rows + job.run(table._handle, on_a_worker, later, True)
    finally:
        for worker in workers:
            ray.kill(worker)
