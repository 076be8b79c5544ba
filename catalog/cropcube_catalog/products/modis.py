"""Four MODIS 6.1 land products. Their items declare no fill values, so these profiles do."""

from cropcube_catalog.products.profile import Band, BitField, Product, Quality

_PIXEL = 463.312716528  # metres, in the sinusoidal grid's "500 m" products
_CLOUDLESS = (0, 3)  # MODIS cloud states: clear, and not set but assumed clear

MODIS_09A1 = Product(
    name="modis-09a1",
    naming="modis",
    collections={"planetary-computer": ("modis-09A1-061",)},
    resolution=_PIXEL,
    period_days=8,
    bands={
        name: Band(
            assets=(f"sur_refl_b{number:02d}",),
            dtype="int16",
            scale=1e-4,
            fill=-28672,
            valid=(-100, 16000),
            unit="reflectance",
            quality="state",
        )
        for number, name in enumerate(("red", "nir", "blue", "green", "nir2", "swir1", "swir2"), 1)
    },
    qualities={
        "state": Quality(
            assets=("sur_refl_state_500m",),
            dtype="uint16",
            fill=(65535,),
            unset_bits=(2, 10, 12),  # shadow, internal cloud flag, snow
            fields=(
                BitField(first=0, last=1, allowed=_CLOUDLESS),
                BitField(first=8, last=9, allowed=(0, 1)),  # no or little cirrus
            ),
        )
    },
    platforms=("terra", "aqua"),
    default_platforms=("terra",),
)

MODIS_13A1 = Product(
    name="modis-13a1",
    naming="modis",
    collections={"planetary-computer": ("modis-13A1-061",)},
    resolution=_PIXEL,
    period_days=16,
    bands={
        name: Band(
            assets=(f"500m_16_days_{name.upper()}",),
            dtype="int16",
            scale=1e-4,
            fill=-3000,
            valid=(-2000, 10000),
            quality="reliability",
        )
        for name in ("ndvi", "evi")
    },
    qualities={
        "reliability": Quality(
            assets=("500m_16_days_pixel_reliability",),
            dtype="int8",
            fill=(-1,),
            values=(0, 1),  # good, marginal
        )
    },
    platforms=("terra", "aqua"),
    default_platforms=("terra",),
)

MODIS_11A2 = Product(
    name="modis-11a2",
    naming="modis",
    collections={"planetary-computer": ("modis-11A2-061",)},
    resolution=2 * _PIXEL,
    period_days=8,
    bands={
        f"lst_{time}": Band(
            assets=(f"LST_{time.title()}_1km",),
            dtype="uint16",
            scale=0.02,
            fill=0,
            valid=(7500, 65535),
            unit="K",
            quality=f"qc_{time}",
        )
        for time in ("day", "night")
    },
    qualities={
        # No fill: 0 is the best quality. Of the mandatory flag, 2 and 3 mean "not produced".
        f"qc_{time}": Quality(
            assets=(f"QC_{time.title()}",),
            dtype="uint8",
            fields=(BitField(first=0, last=1, allowed=(0, 1)),),
        )
        for time in ("day", "night")
    },
    platforms=("terra", "aqua"),
    default_platforms=("aqua",),
)

MODIS_15A2H = Product(
    name="modis-15a2h",
    naming="modis",
    collections={"planetary-computer": ("modis-15A2H-061",)},
    resolution=_PIXEL,
    period_days=8,
    bands={
        # 249 to 254 are codes for water, towns and the like, which the files' nodata tag misses.
        name: Band(
            assets=(key,), dtype="uint8", scale=scale, fill=255, valid=(0, 100), quality="qc"
        )
        for name, key, scale in (("lai", "Lai_500m", 0.1), ("fpar", "Fpar_500m", 0.01))
    },
    qualities={
        "qc": Quality(
            assets=("FparLai_QC",),
            dtype="uint8",
            fill=(255,),
            fields=(
                BitField(first=3, last=4, allowed=_CLOUDLESS),
                BitField(first=5, last=7, allowed=(0, 1, 2, 3)),  # main or backup algorithm
            ),
        )
    },
    platforms=("terra", "aqua", "combined"),
    default_platforms=("combined",),
)
