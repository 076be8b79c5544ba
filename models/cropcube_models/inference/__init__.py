"""Running a trained network over rasters, window by window."""
