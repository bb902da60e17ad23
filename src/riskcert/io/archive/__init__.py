"""The archive: one zip with the certificate and the arrays that rebuild the predictor."""

from riskcert.io.archive.contents import Archive, read_archive, save
from riskcert.io.archive.loading import load, recipe_estimator

__all__ = ["Archive", "load", "read_archive", "recipe_estimator", "save"]
