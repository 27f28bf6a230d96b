"""Regression on a field: a formula and a table with a row for each site."""
