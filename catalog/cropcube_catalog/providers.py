"""The public STAC APIs that are known by name."""

from dataclasses import dataclass

from cropcube_catalog.hrefs import unsigned


@dataclass(frozen=True)
class Provider:
    name: str
    url: str
    page_size: int


PLANETARY_COMPUTER = Provider(
    "planetary-computer", "https://planetarycomputer.microsoft.com/api/stac/v1", 250
)
# The software behind the next two fails on responses over 6 MB, and an item is up to 35 kB.
PROVIDERS = (
    PLANETARY_COMPUTER,
    Provider("earth-search", "https://earth-search.aws.element84.com/v1", 100),
    Provider("usgs-landsatlook", "https://landsatlook.usgs.gov/stac-server", 100),
    Provider("nasa-lpcloud", "https://cmr.earthdata.nasa.gov/stac/LPCLOUD", 100),
)


def provider_of(catalog: str) -> Provider | None:
    """The provider with this name or root URL, if any."""
    wanted = unsigned(catalog).rstrip("/")
    return next((each for each in PROVIDERS if wanted in (each.name, each.url)), None)
