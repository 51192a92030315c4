"""From a file, or any other input, to a Table."""
