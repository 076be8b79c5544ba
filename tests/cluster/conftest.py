import shutil
import uuid

import pytest

from tests.cluster.machines import DaskCluster, RayCluster
from tests.cluster.storage import object_storage
from tests.cluster.study import InBucket, OnDisk, write_inputs

IMPATIENT = {"CROPCUBE_RETRIES": "1"}  # or a request that always fails takes a minute


@pytest.fixture(scope="session")
def storage(tmp_path_factory):
    with (
        object_storage(tmp_path_factory.mktemp("s3")) as started,
        pytest.MonkeyPatch.context() as p,
    ):
        for name, value in started.direct.items():  # for `status` in this process
            p.setenv(name, value)
        yield started


@pytest.fixture(scope="session")
def dask(storage, tmp_path_factory):
    with DaskCluster(storage.workers | IMPATIENT, tmp_path_factory.getbasetemp()) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def ray(storage, tmp_path_factory):
    with RayCluster(storage.workers | IMPATIENT, tmp_path_factory.getbasetemp()) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The embedded run of training.toml on a disk. Its model joins the inputs."""
    inputs = tmp_path_factory.mktemp("inputs")
    write_inputs(inputs)
    with OnDisk(inputs / "training.toml", tmp_path_factory.mktemp("trained")) as output:
        output.start().ends(0)
        shutil.copytree(output.location / "models/default", inputs / "model")
        yield output


@pytest.fixture(scope="session")
def reference(trained, tmp_path_factory):
    """The embedded run of job.toml on a disk."""
    with OnDisk(trained.job.with_name("job.toml"), tmp_path_factory.mktemp("reference")) as output:
        output.start().ends(0)
        yield output


@pytest.fixture(scope="session")
def inputs(storage, trained):
    """The URL of the job files, the archive, the boundary, the labels and the model."""
    return storage.upload(trained.job.parent, "inputs")


@pytest.fixture
def on_disk(reference, tmp_path):
    """A new output on the disk, for embedded engines."""
    with OnDisk(reference.job, tmp_path / "out", reference) as output:
        yield output


@pytest.fixture
def in_bucket(storage, reference, inputs, dask, ray):
    """A new output in S3, for the clusters."""
    options, env = ["--dask", dask.address, "--ray", ray.address], ray.driver | IMPATIENT
    prefix = f"runs-{uuid.uuid4().hex[:6]}"
    with InBucket(f"{inputs}/job.toml", prefix, reference, storage, env, options) as output:
        yield output
