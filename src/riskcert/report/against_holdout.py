"""How a certificate stands against a plain hold-out, from what the certificate itself records."""

import bisect

from riskcert import bounds
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.sample import set_aside
from riskcert.report.wording import amount
from riskcert.workflows.holdout import HELD_OUT


def holdout_sentences(certificate: Certificate, measured: Certificate | None = None) -> list[str]:
    """`measured` is the certificate of an 80/20 hold-out that was really run. None of these figures is claimed."""
    sentences = [_beside(certificate, f"An 80/20 hold-out of {measured.n:,} rows", measured.bound)] if measured else []
    start = certificate.history[0] if certificate.stop_reason and certificate.history else None
    trained = (certificate.groups or certificate.rows) > certificate.n
    if start and trained and start.bound is not None:
        bound = start.bound
        if start.errors is not None:
            bound = bounds.holdout(n=certificate.n, errors=start.errors, delta=certificate.delta)
        sentences.append(_beside(certificate, "A plain hold-out on the same split, with all of δ,", bound))
    if measured is None and certificate.claims[0].is_rate and certificate.groups is None:
        sentences += _break_even(certificate)
    return sentences or ["No hold-out was run. `riskcert compare` runs one on the same rows."]


def _beside(certificate: Certificate, subject: str, bound: float) -> str:
    shown = [amount(value, certificate.claims[0].is_rate, up=True) for value in (bound, certificate.bound)]
    verdict = "the same" if shown[0] == shown[1] else "tighter" if bound < certificate.bound else "looser"
    return f"{subject} gives {shown[0]}, which is {verdict}."


def _break_even(certificate: Certificate) -> list[str]:
    held = certificate.rows - set_aside(certificate.rows, 1 - HELD_OUT)

    def bound(errors: int) -> float:
        return bounds.holdout(n=held, errors=errors, delta=certificate.delta)

    most = bisect.bisect_left(range(held + 1), certificate.bound, key=bound) - 1
    subject = f"An 80/20 hold-out of {held:,} rows"
    if most < 0:
        return [f"{subject} cannot match this: with no error at all it gives {amount(bound(0), True, up=True)}."]
    return [f"{subject} would be tighter if its model erred on at most {most:,} of them ({amount(most / held, True)})."]
