"""The sparse Cholesky factorisation that all Gaussian code uses."""
