"""`riskcert verify`: check an archive against its data."""

import argparse
import contextlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskcert.cli import flags, values
from riskcert.cli.flags import Purpose, add_flags, flag, under
from riskcert.cli.gate import RESULT_FLAGS, certificate_json, check_requirement, passes_gate, requirements_of
from riskcert.cli.output import note, print_json, say
from riskcert.cli.plan import read_plan
from riskcert.cli.reading import READING_FLAGS, read_options
from riskcert.cli.sampling import observe_again_arguments
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.io.archive import Archive
    from riskcert.protocol.certificate import Certificate
    from riskcert.workflows.verify import Verification


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser,
        flag("file FILE", "the archive that fit or certify saved", nargs="?"),
        flag(
            "--data DATA...",
            "the rows that the certificate was issued on, in the same order; or the evaluation logs",
            required=True,
            action="store",
        ),
        *under(
            Purpose.MODEL,
            flag("--model FILE", "the certified model's file, or the archive that a certificate was exported from"),
            flag(
                "--unlabelled DATA",
                "for a certificate by a surrogate: the unlabelled rows, while --data has the labelled ones",
            ),
        ),
        flags.AGAINST_AGAIN,
        *RESULT_FLAGS,
        *under(
            Purpose.GATE,
            flag(
                "--plan FILE", "exit with status 1 unless the certificate follows this plan and meets its requirements"
            ),
            flag("--delta D", "exit with status 1 if the chance that the certificate is false is above D", type=float),
            flag("--loss L", "exit with status 1 if the certificate is about another loss"),
        ),
        flags.ALLOW_PICKLE,
        flags.SCHEDULER,
        flags.NO_LIMITS,
        *READING_FLAGS,
        first=("--data", "--require"),
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.estimators import designs
    from riskcert.io.archive import read_archive
    from riskcert.protocol.catalogue import metric_name
    from riskcert.workflows.verify import with_model

    values.sort_out_files(arguments)
    archive, requirements = read_archive(arguments.file), requirements_of(arguments)
    if (whole := with_model(archive, arguments.model)) is not None:
        archive, arguments.model = whole, None
    certificate = archive.certificate
    if designs.is_design(certificate):  # a command cannot pass its functions in, so say that before reading any data
        designs.check_code(certificate.recipe, {})
    check_requirement(requirements, is_rate=certificate.claims[0].is_rate)
    planned = (
        read_plan(arguments.plan, "certify" if certificate.is_about_values else None, arguments)
        if arguments.plan
        else None
    )
    if planned is not None and planned.against and Path(planned.against).is_file():
        arguments.against = planned.against
    verification, gates = _verify(archive, arguments), [requirements]
    if planned is not None:
        from riskcert.cli.plan_check import plan_level
        from riskcert.workflows.verify import UNCHECKED_PLAN

        planned.data = arguments.unlabelled if getattr(planned, "surrogate", None) else arguments.data
        planned.allow_pickle, planned.more = arguments.allow_pickle, arguments.more
        others = tuple(warning for warning in verification.warnings if warning != UNCHECKED_PLAN)
        verification = replace(
            verification, levels=(*verification.levels, plan_level(planned, archive)), warnings=others
        )
        gates.append(requirements_of(planned))
    if verification.ok and not certificate.rules.plain_means:  # a requirement can fail on figures that it lacks
        certificate = replace(certificate, claims=verification.measured)
    if arguments.json:
        levels = [asdict(level) for level in verification.levels]
        verdict = {
            "ok": verification.ok,
            "failed": verification.failed,
            "levels": levels,
            "warnings": verification.warnings,
        }
        print_json(verdict | certificate_json(requirements or certificate.requirements, certificate))
    else:
        say(str(verification))
    first = certificate.claims[0]
    same_loss = (
        arguments.loss is None
        or first.metric == metric_name(arguments.loss)
        or (first.metric == "custom" and first.loss == arguments.loss and not _is_built_in(first.loss))
    )
    as_asked = same_loss and (arguments.delta is None or certificate.delta <= arguments.delta)
    if not as_asked:
        note(f"The certificate is about the {first.quantity} at δ = {certificate.delta:g}, not as required.")
    met = [passes_gate(gate, certificate) for gate in gates]
    if not arguments.plan and (doubt := _unasked(certificate, requirements, arguments.loss)):
        note(doubt)
        return 1
    return 0 if verification.ok and as_asked and all(met) else 1


def _unasked(certificate: "Certificate", requirements: dict[str, float], loss: str | None) -> str | None:
    """The issuer chose the claims. A requirement must not be met by a claim of a kind that the auditor did not mean."""
    from riskcert.cli.claims import LOSSES
    from riskcert.protocol.catalogue import CUSTOM, metric_name

    first = certificate.claims[0]
    if "difference" in requirements and any(one.code == "old_model_weak" for one in certificate.note_codes):
        return "The old model does worse than a constant, and may have been misread, so the difference passes no gate."
    if requirements and "abstention" not in requirements and not certificate.unclaimed({"abstention": 1}):
        return (
            "The model may decline rows, and its claims cover the rest. Add a limit such as --require abstention=0.1."
        )
    if "bound" in requirements and loss is None and first.metric not in (CUSTOM, *map(metric_name, LOSSES)):
        return f"The first claim is about {first.metric}, and no loss. Name it: --require {first.metric}=LIMIT."
    return None


def _is_built_in(loss: str) -> bool:
    from riskcert.protocol.catalogue import METRICS, metric_name

    return metric_name(loss) in METRICS


def _verify(archive: "Archive", arguments: argparse.Namespace) -> "Verification":
    from riskcert.cli.data import as_written, certified_rows, given_model
    from riskcert.cli.old_model import recorded_old_model
    from riskcert.estimators.finished_recipe import is_finished
    from riskcert.io.sources import check_labels
    from riskcert.io.sources.dataset import AS_WRITTEN, CLEANED
    from riskcert.methods.verifier import archive_level
    from riskcert.protocol.checking import FAILED, Level
    from riskcert.workflows.verify import CertifiedRows, Verification, verify_archive
    from riskcert.workflows.verify_finished import ONLY_CLEANED

    certificate, task = archive.certificate, archive.certificate.task
    if certificate.is_about_values:
        return values.verify(archive, arguments)
    if arguments.more:
        raise RiskcertError("--data takes several files only for a certificate about evaluation logs. Give one.")
    if arguments.model and (found := _why_not_certified(certificate, arguments.model)) is not None:
        return Verification(certificate, (archive_level(archive), Level("predictor", FAILED, found)))
    code = given_model(arguments)
    if certificate.recipe["parameters"].get("surrogate") is not None:
        return _verify_surrogate(archive, arguments, code)
    # A file that cannot be read is bad input; one that holds other values or labels fails the check.
    options = read_options(arguments)
    rows, written = (
        certified_rows(arguments.data, certificate, replace(options, in_pieces=is_finished(certificate.recipe))),
        as_written(arguments.data, certificate, options, labelled=True),
    )

    def verified(cells: str) -> Verification:
        against, other = None, None
        if any(claim.metric == "difference" for claim in certificate.claims):
            against, other = recorded_old_model(certificate, arguments.data, rows, arguments, cells)

        def data() -> CertifiedRows:
            if other:
                raise RiskcertError(other)
            y = check_labels(rows.y, task.labels) if task.is_classification and rows.y is not None else rows.y
            sampling = observe_again_arguments(rows)
            return CertifiedRows(rows.X, y, sampling.pop("groups"), rows.side, against, True, sampling, written=written)

        return verify_archive(archive, data, limits=not arguments.no_limits, code=code)

    if not arguments.against or "against_cells" in rows.reading:
        return verified(AS_WRITTEN)
    # An earlier release cleaned the old model's cells too.
    with contextlib.suppress(RiskcertError):
        if "data" not in (first := verified(AS_WRITTEN)).failed:
            return first
    second = verified(CLEANED)
    return replace(second, warnings=(*second.warnings, *[ONLY_CLEANED.format(who="the old model")] * second.ok))


def _why_not_certified(certificate: "Certificate", path: str) -> str | None:
    """What tells this file from the certified one, found without opening it as a model."""
    from riskcert.models.files import RUNS_CODE, digest_of
    from riskcert.report.models import finished_model

    pinned = finished_model(certificate.recipe)
    if pinned.get("kind") != "file":
        raise RiskcertError("This certificate is not about a model file. Leave out --model.")
    digest = digest_of(path, with_code=pinned.get("file_format") in RUNS_CODE)
    same = digest == pinned.get("digest")
    return None if same else f"{path} has the SHA-256 {digest}, but the certified file has {pinned.get('digest')}."


def _verify_surrogate(archive: "Archive", arguments: argparse.Namespace, code: dict[str, Any]) -> "Verification":
    from riskcert.cli.data import as_written, certified_rows, read_as_before, reading_of
    from riskcert.io.sources import check_labels
    from riskcert.report.scope import scope_sentences
    from riskcert.workflows.verify import CertifiedRows, verify_with_surrogate

    inner, options = archive.surrogate_archive(), read_options(arguments)
    if arguments.unlabelled is None or inner is None:
        raise RiskcertError(
            "This certificate rests on a surrogate. "
            "Give its labelled rows with --data, and the others with --unlabelled."
        )
    task, rows = inner.certificate.task, certified_rows(arguments.data, inner.certificate, options)
    outer, own = reading_of(archive.certificate), reading_of(inner.certificate)
    others, surrogate_rows = (
        read_as_before(arguments.unlabelled, one, options, labelled=False).X for one in (outer, own)
    )
    if archive.certificate.reading and scope_sentences(task, {**outer, "cells": None}) != scope_sentences(
        task, {**own, "cells": None}
    ):
        raise RiskcertError("The certificate's scope is not that of its surrogate. Get the original file.")

    def labelled() -> CertifiedRows:
        y = check_labels(rows.y, task.labels) if task.is_classification and rows.y is not None else rows.y
        return CertifiedRows(rows.X, y, subgroups=rows.side, read_as_recorded=True)

    written = as_written(arguments.unlabelled, archive.certificate, options, labelled=False)
    unlabelled = CertifiedRows(others, read_as_recorded=True, surrogate_rows=surrogate_rows, written=written)
    return verify_with_surrogate(archive, unlabelled, labelled, limits=not arguments.no_limits, code=code)
