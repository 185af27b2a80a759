"""The record stores answer as lance-context does, but for what docs/record-stores.md lists."""

import base64
import inspect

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


def mismatches(ours, theirs, path=(), differences=DIFFERENCES):
    if len(path) > 1 and path[-1] in differences:
        if not differences[path[-1]](ours, theirs):
            yield path, ours, theirs
    elif isinstance(theirs, dict) and isinstance(ours, dict) and ours.keys() == theirs.keys():
        for key in theirs:
            yield from mismatches(ours[key], theirs[key], (*path, key), differences)
    elif isinstance(theirs, list) and isinstance(ours, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from mismatches(*pair, (*path, index), differences)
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


def test_every_public_name_and_keyword_is_there():
    missing = [name for name in lance_context.__all__ if not hasattr(ramet, name)]
    for name in set(lance_context.__all__) - set(missing):
        theirs = getattr(lance_context, name)
        for member, method in inspect.getmembers(theirs) if inspect.isclass(theirs) else ():
            if member.startswith("_"):
                continue
            ours = getattr(getattr(ramet, name), member, None)
            if ours is None:
                missing.append(f"{name}.{member}")
            elif inspect.isfunction(method) or inspect.ismethod(method):
                taken = inspect.signature(ours).parameters
                if not any(each.kind == each.VAR_KEYWORD for each in taken.values()):
                    wanted = inspect.signature(method).parameters
                    missing += [f"{name}.{member}({n}=)" for n in wanted if n not in taken]
    assert missing == []
