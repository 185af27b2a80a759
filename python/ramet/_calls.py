"""Errors and warnings in terms of the user's own call.

A call's arguments are held against its annotations only after it has failed, so a call that works
pays nothing for it, and is never refused.
"""

from __future__ import annotations

import functools
import re
import sys
import types
import typing
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar, cast

from ._errors import InvalidError

_Public = TypeVar("_Public", bound=Callable[..., Any])

SYMPTOMS = (TypeError, AttributeError, ValueError)
"""What a wrong argument leads to, somewhere below the call that took it."""


def explained(public: _Public) -> _Public:
    """Make a function, or each public method of a class, name the argument that it cannot take."""
    if isinstance(public, type):
        for name, member in vars(public).items():
            if name.startswith("_") and name not in ("__init__", "__getitem__"):
                continue
            if isinstance(member, classmethod):
                setattr(public, name, classmethod(explained(member.__func__)))
            elif isinstance(member, types.FunctionType) and not hasattr(member, "explains_itself"):
                setattr(public, name, explained(member))
        return public

    @functools.wraps(public)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return public(*args, **kwargs)
        except SYMPTOMS as error:
            explain(error, public, *args, **kwargs)
            raise

    return cast(_Public, call)


def explains_itself(method: _Public) -> _Public:
    """Mark a method that is too quick to afford a wrapper, and calls `explain` itself."""
    cast(Any, method).explains_itself = True
    return method


def explain(error: Exception, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Raise an error that names the argument, if an argument of this call accounts for `error`."""
    if isinstance(error, ValueError) and not re.match(
        "expected a |embedded null|cannot store a value", str(error)
    ):
        return  # It says what it is about.
    import difflib
    import inspect

    call, hints = function.__qualname__.removesuffix(".__init__"), dict(_hints(function))
    unknown = re.search(r"got an unexpected keyword argument '(\w+)'", str(error))
    if unknown and unknown[1] in kwargs and unknown[1] not in hints:
        near = difflib.get_close_matches(unknown[1], hints, 1)
        advice = f"; did you mean {near[0]!r}?" if near else ""
        raise TypeError(f"{call}() {unknown[0]}{advice}") from None
    positional = dict(zip(inspect.signature(function).parameters, args, strict=False))
    for name, value in (positional | kwargs).items():
        if _fits(value, hints.get(name, Any)):
            continue
        if isinstance(error, ValueError):
            raise InvalidError(f"{call}() argument {name!r}: {error}") from None
        wanted, given = _describe(hints[name]), _describe_value(value)
        raise TypeError(f"{call}() argument {name!r} must be {wanted}, not {given}") from None


def warn(message: str) -> None:
    """Warn, from the line that called into the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals["__name__"].partition(".")[0] == "ramet":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def _hints(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    import pyarrow

    for name, hint in function.__annotations__.items():
        holder = types.SimpleNamespace(__annotations__={name: hint})
        try:
            hint = typing.get_type_hints(holder, function.__globals__, {"pa": pyarrow})[name]
        except NameError:
            hint = Any  # It names a package that is imported only for type checking.
        if cast(object, typing.get_origin(hint)) is typing.Unpack:
            yield from typing.get_type_hints(typing.get_args(hint)[0]).items()
        elif name != "return":
            yield name, hint


def _fits(value: object, hint: Any) -> bool:
    """Tell whether a value is like its annotation, as loosely as the calls themselves do."""
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return any(type(value) is type(part) for part in parts)
    if kind is int:
        return hasattr(value, "__index__") and 0 <= value.__index__() < 2**64
    if kind is float:
        return hasattr(value, "__float__")
    if kind is str:
        return isinstance(value, str) and "\0" not in value
    if kind in (Any, bool) or not isinstance(kind, type) or getattr(kind, "_is_protocol", False):
        return True
    if not parts or not issubclass(kind, Iterable):
        return isinstance(value, kind)
    if issubclass(kind, Mapping):
        return isinstance(value, Mapping) and all(_fits(key, parts[0]) for key in value)
    # Only what can be read twice is looked into.
    items = value if isinstance(value, list | tuple | bytes) else ()
    return isinstance(value, Iterable) and all(_fits(item, parts[0]) for item in items)


def _describe(hint: Any) -> str:
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, types.UnionType, Literal):
        return " or ".join(map(repr if kind is Literal else _describe, parts))
    if parts and issubclass(kind, Iterable):
        name = "a dict" if issubclass(kind, Mapping) else "a list"
        return name if parts[0] is Any else f"{name} of {_describe(parts[0])}"
    names = {"NoneType": "None", "Callable": "a function", "PathLike": "a path"}
    return str(names.get(kind.__name__, kind.__name__))


def _describe_value(value: object) -> str:
    if isinstance(value, list | tuple | dict) and value:
        held = " and ".join(dict.fromkeys(_describe(type(item)) for item in value))
        return f"a {type(value).__name__} of {held}"
    return _describe(type(value))
