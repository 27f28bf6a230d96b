"""Terms, models (no parameter values) and fields (a model at given values)."""
