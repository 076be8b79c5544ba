import pytest

from cropcube.simulate import simulate_landsat, write_labels
from cropcube_catalog.access import stores
from tests.cluster.storage import object_storage
from tests.jobs import REGION, YEAR


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """The items.json of 12 simulated passes in two UTM zones and two rows. Not to be changed."""
    folder = tmp_path_factory.mktemp("archive")
    write_labels(folder / "cdl.tif", REGION, YEAR)
    return simulate_landsat(folder, [REGION], [YEAR], passes=12, cloud=0.35, block=64)


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    """A bucket behind a recording proxy, which this process asks with no retries."""
    with object_storage(tmp_path_factory.mktemp("s3")) as up, pytest.MonkeyPatch.context() as patch:
        for name, value in (up.driver | {"CROPCUBE_RETRIES": "0"}).items():
            patch.setenv(name, value)
        stores._bucket_store.cache_clear()
        yield up
    stores._bucket_store.cache_clear()
