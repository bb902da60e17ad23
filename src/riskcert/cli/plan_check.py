"""Checks a plan: by itself, and against a certificate that is said to follow it."""

import argparse
import importlib

from riskcert.cli import values
from riskcert.cli.gate import requirements_of
from riskcert.errors import RiskcertError
from riskcert.estimators.presets import LEARNERS
from riskcert.io.archive import Archive
from riskcert.methods.issuing import model_of
from riskcert.protocol.catalogue import METRICS, metric_name
from riskcert.protocol.checking import FAILED, PASSED, Level
from riskcert.protocol.goal import Goal
from riskcert.protocol.parameters import check_between, check_choice, check_whole
from riskcert.report.scope import scope_sentences
from riskcert.workflows.surrogate import surrogate_in


def check_without_data(planned: argparse.Namespace) -> None:
    requirements_of(planned)
    if planned.command == "certify" and values.is_about_values(planned):
        return values.check_flags(planned)
    if planned.target is None and not getattr(planned, "surrogate", None):
        raise RiskcertError('A plan must name what is predicted. Add a line such as target = "label".')
    if planned.command == "fit":
        check_choice("learner", planned.learner, LEARNERS)
        check_between("prior", planned.prior or 0, 0, 1)
    elif not (planned.model or planned.predictions or planned.scores):
        raise RiskcertError("A plan for certify needs model, predictions or scores.")
    for name in planned.claim or ():
        check_choice("Each claim", metric_name(name), METRICS)
    check_between("delta", 0.01 if planned.delta is None else planned.delta, 0, 1, with_low=False)
    check_whole("grid_size", planned.grid_size, 1, optional=True)
    if (planned.gap or "gap" in [*(planned.claim or ()), *requirements_of(planned)]) and not planned.by:
        raise RiskcertError('A gap is between subgroups. Add a line such as by = ["sex"].')
    target = dict([planned.threshold]) if planned.threshold and planned.threshold[0] != "bound" else None
    Goal(threshold=target, abstain=planned.abstain, interval=planned.interval, sets=planned.sets).target()


def plan_level(planned: argparse.Namespace, archive: Archive) -> Level:
    """Work out what the plan would do with these data. A digest in the archive proves nothing by itself."""
    certificate = trained = archive.certificate
    if certificate.lodged != planned.lodged:
        recorded = certificate.lodged or {}
        keys = sorted(
            key for key in recorded.keys() | planned.lodged.keys() if recorded.get(key) != planned.lodged.get(key)
        )
        cause = f"another plan, which differs in {', '.join(keys)}" if recorded else "no plan file"
        return Level("plan", FAILED, f"The certificate was issued under {cause}.")
    if certificate.is_about_values:
        return values.plan_level(planned, certificate)
    try:
        job = importlib.import_module(f"riskcert.cli.{planned.command}").prepare(planned)
        delta = job.model.delta
        if getattr(planned, "unlabelled", None):  # the plan's learner is the surrogate, with half of δ
            if (inner := surrogate_in(archive)) is None:
                raise RiskcertError("It uses unlabelled rows, and the certificate does not.")
            trained = inner.certificate
            job.model.set_params(delta=delta / 2)
        if planned.seed == "fresh":
            job.model.set_params(random_state=trained.recipe["parameters"]["random_state"])
        if getattr(planned, "model", None):  # a file is known by its contents
            job.model.estimator.name = (model_of(certificate.recipe) or {}).get("parameters", {}).get("name")
        plan, _, data = job.model._planned(job.data.X, job.data.y, **job.options)
    except RiskcertError as error:
        return Level("plan", FAILED, f"The plan cannot be run on these data: {error}")
    same = {
        "recipe": plan.recipe == trained.recipe,
        "δ": trained is certificate
        or (certificate.delta, certificate.recipe["parameters"]["grid_size"]) == (delta, job.model.grid_size),
        "rules": certificate.rules.split == "by_digest",
        "requirements": plan.requirements == certificate.requirements,
        "declarations": plan.declarations == certificate.declarations,
        "rows": (data.digest, data.side_digest) == (trained.data_digest, trained.side_digest),
        "task": data.task == trained.task,
        "scope": scope_sentences(data.task, plan.reading) == certificate.scope(),
    }
    if differing := [name for name, equal in same.items() if not equal]:
        release = certificate.versions.get("riskcert")
        return Level(
            "plan",
            FAILED,
            f"The plan gives another {' and '.join(differing)}. The certificate is from riskcert {release}.",
        )
    fresh = " Its seed is said to be fresh, which no replay can show." * (planned.seed == "fresh")
    return Level(
        "plan", PASSED, f"The certificate is exactly the plan with the digest {certificate.plan_digest}.{fresh}"
    )
