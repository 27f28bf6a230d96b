"""Samplers that keep one chain in each of 16 numeric lanes. They serve every field."""
