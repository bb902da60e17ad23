"""The one way in for the rows of a certificate, with the user's account of how they were drawn.

`fit`, `certify`, `certify_predictions` and `certify_values` all hand their sampling arguments to `observe`, from Python
and from the command, so that a check made for one is made for all. `verify` uses `observe_again`, and the
monitor `observe_batch`.
"""

import numbers
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from riskcert.data import inputs, times
from riskcert.data.column_signs import ColumnSummary, summaries
from riskcert.data.columns import column_names, plain_column, plain_values
from riskcert.data.copies import feature_hashes, find_copies, first_of_each, spread_out
from riskcert.data.digest import digest_arrays, digest_data
from riskcert.data.results import STRATUM, TIME, WEIGHT, subgroup_key
from riskcert.data.rows import count_rows, is_pandas, is_polars, take
from riskcert.data.spill import SpilledRows
from riskcert.data.subgroups import indices_among, subgroup_column, subgroups_of
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.methods.questions import ask, check_time_has_year
from riskcert.methods.sample import Sample
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.ranges import finite
from riskcert.protocol.remarks import Remark, remark
from riskcert.protocol.rules import CURRENT, Rules
from riskcert.protocol.sampling import PLAIN, Sampling

# What X is: features that riskcert trains a model on, features of a finished model, or only predictions or values.
TRAINING, FEATURES, RESULTS = "training", "features", "results"
# The keywords that say how the rows were drawn. The first four have a value for each row.
COLUMN_KEYWORDS = ("groups", "weights", "strata", "time")
KEYWORDS = (
    *COLUMN_KEYWORDS, "max_group_size", "max_weight", "stratum_shares", "prevalence", "since", "independent",
    "other_columns",
)  # fmt: skip

_FEW_RUNS = 12
_RESULT_WORDS = re.compile(r"pred\w*|scores?|prob\w*|logits?|confidence|outputs?|loss|error|correct|judge\w*|p|y|yhat")


@dataclass(frozen=True, eq=False)
class Observations:
    """All the data of one certificate, encoded by its task."""

    X: Any
    y: np.ndarray  # class indices, or real targets
    task: Task
    groups: np.ndarray | None = None  # numbered from 0 in order of first appearance
    side: Mapping[str, np.ndarray] = field(default_factory=dict)  # the columns that claims read and no model sees
    sampling: Sampling = PLAIN
    rules: Rules = CURRENT
    copies: np.ndarray | None = None  # where they count once: a number that each row shares with its copies alone
    notes: tuple[Remark, ...] = ()
    assumptions: tuple[Remark, ...] = ()  # about what was decided from these rows
    unlisted: tuple[tuple[str, Any], ...] = ()  # in a later batch: the subgroups that the task lacks, whose index is -1

    @cached_property
    def digest(self) -> str:
        return digest_data(self.X, self.y, self.groups, stacked=self.rules.stacked_digest)

    @cached_property
    def side_digest(self) -> str | None:
        return digest_arrays(self.side, as_wide=True) if self.side else None

    @cached_property
    def late(self) -> np.ndarray | None:
        """With a time, which rows are late enough to be certified."""
        since = self.sampling.since
        return None if since is None else self.side[TIME] >= times.as_time(since, dated=isinstance(since, str))

    def sample(self, seed: int, key: int | None = None, **options: Any) -> Sample:
        """The rows split by the seed. `key` holds the split fixed while the data change."""
        return Sample(
            self.X, self.y, self.task, seed=seed, groups=self.groups, side=self.side, rules=self.rules,
            sampling=self.sampling, key=self.sampling.key(seed, self.digest, self.rules) if key is None else key,
            copies=self.copies, late=self.late, **options,
        )  # fmt: skip

    @property
    def few_data_sets(self) -> bool:
        """Whether the table is a few runs of equal rows, as sorted labels with no useful feature are.

        A hash of the data stands in for a random key only on average over many possible data sets. Where a few dozen
        files are all that could have been drawn, their few splits can be unlucky together.
        """
        few = min(_FEW_RUNS, len(self.y) // 3)  # in a tiny file, few runs are no sign that rows repeat
        if np.count_nonzero(np.diff(self.y[:1000])) > few or np.count_nonzero(np.diff(self.y)) > few:
            return False
        hashes = feature_hashes(take(self.X, spread_out(range(len(self.y)), 256)))
        return bool(np.count_nonzero(np.diff(hashes)) <= few)

    def with_safe_key(self, recorded: str | None = None) -> "Observations":
        """For a run that shuffles the rows: with a fresh key, where their digest cannot stand in for one."""
        if self.sampling.fresh_key or not self.rules.checks_sample or not self.few_data_sets:
            return self
        return replace(self, sampling=replace(self.sampling, fresh_key=recorded or secrets.token_hex(16)))


def observe(
    task: Task,
    X: Any,
    y: np.ndarray,
    *,
    by: Sequence[str] = (),
    subgroups: Any = None,
    positive: Any = None,
    groups: Any = None,
    max_group_size: int | None = None,
    weights: Any = None,
    max_weight: float | None = None,
    strata: Any = None,
    stratum_shares: Mapping[Any, float] | None = None,
    prevalence: float | None = None,
    time: Any = None,
    since: Any = None,
    independent: bool = False,
    other_columns: Any = None,
    role: str = RESULTS,
    keep_places: bool = False,
    like: Certificate | None = None,
) -> Observations:
    """`X` and `y` are as `data.inputs` gives them, and the rest as the user does.

    `role` says what X is. `other_columns` is a data frame of the table's columns that X lacks. Where X holds only
    results, they are the features by which copies are told. A column that a trained model must not see is dropped, or
    with `keep_places` made constant. `like` is a certificate whose rules and fresh key are to be used again.
    """
    others, rules = _other_columns(other_columns, len(y)), CURRENT if like is None else like.rules
    given = dict(zip(COLUMN_KEYWORDS, (groups, weights, strata, time), strict=True))
    columns = {keyword: _named_or_given(keyword, value, X, others) for keyword, value in given.items()}
    task = replace(task, subgroups=subgroups_of(by, X, subgroups))
    if (weights is None) != (max_weight is None):
        raise RiskcertError(
            "Weights need both their values and a limit on them: weights= and max_weight= (--weight, --max-weight). "
            "The limit is the largest weight that any row could have had, and must not be read off these rows."
        )
    if max_group_size is not None and not isinstance(max_group_size, numbers.Integral):
        raise RiskcertError(f"max_group_size must be a whole number of rows, not {max_group_size!r}.")
    if not isinstance(independent, bool | np.bool_):
        raise RiskcertError(f"independent must be True or False, not {independent!r:.60}.")
    sampling = Sampling(
        grouped=groups is not None,
        max_group_size=None if max_group_size is None else int(max_group_size),
        max_weight=None if max_weight is None else finite(max_weight, "max_weight"),
        independent=bool(independent),
        since=_cut(columns["time"], since, len(y), trains=role == TRAINING),
        **_declared_strata(task, X, y, subgroups, positive, columns["strata"], stratum_shares, prevalence),
    )
    if not rules.checks_sample:
        return _encoded(task, X, y, sampling, rules, subgroups, columns)

    # The columns that say how the rows were drawn are no features, and neither are identifiers.
    own, layout, trains = summaries(X) if role != RESULTS else [], task.layout, role == TRAINING
    hidden = _sampling_columns(X, own, given, columns, sampling) if trains else set()
    identifiers = _identifiers(own, hidden) if trains else []
    while True:
        unseen = hidden | {one.position for one in identifiers}
        if trains and len(unseen) == layout.width and unseen:
            raise RiskcertError(
                f"No column is left to learn from. Each of {', '.join(map(repr, _names(X) or unseen)):.200} only names "
                "the rows, or says how they were drawn. Add a feature."
            )
        task = replace(task, layout=layout.without(unseen, keep_places=keep_places)) if unseen else task
        data = _with_copies(_encoded(task, X, y, sampling, rules, subgroups, columns), others, role, given)
        if data.copies is None or role == RESULTS:
            break
        # An identifier that was copied along with its rows shows only among the distinct ones.
        own = summaries(X, first_of_each(data.copies))
        if not trains or not (more := _identifiers(own, unseen)):
            break
        identifiers += more

    if not independent:
        _ask(data, X, others, own, given, columns)
    if identifiers:
        listed = ", ".join(repr(one.name) if layout.columns else f"column {one.name}" for one in identifiers)
        data = replace(data, notes=(remark("identifiers", columns=listed),), assumptions=(remark("identifiers_fixed"),))
    return data.with_safe_key(None if like is None else like.sampling.fresh_key) if trains else data


def observe_again(
    certificate: Certificate,
    X: Any,
    y: np.ndarray,
    *,
    subgroups: Any = None,
    groups: Any = None,
    weights: Any = None,
    strata: Any = None,
    time: Any = None,
    other_columns: Any = None,
    role: str = RESULTS,
) -> Observations:
    """The rows of a certificate, under the sampling that it records. It asks no question."""
    sampling = certificate.sampling
    if len(y) != certificate.rows:
        raise RiskcertError(f"The data has {len(y):,} rows, but the certificate is about {certificate.rows:,}.")
    others = _other_columns(other_columns, len(y))
    given = dict(zip(COLUMN_KEYWORDS, (groups, weights, strata, time), strict=True))
    columns = _as_issued(sampling, X, others, given)
    if sampling.distinct_rows and role == RESULTS and others is None:
        raise RiskcertError("The certificate told copies by the table's other columns. Pass them as other_columns=.")
    data = _encoded(certificate.task, X, y, sampling, certificate.rules, subgroups, columns)
    own = data.y if sampling.strata_are_classes else data.side.get(STRATUM)
    if sampling.stratum_column is not None and not np.array_equal(own, data.side.get(sampling.stratum_column)):  # type: ignore[arg-type]
        raise RiskcertError("The certificate takes a subgroup column for the strata, but they differ.")
    if sampling.fresh_key and not data.few_data_sets:
        raise RiskcertError("The certificate brings its own key for the shuffle, which these data do not call for.")
    return _with_copies(data, others, role, given) if certificate.rules.checks_sample else data


def overlooked_in(data: Observations, role: str) -> str | None:
    """What `observe` would have acted on, in the rows of a certificate whose rules did not look."""
    if role == TRAINING and (identifiers := _identifiers(summaries(data.X), set())):
        return f"the model could read the column {identifiers[0].name!r}, which only names the rows"
    distinct = _with_copies(data, None, role, {}).sampling.distinct_rows
    return f"only {distinct:,} of the {len(data.y):,} rows are distinct" if distinct else None


def observe_batch(
    certificate: Certificate,
    X: Any,
    y: np.ndarray,
    *,
    subgroups: Any = None,
    groups: Any = None,
    weights: Any = None,
    strata: Any = None,
    time: Any = None,
    other_columns: Any = None,
    independent: bool = False,
    role: str = RESULTS,
    task: Task | None = None,
) -> Observations:
    """New rows, drawn as a certificate's were. They may lack some subgroups and strata, and their time is not read."""
    task, issued, others = task or certificate.task, certificate.sampling, _other_columns(other_columns, len(y))
    sampling = replace(issued, grouped=certificate.groups is not None, since=None)
    given = dict(zip(COLUMN_KEYWORDS, (groups, weights, strata, time), strict=True))
    columns = _as_issued(sampling, X, others, given | {"time": None})
    found = subgroups_of([name for name, _ in task.subgroups], X, subgroups)
    names = subgroups_of(["strata"], X, columns)[0][1] if columns["strata"] is not None else ()
    declared = [name for name, _ in sampling.stratum_shares]
    if odd := [name for name in names if name not in declared]:
        raise RiskcertError(f"The stratum {odd[0]!r} is none of the certificate's, which are {declared!s:.200}.")
    own = replace(sampling, stratum_shares=tuple((name, 1 / len(names)) for name in names)) if names else sampling
    data = _encoded(replace(task, subgroups=found), X, y, own, certificate.rules, subgroups, columns)
    side, unlisted = dict(data.side), list[tuple[str, Any]]()
    for (name, listed), (_, values) in zip(task.subgroups, found, strict=True):
        indices = np.array([listed.index(value) if value in listed else -1 for value in values])
        side[subgroup_key(name)] = indices[side[subgroup_key(name)]]
        unlisted += [(name, value) for value in values if value not in listed]
    side |= {STRATUM: np.array([declared.index(name) for name in names])[side[STRATUM]]} if names else {}
    data = replace(data, task=task, side=side, sampling=sampling, unlisted=tuple(unlisted))
    if independent or sampling.independent or not certificate.rules.checks_sample:
        return data
    data = _with_copies(data, others, role, given)
    distinct = None if data.copies is None else first_of_each(data.copies)
    try:  # every row of a batch is late enough, so a column of times raises no question
        late = replace(data, sampling=replace(sampling, since=0.0))
        _ask(late, X, others, summaries(X, distinct) if role != RESULTS else [], given, columns)
    except RiskcertError as error:
        raise RiskcertError(f"{error} Any other answer needs a certificate that was issued with it.") from None
    return data


def _as_issued(sampling: Sampling, X: Any, others: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values of the groups, weights, strata and time, which must be given just where a certificate had them."""
    columns = {keyword: _named_or_given(keyword, value, X, others) for keyword, value in given.items()}
    columns |= {"strata": None} if sampling.strata_are_classes else {}
    needed = {
        "groups": sampling.grouped,
        "weights": sampling.max_weight is not None,
        "strata": bool(sampling.stratum_shares) and not sampling.strata_are_classes,
        "time": sampling.since is not None,
    }
    for name, used in needed.items():
        if (columns[name] is not None) != used:
            raise RiskcertError(f"The certificate was issued with{'' if used else 'out'} {name}; do the same here.")
    return columns


def _ask(
    data: Observations,
    X: Any,
    others: Any,
    own: list[ColumnSummary],
    given: Mapping[str, Any],
    columns: Mapping[str, Any],
) -> None:
    """Raise the questions about the columns that no argument accounts for. `own` describes those of X."""
    beside = summaries(_with_index(X, others), own[0].rows if own else None)
    answered, settled = (_holding(some[0].table, given, columns) if some else set() for some in (own, beside))
    used = [one for one in own if one.position not in answered and one.name not in _names(others)]
    unexplained = [*used, *(one for one in beside if one.position not in settled)]
    if TIME in data.side:
        check_time_has_year(unexplained, data.side[TIME])
    ask(unexplained, data.sampling, data.groups)


def _encoded(
    task: Task, X: Any, y: np.ndarray, sampling: Sampling, rules: Rules, subgroups: Any, columns: Mapping[str, Any]
) -> Observations:
    side = {subgroup_key(name): _subgroup(name, values, X, subgroups) for name, values in task.subgroups}
    numbered = inputs.as_groups(columns["groups"], len(y))
    if numbered is not None and (largest := int(np.bincount(numbered).max())) > (sampling.max_group_size or len(y)):
        raise RiskcertError(
            f"A group has {largest:,} rows, past the declared largest size of {sampling.max_group_size:,}. "
            "Declare a size that no group, present or future, can exceed."
        )
    if sampling.max_weight is not None:
        side[WEIGHT] = _weights(columns["weights"], len(y), sampling.max_weight)
    if sampling.strata_are_classes and tuple(name for name, _ in sampling.stratum_shares) != task.classes:
        raise RiskcertError("The strata are said to be the classes, but they are not.")
    if sampling.stratum_shares and not sampling.strata_are_classes:
        side[STRATUM] = _strata(X, columns["strata"], sampling.stratum_shares)
    if sampling.since is not None:
        side[TIME], dated = times.as_times(columns["time"], len(y))
        if dated != isinstance(sampling.since, str):
            raise RiskcertError(f"The certificate's times are {'numbers' if dated else 'dates'}; give them so here.")
        sampling = replace(sampling, until=times.stated(side[TIME].max(), dated=dated))
    return Observations(task.layout.conform(X), task.encode(y), task, numbered, side, sampling, rules)


def _with_copies(data: Observations, others: Any, role: str, given: Mapping[str, Any]) -> Observations:
    """Rows are copies if their features are equal, whatever names them. Equal results never make copies."""
    table, copies = others if role == RESULTS else data.X, None
    if table is not None and not data.sampling.independent:
        described = summaries(table)
        ignored = {one.position for one in described if one.is_named_id or one.is_identifier}
        if role == RESULTS:
            ignored |= {one.position for one in described if any(map(_RESULT_WORDS.fullmatch, one.words))}
            ignored |= _holding(table, given, given)
        telling = [one.position for one in described if one.position not in ignored] if ignored else None
        if telling != [] and (described or role != RESULTS):
            targets = data.y if data.task.is_classification or role != RESULTS else None
            copies = find_copies(table, telling, targets, data.groups)
    distinct = None if copies is None else int(copies.max()) + 1
    return replace(data, copies=copies, sampling=replace(data.sampling, distinct_rows=distinct))


def _sampling_columns(
    X: Any, own: list[ColumnSummary], given: Mapping[str, Any], columns: Mapping[str, Any], sampling: Sampling
) -> set[int]:
    """The positions of the columns of X that say how the rows were drawn, and that training must not see."""
    found = _holding(X, given, {key: columns[key] for key in ("weights", "time")})
    # A column that only has the same values as the groups or strata stays a feature, unless it is named as an id.
    answered = _holding(X, given, columns)
    found |= {one.position for one in own if one.position in answered and one.is_named_id}
    # A weight follows the label, and new rows have none. That is so whether or not the user's account names it.
    return found | {one.position for one in own if sampling.is_weighted and one.is_sampling_weight}


def _identifiers(columns: list[ColumnSummary], hidden: set[int]) -> list[ColumnSummary]:
    """Like its kind, whether a column only names the rows is part of the task. No target or loss enters it."""
    visible = [one for one in columns if one.position not in hidden]
    found = [one for one in visible if one.is_identifier]
    # The only feature of a model may well differ in every row, as an age or a name does.
    return found if len(found) < len(visible) else [one for one in found if one.is_named_id]


def _names(table: Any) -> list[Any]:
    return column_names(table) if is_pandas(table) or is_polars(table) or isinstance(table, SpilledRows) else []


def _is_name(value: Any, name: Any) -> bool:
    return isinstance(value, str) and value == name


def _other_columns(given: Any, rows: int) -> Any:
    if isinstance(given, Mapping):
        import polars

        plain = {str(name): plain_values(inputs.as_array(values)) for name, values in given.items()}
        if any(values.shape != (rows,) for values in plain.values()):
            raise RiskcertError(f"Each of other_columns must have one value for each of the {rows:,} rows.")
        given = polars.DataFrame({name: values.tolist() for name, values in plain.items()}, strict=False)
    if given is None or (
        (is_pandas(given) or is_polars(given) or isinstance(given, SpilledRows)) and not given.shape[1]
    ):
        return None
    if not _names(given) or count_rows(given) != rows:
        raise RiskcertError(f"other_columns must be a data frame with one row for each of the {rows:,} rows.")
    return given


def _with_index(X: Any, others: Any) -> Any:
    """A pandas frame often keeps its dates or its subjects in its index."""
    if others is not None or not is_pandas(X) or not (any(X.index.names) or X.index.dtype.kind == "M"):
        return others
    names = [f"level_{at}" if name is None else name for at, name in enumerate(X.index.names)]
    return X.index.to_frame(index=False, name=names if X.index.nlevels > 1 else X.index.name or "index")


def _named_or_given(keyword: str, value: Any, X: Any, others: Any) -> Any:
    """The values that a keyword stands for. Text is the name of a column."""
    if not isinstance(value, str):
        return value
    for table in (others, X, _with_index(X, None)):
        if value in _names(table):
            return table[value]
    raise RiskcertError(f"{keyword}={value!r} is no column of X or of other_columns. Pass its values instead.")


def _holding(table: Any, given: Mapping[str, Any], columns: Mapping[str, Any]) -> set[int]:
    """The positions of the columns that were given as the groups, weights, strata or time, by name or by value."""
    names = _names(table)
    found = {at for at, name in enumerate(names) if any(_is_name(value, name) for value in given.values())}
    arrays = [one for one in columns.values() if one is not None and not isinstance(one, str)]
    if not arrays or not (names or (isinstance(table, np.ndarray) and table.ndim == 2)):
        return found
    head = take(table, np.arange(min(len(table), 32)))
    for values in (plain_values(inputs.as_array(one).ravel()) for one in arrays):
        likely = (at for at in range(table.shape[1]) if np.array_equal(plain_column(head, at), values[:32]))
        found |= {at for at in likely if np.array_equal(plain_column(table, at), values)}
    return found


def _cut(time: Any, since: Any, rows: int, *, trains: bool) -> float | str | None:
    """The time from which rows are certified. It follows from the times alone."""
    if time is None:
        if since is not None:
            raise RiskcertError("since needs each row's time. Give time= or --time too.")
        return None
    values, dated = times.as_times(time, rows)
    cut = times.default_cut(values) if since is None else times.as_time(since, dated=dated)
    first, last = (times.stated(end, dated=dated) for end in (values.min(), values.max()))
    if not cut <= values.max() or (trains and cut <= values.min()):
        lacking = "trained on" if cut <= values.max() else "certified"
        raise RiskcertError(
            f"The times run from {first} to {last}, so that cut leaves no row to be {lacking}. "
            "Give since (--since) a time within that period."
        )
    return times.stated(cut, dated=dated)


def _declared_strata(
    task: Task,
    X: Any,
    y: np.ndarray,
    subgroups: Any,
    positive: Any,
    strata: Any,
    declared: Mapping[Any, float] | None,
    prevalence: float | None,
) -> dict[str, Any]:
    """The fields of `Sampling` that are about strata."""
    if (strata is None) != (declared is None) or (strata is not None and prevalence is not None):
        raise RiskcertError(
            "Strata need each row's stratum and each stratum's share of the population: strata= and stratum_shares= "
            "(--strata, --stratum-share). If the strata are two classes, give the prevalence alone."
        )
    if prevalence is not None:
        shares = _class_shares(task, positive, finite(prevalence, "prevalence"))
        return {"stratum_shares": shares, "strata_are_classes": True}
    if declared is None:
        return {}
    shares = _stratum_shares(X, strata, declared)
    own = _strata(X, strata, shares)
    same = (name for name, values in task.subgroups if np.array_equal(own, _subgroup(name, values, X, subgroups)))
    are_classes = task.classes == tuple(name for name, _ in shares) and np.array_equal(own, task.encode(y))
    column = next(map(subgroup_key, same), None)
    return {"stratum_shares": shares, "strata_are_classes": are_classes, "stratum_column": column}


def _subgroup(name: str, values: tuple[Any, ...], X: Any, given: Any) -> np.ndarray:
    return indices_among(name, subgroup_column(name, X, given), values)


def _weights(given: Any, rows: int, most: float) -> np.ndarray:
    weights = inputs.as_array(given)
    if weights.shape != (rows,) or weights.dtype.kind not in "iuf" or not (weights > 0).all():
        raise RiskcertError(
            f"The weights must be a number above 0 for each of the {rows:,} rows. Fill in or mend them."
        )
    if weights.max() > most:
        raise RiskcertError(
            f"A row has the weight {weights.max():g}, past the declared limit of {most:g}. "
            "Declare the largest weight that any row could have had."
        )
    return weights.astype(np.float64)


def _class_shares(task: Task, positive: Any, prevalence: float) -> tuple[tuple[Any, float], ...]:
    classes = task.classes or ()
    if len(classes) != 2 or not 0 < prevalence < 1:
        raise RiskcertError(
            "A prevalence is the positive class's share of the population, between 0 and 1, and needs two classes. "
            "With more, give the labels as strata, with a share for each."
        )
    positive = classes[1] if positive is None and not isinstance(classes[1], str) else positive
    if positive not in classes:
        raise RiskcertError(
            f"Say which of the labels {list(classes)} has that prevalence, with positive= or --positive."
        )
    return tuple((label, prevalence if label == positive else 1 - prevalence) for label in classes)


def _stratum_shares(X: Any, strata: Any, declared: Mapping[Any, float]) -> tuple[tuple[Any, float], ...]:
    ((_, names),) = subgroups_of(["strata"], X, {"strata": strata})
    if not isinstance(declared, Mapping):
        raise RiskcertError(f"stratum_shares must map each stratum to its share, such as {{{names[0]!r}: 0.5, ...}}.")
    if odd := [name for name in (*names, *declared) if (name in names) != (name in declared)]:
        problem = "has rows but no share" if odd[0] in names else "has no rows, so nothing limits the loss there"
        raise RiskcertError(f"The stratum {odd[0]!r} {problem}. Give every stratum both rows and a share.")
    return tuple((name, finite(declared[name], f"The share of the stratum {name!r}")) for name in names)


def _strata(X: Any, strata: Any, shares: tuple[tuple[Any, float], ...]) -> np.ndarray:
    return _subgroup("strata", tuple(name for name, _ in shares), X, {"strata": strata})
