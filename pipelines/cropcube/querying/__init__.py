"""Reading the data that a search of a catalog has found."""
