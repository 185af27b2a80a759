"""Users' functions for `fill_column` and `derive`, and showing how far they are."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from . import _hooks, _input, _payloads
from ._arguments import is_instance, positive
from ._errors import InvalidError
from ._types import Params

if TYPE_CHECKING:
    import pyarrow as pa

    from . import _native


class Results:
    """Turns what a function gives for a column into arrays of one type.

    `retypes` says that the first values may have another type than the column has.
    """

    def __init__(self, name: str, schema: pa.Schema, retypes: bool = False) -> None:
        import pyarrow as pa

        kind = schema.field(name).type if name in schema.names else None
        self._name, self._retypes = name, retypes
        self._kind = None if retypes and kind == pa.null() else kind

    def convert(self, values: Any) -> pa.Array:
        try:
            array = self._to_array(values, self._kind)
        except InvalidError:
            if not self._retypes:
                raise
            array = self._to_array(values, None)
        if (self._kind is None or self._retypes) and array.null_count < len(array):
            refers = array.type == _payloads.source_type() and self._kind is not None
            self._kind, self._retypes = self._kind if refers else array.type, False
        return array

    def _to_array(self, values: Any, kind: pa.DataType | None) -> pa.Array:
        may_be_vectors = kind is None and self._retypes and isinstance(values, list)
        if may_be_vectors and any(is_instance(value, "numpy", "ndarray") for value in values):
            kind = _input.infer_type(self._name, values)
        return _input.to_array(self._name, values, kind)

    def of(self, fn: Callable[[pa.RecordBatch], Any]) -> Callable[..., Any]:
        """Give `fn` as the extension calls it."""
        import pyarrow as pa

        def compute(*capsules: object) -> Any:
            batch = pa.RecordBatch._import_from_c_capsule(*capsules)
            return self.convert(fn(batch)).__arrow_c_array__()

        return compute


@dataclass(frozen=True)
class Job:
    """The arguments of `derive`."""

    name: str
    inputs: Sequence[str]
    version: str | None
    where: str | None
    params: Params
    batch_size: int | None
    commit_seconds: float
    adopt: bool

    def run(
        self,
        handle: _native.Table,
        fn: Callable[[pa.RecordBatch], Any],
        write: _native._Write,
        declare_only: bool = False,
    ) -> int:
        """Give how many rows were computed."""
        import pyarrow as pa

        if not self.commit_seconds >= 0:
            raise InvalidError(f"commit_seconds must be 0 or more, not {self.commit_seconds}")
        rows = 0 if self.batch_size is None else positive("batch_size", self.batch_size)
        interval = int(min(self.commit_seconds, 1e12) * 1e6)
        options = self.version, rows, interval, self.adopt, declare_only
        compute = Results(self.name, pa.schema(handle), retypes=True).of(fn)
        chosen = self.inputs, self.where, self.params
        return handle.derive(self.name, compute, chosen, options, write)[1]


def describe_progress(name: str, done: int, total: int, seconds: float) -> str:
    """Say how far a column is, how fast it goes, and how long the rest will take."""
    text = f"{name}: {done:,} of {total:,} rows"
    if not done or not seconds:
        return text
    left = timedelta(seconds=round((total - done) * seconds / done))
    return f"{text}, {done / seconds:,.1f} rows/s, {left} left"


@contextlib.contextmanager
def show_progress(name: str, wanted: bool | None) -> Iterator[None]:
    """Keep a line on standard error up to date.

    By default that is done for a terminal or a notebook, outside any `ramet.progress` block.
    """
    outer = _hooks.current_progress()
    watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    if not (watched and outer is None if wanted is None else wanted):
        yield
        return
    began, width = time.monotonic(), 0

    def show(stage: str, done: int, total: int | None) -> None:
        nonlocal width
        if outer is not None:
            outer(stage, done, total)
        if stage == "derive" and total:
            line = describe_progress(name, done, total, time.monotonic() - began)
            print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)
            width = len(line)

    try:
        with _hooks.progress(show):
            yield
    finally:
        if width:
            print(file=sys.stderr)
