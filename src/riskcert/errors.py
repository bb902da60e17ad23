"""The errors and warnings that riskcert raises. Each message names the cause and the remedy."""

import contextlib
import importlib
from collections.abc import Iterator
from types import ModuleType


class RiskcertError(ValueError):
    """Bad input or usage. The command prints the message alone and exits with status 2.

    Examples
    --------
    >>> from riskcert import RiskcertError
    >>> issubclass(RiskcertError, ValueError)
    True
    """


class ArchiveError(RiskcertError):
    """A file is not a whole riskcert archive, or is past a limit."""


class ImageSizeError(RiskcertError):
    """Images cannot be read until they are scaled to one size that fits in memory."""


class CodeNeededError(RiskcertError):
    """A recipe names code that an archive may not carry, and the caller has not passed it in."""


class NotReproducibleError(RiskcertError):
    """The same recipe and rows gave another predictor or other picks."""


class RoundingError(NotReproducibleError):
    """A figure differs from the stated one by no more than rounding on another machine could explain."""


class TargetNotMetError(RiskcertError):
    """No threshold or interval can be certified for the target. The command exits with status 1.

    Examples
    --------
    >>> from riskcert import TargetNotMetError, certify_predictions
    >>> try:
    ...     certify_predictions([0, 1] * 50, scores=[0.1, 0.9] * 50, threshold={"recall": 0.99})
    ... except TargetNotMetError as error:
    ...     print("The best target that could be met" in str(error))
    True
    """


class MissingExtraError(RiskcertError, ImportError):
    """An optional dependency is not installed."""


class RiskcertWarning(UserWarning):
    """Something that the reader of a certificate should know.

    Examples
    --------
    >>> from riskcert import RiskcertWarning
    >>> issubclass(RiskcertWarning, UserWarning)
    True
    """


class RevealsRowsWarning(RiskcertWarning):
    """A file that was just written holds rows of the data, or a model from which they can be read."""


@contextlib.contextmanager
def malformed(part: str) -> Iterator[None]:
    """Whatever a library raises on values from a file means that the file is at fault, so say that."""
    try:
        yield
    except RiskcertError:
        raise
    except Exception as error:
        raise ArchiveError(
            f"The archive's {part} cannot be used ({type(error).__name__}: {error!s:.200}). Get the original file."
        ) from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which comes with riskcert's '{extra}' extra. "
            f'Install it from the riskcert checkout: pip install ".[{extra}]"'
        ) from error
