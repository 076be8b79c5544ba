"""A model folder on this machine, wherever it is kept."""

from pathlib import Path

from cropcube_catalog.paths import AnyPath, BucketPath, fetched
from cropcube_models.errors import ModelError
from cropcube_models.spec import SPEC_FILE, WEIGHTS_FILE


def model_at(folder: AnyPath) -> Path:
    """Raises ModelError, before anything is downloaded, if a bucket holds no whole model there."""
    if isinstance(folder, BucketPath):
        for name in (SPEC_FILE, WEIGHTS_FILE):
            if not (folder / name).is_file():
                raise ModelError(
                    f"There is no model at {folder} ({name} is missing); "
                    "give the folder that training wrote."
                )
    return fetched(folder)
