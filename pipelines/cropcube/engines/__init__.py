"""Running tile tasks: one runner, and the Dask, Ray and thread pools behind it."""
