"""The ids of a pipeline's items and events. Making one does no I/O."""

from __future__ import annotations

import re
import uuid
from dataclasses import dataclass

from .._errors import InvalidError


def datagen_event_id(item_id: str, checkpoint_id: str, ordinal: int) -> str:
    """Give the id of a checkpoint's nth event. It is the same at each try."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{item_id}\0{checkpoint_id}\0{ordinal}"))


@dataclass(frozen=True, order=True, repr=False)
class DatagenItemId:
    """A source key, and the fan-outs that led from it to an item: "5/expand:0/judge:1"."""

    _key: str
    _forks: tuple[tuple[str, int], ...] = ()

    def __str__(self) -> str:
        return "/".join([self._key, *(f"{step}:{index}" for step, index in self._forks)])

    def __repr__(self) -> str:
        return f"DatagenItemId({str(self)!r})"

    @classmethod
    def from_source_key(cls, key: str) -> DatagenItemId:
        """Give the id of a root item."""
        if not key or "/" in key:
            raise InvalidError(f"a source key cannot be empty or hold '/', as {key!r} does")
        return cls(key)

    @classmethod
    def parse(cls, path: str) -> DatagenItemId:
        """Give the id whose text is `path`."""
        key, *forks = path.split("/")
        item = cls.from_source_key(key)
        for fork in forks:
            match = re.fullmatch(r"(.+):([0-9]+)", fork, re.DOTALL)
            if match is None:
                raise InvalidError(f"the item id {path!r} has {fork!r} in place of 'step:index'")
            item = item.child(match[1], int(match[2]))
        return item

    def child(self, origin_step: str, branch_idx: int) -> DatagenItemId:
        """Give the id of one branch of a fan-out from this item."""
        if not origin_step or "/" in origin_step or branch_idx < 0:
            raise InvalidError("a fan-out needs a step name without '/', and an index from 0")
        return DatagenItemId(self._key, (*self._forks, (origin_step, branch_idx)))

    def parent(self) -> DatagenItemId | None:
        """Give the item that fanned out to this one, or None for a root."""
        return DatagenItemId(self._key, self._forks[:-1]) if self._forks else None

    def root(self) -> DatagenItemId:
        """Give the item that the source key names."""
        return DatagenItemId(self._key)

    @property
    def origin_step(self) -> str | None:
        """The step of the last fan-out, or None for a root."""
        return self._forks[-1][0] if self._forks else None

    @property
    def branch_idx(self) -> int | None:
        """The index within the last fan-out, or None for a root."""
        return self._forks[-1][1] if self._forks else None

    @property
    def is_root(self) -> bool:
        """Whether the item came straight from the source."""
        return not self._forks
