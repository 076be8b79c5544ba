"""Sentinel-2 Level-2A."""

from cropcube_catalog.products.profile import Band, Product, Quality

BASELINE_SHIFT = 1000
"""What ESA adds to stored values from processing baseline 04.00 on."""

_KEYS = {
    "blue": ("B02", "blue"),
    "green": ("B03", "green"),
    "red": ("B04", "red"),
    "nir": ("B08", "nir"),
    "swir1": ("B11", "swir16"),
    "swir2": ("B12", "swir22"),
}

SENTINEL_2 = Product(
    name="sentinel-2",
    naming="sentinel-2",
    collections={
        "planetary-computer": ("sentinel-2-l2a",),
        "earth-search": ("sentinel-2-c1-l2a",),
    },
    resolution=10,
    # The newer encoding is the common one, since it holds negative reflectance apart from fill.
    bands={
        name: Band(
            assets=keys,
            dtype="uint16",
            scale=1e-4,
            offset=-0.1,
            fill=0,
            valid=(1, 65535 - BASELINE_SHIFT),  # leaves out saturation, and room for the shift
            unit="reflectance",
            quality="scl",
        )
        for name, keys in _KEYS.items()
    },
    qualities={
        "scl": Quality(
            assets=("SCL", "scl"),
            dtype="uint8",
            fill=(0,),
            values=(2, 4, 5, 6, 7),  # dark, vegetation, bare, water, unclassified
        )
    },
    platforms=("sentinel-2a", "sentinel-2b", "sentinel-2c", "sentinel-2d"),
)
