"""STAC in and out: product profiles, search, access to assets, and publishing."""
