"""From an archive to a fitted estimator. The model libraries are imported only once a model is asked for."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from riskcert.errors import (
    ArchiveError,
    CodeNeededError,
    NotReproducibleError,
    RiskcertError,
    RiskcertWarning,
    malformed,
)
from riskcert.estimators.finished_recipe import PREDICTIONS, is_finished
from riskcert.io.archive.contents import Archive, read_archive
from riskcert.io.archive.old_formats.code_digests import is_known_by_outputs, with_its_digests
from riskcert.io.archive.recipe_cost import check_recipe_cost
from riskcert.methods.fingerprint import probe_outputs
from riskcert.methods.issuing import Shipped, model_of
from riskcert.methods.seen_rows import SeenRows
from riskcert.methods.verifier import stored_predictor

if TYPE_CHECKING:
    from riskcert.estimators.base import CertifiedEstimator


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


@with_its_digests
def restored(archive: Archive, *, limits: bool = True, code: Mapping[str, Any] | None = None) -> Any:
    from riskcert.estimators import designs
    from riskcert.estimators.versions import changed_versions

    certificate = archive.certificate
    if limits:
        check_recipe_cost(certificate.recipe)
    archive.check_unaltered()
    if is_known_by_outputs(certificate, (code or {}).values()):
        warnings.warn(
            "An earlier release wrote this archive, so the riskcert model in what you pass is checked only by its "
            "outputs on a few rows. `verify` checks it on all of them.",
            RiskcertWarning,
            stacklevel=4,
        )
    if designs.is_design(certificate):
        return designs.restored_design(certificate, code or {})
    if is_finished(certificate.recipe):
        from riskcert.io.archive.finished_models import from_archive

        model = from_archive(archive, code or {})
        if archive.rows is None and model.predictor_.call is None and model.predictor_.record.kind != PREDICTIONS:
            archive.kept_rows()  # which says that the file holds no model
        return model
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
            changes = changed_versions(certificate)
            cause = f"Libraries have changed: {changes}. Install the earlier versions" if changes else None
            raise NotReproducibleError(
                "Rebuilt here, the model gives other predictions than when it was saved, so its certificate "
                f"does not cover it. {cause or 'Pass in the same code on the same kind of machine'}, or fit it again."
            )
        shipped, seen = Shipped.of(method, predictor, certificate.claims, kept, stored), archive.seen
    if seen is None and len(kept.data_rows):  # an older archive has only the rows themselves
        seen = SeenRows.of(kept.data_rows.X, representative=not len(kept.picked))
    return estimator.adopt(certificate, replace(shipped, seen=seen, reveals=archive.reveals * archive.is_exported))


def recipe_estimator(recipe: Mapping[str, Any], code: Mapping[str, Any]) -> "CertifiedEstimator":
    """The unfitted estimator that a recipe describes, with `code` standing for the parameters that it names."""
    from riskcert.estimators.base import CertifiedEstimator
    from riskcert.learners import recipes

    if "external" in recipe:
        return _own_scheme(recipe, code)
    with malformed("recipe"):
        estimator = recipes.construct(recipe["class"], built_parameters(recipe["parameters"], code))
    if not isinstance(estimator, CertifiedEstimator):
        raise ArchiveError(f"The recipe's {recipe['class']} certifies nothing. Get the original file.")
    return estimator


def built_parameters(described: Mapping[str, Any], code: Mapping[str, Any]) -> dict[str, Any]:
    from riskcert.learners import recipes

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
    return parameters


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
