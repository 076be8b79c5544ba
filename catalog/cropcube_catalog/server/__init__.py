"""A read-only STAC API over a static catalog. Its libraries are the extra `server`."""

import logging

# On import, stac-fastapi warns of its default title, which this server never shows.
logging.getLogger("stac_fastapi.types.config").setLevel(logging.ERROR)
