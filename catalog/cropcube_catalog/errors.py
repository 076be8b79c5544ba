"""What goes wrong with catalogs and their files."""


class CatalogError(Exception):
    """One sentence with the cause and the fix. It never holds a token."""


class AssetError(CatalogError):
    """The bytes of a file could not be fetched."""


class UnavailableError(AssetError):
    """A server or the network failed, and may not on another try."""
