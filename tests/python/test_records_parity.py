"""The record stores answer as lance-context does, but for what docs/record-stores.md lists."""

import base64

import lance_context
import pytest
import records_script

import ramet


def same_kind(ours, theirs):
    return type(ours) is type(theirs)


def same_bytes(ours, theirs):
    return ours == base64.b64decode(theirs)


# For each field that differs on purpose, what must hold between Ramet's value and theirs.
DIFFERENCES = {
    "error": lambda ours, theirs: issubclass(ours, ramet.Error),
    "version": same_kind,
    "total_fragments": same_kind,
    "text_score": same_kind,
    "superseded_by_id": lambda ours, theirs: theirs in (None, ours),
    "small": same_bytes,
    "video": same_bytes,
}


def mismatches(ours, theirs, path=()):
    if len(path) > 1 and path[-1] in DIFFERENCES:
        if not DIFFERENCES[path[-1]](ours, theirs):
            yield path, ours, theirs
    elif isinstance(theirs, dict) and isinstance(ours, dict) and ours.keys() == theirs.keys():
        for key in theirs:
            yield from mismatches(ours[key], theirs[key], (*path, key))
    elif isinstance(theirs, list) and isinstance(ours, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from mismatches(*pair, (*path, index))
    elif isinstance(theirs, float) and isinstance(ours, float):
        if ours != pytest.approx(theirs, abs=1e-6):
            yield path, ours, theirs
    elif not same_kind(ours, theirs) or ours != theirs:
        yield path, ours, theirs


@pytest.mark.parametrize("part", records_script.PARTS)
def test_the_script_gives_equal_results(part, tmp_path_factory):
    ours = records_script.run(ramet, tmp_path_factory.mktemp("ours"), part)
    theirs = records_script.run(lance_context, tmp_path_factory.mktemp("theirs"), part)

    assert ours.keys() == theirs.keys()
    assert not "\n".join(map(repr, mismatches(ours, theirs)))
