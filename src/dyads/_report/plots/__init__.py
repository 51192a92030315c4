"""Drawing each kind of chart with matplotlib. No drawing grows with the data."""
