"""Checks that each layer includes only from those before it, and that clients use only ramet.h."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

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
    "table",
    "search",
    "maintain",
    "api",
]
CLIENTS = ["cli", "python", "examples"]


def included(folder: Path) -> Iterator[tuple[Path, str]]:
    for source in sorted(folder.rglob("*.[ch]")):
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.M):
            yield source, name


def violations(root: Path) -> Iterator[str]:
    for folder in sorted((root / "src").iterdir()):
        if folder.name not in LAYERS:
            yield f"{folder} is not a known layer"
            continue
        later = LAYERS[LAYERS.index(folder.name) + 1 :]
        for source, name in included(folder):
            if name.split("/")[0] in [*later, ".."]:
                yield f"{source} includes {name}, which is not of an earlier layer"
    for client in CLIENTS:
        for source, name in included(root / client):
            if (root / "src" / name).is_file() or name.startswith(".."):
                yield f"{source} includes {name}, but may use only ramet.h"


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
    sys.exit("\n".join(found) or 0)
