"""Landsat 4 to 9, Collection 2 Level-2."""

from cropcube_catalog.products.profile import Band, Product, Quality

_KEYS = {
    "blue": "blue",
    "green": "green",
    "red": "red",
    "nir": "nir08",
    "swir1": "swir16",
    "swir2": "swir22",
}
# Landsat 8 put a coastal band first, which moved the others up by one.
_TM_FILES = ("SR_B1", "SR_B2", "SR_B3", "SR_B4", "SR_B5", "SR_B7")
_OLI_FILES = ("SR_B2", "SR_B3", "SR_B4", "SR_B5", "SR_B6", "SR_B7")
_FILES = {4: _TM_FILES, 5: _TM_FILES, 7: _TM_FILES, 8: _OLI_FILES, 9: _OLI_FILES}

LANDSAT = Product(
    name="landsat",
    naming="landsat",
    collections={
        "planetary-computer": ("landsat-c2-l2",),
        "earth-search": ("landsat-c2-l2",),
        "usgs-landsatlook": ("landsat-c2l2-sr",),
    },
    resolution=30,
    bands={
        **{
            name: Band(
                assets=(key,),
                dtype="uint16",
                scale=2.75e-5,
                offset=-0.2,
                fill=0,
                unit="reflectance",
                quality="qa_pixel",
            )
            for name, key in _KEYS.items()
        },
        "lst": Band(
            assets=("lwir11", "lwir", "ST_B10", "ST_B6"),
            dtype="uint16",
            scale=0.00341802,
            offset=149.0,
            fill=0,
            unit="K",
            quality="qa_pixel",
        ),
    },
    default_bands=tuple(_KEYS),
    qualities={
        # Bit 6, "clear", is no use: it is also set on shadow and snow.
        "qa_pixel": Quality(
            assets=("qa_pixel", "QA_PIXEL"),
            dtype="uint16",
            fill=(0, 1),
            fill_bits=(0,),
            unset_bits=(1, 2, 3, 4, 5),  # dilated cloud, cirrus, cloud, shadow, snow
        )
    },
    platforms=tuple(f"landsat-{number}" for number in _FILES),
    platform_assets={
        f"landsat-{number}": {
            name: (key, file) for (name, key), file in zip(_KEYS.items(), files, strict=True)
        }
        for number, files in _FILES.items()
    },
)
