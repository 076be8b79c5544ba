"""A simulated satellite archive in the providers' own formats, for demos, tests and benchmarks.

The files and items are shaped like the real ones and are labelled as simulated. The crops in
them are invented: accuracy measured here says nothing about accuracy on real land.
"""

from cropcube.simulate.labels import write_labels
from cropcube.simulate.landsat import simulate_landsat
from cropcube.simulate.modis import simulate_modis
from cropcube.simulate.region import Region
from cropcube.simulate.yields import simulate_yields

__all__ = ["Region", "simulate_landsat", "simulate_modis", "simulate_yields", "write_labels"]
