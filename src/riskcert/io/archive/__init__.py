"""The archive: one zip with a certificate and, where there is a model, the arrays that rebuild it."""

from riskcert.io.archive.contents import Archive, read_archive
from riskcert.io.archive.loading import load, recipe_estimator
from riskcert.io.archive.saving import save

__all__ = ["Archive", "load", "read_archive", "recipe_estimator", "save"]
