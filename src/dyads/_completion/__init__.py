"""Matrix completion: the rank problem with gaps."""
