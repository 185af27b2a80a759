"""Reads sorted files as docs/format/sidecars.md describes them. It does not use Ramet."""

import struct

from format_columns import Input, digest, require, xxh3


def admits(lines, key):
    hashed = xxh3(key)
    mixed = hashed * 0x9E3779B97F4A7C15 % 2**64
    words = struct.unpack_from("<8Q", lines, ((hashed >> 32) * (len(lines) // 64) >> 32) * 64)
    return all(word >> (mixed >> (16 + 6 * i) & 63) & 1 for i, word in enumerate(words))


def read_page(page, value_size):
    page.take(2 * page.number("H"))
    key = b""
    while page:
        key = key[: page.varint()] + page.bytes()
        yield key, page.take(value_size) if value_size else page.bytes()


def read_sorted(data, footer, kind, start=None):
    """The header and the entries. Without `start`, the pages end at the file's own footer."""
    line_count, *trailer = struct.unpack("<IBB", footer[-6:])
    require(trailer == [kind, 1], "the kind and version of a sorted file")
    source = Input(footer[:-6])
    lines, value_size, header = source.take(64 * line_count), source.varint(), source.bytes()
    pages = source.list(lambda: (source.varint(), source.u64(), source.bytes()))
    source.finish()
    if start is None:
        start = len(data) - len(footer) - sum(size for size, _, _ in pages)
    entries = []
    for size, checksum, fence in pages:
        page, start = data[start : start + size], start + size
        require(xxh3(page) == checksum, "a page's checksum")
        entries += read_page(Input(page), value_size)
        require(entries[-1][0] <= fence, "a page's fence")
    require(not lines or all(admits(lines, key) for key, _ in entries), "the filter")
    return header, entries


def read_spanning_index(data, footer_size):
    """Its count of rows, whether its keys are distinct, and its keys with their rows."""
    header, sections = read_sorted(data, data[-footer_size:], 9)
    entries = []
    for last, value in sections:
        place = Input(value)
        start, end, size = place.varint(), place.varint(), place.varint()
        require(digest(data[end - size : end]) == place.take(16), "a section's digest")
        entries += read_sorted(data, data[end - size : end], 2, start)[1]
        require(entries[-1][0] == last, "a section's last key")
    header = Input(header)
    rows = [(key, int.from_bytes(row, "little")) for key, row in entries]
    return header.varint(), header.u8(), rows


def read_text_index(data):
    """The sections of an index with a language and one page, whose checksum finds the footer."""
    footer_size = next(
        size for size in range(16, len(data)) if xxh3(data[:-size]).to_bytes(8, "little") in data
    )
    index = {"lengths": [], "stems": {}, "folded": {}, "positions": {}, "postings": {}}
    for key, value in read_sorted(data, data[-footer_size:], 8)[1]:
        section = {b"": "lengths", b"\1": "stems", b"\2": "folded", b"\3": "positions"}.get(key[:1])
        text = (key[1:] if section else key).decode()
        if section in ("stems", "folded"):
            index[section].setdefault(text, set()).add(bytes(value).decode() or text)
            continue
        source, row, position = Input(value), 0, 0
        while source:
            step = source.varint()
            if section == "lengths":
                index[section].append(step)
            elif section == "positions":
                row, position = row + step, source.varint() + (0 if step else position)
                index[section].setdefault(text, []).append((row, position))
            else:
                row += step >> 1
                frequency = source.varint() if step & 1 else 1
                index["postings"].setdefault(text, []).append((row, frequency))
    return index
