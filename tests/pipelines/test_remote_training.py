"""Training into a bucket, here and on a Ray cluster with no shared disk, and being killed at it."""

import json
import signal
import time

import psutil
import pytest

from tests.cluster.machines import Machine, RayCluster, until
from tests.cluster.storage import object_storage

pytestmark = pytest.mark.slow

DRIVER = """
import json, os, sys, time
from dataclasses import dataclass
import numpy as np
from cropcube.engines.trainers import Trainers
from cropcube.learning.training import Training
from cropcube.steps.mapping import Model
from cropcube.stopping import stoppable
from cropcube_catalog.paths import path_of, write_bytes
from cropcube_models.training.settings import TrainSettings

@dataclass(frozen=True)
class Fields(Training):
    def _data(self):
        return "fields"

    def _places(self):
        return []

    def _fit(self, work, base, progress):
        from cropcube_models.classes import scheme_named
        from cropcube_models.inputs import Inputs
        from cropcube_models.pixels import Pixels
        from cropcube_models.training.fit import train
        from cropcube_models.training.sources import ArraySource

        rng = np.random.default_rng(0)
        labels = rng.integers(1, 4, (8, 8), np.uint8).repeat(12, 0).repeat(12, 1)
        values = 1000 + 1000 * np.eye(3)[None, :, labels - 1] + rng.normal(0, 150, (1, 3, 96, 96))
        source = ArraySource(Pixels(values.astype(np.int16), (1e-4,) * 3, (0.0,) * 3, -1), labels)
        inputs = Inputs(("red", "nir", "swir1"), (None,), None, True)

        def told(step, *rest):
            progress(step, *rest)
            # The proxy's record of this request tells the test who took which step.
            (self.folder.parent / f"step/{os.getpid()}/{step}").is_file()

        job = [source], inputs, scheme_named("cdl-corn-soy"), work / "model", self.settings
        return train(*job, checkpoint=work / "checkpoint", progress=told).spec, []

folder, address, count = json.loads(sys.argv[1])
settings = TrainSettings("compact", 30, batch=4, patch=32, checkpoint_every=10)
training = Fields(path_of(folder), settings, None)
assert not training.is_done()
with stoppable():
    training.run(Trainers(address, count))
assert training.is_done()
print(Model.load(training.folder).spec.provenance["weights_sha256"])
"""


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    with object_storage(tmp_path_factory.mktemp("s3")) as started:
        yield started


@pytest.fixture(scope="module")
def ray(storage, tmp_path_factory):
    with RayCluster(storage.workers, hidden=tmp_path_factory.getbasetemp()) as cluster:
        yield cluster


def driver(env, name, address=None, count=1):
    job = json.dumps([f"s3://results/{name}/model", address, count])
    return Machine(["python", "-c", DRIVER, job], env)


def weights(machine):
    assert machine.process.wait(150) == 0, machine.log[-3000:]
    return machine.out.strip()


@pytest.fixture(scope="module")
def undisturbed(storage):
    with driver(storage.driver, "plain") as run:
        return weights(run)


def steps(storage, name):
    """For each process that trained, in order, its steps."""
    found = {}
    for request in list(storage.requests):
        if request.path.startswith(f"{name}/step/"):
            pid, step = map(int, request.path.split("/")[2:])
            found.setdefault(pid, []).append(step)
    return found


def once(is_it, action):
    """A fault that acts on the first such request."""
    done = []

    def fault(request):
        if is_it(request) and not done:
            done.append(1)
            action(request)

    return fault


def at_step_15(action):
    return once(lambda r: "/step/" in r.path and r.path.endswith("/15"), action)


def kill_sender(request):
    psutil.Process(int(request.path.split("/")[2])).kill()


def files(storage, name):
    return sorted(each["path"] for each in storage.bucket.list(name).collect())


def test_a_killed_driver_resumes_and_half_a_model_is_none(storage, undisturbed):
    with storage.faulty(at_step_15(kill_sender)), driver(storage.driver, "killed") as run:
        assert run.process.wait(100) == -signal.SIGKILL

    def refuse_spec(request):
        return 403 if (request.method, request.path) == ("PUT", "killed/model/model.json") else None

    with storage.faulty(refuse_spec), driver(storage.driver, "killed") as run:
        assert run.process.wait(100) == 1
    assert "killed/model/model.safetensors" in files(storage, "killed")
    with driver(storage.driver, "killed") as run:
        assert weights(run) == undisturbed
    assert list(steps(storage, "killed").values()) == [[*range(1, 16)], [*range(11, 31)]]
    assert files(storage, "killed") == ["killed/model/model.json", "killed/model/model.safetensors"]


def test_a_killed_trainer_on_ray_resumes_to_the_same_weights(storage, ray, undisturbed):
    env = storage.driver | ray.driver
    with storage.faulty(at_step_15(kill_sender)), driver(env, "one", ray.address) as run:
        assert weights(run) == undisturbed
    assert list(steps(storage, "one").values()) == [[*range(1, 16)], [*range(11, 31)]]
    assert {r.key for r in storage.requests if r.path.startswith("one/step/")} == {"workers"}


def test_two_trainers_on_two_nodes_stop_on_sigterm_and_resume(storage, ray):
    env = storage.driver | ray.driver
    with driver(env, "two", ray.address, 2) as run:

        def stop(_):
            run.process.terminate()
            time.sleep(5)  # so that no later checkpoint is reached

        with storage.faulty(at_step_15(stop)):
            assert run.process.wait(150) == 143 and "Traceback" not in run.log, run.log[-3000:]
    until(lambda: not any(map(psutil.pid_exists, steps(storage, "two"))), 30)
    with driver(env, "two", ray.client_address, 2) as run:
        assert len(weights(run)) == 64
    assert list(steps(storage, "two").values())[2:] == [[*range(11, 31)]] * 2
