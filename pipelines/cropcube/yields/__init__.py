"""Yield forecasts from zone histograms or regional means."""
