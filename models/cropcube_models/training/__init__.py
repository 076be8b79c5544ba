"""Training a network on labelled rasters."""
