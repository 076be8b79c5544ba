"""Pixels from files onto a grid: TIFF blocks, index maps, cloud masks and resampling."""
