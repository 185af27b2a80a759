"""The pages of the whole store: its tables, branches and tags, its history, and its space."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

from .._errors import Error, ExpiredError, NotFoundError
from .._types import Report
from . import _listing
from ._page import Page, Pager
from ._sheet import Cell, Sheet
from ._site import View

_TABLES = 12
_NAMES = 12
_COMMITS = 30
_MOST_COMMITS = 5000
_SAMPLE_ROWS = 12
_ROW_PIXELS = 48
_LANE_PIXELS = 14


def store_page(page: Page) -> dict[str, Any]:
    """The graph has the history of the ref, and of the branches that are listed."""
    view, store = page.view(), page.site.store
    lists: dict[str, list[Any]] = {
        "tables": view.store.tables(),
        "branches": sorted(store.branches(), key=lambda b: (b["name"] == "main", b["time"]))[::-1],
        "tags": sorted(store.tags(), key=lambda tag: tag["time"], reverse=True),
    }
    shown: dict[str, Any] = {"view": view, "pagers": {}, "remotes": store.remotes()}
    shown["branch_names"] = {branch["name"] for branch in lists["branches"]}
    for name, items in lists.items():
        size = _TABLES if name == "tables" else _NAMES
        pager = shown["pagers"][name] = Pager(page.number(name, 1), len(items), size=size)
        shown[name] = items[pager.start : pager.end]
    shown["tables"] = [(sheet, _sample(sheet)) for sheet in map(view.sheet, shown["tables"])]
    heads = {}
    for branch in shown["branches"]:
        try:
            heads[branch["name"]] = page.site.view(branch["name"])
        except Error as error:
            branch["problem"] = str(error)
    count = max(min(page.number("commits", _COMMITS), _MOST_COMMITS), 1)
    graph = Graph(view, heads, lists["tags"], count)
    return shown | {"heads": heads, "graph": graph, "more": graph.cut and count < _MOST_COMMITS}


def _sample(sheet: Sheet) -> list[Cell]:
    """Give a few of a table's images."""
    columns = list(itertools.islice(filter(sheet.may_hold_media, sheet.columns), 3))
    count = sheet.info["rows"] if columns else 0
    try:
        rows = sheet.take(range(0, count, max(-(-count // _SAMPLE_ROWS), 1)), columns)
    except Error:
        return []  # The table's own page says what is wrong.
    cells = _listing.cells_of(rows, columns)
    found = (cell for column in columns for cell in _listing.pictures(cells, column))
    return [cell for cell in found if cell.kind == "image"][:5]


def space_page(page: Page) -> dict[str, Any]:
    """This lists every file of the store, so the store's page loads it afterwards."""
    return {"view": page.view(), "space": page.site.store.du()}


@dataclass
class Node:
    """A commit in the graph."""

    entry: Report
    ref: str
    before: str | None
    """The ref of the version before it."""
    parents: list[str] = field(default_factory=list)
    """Commit ids: the one before it on its branch, and the one that it merged."""
    branches: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    colour: int = 0
    lane: int = 0
    x: int = 0
    y: int = 0


class Graph:
    """The newest commits of some branches, in lanes, each of which waits for a commit."""

    def __init__(self, view: View, heads: dict[str, View], tags: list[Report], count: int) -> None:
        self._by_id: dict[str, Node] = {}
        self._by_version: dict[tuple[str, int], Node] = {}
        for name, head in [*heads.items(), (None, view)]:
            log = head.store.log(count + 1)
            self._add(head, log)
            if log and name:
                self._by_id[log[0]["id"]].branches.append(name)
        for tag in tags:
            if node := self._by_version.get((tag["branch"], tag["version"])):
                node.tags.append(tag["name"])
        colours = {"main": 0}
        for node in self._by_id.values():
            node.colour = colours.setdefault(node.entry["branch"], len(colours))
            merged = node.entry["merged"]
            source = merged and self._by_version.get((merged["branch"], merged["version"]))
            # A later commit belongs to another branch that has taken the name since.
            if source and source.entry["time"] <= node.entry["time"]:
                node.parents.append(source.entry["id"])
        ordered = sorted(
            self._by_id.values(), key=lambda n: (n.entry["time"], n.entry["version"] or 0)
        )
        self.nodes = ordered[: -count - 1 : -1]
        self.cut = len(ordered) > count
        self.edges: list[tuple[int, str]] = []
        """The colour and the SVG path of each line."""
        self.height = len(self.nodes) * _ROW_PIXELS
        self.width = _x(self._lay_out())

    def _add(self, head: View, log: list[Report]) -> None:
        for entry, older in itertools.zip_longest(log, log[1:]):
            id, version = entry["id"], entry["version"]
            if id not in self._by_id:
                try:
                    refs = (head.ref(version), head.ref(version - 1)) if version else (id, None)
                except (NotFoundError, ExpiredError):
                    refs = id, None
                self._by_id[id] = Node(entry, *refs)
            node = self._by_id[id]
            node.parents = node.parents or ([older["id"]] if older else [])
            for branch in (entry["branch"], head.branch):
                self._by_version.setdefault((branch, version), node)

    def _lay_out(self) -> int:
        """Place the nodes and draw the edges, and give the number of lanes."""
        lanes: list[tuple[str, Node] | None] = []  # A commit, and the child that waits for it.

        def free_lane() -> int:
            if None not in lanes:
                lanes.append(None)
            return lanes.index(None)

        for place, node in enumerate(self.nodes):
            waiting = {i: w[1] for i, w in enumerate(lanes) if w and w[0] == node.entry["id"]}
            own = [
                i for i, child in waiting.items() if child.entry["branch"] == node.entry["branch"]
            ]
            node.lane = (own or list(waiting) or [free_lane()])[0]
            node.x, node.y = _x(node.lane), place * _ROW_PIXELS + _ROW_PIXELS // 2
            for lane, child in waiting.items():
                self._draw(child, node, lane, node.x, node.y)
                lanes[lane] = None
            for number, parent in enumerate(node.parents):
                if not self._by_id[parent].y:  # Clocks that disagree may put it above.
                    lanes[free_lane() if number else node.lane] = parent, node
        for lane, waits in enumerate(lanes):
            if waits:
                self._draw(
                    waits[1], self._by_id[waits[0]], lane, _x(lane), self.height + _ROW_PIXELS
                )
        return len(lanes)

    def _draw(self, child: Node, parent: Node, lane: int, x: int, y: int) -> None:
        """Leave the child for a lane, go down that, and bend to the point."""
        along, bend = _x(lane), _ROW_PIXELS // 2
        top, bottom = child.y + bend, y - bend
        path = f"M{child.x} {child.y}Q{along} {child.y} {along} {top}V{bottom}Q{along} {y} {x} {y}"
        self.edges.append(((child if lane == child.lane else parent).colour, path))


def _x(lane: int) -> int:
    return 8 + lane * _LANE_PIXELS
