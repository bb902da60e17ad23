"""Everything that is fixed before the data are seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from riskcert.data.digest import digest_json
from riskcert.errors import RiskcertError
from riskcert.protocol.catalogue import METRICS, VALUES, metric_name
from riskcert.protocol.claim import Claim, Scale
from riskcert.protocol.ranges import finite
from riskcert.protocol.sampling import PLAIN, Sampling

FIRST_CLAIM = "bound"  # the key of a requirement that names no metric
_INCIDENTAL = ("file", "against_file", "unlabelled_file", "out_of_core")


@dataclass(frozen=True)
class Plan:
    """What a certificate is issued under. Pass one to `fit` or `certify`, which fill in the recipe.

    Parameters
    ----------
    requirements : mapping of str to float
        A limit for each metric, in its own terms, such as {"recall": 0.8}. "bound" stands for the first claim.
    declarations : mapping of str to str
        What the issuer states and nobody checks, such as {"issuer": "Risk team"}.
    reading, lodged, recipe : mapping, optional
        How the data file was read; the settings of the plan file; and the estimator with its parameters.
    sampling : Sampling
        How the rows were drawn. `fit` and `certify` fill it in from their arguments.

    Examples
    --------
    >>> from riskcert import Plan, certify_predictions
    >>> plan = Plan(requirements={"error": 0.2})
    >>> certify_predictions([0, 1] * 50, [0, 1] * 50, plan=plan).meets_requirements()
    True
    """

    requirements: Mapping[str, float] = field(default_factory=dict)
    declarations: Mapping[str, str] = field(default_factory=dict)
    reading: Mapping[str, Any] | None = None
    lodged: Mapping[str, Any] | None = None
    recipe: Mapping[str, Any] = field(default_factory=dict)
    sampling: Sampling = PLAIN

    def checked(self) -> "Plan":
        """The plan with its metrics by their own names, as plain numbers and texts."""
        requirements = {
            metric_name(name): finite(limit, f"The requirement on {name}") for name, limit in self.requirements.items()
        }
        for name, limit in requirements.items():
            if name != FIRST_CLAIM and name not in METRICS:
                raise RiskcertError(f"There is no metric {name!r} to require. Use one of {', '.join(METRICS)}.")
            if name in METRICS and METRICS[name].is_rate and not 0 <= limit <= 1:
                raise RiskcertError(f"The requirement on {name} is a fraction: write {limit:g}% as {limit / 100:g}.")
        return replace(
            self, requirements=requirements, declarations={str(k): str(v) for k, v in self.declarations.items()}
        )

    @property
    def digest(self) -> str:
        """Of all that can shape a certificate. A file's name, and the dialect that was found by itself, cannot."""
        reading = {name: value for name, value in (self.reading or {}).items() if name not in _INCIDENTAL}
        return digest_json(self.to_json() | {"reading": reading | {"dialect": reading.get("dialect", {}).get("flags")}})

    def to_json(self) -> dict[str, Any]:
        fixed = {"requirements": self.requirements, "declarations": self.declarations, "recipe": self.recipe}
        sampling = self.sampling.declared().to_json()
        return fixed | {"reading": self.reading, "lodged": self.lodged} | ({"sampling": sampling} if sampling else {})


def check_within_range(scales: Sequence[tuple[str, Scale]], requirements: Mapping[str, float]) -> None:
    """A limit that no value could reach, or that every value keeps, would decide a gate whatever the data are.

    `scales` has the metric and the scale of each claim about values, in order. A quantile needs no range.
    """
    for name, limit in requirements.items():
        metric = scales[0][0] if name == FIRST_CLAIM else name
        ends = [scale.plain(end) for own, scale in scales if own == metric != "quantile" for end in (0, 1)]
        low, high = 0 if metric == "gap" else min(ends, default=0), max(ends, default=0)
        if ends and not low <= limit <= high:
            percent = f": write {limit:g}% as {limit / 100:g}" * (high == 1 and low <= limit / 100 <= 1)
            raise RiskcertError(
                f"The {metric} can only lie between {low:g} and {high:g}, so the requirement {limit:g} would decide "
                f"nothing. Give it in the values' own units{percent}."
            )


def required_of(claims: Sequence[Claim], requirements: Mapping[str, float]) -> list[float | None]:
    """Each claim's limit. A metric's requirement holds for all of its claims, in every class and subgroup."""
    if (gap := requirements.get("gap", 0)) > 1 and any(one.metric == "gap" and one.is_rate for one in claims):
        raise RiskcertError(f"The requirement on gap is a fraction: write {gap:g}% as {gap / 100:g}.")
    # Several models' values are all held to it. A second predictor of one model, such as its vote, is not.
    limits, of_values = [], any(one.metric in METRICS and METRICS[one.metric].task == VALUES for one in claims)
    if of_values:
        check_within_range([(claim.metric, claim.scale) for claim in claims], requirements)
    for at, claim in enumerate(claims):
        natural = claim.side == next(one.side for one in claims if one.metric == claim.metric)  # not its other side
        names = [
            *([claim.metric] if natural and (of_values or claim.predictor == claims[0].predictor) else []),
            *([FIRST_CLAIM] * (not at)),
        ]
        asked = [requirements[name] for name in names if name in requirements]
        limits.append((max if claim.scale.flipped else min)(asked, default=None))
    return limits
