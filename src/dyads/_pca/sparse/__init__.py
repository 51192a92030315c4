"""Components with few non-zero loadings."""
