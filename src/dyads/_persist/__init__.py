"""Saved models: the file, its description, and the upgrades of earlier formats."""
