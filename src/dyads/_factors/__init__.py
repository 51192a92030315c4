"""Static and dynamic factor models of time series."""
