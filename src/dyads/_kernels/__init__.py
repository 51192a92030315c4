"""Compiled loops and the threads that run them.

Only ``threads`` imports without numba. Callers import the other modules at their first large
product, so that small problems never load the compiler.
"""
