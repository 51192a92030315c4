"""Rows in a Dask collection."""
