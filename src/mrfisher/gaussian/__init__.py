"""Gaussian fields: sparse precision matrices, their bounds, draws and fits."""
