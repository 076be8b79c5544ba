"""Where things are: areas, grids, tiles and masks."""
