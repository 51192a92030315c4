"""Low rank plus a few corrupted cells."""
