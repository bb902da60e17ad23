"""Pick-to-Learn for any problem: a design that must satisfy each example, or a region that must hold most of them."""

import functools
import importlib.metadata
import platform
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riskcert.data.digest import digest_json
from riskcert.data.examples import Examples
from riskcert.errors import CodeNeededError, NotReproducibleError, RiskcertError
from riskcert.machine import describe_machine
from riskcert.methods.method import Controls
from riskcert.methods.pick_to_learn.designs import TASK, Fitted, Problem, Solver
from riskcert.methods.sample import Sample
from riskcert.protocol.budget import Budget
from riskcert.protocol.certificate import Certificate, Step
from riskcert.protocol.parameters import check_between, check_choice, check_whole
from riskcert.protocol.remarks import Remark, remark
from riskcert.protocol.sampling import PLAIN
from riskcert.protocol.seeds import run_key

DESIGN, REGION = "riskcert.pick_to_learn", "riskcert.pick_region"
_MEASURES = {DESIGN: "violation", REGION: "score"}


@dataclass(frozen=True, eq=False)
class Design:
    """What `pick_to_learn` and `pick_region` return.

    Attributes
    ----------
    model : object
        What `fit` returned for the prior examples and the picks.
    picks : ndarray of int
        The positions of the picked examples, in the order in which they were picked.
    certificate : Certificate
    level : float
        The claim is about how often a violation or a score is above this. It is 0 for a design.
    """

    model: Any
    picks: np.ndarray
    certificate: Certificate
    level: float
    measure: Callable[[Any, Any], Any] = field(repr=False)

    def values(self, examples: Any) -> np.ndarray:
        """The violation or the score of each new example."""
        problem = Problem(Examples(examples), lambda _: self.model, self.measure, measure_name(self.certificate))
        fitted_on = self.certificate.rows - self.certificate.n + len(self.picks)
        return Fitted(problem, self.model, fitted_on).values(np.arange(len(problem.examples)))

    def losses(self, examples: Any) -> np.ndarray:
        """For each new example, 1 if the design violates it or the region misses it, and otherwise 0."""
        return (self.values(examples) > self.level).astype(np.float64)

    def __str__(self) -> str:
        return str(self.certificate)


def pick_to_learn(
    examples: Any,
    fit: Callable[[Any], Any],
    violation: Callable[[Any, Any], Any],
    *,
    delta: float = 0.01,
    prior_fraction: float | str = "auto",
    target_risk: float | None = None,
    exact_solver: bool = False,
    independent: bool = False,
    grid_size: int = 1,
    random_state: int | None = 0,
    progress: Callable[[Step], None] | None = None,
) -> Design:
    """Solve a problem for a few of the examples, and certify how often the solution violates a new one.

    Parameters
    ----------
    examples : array, data frame or list of any objects
        Independent draws, such as scenarios, disturbances or simulated trajectories.
    fit : callable
        `fit(examples)` returns a model. It is given the prior examples and the picks, in the same kind of container.
    violation : callable
        `violation(model, examples)` returns a number for each example, which is above 0 if the model fails on it.
    delta : float
        The probability that the certificate is false.
    prior_fraction : float or "auto"
        The share of examples that every fit is given, and that are not certified. "auto" is 0.2, or 0 with an exact
        solver.
    target_risk : float, optional
        A violation rate, fixed beforehand, to certify or fail. That takes fewer examples than finding a bound does.
    exact_solver : bool
        Your word that `fit` returns the one best solution, by a fixed objective, among those that satisfy its
        examples. Picks that turn out to be redundant are then dropped.
    independent : bool
        Your word that equal examples are separate draws. Without it, more copies than chance explains are an error.
    grid_size : int
        How many attempts are being made on these examples in all. Each gets an equal share of δ.
    random_state : int or None
        With the digest of the examples, it seeds the split and breaks ties.
    progress : callable, optional
        Called with every step's record, such as what `progress_bar` yields.

    Returns
    -------
    Design
        With `model`, `picks` and `certificate`.

    Raises
    ------
    RiskcertError
        If either function fails or is not repeatable, or a violation is NaN. `TargetNotMetError` if a target is missed.

    Examples
    --------
    >>> import numpy as np
    >>> from riskcert import pick_to_learn
    >>> floods = np.random.default_rng(0).gumbel(size=1000)
    >>> dyke = pick_to_learn(floods, np.max, lambda height, floods: floods - height, exact_solver=True)
    >>> dyke.certificate.k, bool(dyke.model == floods.max()), dyke.certificate.bound < 0.01
    (1, True, True)
    """
    if isinstance(prior_fraction, str) and prior_fraction == "auto":
        prior_fraction = 0.0 if exact_solver else 0.2
    own = {"target_risk": target_risk, "exact_solver": exact_solver, "prior_fraction": prior_fraction}
    common = {"delta": delta, "independent": independent, "grid_size": grid_size, "random_state": random_state}
    return _issue(DESIGN, own | common, examples, {"fit": fit, "violation": violation}, progress)


def pick_region(
    examples: Any,
    fit: Callable[[Any], Any],
    score: Callable[[Any, Any], Any],
    *,
    coverage: float = 0.97,
    delta: float = 0.01,
    prior_fraction: float = 0.1,
    batch_size: int = 1,
    max_picks: int | None = None,
    independent: bool = False,
    grid_size: int = 1,
    random_state: int | None = 0,
    progress: Callable[[Step], None] | None = None,
) -> Design:
    """Learn a model and a level, so that `score(model, examples) <= level` holds for a given share of new examples.

    Parameters
    ----------
    examples, fit, delta, independent, grid_size, random_state, progress
        As for `pick_to_learn`.
    score : callable
        `score(model, examples)` returns a number for each example, which is higher the further out it lies.
    coverage : float
        The share of new examples that the region must hold.
    prior_fraction : float
        The share of examples that every fit is given, and that are not certified.
    batch_size : int
        How many examples to pick between fits. More than one is quicker, and gives a larger region.
    max_picks : int, optional
        By default, as many as the coverage allows. With 0 this is split conformal prediction.

    Returns
    -------
    Design
        With `model`, `level`, `picks` and `certificate`.

    Raises
    ------
    RiskcertError
        As for `pick_to_learn`. `TargetNotMetError` if the examples are too few for the coverage.

    Examples
    --------
    >>> import numpy as np
    >>> from riskcert import pick_region
    >>> sizes = np.random.default_rng(0).normal(size=1000)
    >>> pick_region(sizes, np.median, lambda centre, sizes: abs(sizes - centre), coverage=0.95).certificate.sentences()
    ['With 99% confidence, the coverage of the region on new data is at least 95%.']
    """
    own = {"coverage": coverage, "prior_fraction": prior_fraction, "batch_size": batch_size, "max_picks": max_picks}
    common = {"delta": delta, "independent": independent, "grid_size": grid_size, "random_state": random_state}
    return _issue(REGION, own | common, examples, {"fit": fit, "score": score}, progress)


def _issue(
    kind: str, given: dict[str, Any], raw: Any, code: Mapping[str, Any], progress: Callable[[Step], None] | None
) -> Design:
    parameters = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
    if parameters["random_state"] is None:
        parameters["random_state"] = secrets.randbits(31)
    parameters |= {name: getattr(one, "__name__", type(one).__name__) for name, one in code.items()}
    recipe, examples = {"class": kind, "parameters": parameters}, Examples(raw)
    key = None if examples.can_key_a_shuffle else secrets.token_hex(16)
    solver = solver_of(recipe, examples, code, key)
    found = solver.solve(Controls(progress) if progress else Controls())
    outputs = summary_of(found.values)
    notes = (*found.notes, *[remark("examples_unread")] * (not examples.digest_is_whole))
    certificate = Certificate(
        delta=float(parameters["delta"]), claims=(found.claim,), assumption_codes=assumptions_of(recipe, key),
        recipe=recipe, task=TASK, rows=len(examples), groups=None, data_digest=examples.digest,
        picks=tuple(found.picks.tolist()), message={"key": key, "outputs": outputs},
        predictor_digest=digest_json(outputs), history=found.history, chosen_step=found.history[-1].step,
        stop_reason=found.stop_reason, note_codes=notes, environment={}, versions=dict(_versions()),
        overview={"prior_rows": len(solver.sample.setup.prior)}, machine=describe_machine(),
    )  # fmt: skip
    return Design(found.model, found.picks, certificate, found.level, solver.problem.measure)


def is_design(certificate: Certificate) -> bool:
    return certificate.recipe.get("class") in _MEASURES


def measure_name(certificate: Certificate) -> str:
    return _MEASURES[certificate.recipe["class"]]


def check_code(recipe: Mapping[str, Any], code: Mapping[str, Any]) -> None:
    name = _MEASURES[recipe["class"]]
    if code.keys() != {"fit", name} or not all(map(callable, code.values())):
        raise CodeNeededError(f"This needs the problem's two functions. From Python, pass them as fit= and {name}=.")


def solver_of(recipe: Mapping[str, Any], examples: Examples, code: Mapping[str, Any], key: str | None) -> Solver:
    """The run that a recipe stands for. `key` is the fresh one, where the examples' digest cannot key the shuffle."""
    parameters, name = recipe["parameters"], _MEASURES[recipe["class"]]
    check_code(recipe, code)
    check_between("delta", parameters["delta"], 0, 1, with_low=False)
    check_between("prior_fraction", parameters["prior_fraction"], 0, 1)
    check_whole("grid_size", parameters["grid_size"], 1)
    check_whole("random_state", seed := parameters["random_state"], 0)
    check_choice("exact_solver", exact := parameters.get("exact_solver", False), (False, True))
    check_whole("batch_size", batch_size := parameters.get("batch_size", 1), 1)
    check_whole("max_picks", max_picks := parameters.get("max_picks"), 0, optional=True)
    check_choice("independent", parameters["independent"], (False, True))
    if not parameters["independent"]:
        examples.check_not_copied()
    aim = "coverage" if recipe["class"] == REGION else "target_risk"
    if parameters[aim] is not None or aim == "coverage":
        check_between(aim, parameters[aim], 0, 1, with_low=False)
    sample = Sample(
        np.arange(len(examples)), np.zeros(len(examples)), TASK, seed=seed, prior_fraction=parameters["prior_fraction"],
        key=run_key(seed, key or examples.digest),
    )  # fmt: skip
    problem, budget = Problem(examples, code["fit"], code[name], name), Budget.of(parameters["delta"])
    return Solver(
        problem, sample, budget.one_of(parameters["grid_size"]), parameters[aim], exact, batch_size, max_picks
    )


def assumptions_of(recipe: Mapping[str, Any], key: str | None) -> tuple[Remark, ...]:
    parameters = recipe["parameters"]
    count = parameters["grid_size"]
    return (
        remark("independent_examples"),
        remark("recipe_fixed") if count == 1 else remark("one_of_recipes", count=count),
        remark("functions_fixed", name=_MEASURES[recipe["class"]]),
        *[remark("exact_solver")] * bool(parameters.get("exact_solver")),
        *[remark("declared_independent")] * parameters["independent"],
        *[remark("fresh_key")] * (key is not None),
    )


def summary_of(values: np.ndarray) -> list[float]:
    """The mean and the spread of a model's values, which tell it from another model and give away no example."""
    finite = values[np.abs(values) < 1e150]
    return [float(finite.mean()), float(finite.std())] if len(finite) else [0.0, 0.0]


def check_same_model(certificate: Certificate, values: np.ndarray) -> None:
    stated, found = certificate.message["outputs"], summary_of(values)
    if digest_json(stated) != certificate.predictor_digest or not np.allclose(found, stated, 1e-6, 1e-6 * found[1]):
        raise NotReproducibleError(
            f"Here the {measure_name(certificate)}s of the examples are not the certified ones. Pass in the same two "
            "functions, with the same version of the solver."
        )


def solver_for(certificate: Certificate, raw: Any, code: Mapping[str, Any]) -> Solver:
    """The run of a certificate, if these are its examples."""
    examples = Examples(raw)
    if (examples.digest, len(examples)) != (certificate.data_digest, certificate.rows):
        raise RiskcertError("The digest differs: a value, a type or the order of the examples is not as certified.")
    if (certificate.sampling, certificate.groups, certificate.task) != (PLAIN, None, TASK):
        raise RiskcertError("A design is certified on plain independent examples, but this one says otherwise.")
    if (certificate.message["key"] is None) != examples.can_key_a_shuffle:
        raise RiskcertError("The key behind the split is not of the kind that these examples need.")
    return solver_of(certificate.recipe, examples, code, certificate.message["key"])


def restored_design(certificate: Certificate, code: Mapping[str, Any]) -> Design:
    """The saved design or region, from one fit on its prior examples and picks. `code` also holds the examples."""
    if "examples" not in code:
        raise CodeNeededError(
            "The archive of a design holds no examples and no model. From Python, pass in what it was made from: "
            f"load(path, examples=..., fit=..., {measure_name(certificate)}=...)."
        )
    solver = solver_for(certificate, code["examples"], {name: code[name] for name in code.keys() - {"examples"}})
    solver.sample.check_picks(picks := np.array(certificate.picks, dtype=np.int64))
    check_same_model(certificate, solver.values(fitted := solver.refit(picks)))
    level = certificate.claims[0].decision.get("level", 0.0)
    return Design(fitted.model, picks, certificate, level, solver.problem.measure)


@functools.cache
def _versions() -> dict[str, str]:
    ours = {name: importlib.metadata.version(name) for name in ("riskcert", "numpy", "scipy")}
    return {"python": platform.python_version(), **ours}
