"""Results as a table and a chart."""

import importlib.metadata
import os
import re
import sqlite3
from pathlib import Path

from harness import Result

HEADER = (
    "| Work | Ramet | Against | Theirs | Ratio | Target |\n| --- | ---: | --- | ---: | ---: | --- |"
)
PEERS = (
    "pylance",
    "lance-context",
    "pyarrow",
    "deltalake",
    "numpy",
    "tantivy",
    "vortex-data",
    "duckdb",
    "polars",
)
UNITS = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")],
    "count": [(1, "")],
}


def figure(value: float) -> str:
    """Three digits, and no exponent."""
    return f"{float(f'{value:.3g}'):,g}"


def quantity(value: float, unit: str) -> str:
    scale, name = next((step for step in UNITS[unit] if value >= step[0]), UNITS[unit][-1])
    return f"{figure(value / scale)} {name}".strip()


def line(result: Result) -> str:
    verdict = "met" if result.met else "**missed**"
    target = "" if result.at_least is None else f"{result.at_least:.2g}, {verdict}"
    cells = [
        result.work,
        quantity(result.ours, result.unit),
        result.against,
        quantity(result.theirs, result.unit),
        figure(result.ratio),
        target,
    ]
    return f"| {' | '.join(cells)} |"


def setting() -> str:
    processor = re.findall(r"(?:model name|CPU part)\s*: (.*)", Path("/proc/cpuinfo").read_text())[
        0
    ]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 30
    peers = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PEERS)
    cores = len(os.sched_getaffinity(0))
    machine = f"{processor}, {cores} cores, {memory} GiB of memory"
    return f"{machine}. {peers}, SQLite {sqlite3.sqlite_version}."


def draw(results: list[Result], path: Path) -> None:
    """A bar for each time that has a target against another product."""
    import matplotlib
    import matplotlib.pyplot as plt

    shown = [
        r
        for r in results
        if r.at_least
        and r.unit == "s"
        and re.match("(?i)lance|sqlite|pyarrow|numpy|vortex|duckdb|polars", r.against)
    ]
    if not shown:
        return
    shown.reverse()
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ramet", "font.size": 9})
    _, axes = plt.subplots(figsize=(9.5, 1 + 0.26 * len(shown)), layout="constrained")
    names = [f"{r.work} · {r.against}".replace("`", "") for r in shown]
    colours = ["#2a7f62" if r.ratio >= 1 else "#c4572e" for r in shown]
    axes.barh(names, [r.ratio - 1 for r in shown], left=1, color=colours)
    for place, result in enumerate(shown):
        axes.text(max(result.ratio, 1) * 1.08, place, figure(result.ratio), va="center")
    axes.set(
        xscale="log", xlim=(0.5, 3 * max(r.ratio for r in shown)), ylim=(-0.7, len(shown) - 0.3)
    )
    axes.set_xlabel("The peer's time divided by Ramet's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    plt.savefig(path, metadata={"Date": None, "Creator": None})


def publish(results: list[Result], page: Path) -> None:
    """Rewrites the page's last section."""
    text = page.read_text().partition("## Results")[0]
    page.write_text(
        "\n".join([f"{text}## Results\n", setting() + "\n", HEADER, *map(line, results), ""])
    )
