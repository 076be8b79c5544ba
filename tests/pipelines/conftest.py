import pytest

from cropcube.simulate import simulate_landsat, write_labels
from tests.jobs import REGION, YEAR


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """The items.json of 12 simulated passes in two UTM zones and two rows. Not to be changed."""
    folder = tmp_path_factory.mktemp("archive")
    write_labels(folder / "cdl.tif", REGION, YEAR)
    return simulate_landsat(folder, [REGION], [YEAR], passes=12, cloud=0.35, block=64)
