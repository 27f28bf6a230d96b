"""Fisher information and Cramér-Rao bounds, from whichever engine serves."""
