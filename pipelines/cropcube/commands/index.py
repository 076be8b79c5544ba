"""`cropcube index`: a catalog's stac-geoparquet file, made again from its items."""

from pathlib import Path

from cropcube.commands.search import tell_problems
from cropcube.errors import as_input_error
from cropcube.progress import track
from cropcube.results.catalog import IndexResult
from cropcube_catalog.index.files import INDEX, publish_index
from cropcube_catalog.index.root import Root
from cropcube_catalog.publish.catalog import Catalog


@as_input_error()
def index(catalog: str | Path) -> IndexResult:
    """Read every item, and save the index in the catalog for all who search it.

    Searching is right without this. Raises InputError.
    """
    root = Root.of(catalog)
    with track(f"index {root}"):
        made = publish_index(Catalog.at(root.folder), root, anew=True)
    tell_problems(made)
    return IndexResult(root.absolute(INDEX), len(made))
