"""The digests by which a trained model's recipe pins user code and fitted parts."""

from typing import Any

from riskcert.learners.fitted import fitted_parts
from riskcert.models import references
from riskcert.models.identity import WALK


def state_digest(value: Any) -> str:
    """Pin a fitted model, a function or a callable object by a SHA-256 digest of what it is.

    The digest covers the numbers and texts that the object holds, a booster's trees, a module's weights, the model
    files that it names, and a function's source text and what it closes over. It leaves out what predicting changes,
    such as counters and caches, and it is the same after pickling and unpickling.
    """
    (digests := WALK.get()()).of(value, frozenset(), 1)  # first, since it imports what `fitted_parts` looks into
    # Code of other packages is known by its name alone, but the models that it refers to count.
    digest = digests.of([value, fitted_parts(value, scratch=False)], frozenset(), 0)
    return digests.result(digest.hex())


def holdings_digest(estimator: Any) -> str:
    """Pin what an unfitted estimator holds besides its parameters: attributes, model files and fitted models.

    Unlike `state_digest` it leaves out the estimator's code, so it outlasts an upgrade of that.
    """
    digests, parameters = WALK.get()(), estimator.get_params(deep=False)
    digests.of(estimator, frozenset(), 0)  # to find the files
    held = {
        name: part for name, part in references.attributes(estimator, scratch=False).items() if name not in parameters
    }
    return state_digest([held, sorted(digests.files), fitted_parts(estimator, scratch=False)])
