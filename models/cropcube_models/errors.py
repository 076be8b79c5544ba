"""The one exception that this package raises on purpose."""


class ModelError(Exception):
    """A user's mistake, told in one sentence with its cause and its fix."""
