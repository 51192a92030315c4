"""Variational Bayes, for noisy data."""
