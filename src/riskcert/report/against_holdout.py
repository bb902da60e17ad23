"""How a certificate stands against a plain hold-out, from what the certificate itself records."""

import bisect

from riskcert.methods.sample import set_aside
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.budget import Budget
from riskcert.protocol.catalogue import metric_name
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import AT_MOST, Claim
from riskcert.protocol.evidence import HoldOut
from riskcert.protocol.losses import classification_loss
from riskcert.protocol.metrics import Metric
from riskcert.protocol.tally import Tally
from riskcert.report.phrases import amount
from riskcert.workflows.holdout import HELD_OUT


def holdout_sentences(certificate: Certificate, measured: Certificate | None = None) -> list[str]:
    """`measured` is the certificate of an 80/20 hold-out that was really run. None of these figures is claimed."""
    plain, sentences = _plain_claim(certificate), []
    if measured:
        subject = f"An 80/20 hold-out of {measured.n:,} rows"
        sentences.append(_beside(certificate, plain, subject, measured.claims[0]))
    if certificate.stop_reason == "no_picks" or certificate.recipe["parameters"].get("max_steps") == 0:
        sentences.append("This certificate is itself a plain hold-out.")
    elif plain and certificate.stop_reason and certificate.history:
        start, trained = certificate.history[0], (certificate.groups or certificate.rows) > plain.n
        if trained and start.errors is not None:
            subject = "A plain hold-out on the same split, with all of δ,"
            rival = _error_holdout(plain.n, start.errors, certificate.delta)
            sentences.append(_beside(certificate, plain, subject, rival))
        elif trained and start.bound is not None and certificate.chosen_step:
            shown = amount(start.bound, plain.is_rate, up=True)
            sentences.append(f"The hold-out of step 0, at its share of δ, gives {shown}.")
    # A random fifth of the rows, with the binomial bound, would be about something else for these samples.
    comparable = certificate.groups is None and not certificate.sampling.needs_holdout
    if measured is None and plain and plain.metric in ("error", "tolerance") and comparable:
        sentences += _break_even(certificate, plain)
    return sentences or ["No hold-out was run. `riskcert compare` runs one on the same rows."]


def _plain_claim(certificate: Certificate) -> Claim | None:
    """The upper limit on the model's own loss over all rows, which is what a plain hold-out claims."""
    parameters = certificate.recipe["parameters"]
    if any(parameters.get(name) is not None for name in ("threshold", "abstain")):
        return None
    if not parameters.get("claims"):
        return certificate.claims[0]
    loss = parameters.get("loss")
    own = metric_name(loss) if isinstance(loss, str) else None
    return next((one for one in certificate.claims if (one.metric, one.side) == (own, AT_MOST) and not one.where), None)


def _error_holdout(n: int, errors: int, delta: float) -> Claim:
    metric = Metric.of(classification_loss("zero_one"), Budget.of(delta))
    return Accountant(n, {"holdout": 1.0}).claim(metric, Tally.of_errors(errors, n), HoldOut())


def _beside(certificate: Certificate, own: Claim | None, subject: str, rival: Claim) -> str:
    shown = amount(rival.bound, rival.is_rate, up=True)
    if own is None:
        return f"{subject} gives {shown} for the plain {rival.quantity}, which this certificate does not claim."
    same = shown == amount(own.bound, own.is_rate, up=True)
    verdict = "the same" if same else "tighter" if rival.bound < own.bound else "looser"
    about = "" if own is certificate.claims[0] else f" for the {own.quantity}"
    return f"{subject} gives {shown}{about}, which is {verdict}."


def _break_even(certificate: Certificate, own: Claim) -> list[str]:
    rows = certificate.sampling.distinct_rows or certificate.rows
    held = rows - set_aside(rows, 1 - HELD_OUT)

    def bound(errors: int) -> float:
        return _error_holdout(held, errors, certificate.delta).bound

    most = bisect.bisect_left(range(held + 1), own.bound, key=bound) - 1
    subject = f"An 80/20 hold-out of {held:,} rows"
    if own is not certificate.claims[0]:
        subject = f"For the {own.quantity}, a{subject[1:]}"
    if most < 0:
        return [f"{subject} cannot match this: with no error at all it gives {amount(bound(0), True, up=True)}."]
    return [f"{subject} would be tighter if its model erred on at most {most:,} of them ({amount(most / held, True)})."]
