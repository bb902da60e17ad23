"""Lines up the answers of evaluation logs, question by question, as the arguments of `certify_values`."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riskcert.data.copies import REPEATS_BY_CHANCE
from riskcert.errors import RiskcertError
from riskcert.io.logs import Answer, EvaluationLog
from riskcert.io.sources.wording import listed
from riskcert.protocol.remarks import Remark, remark

Questions = dict[str, list[Answer]]


def chosen_scorers(
    logs: Mapping[str, EvaluationLog], asked: Sequence[str] | None, lower_is_better: bool | None
) -> tuple[list[str], bool]:
    """The scorers to certify, and whether lower is better. By default they are the tool's own headline, or else all."""
    first, *others = logs.values()
    known = [name for name in first.scorers if all(name in log.scorers for log in others)]
    scorers = []
    for wanted in asked or ([first.headline] if first.headline else known):
        # A metric's name stands for it under each of its filters, and a scorer's for each of its parts.
        found = (
            [wanted] if wanted in known else [name for name in known if name.startswith((f"{wanted},", f"{wanted}/"))]
        )
        if not found:
            raise RiskcertError(
                f"There is no scorer {wanted!r} in every log. They have {listed(known, 20) or 'none in common'}."
            )
        scorers += [name for name in found if name not in scorers]
    directions = {name in first.lower_is_better for name in scorers}
    if not scorers:
        raise RiskcertError("The logs have no scorer in common. Score them in the same way.")
    if len(directions) > 1 or (others and len(scorers) > 1):
        raise RiskcertError(f"Say which one of the scorers {listed(scorers, 20)} to certify, with --value.")
    return scorers, bool(lower_is_better) or directions.pop()


def arguments(
    logs: Mapping[str, EvaluationLog], old: Mapping[str, EvaluationLog], flags: Mapping[str, Any]
) -> tuple[dict[str, Any], list[Remark]]:
    """The values, groups and subgroups, and the notes. `old` has the log to compare with, if there is one."""
    every, scorers = {**logs, **old}, flags["value"]
    answers = _lined_up(every)
    first = answers[next(iter(logs))]
    groups, notes = _units(first, flags["group"], independent=flags["independent"])
    for name, log in every.items():
        notes += _notes(name, log, scorers, answers[name], groups)
    values = {name if len(logs) > 1 else one: _values(answers[name], one) for name in logs for one in scorers}
    given = {
        "values": values,
        "groups": groups,
        "by": {name: _metadata(first, name) for name in flags["by"] or ()} or None,
    }
    return given | {"against": _values(answers[next(iter(old))], scorers[0]) if old else None}, notes


def _questions(log: EvaluationLog) -> Questions:
    questions: Questions = {}
    for answer in log.answers:
        questions.setdefault(answer.question, []).append(answer)
    return questions


def _lined_up(logs: Mapping[str, EvaluationLog]) -> dict[str, list[Answer]]:
    """Each log's answers, so that one position is the same question in all of them.

    Where the logs have different numbers of epochs, each one's are repeated to a common multiple. That changes no
    question's mean, and a question is one unit however many rows it has.
    """
    (first, own), *others = asked = [(name, _questions(log)) for name, log in logs.items()]
    for name, other in others:
        if absent := own.keys() ^ other.keys():
            cause = f"{len(absent):,} are in only one of them"
        elif changed := [key for key in own if own[key][0].content != other[key][0].content]:
            cause = f"the text or the target differs for {len(changed):,} ids, such as {changed[0]!r:.40}"
        else:
            continue
        raise RiskcertError(
            f"{first} and {name} are logs of different questions: {cause}. To compare models, run them on the same "
            "questions, with the same ids. Otherwise certify each log by itself."
        )
    rows = {key: math.lcm(*(len(questions[key]) for _, questions in asked)) for key in own}
    return {
        name: [answer for key in own for answer in questions[key] * (rows[key] // len(questions[key]))]
        for name, questions in asked
    }


def _values(answers: Sequence[Answer], scorer: str) -> np.ndarray:
    return np.array([answer.values.get(scorer) for answer in answers], dtype=np.float64)


def _metadata(answers: Sequence[Answer], name: str) -> np.ndarray:
    if not any(name in answer.metadata for answer in answers):
        known = listed(dict.fromkeys(key for answer in answers for key in answer.metadata), 20) or "none"
        raise RiskcertError(f"No sample has {name!r} in its metadata. The names there are: {known}.")
    cells = (answer.metadata.get(name) for answer in answers)
    return np.array([json.dumps(cell) if isinstance(cell, list | dict) else cell for cell in cells], dtype=object)


def _units(answers: Sequence[Answer], group: str | None, *, independent: bool) -> tuple[Any, list[Remark]]:
    """Each answer's group, or None if each is a unit by itself; and a note if ids were merged."""
    keys, notes = [answer.question for answer in answers], []
    ids = Counter({answer.question: answer.content for answer in answers}.values())
    if not independent and sum(count**2 for count in ids.values()) > REPEATS_BY_CHANCE * ids.total():
        keys = [answer.content for answer in answers]
        notes = [remark("repeated_questions", ids=f"{ids.total():,}", distinct=f"{len(ids):,}")]
    if group is None:
        return (keys if len(set(keys)) < len(keys) else None), notes
    groups = _metadata(answers, group)
    if len(set(zip(keys, groups, strict=True))) > len(set(keys)):
        raise RiskcertError(
            f"Repeats of one question have different values of {group!r}, so those groups are not independent. "
            "Leave out --group, or name a field that belongs to the question."
        )
    return groups, []


def assumptions(logs: Mapping[str, EvaluationLog]) -> list[Remark]:
    found = [remark("log_complete", log=name) for name, log in logs.items() if not log.known_complete]
    for name, log in logs.items():
        if log.part_of is not None:
            found.append(remark("log_of_part", log=name, asked=f"{len(_questions(log)):,}", whole=f"{log.part_of:,}"))
    return found


def _notes(name: str, log: EvaluationLog, scorers: Sequence[str], own: Sequence[Answer], groups: Any) -> list[Remark]:
    """What the log is, how many of its answers failed, and the tool's own figure wherever ours is not the same."""
    rows, questions = f"{len(log.answers):,}", f"{len(_questions(log)):,}"
    file = "the log" if name == log.model else name
    found = [remark("log_read", log=file, tool=log.tool, model=log.model, answers=rows, questions=questions)]
    unit = np.arange(len(own)) if groups is None else np.unique(np.array(groups, dtype=str), return_inverse=True)[1]
    for scorer in scorers:
        called, theirs = f"{scorer} in {name}", log.reported.get(scorer)
        if missing := int(np.isnan(_values(log.answers, scorer)).sum()):
            found.append(remark("missing_values", name=called, missing=f"{missing:,}", rows=rows))
        ours = np.mean(np.bincount(unit, _values(own, scorer)) / np.bincount(unit))  # NaN if some answer failed
        if theirs is not None and not math.isclose(ours, theirs, abs_tol=1e-9):
            found.append(remark("tool_figure", tool=log.tool, name=called, figure=f"{theirs:.4g}"))
    return found
