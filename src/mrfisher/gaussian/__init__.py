"""Gaussian fields: sparse precision matrices, their bounds, draws and fits."""

from mrfisher.gaussian import network_verbs, verbs  # noqa: F401  They register themselves.
