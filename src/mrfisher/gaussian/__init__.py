"""Gaussian fields: sparse precision matrices, their bounds, draws and fits."""

from mrfisher.gaussian import verbs  # noqa: F401  It registers itself.
