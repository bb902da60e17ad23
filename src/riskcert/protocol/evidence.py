"""What a method reports: how a predictor came about. The accountant decides which bounds that earns."""

from dataclasses import dataclass

Stakes = tuple[list[float], list[float]]  # the stakes of `bounds.stable`, and their weights


@dataclass(frozen=True)
class Forecast:
    """What the prior rows suggest about the run. Any forecast is valid, since it knows no certified row."""

    picks_pay: bool = True  # if not, none are made, and the hold-out has all of δ
    holdout_stakes: Stakes | None = None
    pick_stakes: Stakes | None = None


@dataclass(frozen=True)
class HoldOut:
    """The predictor was fixed before any certified row was seen."""

    k = 0


@dataclass(frozen=True)
class Compressed:
    """The predictor is rebuilt from k picked units, found in any way, and a message."""

    k: int
    message_nats: float = 0.0


@dataclass(frozen=True)
class StablePicks:
    """As `Compressed`, and a replay has shown that the picks alone give the same picks, as would any set between."""

    k: int
    message_nats: float
    step: int
    at_end: bool  # the run ends here by a rule that never looks at which unpicked rows are wrong
    one_of_checkpoints: int = 0  # the length of a fixed list of stops, if this is one of them


@dataclass(frozen=True)
class StoppedEarly:
    """The predictor was fixed, and was asked about a prefix of the shuffled units, whose losses said when to stop."""

    stakes: Stakes | None = None  # fixed before any answer was seen
    k = 0


Evidence = HoldOut | StoppedEarly | Compressed | StablePicks


@dataclass(frozen=True)
class GibbsPosterior:
    """A posterior over sample-compressed voters. All figures are rounded up."""

    gibbs_risk: float
    kl_divergence: float  # KL(Q̄‖P)
    mean_size: float
    consistent: bool = False  # the posterior was confined beforehand to voters that make no error
    catoni: tuple[float, ...] = ()  # values of c, fixed without the certified rows; with none, Theorem 4 is used


@dataclass(frozen=True)
class Tandem:
    """How often two voters drawn from a posterior err together, on rows that both left out."""

    rows: int
    tandem_loss: float
    kl_divergence: float


@dataclass(frozen=True)
class SampledPosterior:
    """A posterior over weights, whose loss on the certified units was estimated from independent draws."""

    mean_loss: float
    kl_divergence: float
    draws: int


PosteriorEvidence = GibbsPosterior | Tandem | SampledPosterior
