"""Samplers on an NVIDIA GPU. Their update rules are the very functions that run on the CPU.

Nothing outside this package imports numba-cuda.
"""
