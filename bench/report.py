"""Results as a table and a chart."""

import importlib.metadata
import os
import re
import sqlite3
import textwrap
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
    "faiss-cpu",
    "hnswlib",
    "scann",
    "vortex-data",
    "duckdb",
    "polars",
)
CHARTED = "lance|sqlite|pyarrow|numpy|vortex|duckdb|polars|faiss|hnswlib|rclone"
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
    target = "" if result.at_least is None else f"{round(result.at_least, 2):g}, {verdict}"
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


def table(results: list[Result]) -> str:
    return "\n".join([HEADER, *map(line, results)])


def draw(tables: str, path: Path) -> None:
    """A bar for each time in the tables that has a target against another product."""
    import matplotlib
    import matplotlib.pyplot as plt

    row = rf"^\| (.*) \| \S+ .?s \| ((?i:{CHARTED}).*) \| .* \| (\S+) \| \d.* \|$"
    shown = re.findall(row, tables, re.M)[::-1]
    if not shown:
        return
    names = [f"{textwrap.shorten(work, 70)} · {peer}".replace("`", "") for work, peer, _ in shown]
    ratios = [float(ratio.replace(",", "")) for *_, ratio in shown]
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ramet", "font.size": 9})
    _, axes = plt.subplots(figsize=(10.5, 1 + 0.24 * len(shown)), layout="constrained")
    colours = ["#2a7f62" if ratio >= 1 else "#c4572e" for ratio in ratios]
    axes.barh(range(len(shown)), [r - 1 for r in ratios], left=1, color=colours, tick_label=names)
    for place, ratio in enumerate(ratios):
        axes.text(max(ratio, 1) * 1.08, place, figure(ratio), va="center")
    axes.set(xscale="log", xlim=(0.8 * min(0.6, *ratios), 3 * max(ratios)))
    axes.set(ylim=(-0.7, len(shown) - 0.3), xlabel="The peer's time divided by Ramet's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    plt.savefig(path, metadata={"Date": None, "Creator": None})


def publish(tables: dict[str, str], order: list[str], page: Path) -> str:
    """Rewrites those groups in the page's last section, and gives all the tables there."""
    text, _, old = page.read_text().partition("## Results")
    tables = dict(re.findall(r"### `(\w+)`\n\n((?:\|.*\n)*\|.*)", old)) | tables
    sections = "".join(f"\n### `{name}`\n\n{tables[name]}\n" for name in order if name in tables)
    page.write_text(f"{text}## Results\n\n{setting()}\n{sections}")
    return sections
