"""Moments with their errors, and the judgement of Markov chains."""
