"""What a job keeps on disk: Zarr stores, tile markers, COGs and small records."""
