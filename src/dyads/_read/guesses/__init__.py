"""What a file holds among its numbers that is not data: ids, totals, and codes for gaps."""
