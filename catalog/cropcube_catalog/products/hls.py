"""Harmonized Landsat and Sentinel-2, version 2.0: L30 and S30 together."""

from cropcube_catalog.products.profile import Band, Product, Quality

_L30_KEYS = {
    "blue": "B02",
    "green": "B03",
    "red": "B04",
    "nir": "B05",
    "swir1": "B06",
    "swir2": "B07",
}

HLS = Product(
    name="hls",
    naming="hls",
    collections={
        "planetary-computer": ("hls2-l30", "hls2-s30"),
        "nasa-lpcloud": ("HLSL30_2.0", "HLSS30_2.0"),
    },
    resolution=30,
    bands={
        name: Band(
            assets=(key,),
            dtype="int16",
            scale=1e-4,
            fill=-9999,
            unit="reflectance",
            quality="fmask",
        )
        for name, key in _L30_KEYS.items()
    },
    qualities={
        "fmask": Quality(
            assets=("Fmask",),
            dtype="uint8",
            fill=(255,),
            unset_bits=(1, 2, 3, 4),  # cloud, next to cloud or shadow, shadow, snow
        )
    },
    platforms=("l30", "s30"),
    # S30 has B05 to B07 too, but they are its red edge.
    platform_assets={"s30": {"nir": ("B8A",), "swir1": ("B11",), "swir2": ("B12",)}},
)
