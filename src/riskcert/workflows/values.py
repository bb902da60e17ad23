"""Certifies any value that each example has, such as a grade, a Dice score or a cost, and verifies the certificate."""

import os
import secrets
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.data.digest import digest_data
from riskcert.data.inputs import check_same_order
from riskcert.data.layout import Layout
from riskcert.data.results import AGAINST, JUDGE, Outputs
from riskcert.data.rows import is_pandas, is_polars
from riskcert.data.task import Task
from riskcert.errors import RiskcertError, RiskcertWarning, malformed
from riskcert.methods.intake import Observations, observe, observe_again, observe_batch
from riskcert.methods.verifier import archive_level
from riskcert.protocol.certificate import VALUES_RECIPE, Certificate
from riskcert.protocol.losses import finite_range
from riskcert.protocol.parameters import check_whole
from riskcert.protocol.plan import FIRST_CLAIM, Plan, check_within_range
from riskcert.protocol.ranges import finite
from riskcert.protocol.remarks import Remark, remark
from riskcert.workflows import value_functions
from riskcert.workflows.table import certify_table, verify_table
from riskcert.workflows.value_tables import ValueRequest

if TYPE_CHECKING:
    from riskcert.io.archive import Archive
    from riskcert.workflows.verify import Verification

_MOST_MODELS = 50


@dataclass(frozen=True)
class Source:
    """What the command knows about the files that the values came from."""

    flags: Mapping[str, Any] | None = None  # those that `verify` needs to read the files again
    subject: str | None = None
    are_models: bool = True
    old_model: str | None = None
    assumptions: Sequence[Remark] = ()
    notes: Sequence[Remark] | None = None  # where given, they count the missing values too


def certify_values(
    values: Any,
    *,
    value_range: tuple[float, float] = (0, 1),
    lower_is_better: bool = False,
    quantile: float | None = None,
    by: Any = None,
    against: Any = None,
    judge: Any = None,
    examples: Any = None,
    stop_early: bool = False,
    batch_size: int = 32,
    journal: str | os.PathLike[str] | None = None,
    plan: Plan | None = None,
    claims: Sequence[str] = (),
    gap: bool = False,
    two_sided: bool = False,
    delta: float = 0.01,
    grid_size: int = 1,
    random_state: int | None = 0,
    source: Source = Source(),
    **sampling: Any,
) -> Certificate:
    """Limit the mean or a quantile of a value that each example has, in the value's own units.

    Parameters
    ----------
    values : array, mapping, data frame or function
        A number for each example. NaN or None counts as the worst. A mapping or a frame has a column for each of
        several models. A function takes a batch of `examples`, and returns a number for each.
    value_range : (float, float)
        The least and the greatest value that can occur, known beforehand. A quantile needs none.
    lower_is_better : bool
        Give an upper limit, as for a cost, in place of a lower one.
    quantile : float, optional
        Limit this quantile, such as 0.95, in place of the mean.
    by : array, mapping or data frame, optional
        Repeat the claims for each subgroup. Several columns each have a name.
    against : array, optional
        An old model's values on the same examples. This adds the claim "gain".
    judge : array, optional
        A judge's value for every example. `values` then has the true ones of a random few, and NaN elsewhere.
    examples : sequence, array or data frame, optional
        What a function is asked about, in shuffled batches of `batch_size`.
    stop_early : bool
        Ask only until the requirements of `plan` are met.
    journal : str or path, optional
        A file that keeps a function's answers, so that a run that was interrupted can go on.
    claims : sequence of str
        Some of "mean", "quantile" and "gain", if not those that the other arguments imply.
    plan, gap, two_sided, delta, grid_size, random_state, **sampling
        As for `certify`. The sampling arguments, such as `groups` or `weights`, say how the examples were drawn.
    source
        For the command's own use.

    Returns
    -------
    Certificate
        `save` takes it, and `verify(path, values)` checks it; for a function, `verify(path, examples)`. With several
        models, `better_than` lists the pairs in which the first is shown to be the better.

    Raises
    ------
    RiskcertError
        If a value lies outside the range, or no theorem covers the combination of arguments.

    Examples
    --------
    >>> from riskcert import certify_values
    >>> certify_values([3, 4, 4, 5] * 100, value_range=(1, 5)).sentences()
    ['With 99% confidence, the mean value of the model on new data is at least 3.908.']
    """
    function, plan = values if callable(values) else None, (plan or Plan()).checked()
    if (function is None) != (examples is None) or (function is None and (stop_early or journal)):
        raise RiskcertError("A function needs examples=, and only a function takes examples, stop_early or a journal.")
    if stop_early and not plan.requirements:
        raise RiskcertError('Stopping early needs a requirement to stop at, such as plan=Plan({"mean": 0.8}).')
    check_whole("batch_size", batch_size, 1)
    columns = {"value": None} if function else _columns(values)
    if judge is not None and (function or len(columns) > 1):
        raise RiskcertError("A judge corrects one column of labels. Certify each model by itself, from its values.")
    asked = [claims] if isinstance(claims, str) else list(claims)
    if not set(asked) - {"gap"}:
        asked += ["mean" if quantile is None else "quantile", *["gain"] * (against is not None)]
    if ("gain" in asked) != (against is not None):
        raise RiskcertError("The claim gain and an old model's values go together. Give both (against=, --against).")
    if len(columns) > 1 and FIRST_CLAIM in plan.requirements:
        raise RiskcertError(f"With several columns, a requirement must name its metric, such as {asked[0]}=0.8.")
    settings = {
        "names": list(columns),
        "are_models": source.are_models,
        "subject": source.subject or "value",
        "claims": asked,
        "value_range": list(finite_range(value_range, "value_range")),
        "lower_is_better": bool(lower_is_better),
        "quantile": None if quantile is None else finite(quantile, "quantile"),
        "judged": judge is not None,
        "old_model": source.old_model,
        "gap": bool(gap) or "gap" in plan.requirements,
        "two_sided": bool(two_sided),
        "function": function and getattr(function, "__name__", type(function).__name__),
        "stop_early": bool(stop_early),
        "batch_size": int(batch_size) if function else None,
        "delta": finite(delta, "delta"),
        "grid_size": grid_size,
        "random_state": secrets.randbits(31) if random_state is None else random_state,
        "source": source.flags,
    }
    request = ValueRequest.of(settings, source.assumptions)
    settings |= {"grid_size": int(request.grid_size), "random_state": int(request.seed)}

    def observed(X: Any, y: np.ndarray, **rest: Any) -> Observations:
        return observe(Task(Layout.of(X)), X, y, by=list(rest["subgroups"]), role=request.role, **rest)

    rows = examples if function else columns
    data = _observed(request, observed, rows, against=against, judge=judge, by=by, **sampling)
    check_within_range([(one.name, one.scale) for one in request.criteria(data).metrics], plan.requirements)
    _check_quantile_side(request)
    message: dict[str, Any]
    if function:
        data, answers = value_functions.ask(
            function, examples, request, request.keyed(data), plan.requirements, journal
        )
        table, message = value_functions.table_of(request, data, answers), {"asked": len(answers), "values": answers}
        request, columns = replace(request, asked=len(answers)), {"value": answers}
    else:
        table = data.X[:, : len(columns)]
        message = {"better_than": request.better_than(data, table)} if request.has_ranks else {}
    if judge is not None:
        if np.isnan(data.side[JUDGE]).sum() > max(np.isnan(table[:, 0]).sum(), len(table) / 2):
            raise RiskcertError(
                "Most rows have no value from the judge, so the two columns seem to be swapped. Give the few true "
                "values first (--value), and the judge's value for every row as judge= (--judge)."
            )
        _check_labelled_at_random(data, ~np.isnan(table[:, 0]))
    notes = _missing(request, {} if judge is not None else columns, against) if source.notes is None else source.notes
    plan = replace(plan, recipe={"class": VALUES_RECIPE, "parameters": settings})
    versions = {name: version(name) for name in ("riskcert", "numpy", "scipy")}
    certificate = certify_table(
        plan, request, data, Outputs(table), predictor_digest=_digest(table), versions=versions, notes=notes
    )
    return replace(certificate, message=message)


def verify_values(
    archive: "Archive", given: Mapping[str, Any], assumptions: Sequence[Remark] = (), cautions: Sequence[str] = ()
) -> "Verification":
    """`given` has the data, as the arguments of `certify_values`. The certificate must list these `assumptions` too."""
    from riskcert.workflows.verify import UNCHECKED_PLAN, Verification

    certificate = archive.certificate
    settings, stored, rest = certificate.recipe["parameters"], certificate.message.get("values"), dict(given)
    function = rest.pop("function", None)
    if settings["function"] and stored is None and function is None:
        raise RiskcertError("This file lacks the function's values. Pass function= to ask it again.")
    with malformed("recipe"):
        request = replace(ValueRequest.of(settings, assumptions), asked=certificate.message.get("asked"))

    def data() -> Observations:
        rows, key = rest.pop("values"), certificate.sampling.fresh_key
        if not request.of_function:
            return _observed(request, partial(observe_again, certificate), _columns(rows), **rest)
        unkeyed = replace(certificate, sampling=replace(certificate.sampling, fresh_key=None))
        return request.keyed(_observed(request, partial(observe_again, unkeyed, role=request.role), rows, **rest), key)

    def outputs(rows: Observations) -> Outputs:
        if request.of_function:
            answers = stored
            if function is not None:
                answers = value_functions.ask(function, given["values"], request, rows, certificate.requirements)[1]
            if answers is None or len(answers) != request.asked:
                raise RiskcertError("The function's values are not as many as the certificate says.")
            table = value_functions.table_of(request, rows, answers)
        else:
            table = rows.X[:, : len(request.names)]
        if _digest(table) != certificate.predictor_digest:
            raise RiskcertError("The values are not those that the certificate names.")
        if request.better_than(rows, table) != certificate.message.get("better_than", []):
            raise RiskcertError("The data do not show the pairs that the certificate lists as better and worse.")
        return Outputs(table)

    levels, found = verify_table(certificate, request, data, outputs)
    cautions = [*cautions, *[UNCHECKED_PLAN] * (certificate.lodged is not None)]
    cautions += ["The function's values are read from the certificate. It was not asked again."] * bool(
        stored and not function
    )
    return Verification(certificate, (archive_level(archive), *levels.values()), tuple(cautions), found)


def observe_values(certificate: Certificate, values: Any, **given: Any) -> Observations:
    """A later batch, checked as the certified values were. The first columns of its X are the models' values."""

    def observed(X: Any, y: np.ndarray, **rest: Any) -> Observations:
        return observe_batch(certificate, X, y, task=replace(certificate.task, layout=Layout.of(X)), **rest)

    request, columns = ValueRequest.of(certificate.recipe["parameters"]), _columns(values)
    if len(columns) != len(request.names) or (len(columns) > 1 and set(columns) != set(request.names)):
        raise RiskcertError(f"Give one column of values for each of {list(request.names)}, under those names.")
    data = _observed(replace(request, of_function=False), observed, columns, **given)
    if request.goal.judged:
        _check_labelled_at_random(data, labelled := ~np.isnan(data.X[:, 0]))
        if data.groups is not None and np.any(np.bincount(data.groups, labelled) % np.bincount(data.groups)):
            raise RiskcertError("With a judge, each group must be labelled whole or not at all. Label whole groups.")
    return data


def _observed(
    request: ValueRequest, intake: Callable[..., Observations], rows: Any, *, against: Any = None, judge: Any = None,
    by: Any = None, subgroups: Any = None, **drawn: Any,
) -> Observations:  # fmt: skip
    """`rows` are a function's examples, or else the columns of values. They are what the data's digest covers."""
    if (against is None, judge is None) != ("gain" not in request.goal.names(), not request.goal.judged):
        raise RiskcertError("Give against and judge as they were given when the certificate was issued.")
    subgroups, given = _subgroups(by, subgroups), [rows] if request.of_function else list(rows.values())
    check_same_order(*given, against, judge, subgroups, drawn)
    side = {name: request.checked(own, name) for name, own in ((AGAINST, against), (JUDGE, judge)) if own is not None}
    if request.of_function:
        own = [value_functions.described(rows)]
    else:
        own = [request.checked(rows[name], name) for name in (request.names if {*rows} == {*request.names} else rows)]
    if len({len(column) for column in (*own, *side.values())}) > 1:
        lengths = ", ".join(f"{len(column):,}" for column in (*own, *side.values()))
        raise RiskcertError(f"Every column needs one value for each example, but their lengths are {lengths}.")
    X = own[0] if request.of_function else np.column_stack([*own, *side.values()])
    side |= {AGAINST: request.goal.at_their_best(side[AGAINST])} if AGAINST in side else {}
    found = intake(X, np.zeros(len(X)), subgroups=subgroups, **drawn)
    return replace(found, side={**found.side, **side})


def _digest(table: np.ndarray) -> str:
    return digest_data(table, np.zeros(len(table)))


def _named(table: Any) -> dict[str, Any] | None:
    if is_pandas(table) or is_polars(table) or isinstance(table, Mapping):
        return {str(name): table[name] for name in (table if isinstance(table, Mapping) else table.columns)}
    return None


def _columns(values: Any) -> dict[str, Any]:
    columns = _named(values)
    if columns is not None and not 0 < len(columns) <= _MOST_MODELS:
        raise RiskcertError(f"There are {len(columns):,} columns of values. Give from 1 to {_MOST_MODELS}.")
    return columns or {"value": values}


def _subgroups(by: Any, subgroups: Any) -> dict[str, Any]:
    """`by` holds the columns, or names some of those in `subgroups`."""
    given = _named(subgroups) or {}
    if by is None:
        return given
    if given or isinstance(by, str):
        return {name: given.get(name) for name in ([by] if isinstance(by, str) else by)}
    return _named(by) or {str(getattr(by, "name", None) or "subgroup"): by}


def _missing(request: ValueRequest, columns: Mapping[str, Any], against: Any) -> list[Remark]:
    named = {repr(name) if len(columns) > 1 else "the model": column for name, column in columns.items()}
    named |= {} if against is None else {"the old model": against}
    absent = {name: np.isnan(request.checked(column, name)) for name, column in named.items()}
    return [
        remark("missing_values", name=name, missing=f"{rows.sum():,}", rows=f"{len(rows):,}")
        for name, rows in absent.items()
        if rows.any()
    ]


def _check_quantile_side(request: ValueRequest) -> None:
    goal = request.goal
    if goal.quantile is not None and goal.quantile > 0.5 and not (goal.lower_is_better or goal.two_sided):
        message = "This is a lower limit. For a latency or a cost, add lower_is_better=True or --lower-is-better."
        warnings.warn(message, RiskcertWarning, stacklevel=3)


def _check_labelled_at_random(data: Observations, labelled: np.ndarray) -> None:
    """People often label the rows that the judge flagged, or the first in a sorted file. The judge's values show it."""
    if not labelled.any():
        raise RiskcertError("No row has a true value, and a judge alone certifies nothing. Label a random few.")
    units = np.arange(len(labelled)) if data.groups is None else data.groups
    judged = np.bincount(units, np.nan_to_num(data.side[JUDGE])) / np.bincount(units)
    known = np.bincount(units, labelled) > 0
    if known.all():
        return
    few, rest, share = judged[known].mean(), judged[~known].mean(), 1 / known.sum() + 1 / (~known).sum()
    # By Bernstein's inequality, a random sample differs by this much about once in 4,000 times at most.
    if abs(few - rest) > 1e-9 + np.sqrt(18 * share) * judged.std() + 6 * share * np.ptp(judged):
        raise RiskcertError(
            f"The judge's mean is {few:.3g} on the labelled rows and {rest:.3g} on the others, so the labelled rows "
            "are no random sample. Label rows that are drawn at random from all of them."
        )
