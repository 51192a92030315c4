"""Searches that find a good subset quickly, and prove nothing."""
