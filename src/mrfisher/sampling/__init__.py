"""Markov chain samplers, and the one driver that runs them."""
