import pytest

from tests.cluster.machines import DaskCluster, RayCluster
from tests.cluster.storage import object_storage


@pytest.fixture(scope="session")
def storage(tmp_path_factory):
    with object_storage(tmp_path_factory.mktemp("s3")) as started:
        yield started


@pytest.fixture(scope="session")
def dask(storage, tmp_path_factory):
    with DaskCluster(storage.workers, hidden=tmp_path_factory.getbasetemp()) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def ray(storage, tmp_path_factory):
    with RayCluster(storage.workers, hidden=tmp_path_factory.getbasetemp()) as cluster:
        yield cluster
