"""A read-only STAC API over a static catalog. Its libraries are the extra `server`."""
