"""The routes of the pages."""

from __future__ import annotations

import contextlib
import re
from collections.abc import AsyncIterator, Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import jinja2
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from .. import _errors
from .._types import Location
from . import _compare, _listing, _media, _overview, _row
from ._guard import Guard
from ._page import Page, link
from ._site import Site

_HERE = Path(__file__).parent
_PAGES: dict[str, Callable[[Page], dict[str, Any]]] = {
    "store": _overview.store_page,
    "space": _overview.space_page,
    "table": _listing.table_page,
    "row": _row.row_page,
    "history": _row.history_page,
    "compare": _compare.compare_page,
}
_ASSETS = {"pages.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}
_THUMBNAIL_PIXELS = {"": 320, "large": 1600}
_STATUSES: dict[type[Exception], int] = {
    _errors.NotFoundError: 404,
    _errors.ExpiredError: 410,
    _errors.InvalidError: 400,
    _errors.ConflictError: 409,
    _errors.UnsupportedError: 422,
}
_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "cache-control": "private, no-cache",
}


def app(
    uri: Location,
    *,
    write: bool = False,
    branch: str = "main",
    token: str | None = None,
    hosts: Iterable[str] = (),
    **options: Any,
) -> ASGIApp:
    """Give the pages of a store as an ASGI application. The store must exist.

    Args:
        uri: Where the store is.
        write: Whether the pages may merge branches.
        branch: What a page shows unless it names a ref.
        token: What every request must hold, as a bearer token or as the password of any user.
        hosts: The names that the server answers to, besides "localhost" and addresses.
        options: Those of `ramet.open` that say how to reach storage, such as `allow_external`.
    """
    site = Site(uri, branch, write, options)

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        site.store.close()

    routes = [
        *(_page_route(site, name) for name in _PAGES),
        *(_asset_route(name, mime) for name, mime in _ASSETS.items()),
        Route("/payload", _payload),
        Route("/thumbnail", _thumbnail),
        Route("/merge", _merge, methods=["POST"]),
    ]
    pages = Starlette(
        routes=routes, lifespan=lifespan, exception_handlers={_errors.Error: _failure}
    )
    pages.state.site = site
    return Guard(pages, token=token, hosts=hosts)


def _status(error: Exception) -> int:
    return _STATUSES.get(type(error), 500)


def _failure(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error).encode(errors="replace"), _status(error))


def _asset_route(name: str, mime: str) -> Route:
    content = (_HERE / "static" / name).read_bytes()

    async def endpoint(_: Request) -> Response:
        return Response(content, media_type=mime, headers={"cache-control": "max-age=600"})

    return Route(f"/{name}", endpoint)


def _page_route(site: Site, name: str) -> Route:
    def endpoint(request: Request) -> Response:
        return _render(name, Page(site, "./" if name == "store" else name, request.query_params))

    return Route("/" if name == "store" else f"/{name}", endpoint)


def _render(name: str, page: Page, **extra: Any) -> Response:
    try:
        refs, shown = page.site.attempt(lambda: (page.site.refs(), _PAGES[name](page) | extra))
    except _errors.Error as error:
        name, shown, refs = "error", {"problem": str(error), "status": _status(error)}, []
    html = _templates.get_template(f"{name}.html").render(shown, page=page, refs=refs)
    status = shown.get("status", 400 if page.errors else 200)
    return Response(html.encode(errors="replace"), status, _PAGE_HEADERS, "text/html")


def _open(request: Request) -> IO[bytes]:
    page = Page(request.app.state.site, "", request.query_params)
    parts = page.query.getlist("part")
    if not all(re.fullmatch(r"[0-9]{1,12}", part) for part in parts):
        raise _errors.InvalidError("a part is a whole number")

    def read() -> IO[bytes]:
        sheet = page.view().sheet(page["table"])
        key = sheet.parse_key(page.query.getlist("key"))
        return sheet.open(key, page["column"], tuple(map(int, parts)))

    return page.site.attempt(read)


def _payload(request: Request) -> Response:
    name = "-".join(request.query_params.getlist("key") + request.query_params.getlist("part"))
    return _media.payload_response(request, _open(request), name)


def _thumbnail(request: Request) -> Response:
    if not (side := _THUMBNAIL_PIXELS.get(request.query_params.get("size", ""))):
        raise _errors.InvalidError('the only size is "large"')
    return _media.thumbnail_response(request, _open(request), side)


async def _merge(request: Request) -> Response:
    site: Site = request.app.state.site
    if not site.write:
        return PlainTextResponse("the server was started without --write", 403)
    form = Page(site, "compare", QueryParams(await request.body()))
    compared = {"base": form["base"], "ref": form["ref"]}
    try:
        commit = await run_in_threadpool(_compare.merge, site, form)
    except _errors.Error as error:
        page = Page(site, "compare", QueryParams(compared | {"at": form["at"]}))
        failed = {"refusal": str(error), "status": _status(error), "form": form}
        return await run_in_threadpool(lambda: _render("compare", page, **failed))
    return RedirectResponse(link("compare", **compared, merged=commit.id and commit.version), 303)


def _bytes(count: int) -> str:
    size = float(count)
    for unit in ("KiB", "MiB", "GiB", "TiB"):
        if (size := size / 1024) < 1000 or unit == "TiB":
            break
    return f"{count} B" if count < 1000 else f"{size:.1f} {unit}"


def _ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if not -60 < seconds < 14 * 86400:
        return f"{moment:%Y-%m-%d}"
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{_counted(int(seconds // length), unit)} ago"
    return "just now"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _position(message: str) -> int | None:
    """Give the index of the character that an error of a filter or a query names."""
    match = re.search(r"at (?:position|character) (\d+)", message)
    return int(match[1]) - 1 if match else None


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals["link"] = link
_templates.filters |= {
    "bytes": _bytes,
    "ago": _ago,
    "counted": _counted,
    "position": _position,
    "number": "{:,}".format,
}
