"""Crafted remotes, with every checksum in order. Each must leave the local store sound."""

import base64
import os
import random
import shutil
import struct
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from format_columns import digest, xxh3
from format_mirrors import SharedReader
from format_reader import Cursor, read_log
from test_remotes import NOW, payload, row, rows

import ramet

STRANGER = bytes(range(16))
SECRET = b"a secret " * 1000


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def string(text):
    return varint(len(text)) + text


def frame(offset, position, previous, id, body, kind):
    rest = struct.pack("<3Q16sQ2I", position, previous, 0, id, xxh3(body), len(body), kind)
    return struct.pack("<Q", xxh3(rest, offset)) + rest + body


def records_of(folder):
    return [(found.id, body.data) for found, body in read_log(folder, Cursor(0))]


def write_log(folder, records):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    data, previous = bytearray(), 0
    for position, (id, body) in enumerate(records, 1):
        made = frame(len(data), position, previous, id, body, 1 + (position == len(records)))
        previous = int.from_bytes(made[:8], "little")
        data += made
    data += frame(len(data), len(records) + 1, previous, bytes(16), b"", 3)
    (folder / f"{1:020}.log").write_bytes(data)


class Hub:
    """A store that `ann` has cloned. It has since got two segments, and a payload in its log."""

    def __init__(self, folder):
        self.root, self.outside = folder / "hub", folder / "outside"
        self.outside.mkdir()
        (self.outside / "secret.blob").write_bytes(SECRET)
        with ramet.open(self.root, sync=False, auto_maintain=False) as hub:
            hub.create_table("t", [row(n) for n in range(3)], key="id", blobs=["data"])
            hub.flush()
            self.ann = hub.clone(folder / "ann", track=True)
            self.old = set(self.root.glob("[di_]*/*"))
            for keys in ([15, 11, 19], [25, 29, 21]):
                hub["t"].upsert([row(n) for n in keys])
                hub.flush()
            hub["t"].upsert(row(30, size=600_000))
        self.id = bytes.fromhex(SharedReader(self.root).id)
        self.log = self.root / "branches" / self.id.hex() / "log"
        shutil.rmtree(self.log.parent / "checkpoints", ignore_errors=True)

    def new(self, pattern):
        return sorted(set(self.root.glob(pattern)) - self.old)

    def replace(self, old, new):
        """In the newest record that has it."""
        records = records_of(self.log)
        at = max(i for i, (_, body) in enumerate(records) if old in body)
        records[at] = records[at][0], records[at][1].replace(old, new)
        write_log(self.log, records)

    def operate(self, operation):
        *records, (id, body) = records_of(self.log)
        write_log(self.log, [*records, (id, body + operation)])

    def bind(self, id, location):
        self.operate(b"\6" + id + b"\0" + string(os.fsencode(location)))

    def change(self, *changes):
        folder = self.root / "refs"
        write_log(folder, [*records_of(folder), (STRANGER, b"".join(changes))])

    def last_pack(self):
        return f"_blobs/{self.new('_blobs/*')[-1].name}".encode()


def branch(id, name, fork, position=0, deleted=0):
    place = id + string(name) + fork + varint(position) + fork
    return b"\1" + place + b"\0" + struct.pack("<2q", 1, deleted) + b"\0"


def mirror(id, end, pieces):
    entry = branch(id, b"x@1", bytes(16), deleted=1)[1:]
    return b"\x09" + entry + STRANGER + varint(end) + bytes(8) + pieces


def label(kind, name, id, position, note=b"", version=1):
    head = bytes([3, kind]) + string(name) + id + varint(position)
    return head + varint(version) + bytes(8) + string(note)


def reference(path):
    """The end of a data file's reference: its id and fingerprint."""
    data = path.read_bytes()
    footer = int.from_bytes(data[-8:-4], "little") + 8
    return bytes.fromhex(path.stem) + varint(len(data)) + varint(footer) + digest(data[-footer:])


def move_payload(hub, path):
    hub.replace(hub.last_pack(), path.ljust(len(hub.last_pack()) - 5, b"x") + b".blob")


def move_segment(hub, location):
    file = hub.new("data/*")[-1]
    hub.replace(hub.id + bytes.fromhex(file.stem), STRANGER + bytes.fromhex(file.stem))
    (hub.outside / "data").mkdir()
    shutil.copy(file, hub.outside / "data")
    (hub.outside / "ramet.json").write_text(STRANGER.hex())
    hub.bind(STRANGER, location)


def forge_chunk_digest(hub):
    """The new file claims the values of one that the clone has."""
    file, (old,) = hub.new("data/*")[-1], (path for path in hub.old if path.suffix == ".parquet")
    indexes = [pq.read_metadata(path).metadata[b"ramet"] for path in (file, old)]
    own, other = (base64.b64decode(index) for index in indexes)
    at = next(i for i, byte in enumerate(own) if byte != other[i])
    before = reference(file)
    forged = base64.b64encode(own[:at] + other[at : at + 16] + own[at + 16 :])
    file.write_bytes(file.read_bytes().replace(indexes[0], forged))
    hub.replace(before, reference(file))


def link(path, target):
    shutil.move(path, target)
    path.symlink_to(target)


def reuse_a_name(hub):
    file, (old,) = hub.new("data/*")[-1], (path for path in hub.old if path.suffix == ".parquet")
    hub.replace(bytes.fromhex(file.stem), bytes.fromhex(old.stem))


def own_id(hub):
    return bytes.fromhex(SharedReader(hub.ann.uri).id)


ATTACKS = {
    "a path that climbs": (lambda hub: move_payload(hub, b"../outside/"), "path"),
    "a path that climbs later": (lambda hub: move_payload(hub, b"_blobs/../../"), "path"),
    "an absolute path": (lambda hub: move_payload(hub, b"/tmp/"), "path"),
    "a path among the logs": (lambda hub: move_payload(hub, b"refs/"), "own files"),
    "a base that climbs": (lambda hub: move_segment(hub, "../outside"), "escapes"),
    "a base among the logs": (lambda hub: move_segment(hub, "refs"), "own files"),
    "a foreign base": (lambda hub: move_segment(hub, hub.outside), "own files"),
    "the clone's id as a base": (lambda hub: hub.bind(own_id(hub), hub.outside), None),
    "a linked file": (lambda hub: link(hub.new("_blobs/*")[0], hub.outside / "x"), "symbolic"),
    "a linked folder": (lambda hub: link(hub.root / "data", hub.outside / "x"), "symbolic"),
    "a linked lock": (lambda hub: link(hub.root / "refs/lock", hub.outside / "x"), "symbolic"),
    "a lender": (
        lambda hub: (
            (hub.outside / "_blobs").mkdir(),
            shutil.move(hub.new("_blobs/*")[0], hub.outside / "_blobs"),
            hub.change(label(2, b"origin", hub.id, 0, os.fsencode(hub.outside))),
        ),
        "lacks a file",
    ),
    "a payload's digest": (
        lambda hub: hub.replace(digest(payload(30, 600_000)), bytes(16)),
        "does not match its digest",
    ),
    "a file's digest": (
        lambda hub: hub.replace(reference(hub.new("data/*")[0])[-16:], bytes(16)),
        "damaged|footer",
    ),
    "a chunk's digest": (forge_chunk_digest, "does not match its digest"),
    "another segment's rows": (
        lambda hub: hub.replace(*map(reference, hub.new("data/*"))),
        "does not agree|does not lead|two",
    ),
    "a name that the clone has": (reuse_a_name, "two different files|fails its checksum"),
    "commits that the clone has yet to make": (
        lambda hub: hub.operate(b"\7" + own_id(hub) + varint(1000)),
        "another history",
    ),
    "countless deletions": (lambda hub: hub.operate(b"\4" + bytes(8) + varint(2**60)), "operation"),
    "countless kept states": (lambda hub: hub.change(b"\5" + varint(2**60)), "store's log"),
    "countless pieces": (lambda hub: hub.change(mirror(STRANGER, 1, varint(2**60))), "store's log"),
    "an endless mirror": (
        lambda hub: hub.change(mirror(STRANGER, 2**62, b"\0"), label(0, b"v", STRANGER, 2**62)),
        "missing",
    ),
    "a tag past the end": (lambda hub: hub.change(label(0, b"v", hub.id, 2**40)), "ends at"),
    "a fork of itself": (
        lambda hub: hub.change(branch(STRANGER, b"x", STRANGER, 1)),
        "store's log",
    ),
    "two forks of each other": (
        lambda hub: hub.change(
            branch(STRANGER, b"x", hub.id, 1),
            branch(STRANGER[::-1], b"y", STRANGER, 1),
            branch(STRANGER, b"x", STRANGER[::-1], 1),
        ),
        "store's log",
    ),
    "forks without end": (
        lambda hub: hub.change(
            branch((1).to_bytes(16), b"x", hub.id, 1, deleted=1),
            *(branch((n + 1).to_bytes(16), b"x", n.to_bytes(16), 1, 1) for n in range(1, 2500)),
            branch(STRANGER, b"y", (2500).to_bytes(16), 1),
        ),
        "forks of forks",
    ),
    "the clone's id as a branch": (
        lambda hub: hub.change(
            branch(own_id(hub), b"x", hub.id, 1), label(0, b"v", own_id(hub), 1)
        ),
        "does not hold it",
    ),
    "a name that drives the terminal": (
        lambda hub: hub.change(branch(STRANGER, b"\x1b[2J", hub.id, 1)),
        "control characters",
    ),
    "a message that is no text": (
        lambda hub: hub.change(label(0, b"v", hub.id, 1, b"\xff")),
        "UTF-8|store's log",
    ),
    "another generation": (lambda hub: hub.change(b"\x0a\1\0\0"), "generation"),
}


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check_sound(uri):
    with ramet.open(uri) as ann:
        ann["t"].upsert(row(99))
        ann.compact(), ann.cleanup(**NOW), ann.verify()
    assert not any(SECRET[:100] in data for data in files_of(Path(uri)).values())


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path)


def test_a_log_that_is_written_again_as_it_was_is_taken(hub):
    hub.replace(hub.last_pack(), hub.last_pack())
    hub.change(label(0, b"v", hub.id, 1))
    hub.ann.pull()
    assert len(rows(hub.ann)) == 10 and hub.ann.tags()


@pytest.mark.parametrize("attack", ATTACKS)
def test_a_crafted_remote_changes_nothing(hub, attack):
    craft, message = ATTACKS[attack]
    craft(hub)
    outside = files_of(hub.outside)
    for _ in range(2):
        with pytest.raises(ramet.Error, match=message):
            hub.ann.pull()
    assert rows(hub.ann) == rows(hub.ann.at("origin/main")) == [row(n) for n in range(3)]
    assert hub.ann.tags() == [] and files_of(hub.outside) == outside
    check_sound(hub.ann.uri)


def test_a_push_writes_through_no_link(hub):
    hub.ann.pull(), hub.ann["t"].upsert(row(40))
    link(hub.root / "_blobs", hub.outside / "x")
    outside = files_of(hub.outside)
    with pytest.raises(ramet.InvalidError, match="symbolic link"):
        hub.ann.push()
    assert files_of(hub.outside) == outside


def test_a_push_to_another_generation_is_refused(hub):
    hub.ann.pull(), hub.ann["t"].upsert(row(40))
    hub.change(b"\x0a\1\0\0")
    with pytest.raises(ramet.ConflictError, match="generation"):
        hub.ann.push()
    again = ramet.open(hub.root).clone(hub.outside / "again", track=True)
    again["t"].upsert(row(40)), again.push()
    assert ramet.open(hub.root)["t"].get(40)


def test_an_external_reference_comes_but_is_not_followed(hub):
    with ramet.open(hub.root, allow_external=hub.outside) as far:
        far["t"].upsert({"id": 50, "data": ramet.External(hub.outside / "secret.blob")})
    hub.ann.pull()
    with pytest.raises(ramet.InvalidError, match="allow_external"):
        hub.ann["t"].get_blob(50, "data")
    assert ramet.open(hub.ann.uri, allow_external=hub.outside)["t"].get_blob(50, "data") == SECRET
    check_sound(hub.ann.uri)


def test_a_store_with_mirrors_follows_no_base_unasked(hub):
    hub.ann.pull()
    pack = hub.new("_blobs/*")[-1]
    shutil.copytree(pack.parent, hub.outside / "_blobs")
    hub.ann.close()
    folder = Path(hub.ann.uri) / "branches" / own_id(hub).hex()
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    hub.log = folder / "log"
    hub.bind(hub.id, hub.outside)
    with pytest.raises(ramet.InvalidError, match="allow_external"):
        ramet.open(hub.ann.uri)["t"].get_blob(30, "data")


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2, 3))])
def test_records_with_random_damage_are_refused_or_sound(hub, tmp_path, seed):
    rng, records = random.Random(seed), records_of(hub.log)
    hub.ann.close()
    refused = 0
    for turn in range(30 if seed == 0 else 400):
        at = rng.choice([i for i, (_, body) in enumerate(records) if i > 1 and len(body) < 3000])
        body = bytearray(records[at][1])
        body[rng.randrange(len(body))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        write_log(hub.log, [*records[:at], (records[at][0], bytes(body)), *records[at + 1 :]])
        copy = shutil.copytree(tmp_path / "ann", tmp_path / f"copy{turn}")
        with ramet.open(copy, sync=False) as ann:
            try:
                ann.pull()
            except ramet.Error:
                refused += 1
                assert len(rows(ann)) == 3
            ann.verify()
        shutil.rmtree(copy)
    assert refused > 5
