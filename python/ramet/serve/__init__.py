"""Servers: pages for reviewing a store, and in `records`, remote record stores."""

from .._arguments import require

for _module in ("starlette", "jinja2", "PIL"):
    require(_module, "serve")

from ._app import app  # noqa: E402

__all__ = ["app"]
