"""Fitting the dynamic model by maximum likelihood."""
