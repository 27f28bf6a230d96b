"""Gaussian fields that are seen through counts or noise, and those that sum to zero."""

from mrfisher.gaussian.latent import verbs  # noqa: F401  It registers itself.
