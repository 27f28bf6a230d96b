"""Compilation, vector words, random streams and execution: what every other layer stands on."""
