"""The versions of the libraries that a certificate's figures came from."""

import contextlib
import functools
import importlib.metadata
import platform
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from riskcert.protocol.certificate import Certificate

_DISTRIBUTIONS = {
    "sklearn": ("scikit-learn",),
    "xgboost": ("xgboost", "xgboost-cpu"),
    "mlflow": ("mlflow", "mlflow-skinny"),
}

_installed = functools.cache(importlib.metadata.version)


def versions_of(packages: Iterable[str]) -> dict[str, str]:
    """The versions of Python, of our own dependencies that compute, and of those of these that are installed."""
    versions = {"python": platform.python_version()}
    for package in ("riskcert", "numpy", "scipy", *sorted(packages)):
        for name in _DISTRIBUTIONS.get(package, (package,)):
            with contextlib.suppress(importlib.metadata.PackageNotFoundError, ValueError):
                versions[name] = _installed(name)
    return versions


def library_versions(estimator: Any, recipe: Mapping[str, Any]) -> dict[str, str]:
    """With the packages that a trained model comes from."""
    from riskcert.learners import recipes

    parts = [estimator, *estimator.get_params(deep=True).values()]
    modules = [type(part).__module__ for part in parts if hasattr(part, "get_params")]
    packages = {module.partition(".")[0] for module in modules} | {"sklearn"}
    if any("neural" in module or "pbb" in module for module in modules):
        packages |= {"torch", "transformers"} & set(sys.modules)
    return versions_of(packages | recipes.packages(recipe))


def changed_versions(certificate: Certificate) -> str:
    """The libraries whose versions differ from those recorded, in words; empty if none does."""
    recorded, now = certificate.versions, versions_of(certificate.versions.keys() - {"python"})
    return "; ".join(
        f"{name} was {was}, is now {now[name]}" for name, was in recorded.items() if now.get(name, was) != was
    )
