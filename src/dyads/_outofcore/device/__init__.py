"""Rows in a torch tensor or a CuPy array."""
