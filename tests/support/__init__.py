"""Constructions and oracles that the tests of several folders share."""
