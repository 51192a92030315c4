"""Rows that are read from a file, a block at a time."""
