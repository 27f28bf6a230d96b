"""Fields that are seen through noise: their bounds, their fits, and segmentation."""
