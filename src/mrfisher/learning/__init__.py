"""Models that come from data or from a field: structure, log-linear forms, and CRFs."""
