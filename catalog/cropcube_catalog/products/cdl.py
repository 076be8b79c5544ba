"""The USDA Cropland Data Layer."""

from cropcube_catalog.products.profile import Band, Product

CDL = Product(
    name="cdl",
    naming="cdl",
    collections={"planetary-computer": ("usda-cdl",)},
    resolution=30,
    bands={"cropland": Band(assets=("cropland",), dtype="uint8", fill=0, categorical=True)},
)
