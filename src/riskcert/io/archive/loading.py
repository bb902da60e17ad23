"""From an archive to a fitted estimator. The model libraries are imported only once a model is asked for."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.data.rows import Rows
from riskcert.errors import ArchiveError, CodeNeededError, NotReproducibleError, RiskcertError, malformed
from riskcert.io.archive import stored_rows
from riskcert.io.archive.contents import Archive, read_archive
from riskcert.io.archive.recipe_cost import check_recipe_cost
from riskcert.methods.fingerprint import Fingerprint, probe_outputs
from riskcert.methods.issuing import Shipped, model_of
from riskcert.methods.sample import KeptRows
from riskcert.methods.seen_rows import SeenRows
from riskcert.methods.verifier import stored_predictor
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.learner import Setup

if TYPE_CHECKING:
    from riskcert.estimators.base import CertifiedEstimator

_MODEL = {"estimator", "model"}  # either name passes a finished model in


def load(path: str | os.PathLike[str], *, limits: bool = True, **code: Any) -> Any:
    """The fitted estimator in an archive. Loading checks that it is the saved one; `verify` checks its certificate.

    Parameters
    ----------
    path : str or path
    limits : bool
        False allows a very costly recipe, from a file that you trust.
    **code
        What the file cannot hold, such as your own function or network, under its parameter's name and as it was
        passed for fitting: `load(path, estimator=pipeline)`.

    Returns
    -------
    The fitted estimator, with `certificate_` and `predict`.

    Raises
    ------
    RiskcertError
        If the file is damaged or holds no model, code is missing or is not the certified code, or the model
        predicts otherwise here.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from riskcert import P2LClassifier, load, save
    >>> X, y = load_wine(return_X_y=True)
    >>> save(P2LClassifier().fit(X, y), "wine.riskcert")
    >>> load("wine.riskcert").predict(X[:2]).tolist()
    [0, 0]
    """
    return restored(read_archive(path), limits=limits, code=code)


def restored(archive: Archive, *, limits: bool = True, code: Mapping[str, Any] | None = None) -> Any:
    from riskcert.estimators import designs
    from riskcert.estimators.versions import changed_versions

    certificate = archive.certificate
    if limits:
        check_recipe_cost(certificate.recipe)
    archive.check_unaltered()
    if designs.is_design(certificate):
        return designs.restored_design(certificate, code or {})
    if (
        archive.is_certificate_only
        and (model_of(certificate.recipe) or {}).get("parameters", {}).get("kind") == "predictions"
    ):
        return reader_of_predictions(certificate)
    stored, kept = archive.fingerprint, archive.kept_rows()
    if stored.digest_with(model_of(certificate.recipe), certificate.rules) != certificate.predictor_digest:
        raise ArchiveError(
            "The predictor in the archive is not the one that its certificate names. Get the original file."
        )
    estimator = recipe_estimator(certificate.recipe, code or {})
    with malformed("recipe or message"):
        method = estimator.checked_method(certificate.task)
        with method.runtime.session(certificate.environment):
            predictor = stored_predictor(archive, kept, method)
            same = replace(
                stored, outputs=probe_outputs(predictor, method.runtime, kept, bool(stored.weights))
            ).matches(stored)
        if not same:
            changes = changed_versions(certificate, estimator)
            cause = f"Libraries have changed: {changes}. Install the earlier versions" if changes else None
            raise NotReproducibleError(
                "Rebuilt here, the model gives other predictions than when it was saved, so its certificate "
                f"does not cover it. {cause or 'Pass in the same code on the same kind of machine'}, or fit it again."
            )
        shipped, seen = Shipped.of(method, predictor, certificate.claims, kept, stored), archive.seen
    if seen is None and method.learns and len(kept.data_rows):  # an older archive has only the rows themselves
        seen = SeenRows.of(kept.data_rows.X, representative=not len(kept.picked))
    return estimator.adopt(certificate, replace(shipped, seen=seen, reveals=archive.reveals * archive.is_exported))


def recipe_estimator(recipe: Mapping[str, Any], code: Mapping[str, Any]) -> "CertifiedEstimator":
    """The unfitted estimator that a recipe describes, with `code` standing for the parameters that it names."""
    from riskcert.estimators.base import CertifiedEstimator
    from riskcert.io.model_files import open_model_file
    from riskcert.learners import recipes

    described = recipe["parameters"]
    if "external" in recipe:
        return _own_scheme(recipe, code)
    if recipe["class"] in ("riskcert.FinishedClassifier", "riskcert.FinishedRegressor") and code.keys() & _MODEL:
        estimator: Any = recipe_estimator(recipe, {name: code[name] for name in code.keys() - _MODEL})
        given = next(code[name] for name in _MODEL if name in code)
        estimator.estimator.attach(open_model_file(given) if isinstance(given, str | os.PathLike) else given)
        return estimator
    for name, value in code.items():
        if name not in described:
            raise RiskcertError(f"The recipe has no parameter {name!r}. Pass code by its name, such as estimator=.")
        if not recipes.same_code(described[name], recipes.describe(value)):
            raise CodeNeededError(
                f"The {name} passed in is not the one in the recipe. Pass the same code with the same parameters: "
                f"{described[name]!s:.600}"
            )
    parameters = dict(code)
    with malformed("recipe"):
        for name in described.keys() - code.keys():
            try:
                parameters[name] = recipes.build(described[name])
            except CodeNeededError as error:
                raise CodeNeededError(
                    f"The recipe's {name} uses {getattr(error, 'reason', error)!s:.300}. From Python, pass it in as "
                    f"for fitting: load(path, {name}=...) or verify(path, X, y, {name}=...)."
                ) from None
        estimator = recipes.construct(recipe["class"], parameters)
    if not isinstance(estimator, CertifiedEstimator):
        raise ArchiveError(f"The recipe's {recipe['class']} certifies nothing. Get the original file.")
    return estimator


def _own_scheme(recipe: Mapping[str, Any], code: Mapping[str, Any]) -> "CertifiedEstimator":
    """A user's own estimator. Its class and any code among its parameters are passed in, and the rest are recorded."""
    from riskcert.estimators.base import CertifiedEstimator
    from riskcert.learners import recipes

    needed = CodeNeededError(
        f"This model is your own {recipe['external']:.80}. From Python, pass it in as it was made for fitting: "
        "load(path, scheme=...) or verify(path, X, y, scheme=...)."
    )
    given = code.get("scheme", code.get("estimator"))
    kind = given if isinstance(given, type) else type(given)
    if not issubclass(kind, CertifiedEstimator):
        raise needed
    with malformed("recipe"):
        estimator = kind(
            **{
                name: getattr(given, name, None) if recipes.needs_code(value) else recipes.build(value)
                for name, value in recipe["parameters"].items()
            }
        )
    if not recipes.same_code(recipe, recipes.describe(estimator)):
        raise needed
    return estimator


def reader_of_predictions(certificate: Certificate) -> Any:
    """A certificate of predictions needs nothing beside itself."""
    from riskcert.learners import recipes

    estimator = None if recipes.needs_code(certificate.recipe) else recipes.build(certificate.recipe)
    if getattr(getattr(estimator, "estimator", None), "kind", None) != "predictions" or estimator is None:
        raise RiskcertError(
            "Only a certificate of predictions with a built-in loss is saved by itself. Pass the fitted model."
        )
    task, method = certificate.task, estimator.checked_method(certificate.task)
    y = np.empty(0, dtype=np.int64 if task.is_classification else np.float64)
    none = Rows(np.empty((0, *task.layout.shape), task.layout.dtype), y, np.empty(0, np.int64), np.empty(0, np.uint64))
    kept = stored_rows.without_rows(KeptRows(Setup(task, 0, certificate.groups or certificate.rows, none, none), none))
    predictor = method.runtime.start(kept.setup)
    return estimator.adopt(
        certificate,
        Shipped.of(method, predictor, certificate.claims, kept, Fingerprint.of(predictor, method.runtime, kept)),
    )
