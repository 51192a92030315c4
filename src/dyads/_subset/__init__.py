"""Best-subset regression: least squares with at most k columns."""
