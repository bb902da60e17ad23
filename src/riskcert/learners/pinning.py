"""The digests by which a trained model's recipe pins user code and fitted parts."""

from collections.abc import Iterator
from types import FunctionType
from typing import Any

from riskcert.learners.fitted import fitted_parts
from riskcert.models import references
from riskcert.models.identity import Digests, file_or_text, local_packages


class _ByOutline(Digests):
    def code(self, function: FunctionType) -> list[Any]:
        return _outline(function)

    def hidden_state(self, value: Any) -> list[Any]:
        return []


def state_digest(value: Any) -> str:
    """Pin a model by a digest of what it is.

    The digest covers the numbers and texts that the object holds, a booster's trees, a module's weights, the model
    files that it names, and what a function closes over. It leaves out what predicting changes, such as counters and
    caches, and it is the same after pickling and unpickling.

    Parameters
    ----------
    value : object
        A fitted model, a function or a callable object.

    Returns
    -------
    str
        SHA-256, in hexadecimal.

    Examples
    --------
    >>> def above(threshold):
    ...     return lambda X: X[:, 0] > threshold
    >>> state_digest(above(1)) == state_digest(above(1)), state_digest(above(1)) == state_digest(above(2))
    (True, False)
    """
    # Code of other packages is known by its name alone, but the models that it refers to count.
    return _ByOutline().of([value, fitted_parts(value, scratch=False)], frozenset(), 0).hex()


def local_digest(value: Any) -> str:
    """Like `state_digest`, but it follows all code that is not installed, so it holds for this machine only."""
    return state_digest(value) + _ByOutline().of(value, local_packages(), 0).hex()


def holdings_digest(estimator: Any) -> str:
    """Pin what an unfitted estimator holds besides its parameters: attributes, model files and fitted models.

    Unlike `state_digest` it leaves out the estimator's code, so it outlasts an upgrade of that.

    Parameters
    ----------
    estimator : object
        Anything with `get_params`.

    Returns
    -------
    str
        SHA-256, in hexadecimal.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> holdings_digest(SVC(C=1)) == holdings_digest(SVC(C=2))
    True
    """
    digests, parameters = _ByOutline(), estimator.get_params(deep=False)
    digests.of(estimator, frozenset(), 0)  # to find the files
    held = {
        name: part for name, part in references.attributes(estimator, scratch=False).items() if name not in parameters
    }
    return state_digest([held, sorted(digests.files), fitted_parts(estimator, scratch=False)])


def _outline(function: FunctionType) -> list[Any]:
    """A function's constants, operators and method names. Unlike its bytecode, they outlast a version of Python."""
    outline: list[Any] = []
    steps = list(references.instructions(function.__code__))
    for step, following in zip(steps, [*steps[1:], steps[0]], strict=True):
        if step.opname in ("LOAD_CONST", "RETURN_CONST", "LOAD_SMALL_INT") and following.opname != "CALL_KW":
            outline.extend(file_or_text(atom) for atom in _atoms(step.argval))
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "COMPARE_OP"):
            outline.append(step.argval)
        elif step.opname in ("BINARY_OP", "UNARY_NEGATIVE", "UNARY_INVERT") and step.argrepr != "[]":
            outline.append(step.argrepr or step.opname)
    return outline


def _atoms(constant: Any) -> Iterator[Any]:
    if isinstance(constant, slice):
        constant = (constant.start, constant.stop, constant.step)
    if isinstance(constant, tuple | frozenset):
        for item in constant if isinstance(constant, tuple) else sorted(constant, key=repr):
            yield from _atoms(item)
    elif isinstance(constant, int | float | str):
        yield constant
