"""Exact moments by summing out one site at a time, for any model of small treewidth."""
