"""The singular value decomposition, its terms one by one, and low-rank approximation."""
