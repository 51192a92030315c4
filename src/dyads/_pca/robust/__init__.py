"""Components that outlying rows do not shape."""
