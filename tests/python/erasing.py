"""What the tests of erasure share: people whose every value bears a marker, and histories."""

import hashlib
import re
from urllib.parse import urlencode

import pyarrow as pa
from format_columns import digest
from format_residue import files_of, holders

import ramet

DOCUMENT = pa.struct([("title", pa.string()), ("pages", pa.list_(pa.binary()))])
SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("owner", pa.string()),
        ("note", pa.string()),
        ("n", pa.int32()),
        ("town", pa.dictionary(pa.int32(), pa.string())),
        ("photo", pa.binary()),
        ("doc", DOCUMENT),
        ("v", pa.list_(pa.float32(), 4)),
    ]
)


def marker(number):
    """One word, which is in each of a person's values and in nobody else's."""
    return "m" + hashlib.sha256(str(number).encode()).hexdigest()[:15]


def key(number):
    return marker(number) + "key"


def payload(number, edit, size):
    return (f"{marker(number)} {edit} ".encode() * (size // 18 + 1))[:size]


def person(number, edit=0, size=40):
    mark = marker(number)
    return {
        "id": key(number),
        "owner": mark,
        "note": f"edit {edit} of {mark}",
        "n": edit,
        "town": f"{mark} town",
        "photo": payload(number, edit, size),
        "doc": {"title": mark, "pages": [payload(number, -edit - 1, size)] * (number % 3)},
        "v": [float(number), float(edit), float(number % 7), 1.0],
    }


def people(store, rows=(), name="people", **options):
    table = store.create_table(name, SCHEMA, key="id", blobs=["photo", "doc.pages"], **options)
    if rows:
        table.insert(list(rows))
    return table


def digests(data):
    """As a descriptor has it, and as a blob list does."""
    low_first = digest(data)
    return [low_first, low_first[7::-1] + low_first[:7:-1]]


def stored_files(uri, s3_server=None):
    if not str(uri).startswith("s3://"):
        return files_of(uri)
    bucket, prefix = uri.removeprefix("s3://").split("/", 1)
    files, after = {}, prefix
    while True:
        query = urlencode({"list-type": 2, "prefix": prefix + "/", "start-after": after})
        page = s3_server.request("GET", f"/{bucket}?{query}").body.decode()
        listed = re.findall(r"<Key>(.*?)</Key>.*?<Size>(\d+)</Size>", page)
        if not listed:
            return files
        for after, size in listed:
            body = s3_server.request("GET", f"/{bucket}/{after}").body if int(size) else b""
            files[after.removeprefix(prefix + "/")] = body


def traces(uri, numbers, s3_server=None):
    return holders(stored_files(uri, s3_server), [marker(number).encode() for number in numbers])


def tables_of(view):
    return {name: view[name].scan(view[name].schema.names).to_pylist() for name in view.tables()}


def versions(store):
    """The tables at every ref that can be read, and the log of each branch."""
    logs = {entry["name"]: store.branch(entry["name"]).log() for entry in store.branches()}
    refs = [*logs, *(entry["name"] for entry in store.tags())]
    refs += {commit["id"] for log in logs.values() for commit in log}
    found = {}
    for ref in refs:
        try:
            found[ref] = tables_of(store.at(ref))
        except ramet.ExpiredError:
            found[ref] = None
    return found, logs


def without(found, keys):
    """What `versions` gives once those keys are erased from the tables that have an `id`."""
    states, logs = found
    return {
        ref: tables
        and {t: [r for r in rows if r.get("id") not in keys] for t, rows in tables.items()}
        for ref, tables in states.items()
    }, logs
