"""One request for a page: its parameters, the mistakes in them, and links from it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from .._errors import ExpiredError, InvalidError, NotFoundError, UnsupportedError
from ._site import Site, View

PAGE_ROWS = 48
PAGE_COLUMNS = 40


def link(path: str, /, **parameters: Any) -> str:
    """Give a link that is relative, so that the pages work wherever they are mounted.

    Names go in the query: in a path, browsers would rewrite some, such as "..".
    """
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    query = urlencode(given, doseq=True, safe="/@:")
    return f"{path}?{query}" if query else path


@dataclass
class Pager:
    """Which rows of how many a page shows."""

    number: int
    total: int
    complete: bool = True
    """Otherwise there are at least `total`."""
    size: int = PAGE_ROWS

    def __post_init__(self) -> None:
        self.last = max(-(-self.total // self.size), 1)
        self.number = max(min(self.number, self.last), 1)
        self.start = (self.number - 1) * self.size
        self.end = min(self.start + self.size, self.total)


class Page:
    """What a handler is given, and its template too."""

    def __init__(self, site: Site, path: str, query: QueryParams) -> None:
        self.site = site
        self.path = path
        self.query = query
        self.errors: dict[str, str] = {}
        """What is wrong with each field of the page's forms."""

    def __getitem__(self, name: str) -> str:
        return self.query.get(name, "")

    def number(self, name: str, default: int) -> int:
        """Give a parameter that is a count. "last" is more than any."""
        text = self[name].strip().replace(",", "")
        if text == "last":
            return 2**62
        if text and not re.fullmatch(r"[0-9]{1,18}", text):
            self.errors[name] = f"{name} must be a whole number, not {text[:40]!r}"
            return default
        return int(text or default)

    @contextlib.contextmanager
    def field(self, name: str) -> Iterator[None]:
        """Leave the block on a mistake, and blame a field for it."""
        try:
            yield
        except (InvalidError, NotFoundError, ExpiredError, UnsupportedError) as error:
            self.errors[name] = str(error)

    def view(self) -> View:
        """Give the version that the parameter "ref" names."""
        try:
            return self.site.view(self["ref"])
        except (InvalidError, NotFoundError, ExpiredError) as error:
            self.errors["ref"] = str(error)
            raise

    def but(self, /, **changes: Any) -> str:
        """Give a link to this page with other parameters. None removes one."""
        kept = {name: self.query.getlist(name) for name in self.query}
        return link(self.path, **kept | changes)

    def kept(self, *dropped: str) -> list[tuple[str, str]]:
        """Give the parameters that a form passes on."""
        return [pair for pair in self.query.multi_items() if pair[0] not in dropped]
