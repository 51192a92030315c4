"""Linear regression: a least-squares fit with its statistics."""
