"""Samplers that keep one label in each bit lane of a 256-bit word.

They serve models whose terms are unweighted Agreements and Counts. Every probability is exact to
64 bits, and no two lanes share a random bit that decides a move.
"""
