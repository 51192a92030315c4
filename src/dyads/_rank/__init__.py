"""The choice of rank."""
