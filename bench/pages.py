"""Pages of `ramet serve` over HTTP, beside the library calls that they need."""

import io
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import data
import numpy as np
import pyarrow as pa
from harness import Result, compare, race
from PIL import Image
from served import Client, command_serving

import ramet

ROWS = 1_000_000
PAGE = 48
SIDE = 320
COMMAND = Path(ramet._native.__file__).parents[2] / "ramet"


def load(uri: Path) -> None:
    """The stamps, in random order. Each is stored once, and rows refer to it."""
    files = [file for file in sorted(data.MEDIA.rglob("*.png")) if file.stat().st_size < 40_000]
    images = pa.array([file.read_bytes() for file in files], pa.large_binary())
    kinds = pa.array([file.parent.name for file in files])
    rng = np.random.default_rng(3)

    def batches() -> Iterator[pa.Table]:
        for first in range(0, ROWS, 5000):
            picks = rng.integers(0, len(files), 5000)
            columns = {"id": np.arange(first, first + 5000), "kind": kinds.take(picks)}
            yield pa.table(columns | {"score": rng.random(5000), "image": images.take(picks)})

    with ramet.open(uri) as store:
        store.create_table("t", batches(), "id", {"image": ramet.Blob(inline_bytes=0)})


def thumbnail(payload: bytes) -> bytes:
    """As the server does, this leaves alone an image that is small enough."""
    image = Image.open(io.BytesIO(payload))
    if max(image.size) <= SIDE:
        return payload
    image = image.convert("RGBA")
    image.thumbnail((SIDE, SIDE))
    out = io.BytesIO()
    image.save(out, "webp", quality=85, method=0)
    return out.getvalue()


def gallery(folder: Path) -> Iterator[Result]:
    load(folder / "store")
    table = ramet.open(folder / "store")["t"]

    def alone(turn: int) -> list[int]:
        first = (10_000 + turn - 1) * PAGE
        rows = table.take(range(first, first + PAGE), ["id", "kind", "score", "image"])
        assert all(map(thumbnail, rows["image"].to_pylist()))
        return rows["id"].to_pylist()

    with command_serving(COMMAND, folder / "store") as (_, address):
        client = Client(urlsplit(address).port)

        def served(turn: int) -> list[int]:
            html = client.request("table", table="t", page=10_000 + turn).data.decode()
            sources = [part.partition('"')[0] for part in html.split('src="thumbnail?')[1:]]
            queries = [source.replace("&amp;", "&") for source in sources]
            assert all(client.request(f"thumbnail?{query}").status == 200 for query in queries)
            return [int(query.partition("key=")[2].partition("&")[0]) for query in queries]

        against = "`take` and thumbnails alone"
        times = race({"Ramet": served, against: alone}, 5, calls=4, same=list)
        work = "Gallery page 10,000 of a million rows, with its 48 thumbnails"
        yield from compare(work, times, {against: 1 / 5})

        def html(page: int, where: str = "") -> None:
            assert client.request("table", table="t", page=page, where=where).status == 200

        for name, where in (("no filter", ""), ("a filter", "score > 0.25")):
            start = time.perf_counter()
            html(10_000, where)
            first = time.perf_counter() - start
            pages = {"Ramet": 10_000, "page 1": 1}
            times = race({k: lambda n, p=p, w=where: html(p + n, w) for k, p in pages.items()}, 9)
            yield from compare(f"The HTML of page 10,000, with {name}", times, {"page 1": 1 / 2})
        yield Result("The same at the filter's first use", first, "page 1", times["page 1"])


BENCHMARKS = [gallery]
