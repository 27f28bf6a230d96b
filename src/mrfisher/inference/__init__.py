"""Questions about one field: its normalising constant, marginals, likeliest state and draws."""
