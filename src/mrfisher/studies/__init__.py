"""Questions that take many bounds or fits to answer."""
