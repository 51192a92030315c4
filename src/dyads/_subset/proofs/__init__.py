"""Enumeration, and branch and bound: the searches that give a lower bound."""
