"""Payloads as responses: what they are, their thumbnails, and ranges of their bytes.

A payload's type comes from its first bytes, and never from a name or a cell. No type here runs a
script in a page, and each response has a sandbox for when it is opened by itself.
"""

from __future__ import annotations

import codecs
import contextlib
import io
import os
import re
import threading
from collections.abc import Iterator
from typing import IO
from urllib.parse import quote

from PIL import Image, ImageOps
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from .._errors import UnsupportedError

HEAD_BYTES = 1024
MOST_PIXELS = 64_000_000
MOST_IMAGE_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 20
_SIGNATURES = [
    (mime, suffix, re.compile(start, re.DOTALL))
    for mime, suffix, start in [
        ("image/png", "png", rb"\x89PNG\r\n\x1a\n"),
        ("image/jpeg", "jpg", rb"\xff\xd8\xff"),
        ("image/gif", "gif", rb"GIF8[79]a"),
        ("image/webp", "webp", rb"RIFF....WEBP"),
        ("image/avif", "avif", rb"....ftypavi[fs]"),
        ("image/bmp", "bmp", rb"BM....\0\0\0\0"),
        ("image/tiff", "tif", rb"II\*\0|MM\0\*"),
        ("image/svg+xml", "svg", rb"(\xef\xbb\xbf)?\s*(<[?!].*)?(<svg[\s>]|<!DOCTYPE svg)"),
        ("audio/wav", "wav", rb"RIFF....WAVE"),
        ("audio/flac", "flac", rb"fLaC[\0\x80]"),
        ("audio/mpeg", "mp3", rb"ID3[\2-\4]|\xff[\xfb\xfa\xf3\xf2\xe3]"),
        ("audio/mp4", "m4a", rb"\0...ftypM4[AB]"),
        ("audio/ogg", "ogg", rb"OggS\0"),
        ("video/webm", "webm", rb"\x1a\x45\xdf\xa3"),
        ("video/mp4", "mp4", rb"\0...ftyp(?!hei|mif1)"),
    ]
]
_DECODERS = {"png", "jpeg", "gif", "webp", "avif", "bmp", "tiff"}
_HEADERS = {
    "content-security-policy": (
        "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
        "frame-ancestors 'none'"
    )
}
_decoding = threading.Semaphore(min(len(os.sched_getaffinity(0)), 8))


def sniff(head: bytes) -> tuple[str, str]:
    """Give the type and the usual suffix of a payload that starts with `head`."""
    head = head[:HEAD_BYTES]
    for mime, suffix, start in _SIGNATURES:
        if start.match(head) and not (suffix == "svg" and b"<html" in head.lower()):
            return mime, suffix
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head, final=len(head) < HEAD_BYTES)
        is_text = not re.search(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]", head)
    except UnicodeDecodeError:
        is_text = False
    return ("text/plain", "txt") if is_text else ("application/octet-stream", "bin")


def measure(file: IO[bytes], count: int = HEAD_BYTES) -> tuple[bytes, int]:
    """Give a file's first bytes and its size, and rewind it."""
    head = file.read(count)
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return head, size


def dimensions(file: IO[bytes], mime: str, size: int) -> str:
    """Spell an image's width and height, if its header can be read."""
    decoder = mime.removeprefix("image/")
    if decoder in _DECODERS and size <= MOST_IMAGE_BYTES:
        with contextlib.suppress(Exception):
            return "{}\N{MULTIPLICATION SIGN}{}".format(*Image.open(file, formats=[decoder]).size)
    return ""


def thumbnail(data: bytes, mime: str, side: int) -> tuple[bytes, str]:
    """Give an image that fits a square, and its type. One that fits already is left as it is."""
    decoder = mime.removeprefix("image/")
    if decoder not in _DECODERS:
        raise UnsupportedError("this is not an image")
    too_large = UnsupportedError(f"the image has more than {MOST_PIXELS:,} pixels")
    try:
        image = Image.open(io.BytesIO(data), formats=[decoder])
        if image.width * image.height > MOST_PIXELS:
            raise too_large
        if max(image.size) <= side and len(data) <= side * side and decoder != "tiff":
            return data, mime
        with _decoding:
            return _shrink(image, side), "image/webp"
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except UnsupportedError:
        raise
    except Exception as error:  # Pillow's decoders raise errors of a dozen classes.
        raise UnsupportedError(f"the image cannot be decoded: {error}") from None


def _shrink(image: Image.Image, side: int) -> bytes:
    image.draft(None, (side, side))
    if image.mode == "F" or image.mode.startswith("I"):
        # Depth maps and scans: a plain conversion would make all above 255 white.
        image = image.convert("F")
        low, high = image.getextrema()
        scale = 255 / (high - low or 1)
        image = image.point(lambda value: value * scale - low * scale).convert("L")
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    image.thumbnail((side, side))
    out = io.BytesIO()
    ImageOps.exif_transpose(image).save(out, "webp", quality=85, method=0)
    return out.getvalue()


def _headers(request: Request) -> dict[str, str]:
    fixed = request.query_params.get("ref", "").startswith("@")
    return _HEADERS | {"cache-control": "private, max-age=600" if fixed else "no-cache"}


def thumbnail_response(request: Request, file: IO[bytes], side: int) -> Response:
    """Answer with a thumbnail of a file, and close that."""
    with file:
        head, size = measure(file)
        if size > MOST_IMAGE_BYTES:
            raise UnsupportedError(f"the image has more than {MOST_IMAGE_BYTES:,} bytes")
        data, (mime, _) = file.read(), sniff(head)
    if mime != "image/svg+xml":
        data, mime = thumbnail(data, mime, side)
    return Response(data, media_type=mime, headers=_headers(request))


def payload_response(request: Request, file: IO[bytes], name: str) -> Response:
    """Stream a file, or the range of it that the request asks for, and close it."""
    head, size = measure(file)
    mime, suffix = sniff(head)
    name = name.rpartition("/")[2][-100:].removesuffix(f".{suffix}")
    use = "attachment" if suffix in ("bin", "tif") else "inline"
    headers = _headers(request) | {
        "accept-ranges": "bytes",
        "content-disposition": f"{use}; filename*=UTF-8''{quote(name, safe='')}.{suffix}",
    }
    # No validator is ever sent, so an If-Range cannot match.
    asked = "" if "if-range" in request.headers else request.headers.get("range", "")
    status, (start, end) = (206, part) if (part := _range(asked, size)) else (200, (0, size))
    if part and start >= end:
        file.close()
        return Response(status_code=416, headers={"content-range": f"bytes */{size}"})
    if part:
        headers["content-range"] = f"bytes {start}-{end - 1}/{size}"
    headers["content-length"] = str(end - start)
    chunks = _chunks(file, start, start if request.method == "HEAD" else end)
    return StreamingResponse(chunks, status, headers, mime)


def _range(header: str, size: int) -> tuple[int, int] | None:
    """A server may ignore a header that is malformed, or that has several ranges."""
    match = re.fullmatch(r"bytes=(?:([0-9]{1,30})-([0-9]{0,30})|-([0-9]{1,30}))", header)
    if not match or (match[2] and int(match[2]) < int(match[1])):
        return None
    if match[3]:
        return max(size - int(match[3]), 0), size
    return int(match[1]), min(int(match[2] or size) + 1, size)


def _chunks(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    with file:
        file.seek(start)
        for at in range(start, end, _CHUNK_BYTES):
            yield file.read(min(_CHUNK_BYTES, end - at))
