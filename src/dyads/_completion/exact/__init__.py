"""Least squares on the observed cells, for data without noise."""
