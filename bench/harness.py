"""Timing contestants in turn, and what a measurement says."""

import gc
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ramet

Times = dict[str, float]


@dataclass
class Result:
    """Ramet's cost beside another's. Less is better on both sides."""

    work: str
    ours: float
    against: str
    theirs: float
    at_least: float | None = None
    """The target for `ratio`, if there is one."""
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def met(self) -> bool | None:
        return None if self.at_least is None else self.ratio >= self.at_least


def compare(work: str, times: Times, targets: dict[str, float] | None = None) -> Iterator[Result]:
    """One result for each contestant but "Ramet"."""
    for name, seconds in times.items():
        if name != "Ramet":
            yield Result(work, times["Ramet"], name, seconds, (targets or {}).get(name))


def tenfold(
    work: str, cost: Callable[[int], float], size: int, at_most: float, unit: str = "s"
) -> Result:
    """`cost` at ten times `size` beside `cost` at `size`, which it may be `at_most` times.

    `work` has "{}" where the size goes. `unit` is "s", "B" or "count".
    """
    small, large = cost(size), cost(10 * size)
    return Result(work.format(f"{10 * size:,}"), large, f"{size:,}", small, 1 / at_most, unit)


def race(
    contestants: dict[str, Callable[[int], Any]],
    rounds: int,
    *,
    calls: int = 1,
    before: Callable[[str], None] | None = None,
    same: Callable[[Any], Any] | None = None,
) -> Times:
    """The median over `rounds` of each contestant's mean time for `calls` calls.

    Contestants take turns, after one round that is not timed. Each call gets a number that no
    earlier call of that contestant had. `before` runs untimed ahead of each turn. What `same`
    makes of the last result of a turn must be equal for all.
    """
    samples: dict[str, list[float]] = {name: [] for name in contestants}
    for turn in range(rounds + 1):
        answers = []
        for name, call in contestants.items():
            if before:
                before(name)
            gc.disable()
            start = time.perf_counter()
            for number in range(turn * calls, (turn + 1) * calls):
                result = call(number)
            samples[name].append((time.perf_counter() - start) / calls)
            gc.enable()
            if same and turn == 0:
                answers.append(same(result))
            del result
        if any(answer != answers[0] for answer in answers):
            raise AssertionError(f"{', '.join(contestants)} gave different results")
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


@contextmanager
def cache_size(size: int) -> Iterator[None]:
    usual = ramet.cache_stats()["budget"]
    ramet.set_cache_size(size)
    try:
        yield
    finally:
        ramet.set_cache_size(usual)


def files_in(path: Path) -> list[Path]:
    return [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in files_in(path))


def evict(path: Path) -> None:
    """Drops the files from the operating system's cache."""
    for file in files_in(path):
        with open(file, "rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm(path: Path) -> None:
    """Reads the files into the operating system's cache, which may drop idle ones at any time."""
    room = bytearray(1 << 20)
    for file in files_in(path):
        with open(file, "rb", buffering=0) as opened:
            while opened.readinto(room):
                pass


def clear(path: Path) -> None:
    """Empties a folder, and lets the disk settle so that nobody pays for another's writes."""
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    os.sync()


def write_and_sync(path: Path, pieces: list[bytes]) -> None:
    with open(path, "wb", buffering=0) as file:
        for piece in pieces:
            file.write(piece)
        os.fsync(file.fileno())
