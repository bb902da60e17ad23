"""Labelled lines that say which predictor is meant, what the first claim rests on, and how to read it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from riskcert.methods.sample import set_aside
from riskcert.protocol.catalogue import METRICS, Among, metric_name
from riskcert.protocol.claim import LARGEST, MEAN, SUM, Claim
from riskcert.report import phrases
from riskcert.report.models import design_functions, finished_model, is_finished
from riskcert.report.phrases import amount, counted
from riskcert.report.sampling import sampling_facts
from riskcert.report.values import value_facts

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate

Facts = list[tuple[str, str]]

STOP_REASONS = {
    "fitted": "The run ended because no unpicked row was left wrong.",
    "max_steps": "The run ended at its step limit.",
    "max_picks": "The run ended at its limit on picks, with rows still wrong, as happens on noisy data.",
    "patience": "The run ended because more picks had stopped lowering the loss, as happens on noisy data.",
    "no_gain": "The run ended because it had so many picks that no later step could give a tighter bound.",
    "no_progress": "The run ended because picks were not lowering the bound, as happens on noisy data.",
    "no_picks": "The prior rows showed that picks would not pay, so none were made.",
    "max_time": "The run ended at its time limit.",
    "interrupted": "The run was interrupted.",
}

_METHODS = {
    "holdout": "a plain hold-out, with the exact binomial bound",
    "gaffke": "a plain hold-out, with the exact bound for a mean",
    "stratified": "a plain hold-out in strata, with each row weighted by its stratum's share",
    "largest": "the largest of the limits for all pairs of subgroups",
    "p2l": "the Pick-to-Learn bound, which counts picks and errors left",
    "target": "a target fixed beforehand, against which a pick costs what an error costs a hold-out",
    "binomial_tail": "sample compression, with the exact binomial tail",
    "betting": "sample compression, with a bound that adapts to the variance",
    "stable": "stable compression, where a pick counts as one row with the largest loss",
    "u_statistic": "a plain hold-out, with Hoeffding's bound for pairs of rows",
    "mean": "the mean of a bound for each class",
    "sum": "a certified surrogate's bound, plus a bound on how far the two models disagree",
    "no_rows": "no certified row is of this kind, so nothing is claimed",
    "gibbs_catoni": "PAC-Bayes for a randomised, sample-compressed classifier",
    "gibbs": "PAC-Bayes for a randomised, sample-compressed classifier",
    "gibbs_consistent": "PAC-Bayes over classifiers that make no error",
    "tandem": "PAC-Bayes for a majority vote, from how often two voters err together",
    "pac_bayes_monte_carlo": "PAC-Bayes for a randomised network, with its loss estimated by sampling",
}
_ROWS_AMONG = {
    Among.POSITIVE: " labelled positive",
    Among.NEGATIVE: " labelled negative",
    Among.FLAGGED: " predicted positive",
    Among.UNFLAGGED: " predicted negative",
    Among.POSITIVE_OR_FLAGGED: " labelled or predicted positive",
}
_COUNTED_AS = {"abstention": "declined", "selection_rate": "selected", "coverage": "not covered"}
_HANDFUL = 20
_MOST_GAPS = 8


def model_facts(certificate: "Certificate") -> Facts:
    if certificate.is_about_values:
        return [*value_facts(certificate), *sampling_facts(certificate), *_gaps(certificate.claims)]
    if design_functions(certificate.recipe):
        return _design_facts(certificate)
    unit = "rows" if certificate.groups is None else "groups"
    lines = [
        ("Model", f"{certificate.model_name}; predictor digest {certificate.predictor_digest[:12]}"),
        *_each_measured(
            _evidence(certificate.claims[0], _units_used(certificate), unit, _certified(certificate)), certificate
        ),
        *sampling_facts(certificate),
        *_unanswered(certificate.claims[0]),
        *_decision(certificate),
        *_gaps(certificate.claims),
        *_baseline(certificate),
    ]
    if certificate.scope():
        lines.append(("Scope", " ".join(certificate.scope())))
    reason = STOP_REASONS.get(certificate.stop_reason or "")
    if reason and len(certificate.history) > 1 and certificate.picks:
        lines.append(
            ("Run", f"Step {certificate.chosen_step} of {certificate.history[-1].step} is certified. {reason}")
        )
    elif reason and certificate.stop_reason in ("max_time", "interrupted"):
        lines.append(("Run", reason))
    return lines


def _each_measured(lines: Facts, certificate: "Certificate") -> Facts:
    """With several metrics, a measured value must say which one it is, and the others follow it."""
    first, (label, text) = certificate.claims[0], lines[-1]
    others = [
        claim
        for claim, *_ in phrases.by_metric(certificate.claims)[1:]
        if claim.predictor == first.predictor and not claim.where and claim.metric != "gap"
    ]
    if label != "Measured" or not others:
        return lines
    rest = [("", f"{phrases.quantity(claim)}: {phrases.measured(claim)}") for claim in others]
    return [*lines[:-1], (label, f"{phrases.quantity(first)}: {text}"), *rest]


def _design_facts(certificate: "Certificate") -> Facts:
    claim, level = certificate.claims[0], certificate.claims[0].decision.get("level")
    left = round((claim.measured if level is None else 1 - claim.measured) * (claim.n - claim.k))
    aside = f"; {certificate.rows - claim.n:,} more were given to every fit" * (certificate.rows > claim.n)
    lines = [
        ("Model", certificate.model_name),
        ("Bound", f"{claim.method}: {_METHODS.get(claim.method)}"),
        ("Data", f"{counted(claim.n, 'example')} certified, {claim.k:,} of them picked to fit on{aside}"),
        ("Measured", f"{left:,} of the other {claim.n - claim.k:,} {'violated' if level is None else 'left outside'}"),
    ]
    lines += [("Region", f"It holds the examples whose score is at most {level}.")] * (level is not None)
    return lines + [("Run", STOP_REASONS["interrupted"])] * (certificate.stop_reason == "interrupted")


def _units_used(certificate: "Certificate") -> int:
    return int((certificate.groups or certificate.rows) - certificate.overview.get("left_out", 0))


def _certified(certificate: "Certificate") -> tuple[int, int]:
    """The certified units and the picks among them, of which a claim under a condition counts only some."""
    if plain := next(filter(phrases.is_about_all_rows, certificate.claims), None):
        return plain.n, plain.k
    used, overview = _units_used(certificate), certificate.overview
    validation = set_aside(used, certificate.recipe["parameters"].get("validation_fraction") or 0)
    return used - overview.get("prior_groups", overview.get("prior_rows", 0)) - validation, len(certificate.picks)


def _evidence(claim: Claim, total: int, unit: str, certified: tuple[int, int]) -> Facts:
    method, (n, k) = _METHODS.get(claim.method, "sample compression"), certified
    if claim.k == 0 and claim.method in ("betting", "stable"):
        method = "a plain hold-out, with a bound that adapts to the variance"
    if claim.method == SUM:
        return [("Bound", f"{claim.method}: {method}"), *(("Part", _part(part)) for part in claim.parts)]
    used, measured = f", {k:,} of them picked to train on" * bool(k), _measured(claim, unit)
    value = amount(claim.measured, claim.is_rate)
    if claim.method == "pac_bayes_monte_carlo":
        used = f", all trained on, to a KL divergence of {claim.arguments.get('kl_divergence', 0):.3g} from the prior"
        measured = f"{value} on the certified {unit}, over {claim.arguments.get('draws', 0):,} independent draws"
    elif "kl_divergence" in claim.arguments or "log_prior_mass" in claim.arguments:
        used = f", each voter built from about {claim.k:,} of them" * bool(claim.k)
        measured = f"{value} on the certified {unit} that a voter left out"
    aside = f"; {total - n:,} more set aside for training" if total > n else ""
    return [
        ("Bound", f"{claim.method}: {method}"),
        ("Data", f"{n:,} {unit} certified{used}{aside}"),
        ("Measured", measured),
    ]


def _part(part: Claim) -> str:
    rows = counted(part.n, "row") + f", {part.k:,} of them picked" * bool(part.k)
    found = f"measured {phrases.measured(part)} on {rows}"
    return f"{part.predictor[0].upper()}{part.predictor[1:]}'s {part.quantity} is {phrases.limits([part])}; {found}."


def counts_rows(claim: Claim) -> bool:
    """Whether its measured value is a plain share of rows, with no weights, pairs or parts."""
    plain = claim.method not in ("gaffke", "stratified", MEAN, LARGEST, SUM)
    return claim.is_rate and plain and claim.metric not in ("auc", "calibration", "difference", "custom")


def _measured(claim: Claim, unit: str) -> str:
    if not phrases.has_rows(claim):
        return f"nothing, for lack of certified {unit} of this kind"
    among = METRICS[claim.metric].among if claim.metric in METRICS and claim.metric != "balanced_error" else Among.ALL
    kind = _ROWS_AMONG.get(among, "") + " with an answer" * claim.answered_only
    text = f"{phrases.measured(claim)} on the {claim.n - claim.k:,} certified {unit}{kind}"
    text += " that it did not train on" * bool(claim.k)
    if not counts_rows(claim) or unit != "rows":
        return text + f". That leaves out {counted(claim.k, 'pick')}, which the bound pays for." * bool(claim.k)
    share = claim.measured / (2 - claim.measured) if claim.scale.harmonic else claim.measured
    wrong = round((1 - share if claim.scale.flipped else share) * (claim.n - claim.k))
    errors = f"{wrong:,} {_COUNTED_AS[claim.metric]}" if claim.metric in _COUNTED_AS else counted(wrong, "error")
    if not claim.k:
        return f"{text} ({errors})"
    return (
        f"{text}. That leaves out the picks, which tend to be the hard rows: {counted(claim.k, 'pick')} and {errors} "
        f"together are {amount((claim.k + wrong) / claim.n, True)} of {claim.n:,}."
    )


def _unanswered(claim: Claim) -> Facts:
    if not (count := claim.details.get("unanswered")):
        return []
    return [("No answer", f"{counted(count, 'certified row')} had no answer, which counts as wrong.")]


def _gaps(claims: Sequence[Claim]) -> Facts:
    """Between which subgroups each gap was measured, and which metrics have none."""
    gaps, sentences = [claim for claim in claims if claim.metric == "gap"], []
    for gap in gaps[:_MOST_GAPS]:
        if "highest" not in gap.details:
            sentences.append(f"The {gap.quantity} was not measured, since fewer than two subgroups have such rows.")
            continue
        high, low = (_value(gap.details[end]) for end in ("highest", "lowest"))
        apart = amount(gap.measured, gap.is_rate).replace("%", " percentage points")
        sentences.append(f"The {gap.quantity} measured {apart}: {high} was highest, and {low} lowest.")
    repeated = dict.fromkeys(claim.metric for claim in claims if phrases.subgroup(claim))
    if gaps and (others := [name for name in repeated if all(gap.of != name for gap in gaps)]):
        sentences.append(f"No gap is claimed in {' or '.join(others)}, for which there is no such bound.")
    return [("" if at else "Gap", text) for at, text in enumerate(sentences)]


def _value(subgroup: object) -> str:
    return "the missing value" if subgroup is None else repr(subgroup)


def _decision(certificate: "Certificate") -> Facts:
    chosen = next((claim for claim in certificate.claims if claim.decision), None)
    why = f" It was chosen to certify the {phrases.quantity(chosen)} at {phrases.limit(chosen)}." if chosen else ""
    # Scores can be tied at a threshold, so a rounded one would be another predictor.
    model = finished_model(certificate.recipe)
    logits = "logits" in (model.get("output"), model.get("scores"))
    why = " The score is the probability that the logits give, not a logit." * logits + why
    if certificate.threshold is not None:
        positive, classes = certificate.recipe["parameters"].get("positive"), certificate.task.classes or (0, 1)
        label = positive if positive in classes else classes[-1]
        return [("Threshold", f"Class {label!r} is predicted from a score of {certificate.threshold} up.{why}")]
    if chosen and (least := chosen.decision.get("least_confidence")) is not None:
        return [("Abstains", f"A row is declined where its likeliest class scores below {least}.{why}")]
    if chosen and (least := chosen.decision.get("least_score")) is not None:
        sizes = certificate.claims[0].details.get("set_sizes") or [1]
        mean, empty = sum(size * rows for size, rows in enumerate(sizes)) / sum(sizes), sizes[0] / sum(sizes)
        found = f"On the certified rows the mean size was {mean:.3g}"
        found += f", and {amount(empty, True)} of the sets were empty" * bool(empty)
        return [("Sets", f"A row's set holds every class that scores at least {least}. {found}.")]
    if chosen and (width := chosen.decision.get("half_width")) is not None:
        reach = f"The prediction ± {amount(width, False, up=True)}"
        return [("Intervals", f"{reach}, times the row's own spread if the model gives one.{why}")]
    return []


def _baseline(certificate: "Certificate") -> Facts:
    overview, parameters = certificate.overview, certificate.recipe["parameters"]
    baseline, sentences = overview.get("baseline"), []
    claims = [claim for claim in certificate.claims if claim.predictor == certificate.claims[0].predictor]
    plain = [claim for claim in claims if phrases.is_about_all_rows(claim)]
    sampling = certificate.sampling  # the baseline is measured on the whole file, which these claims are not about
    also = (
        ", earlier ones included" if sampling.since is not None else ", copies included" * bool(sampling.distinct_rows)
    )
    if baseline is not None and (counts := overview.get("class_counts")):
        commonest = (certificate.task.classes or ())[counts.index(max(counts))]
        sentences = [f"Always predicting {commonest!r} is wrong on {amount(baseline, True)} of the rows{also}."]
        rivals = [c for c in plain if (c.metric, c.scale.flipped) in (("error", False), ("accuracy", True))]
        sentences += _against(baseline, rivals)
    elif baseline is not None:
        loss = parameters.get("loss")
        name = metric_name(loss) if isinstance(loss, str) else "custom"
        rivals = [claim for claim in plain if claim.metric == name and not claim.scale.flipped]
        words = rivals[0].quantity.partition(" (")[0] if rivals else f"loss ({name})"
        shown = amount(baseline, name == "tolerance") + f" on all rows{also}" * bool(also)
        sentences = [f"Always predicting the mean gives a {words} of {shown}."]
        sentences += _against(baseline, rivals)
    from_elsewhere = is_finished(certificate.recipe) or parameters.get("trained_on_other_data")
    trained = overview.get("prior_rows", _HANDFUL + 1) + len(certificate.picks)
    if trained <= _HANDFUL and not from_elsewhere and claims[0].method not in ("pac_bayes_monte_carlo", SUM):
        sentences.append(f"The certified model was trained on only {counted(trained, 'row')}.")
    return [("Baseline", " ".join(sentences))] if sentences else []


def _against(baseline: float, rivals: list[Claim]) -> list[str]:
    if not rivals:
        return []
    claim = rivals[0]
    measured, bound = (1 - value if claim.scale.flipped else value for value in (claim.measured, claim.bound))
    if measured >= baseline - 1e-12:
        return ["The certified model is no better than that."]
    return ["The certified limit is no better than that, so the model may not be either."] * (bound >= baseline)
