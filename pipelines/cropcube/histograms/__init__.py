"""Pixel counts by zone, year, band, step and bin: what yield forecasts learn from."""
