"""The shapes of training examples. Each function takes one group of records, in order."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from ._values import Record, present

Group = list[Record]


def signal(record: Record, name: str, kind: Any = int | float) -> Any:
    """Give a value of the record's metadata, if it has the type."""
    metadata = record["metadata"]
    value = metadata.get(name) if isinstance(metadata, dict) else None
    return value if isinstance(value, kind) and not isinstance(value, bool) else None


def reward(record: Record) -> float | None:
    """Give the record's reward, if it has one."""
    value = signal(record, "reward")
    return None if value is None else float(value)


def _merit(record: Record) -> float:
    value = reward(record)
    return -math.inf if value is None else value


def _messages(*records: Record) -> list[Record]:
    return [{"role": record["role"], "content": record["text"] or ""} for record in records]


def _sides(group: Group) -> tuple[list[Record], Group]:
    """Split a group into the prompt's messages and the assistant's answers."""
    prompt = _messages(*(record for record in group if record["role"] != "assistant"))
    return prompt, [record for record in group if record["role"] == "assistant"]


def _sft(group: Group) -> Iterator[Record]:
    yield present({"messages": _messages(*group), "reward": reward(max(group, key=_merit))})


def _rollout(group: Group) -> Iterator[Record]:
    prompt, answers = _sides(group)
    responses = [
        present(
            {
                "messages": _messages(answer),
                "reward": reward(answer),
                "reward_source": signal(answer, "reward_source", str),
            }
        )
        for answer in answers
    ]
    group_id = next(filter(None, (signal(record, "group_id", str) for record in group)), None)
    if responses:
        yield present({"prompt": prompt, "responses": responses, "group_id": group_id})


def _paired(group: Group) -> Iterator[Record]:
    prompt, answers = _sides(group)
    labelled = {signal(answer, "label", str): answer for answer in reversed(answers)}
    ranked = sorted(answers, key=_merit, reverse=True)
    if "chosen" in labelled and "rejected" in labelled:
        chosen, rejected = labelled["chosen"], labelled["rejected"]
    elif ranked and _merit(ranked[0]) > _merit(ranked[-1]):
        chosen, rejected = ranked[0], ranked[-1]
    else:
        return
    pair = {"chosen": _messages(chosen), "rejected": _messages(rejected)}
    yield {"form": "paired", "prompt": prompt, **pair}


def _unpaired(group: Group) -> Iterator[Record]:
    prompt, answers = _sides(group)
    for answer in answers:
        label = signal(answer, "label", str)
        if label in ("chosen", "rejected"):
            completion = {"completion": _messages(answer), "label": label == "chosen"}
            yield {"form": "unpaired", "prompt": prompt, **completion}


def _ranked(group: Group) -> Iterator[Record]:
    def place(answer: Record) -> tuple[float, float]:
        rank = signal(answer, "rank")
        return math.inf if rank is None else rank, -_merit(answer)

    prompt, answers = _sides(group)
    candidates = [
        present({"messages": _messages(answer), "rank": rank, "reward": reward(answer)})
        for rank, answer in enumerate(sorted(answers, key=place), 1)
    ]
    if len(candidates) > 1:
        yield {"form": "ranked", "prompt": prompt, "candidates": candidates}


SHAPES: dict[str, Callable[[Group], Iterator[Record]]] = {
    "sft": _sft,
    "rollout": _rollout,
    "paired": _paired,
    "unpaired": _unpaired,
    "ranked": _ranked,
}
