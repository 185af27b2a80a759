"""Record stores over HTTP, in the protocol of lance-context."""

from ._app import app

__all__ = ["app"]
