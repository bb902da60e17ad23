"""The user's own code inside a stored model. The file holds its digest, and whoever loads passes it in again."""

import functools
import inspect
from typing import Any

import joblib

from riskcert.errors import CodeNeededError
from riskcert.learners.pinning import state_digest


class OutsideParts:
    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts

    @functools.cached_property
    def _by_digest(self) -> dict[str, Any]:
        # Two parts that share a digest could be mistaken for each other, so neither stands for it.
        found: dict[str, Any] = {}
        for part in self.parts:
            digest = state_digest(part)
            found[digest] = part if _same(found.get(digest, part), part) else None
        return found

    def digest_of(self, value: Any) -> str | None:
        """The digest that stands for `value`, if it is one of the parts or an unchanged copy of one."""
        if not any(type(part) is type(value) for part in self.parts):
            return None
        digest = state_digest(value)
        return digest if _same(self._by_digest.get(digest), value) else None

    def named(self, digest: str) -> Any:
        if self._by_digest.get(digest) is None:
            raise CodeNeededError(
                "The stored model uses code that is not part of it. Pass in the estimator that it was fitted with."
            )
        return self._by_digest[digest]


def _same(first: Any, second: Any) -> bool:
    """A digest leaves some state out, so a copy must be shown to have learnt nothing at all."""
    if first is second:
        return True
    if type(first) is not type(second) or inspect.isfunction(first):
        return False
    try:
        return bool(joblib.hash(first) == joblib.hash(second))
    except Exception:  # it cannot be pickled
        return False
