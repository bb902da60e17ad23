"""Formats 1 and 2 knew a user's function by an outline of its bytecode, and not by its source text."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any, ParamSpec, TypeVar

from riskcert.models import references
from riskcert.models.identity import WALK, Digests, Unrepeatable, file_or_text

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _ByOutline(Digests):
    def code(self, function: FunctionType) -> list[Any]:
        return _outline(function)

    def variables(self, function: FunctionType) -> dict[str, Any]:
        return references.variables(function, scratch=False)

    def certified(self, value: Any, certificate: Any) -> list[Any]:
        self.result = Unrepeatable
        return []

    def hidden_state(self, value: Any) -> list[Any]:
        return []


@contextlib.contextmanager
def _walking(walk: type[Digests]) -> Iterator[None]:
    token = WALK.set(walk)
    try:
        yield
    finally:
        WALK.reset(token)


def with_its_digests(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function whose first argument is an archive or a certificate: it digests code as that one's release did."""

    @functools.wraps(function)
    def wrapped(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        certificate: Any = getattr(arguments[0], "certificate", arguments[0])
        with _walking(Digests if certificate.rules.source_digests else _ByOutline):
            return function(*arguments, **options)

    return wrapped


def model_digest(model: Any) -> str:
    from riskcert.learners.pinning import state_digest

    with _walking(_ByOutline):
        return state_digest(model)


def is_known_by_outputs(certificate: Any, code: Iterable[Any]) -> bool:
    """Whether the code that is passed in for this certificate holds a riskcert model, of which it has no digest."""
    return not certificate.rules.source_digests and any(isinstance(model_digest(one), Unrepeatable) for one in code)


def journal_digest(function: Any) -> str:
    modules = [one for one in list(sys.modules.values()) if isinstance(one, ModuleType) and vars(one).get("__file__")]
    local = frozenset(map(references.package_of, filter(references.is_local, modules)))
    return model_digest(function) + _ByOutline().of(function, local, 0).hex()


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
