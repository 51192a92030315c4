"""Completion under a nuclear-norm penalty, with a proof of the global optimum."""
