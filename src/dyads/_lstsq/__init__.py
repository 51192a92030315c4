"""Least squares at any rank, and regression on top of it."""
