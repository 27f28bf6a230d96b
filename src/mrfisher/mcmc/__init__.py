"""The driver of Markov chains: burn-in, the test of mixing, errors and stopping."""
