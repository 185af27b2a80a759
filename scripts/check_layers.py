"""Checks that each layer includes only from those before it, and that clients use only ramet.h."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath

LAYERS = [
    "base",
    "storage",
    "arrow",
    "format",
    "expr",
    "blob",
    "index",
    "segment",
    "log",
    "state",
    "read",
    "commit",
    "write",
    "diff",
    "merge",
    "search",
    "publish",
    "maintain/cleanup",
    "maintain/rewrite",
    "maintain/verify",
    "maintain/clone",
    "remote",
    "erase",
    "api",
    "exchange",
]
CLIENTS = ["cli", "python", "examples"]


def included(source: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.M)


def rank(name: PurePath) -> int | None:
    """The place among the layers of a path that is relative to src."""
    return next((i for i, layer in enumerate(LAYERS) if name.is_relative_to(layer)), None)


def violations(root: Path) -> Iterator[str]:
    for source in sorted((root / "src").rglob("*.[ch]")):
        own = rank(source.relative_to(root / "src"))
        if own is None:
            yield f"{source} is in no known layer"
            continue
        for name in included(source):
            if name.startswith("..") or (rank(PurePath(name)) or 0) > own:
                yield f"{source} includes {name}, which is not of an earlier layer"
    for client in CLIENTS:
        for source in sorted((root / client).rglob("*.[ch]")):
            for name in included(source):
                if (root / "src" / name).is_file() or name.startswith(".."):
                    yield f"{source} includes {name}, but may use only ramet.h"


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
    sys.exit("\n".join(found) or 0)
