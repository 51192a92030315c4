"""What every result offers: summary, tables, JSON, plots to draw, use on new rows, stored form."""
