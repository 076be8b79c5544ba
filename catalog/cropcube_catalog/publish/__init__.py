"""Results as a STAC 1.1 catalog."""
