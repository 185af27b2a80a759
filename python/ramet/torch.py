"""PyTorch datasets. Each is fixed to the version that its table had when it was made."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from . import _plain
from ._arguments import choice, positive, require
from ._calls import explained
from ._errors import InvalidError
from ._types import Columns, Params

if TYPE_CHECKING:
    from ._table import Table

require("torch", "torch")

import numpy as np  # noqa: E402
import torch  # noqa: E402
from torch.utils import data  # noqa: E402

__all__ = ["Dataset", "IterableDataset"]

Transform = Callable[[dict[str, Any]], Any]

_FETCH_ROWS = 64


@explained
class Dataset(data.Dataset):  # type: ignore[misc]
    """A map-style dataset, which fetches each of a loader's batches in one call.

    A row is a dict, in which a list of numbers is a NumPy array and a blob is bytes. `transform`
    turns it into the item. With `where`, the keys of the matching rows are held in memory.
    """

    def __init__(
        self,
        table: Table,
        columns: Columns = None,
        *,
        where: str | None = None,
        params: Params = None,
        transform: Transform | None = None,
    ) -> None:
        self._table = table.snapshot()
        self._columns = self._table.scan(columns).schema.names
        self._transform = transform
        self._keys = None
        if where is not None:
            key = self._table.info()["key"]
            self._keys = _plain.table(
                self._table.scan(key, where, params).to_arrow()
            ).combine_chunks()
        self._length = len(self._table if self._keys is None else self._keys)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([operator.index(index)])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        positions = np.asarray(indices, np.int64)
        positions = np.where(positions < 0, positions + self._length, positions)
        if ((positions < 0) | (positions >= self._length)).any():
            raise IndexError(f"an index is out of range for {self._length} rows")
        if self._keys is None:
            fetched = self._table.take(positions, self._columns)
        else:
            parts = self._keys.take(positions).columns
            keys = parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))
            fetched = self._table.get_many(keys, self._columns)
        columns = [_values(column) for column in fetched.columns]
        rows = [dict(zip(self._columns, row, strict=True)) for row in zip(*columns, strict=True)]
        return rows if self._transform is None else [self._transform(row) for row in rows]


@explained
class IterableDataset(data.IterableDataset):  # type: ignore[misc]
    """A dataset that shuffles, shards and batches by itself. Load it with `batch_size=None`.

    A rank gets the same items in the same order, whatever the number of workers.

    Args:
        table: As for `Dataset`, like `columns`, `where`, `params` and `transform`.
        batch_size: Rows in each item, joined by `collate_fn`. None gives single rows.
        shuffle: Whether each epoch has its own order, which follows from `seed` and the epoch.
        rank: This process among `world_size`. By default both come from `torch.distributed`.
        remainder: What to do when the ranks cannot get equal numbers of rows: "keep" gives some
            one more, "drop" leaves rows out, and "pad" repeats rows.
    """

    def __init__(
        self,
        table: Table,
        columns: Columns = None,
        *,
        where: str | None = None,
        params: Params = None,
        transform: Transform | None = None,
        batch_size: int | None = None,
        collate_fn: Callable[[list[Any]], Any] = data.default_collate,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        remainder: Literal["keep", "drop", "pad"] = "keep",
    ) -> None:
        choice("remainder", remainder, ("keep", "drop", "pad"))
        self._rank, self._world_size = _placement(rank, world_size)
        self._rows = Dataset(table, columns, where=where, params=params, transform=transform)
        self._batch_size = 1 if batch_size is None else positive("batch_size", batch_size)
        self._collate = operator.itemgetter(0) if batch_size is None else collate_fn
        self._seed = seed if shuffle else None
        extra = len(self._rows) % self._world_size
        change = {"keep": 0, "drop": -extra, "pad": -extra % self._world_size}[remainder]
        self._epoch_rows = len(self._rows) + change
        # The epoch and its start, shared so that persistent workers see them change.
        self._position = torch.zeros(2, dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Choose the epoch. To resume it, `start` is the number of items this rank has had."""
        if epoch < 0 or start < 0:
            raise InvalidError("epoch and start cannot be negative")
        self._position[:] = torch.tensor([epoch, start])

    def __len__(self) -> int:
        rows = len(range(self._rank, self._epoch_rows, self._world_size))
        return len(range(int(self._position[1]) * self._batch_size, rows, self._batch_size))

    def __iter__(self) -> Iterator[Any]:
        epoch, start = self._position.tolist()
        order, size = self._order(epoch), self._batch_size
        firsts = range(start * size, len(order), size)
        # A loader asks its workers in turn, so dealing items out in turn keeps their order.
        if worker := data.get_worker_info():
            firsts = firsts[worker.id :: worker.num_workers]
        step = max(_FETCH_ROWS // size, 1)
        for group in (firsts[i : i + step] for i in range(0, len(firsts), step)):
            positions: Any = np.concatenate([order[first : first + size] for first in group])
            rows = self._rows.__getitems__(positions)
            for first in range(0, len(rows), size):
                yield self._collate(rows[first : first + size])

    def _order(self, epoch: int) -> Any:
        count = len(self._rows)
        if self._seed is None:
            order = np.arange(count)
        else:
            # Unlike Generator, RandomState gives the same numbers in every release of NumPy.
            words = [*divmod(self._seed % 2**64, 2**32), epoch]
            order = np.random.RandomState(words).permutation(count)
        return np.resize(order, self._epoch_rows)[self._rank :: self._world_size].copy()


def _placement(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is None and world_size is None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return 0, 1
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise InvalidError("give both rank and world_size, with 0 <= rank < world_size")
    return rank, world_size


def _values(column: pa.ChunkedArray) -> list[Any]:
    """Convert a column. Arrays are copied, because they may be views of the shared cache."""
    kind = column.type
    if isinstance(kind, pa.FixedShapeTensorType):
        return [np.array(tensor.to_numpy()) if tensor.is_valid else None for tensor in column]
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and (
        pa.types.is_integer(kind.value_type) or pa.types.is_floating(kind.value_type)
    ):
        return [np.array(row.values) if row.is_valid else None for row in column]
    return list(column.to_pylist())
