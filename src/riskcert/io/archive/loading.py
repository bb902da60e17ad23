"""From an archive to a fitted estimator."""

import os
from collections.abc import Mapping
from typing import Any

from riskcert.errors import ArchiveError, CodeNeededError, NotReproducibleError, RiskcertError
from riskcert.estimators.base import CertifiedEstimator, Fitted, library_versions
from riskcert.io.archive.contents import Archive, malformed, read_archive
from riskcert.io.archive.recipe_cost import check_recipe_cost
from riskcert.learners import recipes
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.fingerprint import Fingerprint
from riskcert.protocol.learner import Predictor
from riskcert.protocol.method import Method
from riskcert.protocol.sample import KeptRows


def load(path: str | os.PathLike[str], *, limits: bool = True, **code: Any) -> Any:
    """The fitted estimator in an archive. Loading checks that it is the saved one; `verify` checks its certificate.

    Code from outside scikit-learn and riskcert is not in the file. Pass it in under its parameter's name, as it
    was passed for fitting: `load(path, estimator=XGBClassifier())`. `limits=False` allows a very costly recipe.
    """
    archive = read_archive(path)
    certificate = archive.certificate
    if limits:
        check_recipe_cost(certificate.recipe)
    archive.check_unaltered()
    estimator, kept = recipe_estimator(certificate.recipe, code), archive.kept_rows()
    with malformed("recipe or message"):
        method = estimator.checked_method(certificate.task)
        with method.runtime.session(certificate.environment):
            predictor = stored_predictor(archive, kept, method)
            same = Fingerprint.of(predictor, method.runtime, kept).matches(archive.fingerprint)
        if not same:
            changes = changed_versions(certificate, estimator)
            cause = f"Libraries have changed: {changes}. Install the earlier versions" if changes else None
            raise NotReproducibleError(
                f"Rebuilt here, the model in {path} gives other predictions than when it was saved, so its certificate "
                f"does not cover it. {cause or 'Pass in the same code on the same kind of machine'}, or fit it again."
            )
        return estimator.adopt(certificate, Fitted.of(method, predictor, kept, archive.fingerprint))


def stored_predictor(archive: Archive, kept: KeptRows, method: Method) -> Predictor:
    """The predictor that ships: restored from the archive's weights, or else refitted on its rows."""
    message = archive.certificate.message
    if archive.fingerprint.weights:
        return method.runtime.restore(kept.setup, kept.picked, message, archive.fingerprint.weights)
    prepared = kept.prepared(method.runtime)
    return method.rebuild(prepared.setup, prepared.picked, message)


def recipe_estimator(recipe: Mapping[str, Any], code: Mapping[str, Any]) -> CertifiedEstimator:
    """The unfitted estimator that a recipe describes, with `code` standing for the parameters that it names."""
    described = recipe["parameters"]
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
                    f"The recipe's {name} uses {error!s:.80}, which is not part of scikit-learn or riskcert, and an "
                    f"archive carries no code. From Python, pass it in as for fitting: load(path, {name}=...) or "
                    f"verify(path, X, y, {name}=...)."
                ) from None
        estimator = recipes.construct(recipe["class"], parameters)
    if not isinstance(estimator, CertifiedEstimator):
        raise ArchiveError(f"The recipe's {recipe['class']} certifies nothing. Get the original file.")
    return estimator


def changed_versions(certificate: Certificate, estimator: CertifiedEstimator) -> str:
    """The libraries whose versions differ from those recorded, in words; empty if none does."""
    now = library_versions(estimator)
    return "; ".join(
        f"{name} was {version}, is now {now[name]}"
        for name, version in certificate.versions.items()
        if now.get(name, version) != version
    )
