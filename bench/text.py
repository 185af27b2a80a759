"""Text search beside tantivy, on the lines of dict-gcide: single queries from Python, k = 10.

Each side parses the query and gives ids with scores. tantivy counts nothing, so that it can skip
blocks, and reads ids from a fast field. The words of the queries are drawn from the text.
"""

import random
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import real
import tantivy
from harness import Result, cache_size, compare, race, size_of

import ramet

QUERIES = 100
Search = Callable[[str, int], Any]


def queries(lines: list[str]) -> dict[str, list[str]]:
    rng = random.Random(3)
    drawn = (re.findall("[a-z0-9]+", line.lower()) for line in rng.sample(lines, 20 * QUERIES))
    runs = [words[rng.randrange(len(words) - 3) :][:4] for words in drawn if len(words) > 5]
    runs = [words for words in runs if len(set(words)) == 4]
    long = [word for words in runs for word in words if len(word) > 5][:QUERIES]
    shapes = {
        "a word": "{}",
        "any of two words": "{} {}",
        "any of four words": "{} {} {} {}",
        "both of two words": "+{} +{}",
        "one word without another": "{} -{}",
        "a phrase of two": '"{} {}"',
        "a phrase of three": '"{} {} {}"',
    }
    return {name: [shape.format(*w) for w in runs[:QUERIES]] for name, shape in shapes.items()} | {
        "a long word": long,
        "a prefix": [word[:4] + "*" for word in long],
        "a typo": [word[:2] + word[3:] + "~" for word in long],
    }


def build_tantivy(lines: list[str], folder: Path) -> Search:
    builder = tantivy.SchemaBuilder()
    builder.add_unsigned_field("id", fast=True)
    schema = builder.add_text_field("body", tokenizer_name="en_stem").build()
    folder.mkdir()
    index = tantivy.Index(schema, str(folder))
    writer = index.writer(1 << 30, 1)
    for number, line in enumerate(lines):
        document = tantivy.Document()
        document.add_unsigned("id", number)
        document.add_text("body", line)
        writer.add_document(document)
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    searcher = index.searcher()

    def search(text: str, k: int) -> Any:
        if text.endswith("*"):
            query = tantivy.Query.fuzzy_term_query(schema, "body", text[:-1], 0, prefix=True)
        elif text.endswith("~"):
            query = tantivy.Query.fuzzy_term_query(schema, "body", text[:-1])
        else:
            query = index.parse_query(text, ["body"])
        hits = searcher.search(query, k, count=False).hits
        return searcher.fast_field_values("id", [address for _, address in hits])

    return search


def dictionary(folder: Path) -> Iterator[Result]:
    lines = real.dictionary_lines()
    store = ramet.open(folder / "ramet")
    table = store.create_table("t", pa.table({"id": range(len(lines)), "body": lines}), key="id")
    table.create_index("body", kind="text", language="english")
    searches: dict[str, Search] = {
        "Ramet": lambda text, k: table.search(query=text, k=k, columns=["id"]),
        "tantivy": build_tantivy(lines, folder / "tantivy"),
    }
    sizes = size_of(folder / "ramet" / "index"), "tantivy", size_of(folder / "tantivy")
    yield Result(f"A text index of {len(lines):,} lines", *sizes, unit="B")

    def forget(name: str) -> None:
        """Empties Ramet's cache of all but what every query needs."""
        if name == "Ramet":
            with cache_size(0):
                pass
            table.scan(columns=["id"]).to_arrow()
            searches[name]("zzzz", 10)

    for name, texts in queries(lines).items():
        runs = {
            who: lambda n, search=search, texts=texts: search(texts[n % QUERIES], 10)
            for who, search in searches.items()
        }
        yield from compare(f"Text: {name}", race(runs, 5, calls=QUERIES), {"tantivy": 1 / 1.5})
        times = race(runs, 1, calls=QUERIES, before=forget)
        yield from compare(f"Text: {name}, from an empty cache", times)
        if name == "a long word" or "phrase" in name:
            for text in texts:
                ours = set(searches["Ramet"](text, len(lines))["id"].to_pylist())
                theirs = set(searches["tantivy"](text, len(ours) + 10_000))
                if ours != theirs:
                    example = lines[min(ours ^ theirs)]
                    print(f"{text}: {len(ours)} lines, and {len(theirs)} in tantivy: {example!r}")


BENCHMARKS = [dictionary]
