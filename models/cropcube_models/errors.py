"""The exceptions that this package raises on purpose."""


class ModelError(Exception):
    """A user's mistake, told in one sentence with its cause and its fix."""


class NewerModelError(ModelError):
    """A later release wrote the model. Unlike a damaged one, it must not be trained again."""
