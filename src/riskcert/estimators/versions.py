"""The versions of the libraries that a certificate's figures came from."""

import contextlib
import functools
import importlib.metadata
import platform
import sys
from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator

from riskcert.learners import recipes
from riskcert.protocol.certificate import Certificate

_ALWAYS_RECORDED = ("riskcert", "numpy", "scipy", "scikit-learn")
_READERS = {
    "xgboost": ("xgboost", "xgboost-cpu"),
    "lightgbm": ("lightgbm",),
    "onnx": ("onnxruntime",),
    "skops": ("skops",),
}

_installed = functools.cache(importlib.metadata.version)


def library_versions(estimator: BaseEstimator, recipe: Mapping[str, Any]) -> dict[str, str]:
    """The versions of Python, of our own dependencies that compute, and of the packages that the model comes from."""
    parts = [estimator, *estimator.get_params(deep=True).values()]
    modules = [type(part).__module__ for part in parts if hasattr(part, "get_params")]
    packages = {module.partition(".")[0] for module in modules} - {"sklearn"}
    if any("neural" in module or "pbb" in module for module in modules):
        packages |= {"torch", "transformers"} & set(sys.modules)
    packages |= recipes.packages(recipe)
    packages |= {name for part in parts for name in _READERS.get(getattr(part, "file_format", None) or "", ())}
    versions = {"python": platform.python_version()}
    for package in (*_ALWAYS_RECORDED, *sorted(packages)):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = _installed(package)
    return versions


def changed_versions(certificate: Certificate, estimator: BaseEstimator) -> str:
    """The libraries whose versions differ from those recorded, in words; empty if none does."""
    recorded, now = certificate.versions, library_versions(estimator, certificate.recipe)
    return "; ".join(
        f"{name} was {was}, is now {now[name]}" for name, was in recorded.items() if now.get(name, was) != was
    )
