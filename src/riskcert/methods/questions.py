"""Stops and asks where a table shows that its rows may not be independent draws. No question reads a loss."""

import shlex
from collections.abc import Sequence

import numpy as np

from riskcert.data.column_signs import ColumnSummary, clusters_rows, measurements
from riskcert.data.copies import count_distinct, joined_hashes
from riskcert.errors import RiskcertError
from riskcert.protocol.sampling import Sampling

_MOST_OF_A_KIND = 3
_DAYS = 366
_MOST_COLUMNS_MEASURED = 200


def ask(columns: Sequence[ColumnSummary], sampling: Sampling, groups: np.ndarray | None) -> None:
    """Raise all the questions at once, if there are any. `groups` has one entry for each row of the table."""
    subjects = [one for one in columns if one.has_repeated_subjects and not one.is_time_of_collection]
    if groups is not None:
        subjects = [one for one in subjects if one.names_a_subject and _spans_groups(one, groups)]
    elif not subjects and len(measured := measurements(list(columns))) > 2:
        others = (one for one in columns[:_MOST_COLUMNS_MEASURED] if not one.is_time_of_collection)
        subjects = [one for one in others if clusters_rows(one, measured)]
    subjects.sort(key=lambda one: not one.names_a_subject)
    weights = [] if sampling.is_weighted else [one for one in columns if one.is_sampling_weight]
    times = [] if sampling.since is not None else [one for one in columns if one.is_time_of_collection]
    if any(one.holds_years for one in times):  # a month, a week or a day alone would then be no answer
        times = [one for one in times if one.is_text or one.is_dated or one.values.max() > _DAYS]
    questions = [
        word(one)
        for word, found in ((_about_subjects, subjects), (_about_weights, weights), (_about_time, times))
        for one in found[:_MOST_OF_A_KIND]
    ]
    if questions:
        raise RiskcertError(
            "\n".join(
                [
                    "How were these rows drawn? The wrong answer can make a certificate false, so none is assumed.",
                    *(f"- {question}" for question in questions),
                    "If the rows are independent draws as they stand, and new rows will be drawn in the same way, say "
                    "so with --independent (independent=True).",
                ]
            )
        )


def check_time_has_year(columns: Sequence[ColumnSummary], times: np.ndarray) -> None:
    """A month, a week or a day that comes round in several years would put old rows among the latest ones."""
    if times.min() < 0 or times.max() > _DAYS:
        return
    for column in (one for one in columns if one.holds_years):
        own = (times if column.rows is None else times[column.rows]).astype(np.float64)
        if count_distinct(joined_hashes(column.hashes, own)) > 1.5 * count_distinct(own):
            raise RiskcertError(
                f"The times come round again in each year of column {column.name!r}, so they do not put the rows in "
                f"order. Give {_answer(column, '--time', 'time')}, or a column that has both, such as 2026-07. If "
                "that year is not when the rows were collected, add --independent (independent=True)."
            )


def _spans_groups(column: ColumnSummary, groups: np.ndarray) -> bool:
    """Whether the declared groups are only parts of this column's subjects, as a patient's visits are."""
    own = groups if column.rows is None else groups[column.rows]
    return column.distinct < count_distinct(own) == count_distinct(joined_hashes(column.hashes, own))


def _answer(column: ColumnSummary, flag: str, keyword: str, flags: str = "", keywords: str = "") -> str:
    named = isinstance(column.name, str)
    typed = shlex.quote(column.name) if named and column.name.isprintable() else column.position
    value = repr(column.name) if named else f"X[:, {column.position}]"
    return f"{flag} {typed}{flags} ({keyword}={value}{keywords})"


def _about_subjects(column: ColumnSummary) -> str:
    return (
        f"Column {column.name!r} seems to name repeated subjects: {column.filled:,} rows share {column.distinct:,} "
        f"values. If the claim is to hold for new subjects, give {_answer(column, '--group', 'groups')}."
    )


def _about_weights(column: ColumnSummary) -> str:
    kind, answer = "weight", _answer(column, "--weight", "weights", " --max-weight W", ", max_weight=W")
    if column.is_sampling_rate:
        kind, answer = "rate", "a new column of 1 / that rate as --weight COL --max-weight W (weights=, max_weight=W)"
    return (
        f"Column {column.name!r} looks like a sampling {kind}. If rows were kept at unequal rates, give "
        f"{answer}, where W is the largest weight "
        "that any row could have had. If only the two classes were kept at different rates, the positive class's share "
        "of the population gives a tighter bound: --prevalence P (prevalence=P)."
    )


def _about_time(column: ColumnSummary) -> str:
    return (
        f"Column {column.name!r} seems to say when each row was collected. If the model will meet later rows, give "
        f"{_answer(column, '--time', 'time')}, and only the latest rows are certified."
    )
