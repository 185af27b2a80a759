"""Adds docs/format/remotes.md to `format_reader`. Nothing here uses Ramet."""

import struct
from collections import namedtuple

from format_columns import Input, require, xxh3
from format_reader import Branch, Cursor, Point, Reader, State

Piece = namedtuple("Piece", "id is_anchor first last size checksum version time")
Mirror = namedtuple("Mirror", "home end fingerprint pieces")
NOBODY = "0" * 32


class SharedReader(Reader):
    def __init__(self, root):
        self.shared = {}
        super().__init__(root)
        self.remotes, self.tracks = self.labels[2:4]

    def read_shared_branch(self, source):
        def piece():
            place = source.id(), source.u8(), source.varint(), source.varint(), source.varint()
            return Piece(*place, source.u64(), source.varint(), source.varint())

        names = source.id(), source.string(), Point(source.id(), source.varint()), source.id()
        numbers = source.varint(), source.i64(), source.i64(), source.varint()
        self.branches[names[0]] = Branch(*names, *numbers)
        self.shared[names[0]] = Mirror(
            source.id(), source.varint(), source.u64(), source.list(piece)
        )

    def piece(self, piece):
        data = (self.root / "index" / f"{piece.id}.part").read_bytes()
        require((len(data), xxh3(data)) == (piece.size, piece.checksum), "a piece's checksum")
        self.seen["anchor" if piece.is_anchor else "piece"] += 1
        return data

    def state(self, name):
        """Also of a track."""
        return (
            self.state_at(*self.tracks[name].point) if name in self.tracks else super().state(name)
        )

    def state_at(self, id, position):
        if position == 0:
            return State()
        mirror = self.shared.get(id, Mirror(NOBODY, 0, 0, []))
        anchors = {p.last: p for p in mirror.pieces if p.is_anchor and p.last <= position}
        if position in anchors:
            return self.read_checkpoint(self.piece(anchors[position]), id)[0]
        if mirror.home == NOBODY or self.has_trail(id, position):
            return super().state_at(id, position)
        state, at = self.mirror_start(id, position, anchors)
        for piece in mirror.pieces:
            if piece.is_anchor or piece.last <= at or piece.first > position:
                continue
            source = Input(self.piece(piece))
            for number in range(piece.first, min(piece.last, position) + 1):
                record = source.id(), Input(source.bytes())
                if number == at + 1:
                    self.apply_record(state, *record)
                    at = number
        require(at == position <= mirror.end, "a gap in a mirror")
        return state

    def has_trail(self, id, position):
        names = (path.name.split("-") for path in self.root.glob(f"branches/**/{id}/trails/*-*"))
        return any(int(first, 16) <= position <= int(last, 16) for last, first in names)

    def mirror_start(self, id, position, anchors):
        """The newest checkpoint or anchor, or else the fork point."""
        stored = self.root.glob(f"branches/**/{id}/checkpoints/*-*")
        starts = {int(path.name[:16], 16) ^ (2**64 - 1): path.read_bytes() for path in stored}
        at = max((at for at in [*starts, *anchors] if at <= position), default=None)
        if at is None:
            fork = self.branches[id].fork
            return self.state_at(*fork), fork.position
        state, cursor = self.read_checkpoint(starts.get(at) or self.piece(anchors[at]), id)
        require(at in starts or cursor == Cursor(at), "an anchor's cursor")
        return state, at

    def locate(self, state, base, path):
        return super().locate(state, base if base in state.bindings else self.id, path)

    def mark(self, id, position):
        """What the store remembers of the commit of an expired state, or None."""
        for path in self.root.glob(f"past/{id}/*-*"):
            last, first = (int(number, 16) for number in path.name.split("-"))
            data = path.read_bytes()
            require(data[-8:] == struct.pack("<Q", xxh3(data[:-8], last)), "the marks' checksum")
            if first <= position <= last:
                return struct.unpack_from("<I", data, 4 * (position - first))[0]
        return None
