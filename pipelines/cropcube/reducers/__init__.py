"""From the clear observations of a period to one value a pixel."""
