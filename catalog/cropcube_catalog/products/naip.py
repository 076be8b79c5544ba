"""The USDA's National Agriculture Imagery Program: aerial images, four bands in one file."""

from cropcube_catalog.products.profile import Band, Product

NAIP = Product(
    name="naip",
    collections={"planetary-computer": ("naip",), "earth-search": ("naip",)},
    resolution=0.6,  # surveys range from 0.3 to 1 m
    is_survey=True,
    bands={
        name: Band(assets=("image",), index=index, dtype="uint8", scale=1 / 255, fill=0)
        for index, name in enumerate(("red", "green", "blue", "nir"), 1)
    },
)
