"""Searching a static catalog through a stac-geoparquet index.

The item JSON is the record. The index is compared with it before each use, and mended.
"""
