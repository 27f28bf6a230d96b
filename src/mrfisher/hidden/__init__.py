"""Fields that are seen through noise: their bounds, their fits, and segmentation."""

from mrfisher.hidden import verbs  # noqa: F401  It registers itself.
