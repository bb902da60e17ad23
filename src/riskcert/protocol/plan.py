"""Everything that is fixed before the data are seen, and the procedure that it stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from riskcert.data.digest import digest_json
from riskcert.data.observations import Observations
from riskcert.data.rows import RowSource
from riskcert.errors import RiskcertError
from riskcert.protocol.assumptions import standard_assumptions
from riskcert.protocol.claim import Claim
from riskcert.protocol.method import Method
from riskcert.protocol.metrics import METRICS, metric_name
from riskcert.protocol.ranges import finite
from riskcert.protocol.sample import Sample
from riskcert.protocol.seeds import run_key

FIRST_CLAIM = "bound"  # the key of a requirement that names no metric
# How rows are put into batches: by tag; in file order where they stay on disk, for the libraries' own row-by-row
# models; or in long runs, where predictions are only read and no model could see a batch.
BY_TAG, WINDOWS, COLUMNS = "by tag", "windows", "columns"
_COLUMN_ROWS = 1 << 18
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
        return digest_json(
            asdict(replace(self, reading=reading | {"dialect": reading.get("dialect", {}).get("flags")}))
        )


def required_of(claims: Sequence[Claim], requirements: Mapping[str, float]) -> list[float | None]:
    """Each claim's limit. A metric's requirement holds for all of its claims, in every class and subgroup."""
    limits = []
    for at, claim in enumerate(claims):
        natural = claim.metric not in METRICS or METRICS[claim.metric].higher_is_better == claim.scale.flipped
        names = [
            *([claim.metric] if natural and claim.predictor == claims[0].predictor else []),
            *([FIRST_CLAIM] * (not at)),
        ]
        asked = [requirements[name] for name in names if name in requirements]
        limits.append((max if claim.scale.flipped else min)(asked, default=None))
    return limits


@dataclass(frozen=True)
class Procedure:
    """A recipe made ready to run, the same for whoever issues a certificate and whoever verifies it."""

    method: Method
    delta: float
    seed: int
    prior_fraction: float = 0.0  # where the method goes on to choose the split, the least
    validation_fraction: float = 0.0
    grid_size: int = 1
    outside_code: bool = False
    chunks: str = BY_TAG
    spare_labels: tuple[Any, ...] = ()  # classes that the data need not have, since a finished model predicts them

    def split(self, data: Observations, key: int | None = None) -> Sample:
        on_disk = isinstance(data.X, RowSource) and data.X.stays_on_disk
        return Sample(
            data.X, data.y, data.task, seed=self.seed, prior_fraction=self.prior_fraction,
            validation_fraction=self.validation_fraction, groups=data.groups, side=data.side, version=data.version,
            key=run_key(self.seed, data.digest, data.version) if key is None else key,
            in_file_order=self.chunks == COLUMNS or (on_disk and self.chunks == WINDOWS),
            chunk_rows=_COLUMN_ROWS if self.chunks == COLUMNS else None,
        )  # fmt: skip

    def assumptions(self, sample: Sample) -> tuple[str, ...]:
        grouped = sample.groups is not None
        standard = standard_assumptions(grouped=grouped, grid_size=self.grid_size, outside_code=self.outside_code)
        listed = ("The values that the subgroup columns take are part of the task.",) * bool(sample.task.subgroups)
        return standard + listed + self.method.assumptions(sample.setup)
