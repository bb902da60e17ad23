"""From an archive to a fitted estimator."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from riskcert.errors import ArchiveError, CodeNeededError, NotReproducibleError, RiskcertError, malformed
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.versions import changed_versions
from riskcert.io.archive.contents import Archive, read_archive
from riskcert.io.archive.recipe_cost import check_recipe_cost
from riskcert.io.model_files import open_model_file
from riskcert.learners import recipes
from riskcert.methods.fingerprint import probe_outputs
from riskcert.methods.issuing import Shipped, model_of
from riskcert.methods.verifier import stored_predictor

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
        If the file is damaged, code is missing or is not the certified code, or the model predicts otherwise here.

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
    certificate = archive.certificate
    if limits:
        check_recipe_cost(certificate.recipe)
    archive.check_unaltered()
    stored = archive.fingerprint
    if stored.digest_with(model_of(certificate.recipe), certificate.rules) != certificate.predictor_digest:
        raise ArchiveError(
            "The predictor in the archive is not the one that its certificate names. Get the original file."
        )
    estimator, kept = recipe_estimator(certificate.recipe, code or {}), archive.kept_rows()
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
        return estimator.adopt(certificate, Shipped.of(method, predictor, certificate.claims, kept, stored))


def recipe_estimator(recipe: Mapping[str, Any], code: Mapping[str, Any]) -> CertifiedEstimator:
    """The unfitted estimator that a recipe describes, with `code` standing for the parameters that it names."""
    described = recipe["parameters"]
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
