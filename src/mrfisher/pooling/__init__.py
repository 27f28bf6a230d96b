"""Independent data sets, each with its own model, that share the parameters of the same name."""

from mrfisher.pooling import verbs  # noqa: F401  It registers itself.
