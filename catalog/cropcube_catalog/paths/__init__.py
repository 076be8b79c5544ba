"""Files on a disk or in object storage, behind one spelling.

An absent file raises FileNotFoundError, and any other failure another OSError.
"""

from cropcube_catalog.paths.bucket import BucketPath, RefusedError, StorageError
from cropcube_catalog.paths.reading import (
    AnyPath,
    fetched,
    files_under,
    for_each,
    is_bucket,
    names_under,
    path_of,
    version_of,
)
from cropcube_catalog.paths.writing import (
    copy,
    is_full,
    remove,
    replace_folder,
    replacing,
    scratch,
    staged,
    write_bytes,
)

__all__ = [
    "AnyPath",
    "BucketPath",
    "RefusedError",
    "StorageError",
    "copy",
    "fetched",
    "files_under",
    "for_each",
    "is_bucket",
    "is_full",
    "names_under",
    "path_of",
    "remove",
    "replace_folder",
    "replacing",
    "scratch",
    "staged",
    "version_of",
    "write_bytes",
]
