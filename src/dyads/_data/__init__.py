"""The user's table: its names, dates, gaps, categories and ids, and matching it to a model."""
