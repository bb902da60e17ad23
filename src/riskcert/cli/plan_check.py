"""Checks a plan: by itself, and against a certificate that is said to follow it."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from riskcert.cli import certify, fit, values
from riskcert.cli.gate import requirements_of
from riskcert.errors import RiskcertError
from riskcert.estimators.finished_recipe import is_finished, recipe_of
from riskcert.estimators.presets import LEARNERS
from riskcert.io.archive import Archive
from riskcert.io.archive.finished_models import read_recipe
from riskcert.io.archive.old_formats.finished_models import is_old as old_recipe
from riskcert.io.sources.dataset import CLEANED
from riskcert.protocol.catalogue import METRICS, metric_name
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.checking import FAILED, PASSED, Level
from riskcert.protocol.goal import Goal
from riskcert.protocol.parameters import check_between, check_choice, check_whole
from riskcert.report.scope import scope_sentences

_NAMED_BY_FILES = ("names", "old_model", "source")  # an auditor's copies of the logs may have other names


def check_without_data(planned: argparse.Namespace) -> None:
    requirements_of(planned)
    if planned.command == "certify" and values.is_about_values(planned):
        values.check_flags(planned)
    elif planned.target is None and not getattr(planned, "surrogate", None):
        raise RiskcertError('A plan must name what is predicted. Add a line such as target = "label".')
    elif planned.command == "fit":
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
    certificate = archive.certificate
    if certificate.lodged != planned.lodged:
        recorded = certificate.lodged or {}
        keys = sorted(
            key for key in recorded.keys() | planned.lodged.keys() if recorded.get(key) != planned.lodged.get(key)
        )
        cause = f"another plan, which differs in {', '.join(keys)}" if recorded else "no plan file"
        return Level("plan", FAILED, f"The certificate was issued under {cause}.")
    compared = _of_values if certificate.is_about_values else _of_certify if planned.command == "certify" else _of_fit
    try:
        same = compared(planned, archive)
    except RiskcertError as error:
        return Level("plan", FAILED, f"The plan cannot be run on these data: {error}")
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


def _of_fit(planned: argparse.Namespace, archive: Archive) -> dict[str, bool]:
    certificate = trained = archive.certificate
    job = fit.prepare(planned)
    delta = job.model.delta
    if getattr(planned, "unlabelled", None):  # the plan's learner is the surrogate, with half of δ
        if (inner := archive.surrogate_archive()) is None:
            raise RiskcertError("It uses unlabelled rows, and the certificate does not.")
        trained = inner.certificate
        job.model.set_params(delta=delta / 2)
    if planned.seed == "fresh":
        job.model.set_params(random_state=trained.recipe["parameters"]["random_state"])
    plan, _, data = job.model._planned(job.data.X, job.data.y, **job.options, like=trained)
    return {
        "recipe": plan.recipe == trained.recipe,
        "δ": trained is certificate
        or (certificate.delta, certificate.recipe["parameters"]["grid_size"]) == (delta, job.model.grid_size),
        "rules": certificate.rules.split == "by_digest",
        "requirements": plan.requirements == certificate.requirements,
        "declarations": plan.declarations == certificate.declarations,
        "rows": (data.digest, data.side_digest) == (trained.data_digest, trained.side_digest),
        "sampling": data.sampling == trained.sampling,
        "task": data.task == trained.task,
        "scope": scope_sentences(data.task, plan.reading) == certificate.scope(),
    }


def _of_values(planned: argparse.Namespace, archive: Archive) -> dict[str, bool]:
    def fixed(one: Certificate) -> dict[str, Any]:
        return {
            "recipe": {name: value for name, value in one.recipe["parameters"].items() if name not in _NAMED_BY_FILES},
            "requirements": one.requirements,
            "declarations": one.declarations,
            "rows": (one.data_digest, one.side_digest),
            "sampling": replace(one.sampling, fresh_key=None),
            "scope": one.scope(),
        }

    seed = archive.certificate.recipe["parameters"]["random_state"] if planned.seed == "fresh" else planned.seed
    own = fixed(values.issue(argparse.Namespace(**vars(planned) | {"seed": seed})))
    return {name: own[name] == value for name, value in fixed(archive.certificate).items()}


def _of_certify(planned: argparse.Namespace, archive: Archive) -> dict[str, bool]:
    certificate = archive.certificate
    if not is_finished(certificate.recipe):
        raise RiskcertError("It is for a finished model, and the certificate is not.")
    settings, record = read_recipe(certificate, {})
    if is_old := old_recipe(certificate.recipe):  # the release cleaned cells, and asked nothing
        planned = argparse.Namespace(**vars(planned) | {"cells": CLEANED, "independent": True, "against_is_weak": True})
        if planned.against and Path(planned.against).is_file() and certificate.task.classes:
            planned.against_classes = (
                planned.against_classes or planned.model_classes or list(map(str, certificate.task.classes))
            )
    table = certify.prepare(planned)
    plan, data, own = table.plan(), table.data, table.predictor.record
    seeded = replace(table.settings, **({"random_state": settings.random_state} if planned.seed == "fresh" else {}))
    recorded = {name: (certificate.reading or {}).get(name) for name in ("cells", "against_cells", "missing_text")}
    if is_old:  # its recipe left out the claims that follow from other settings, and `verify` has checked its rows
        settings = replace(
            settings.resolved(data.y, ()),
            surrogate=settings.surrogate and seeded.surrogate,
            old_model=settings.old_model and seeded.old_model,
        )
        same_model = (own.digest, own.meaning.classes) == (record.digest, record.meaning.classes)
    else:
        same_model = replace(own, name=record.name) == record  # a file is known by its contents
    return {
        "recipe": same_model and recipe_of(seeded, record) == recipe_of(settings, record),
        "requirements": plan.requirements == certificate.requirements,
        "declarations": plan.declarations == certificate.declarations,
        "rows": is_old
        or (data.digest, data.side_digest, replace(data.sampling, fresh_key=certificate.sampling.fresh_key))
        == (certificate.data_digest, certificate.side_digest, certificate.sampling),
        "task": (data.task.classes, data.task.subgroups) == (certificate.task.classes, certificate.task.subgroups),
        "scope": scope_sentences(data.task, {**(plan.reading or {}), **(recorded if is_old else {})})
        == certificate.scope(),
    }
